// Made-up results for the tests of results/ and reports/.
#pragma once

#include "results/results.h"
#include "tests/unit/unit.h"

// Parses JSON written with single quotes. It is released when the test ends.
json_t *fixture_json(const char *format, ...) __attribute__((format(printf, 1, 2)));

// A GPU run of `spec` at n=1 whose winner, BLOCK=64, is its only candidate. `changes`, also with
// single quotes, is merged into it at every depth.
json_t *fixture_run(const char *spec, double time_us, const char *changes);

// Released when the test ends.
RunStore *fixture_store(void);

#define FIXTURE_RUNS(...) fixture_runs((json_t *[]){__VA_ARGS__, NULL})
Runs fixture_runs(json_t *const *runs);
