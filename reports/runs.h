// The runs of a results file, checked once and ready to read.
#pragma once

#include "base/error.h"
#include "base/text.h"

#include <jansson.h>

// One case on one device. It points into the document that it was read from.
typedef struct {
    json_t *json;
    const char *spec;
    const char *shape;  // "M=1,N=2"
    const char *device; // its name
    const char *commit; // NULL if it was not recorded, like `date`
    const char *date;
    json_t *candidates;
    // The rest is NULL or 0 without a winner.
    json_t *winner;
    json_t *winning_candidate; // NULL if the winner is not listed
    const char *config;
    double time_us;           // also 0 if nothing was timed
    const double *process_us; // the winner's time in each fresh process, from `strop bench`
    int process_count;
} Run;

typedef LIST(Run) Runs;

// The caller owns the document. Both fail with ERROR_INPUT, naming the key that is wrong.
MUST_CHECK json_t *runs_load(Arena *arena, const char *path, Runs *runs, Error *error);
MUST_CHECK bool runs_read(Arena *arena, json_t *document, Runs *runs, Error *error);

// Whether a file holds results, as opposed to a spec or anything else.
bool runs_are_in(const char *path);

bool run_same_case(const Run *left, const Run *right); // the spec and the shape, on any device
const char *run_title(Arena *arena, const Run *run);   // "matmul M=1,N=2"

// These follow a path such as "device.name", and give NULL or 0 if it leads to nothing suitable.
json_t *field(const json_t *object, const char *path);
const char *field_text(const json_t *object, const char *path);
double field_number(const json_t *object, const char *path);

// A value as a user would type it, and an object of them as "BM=64,num_warps=4".
const char *format_value(Arena *arena, const json_t *value);
const char *format_settings(Arena *arena, json_t *object);
const char *format_time(Arena *arena, double time_us);     // "187.2 µs"; empty for 0
const char *format_change(Arena *arena, double ratio);     // "+3.1%"
const char *format_commit(Arena *arena, const char *full); // shortened; empty for NULL
// Appends a document, with a line for each item down to `depth`, and releases it.
void format_json(json_t *document, int depth, Text *out);
