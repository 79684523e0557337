// T1, the format in which Kernel Tuner and KTT describe a tuning problem.
#pragma once

#include "spec/reader.h"

bool t1_is_problem(const json_t *root);
// The same problem as a spec, which the caller owns.
MUST_CHECK json_t *t1_to_spec(const Reader *reader, const json_t *problem, const char **warning);
