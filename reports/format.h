// How reports write cases, configs and numbers.
#pragma once

#include "results/fields.h"

// "matmul M=1,N=2", and a hash in brackets if the shape has arguments of its own.
const char *format_case(Arena *arena, const Run *run);
// NULL without a winner, or without a run.
const char *format_winning_config(Arena *arena, const Run *run);
// A value as a user would type it, and an object of them as "BM=64,num_warps=4".
const char *format_value(Arena *arena, const json_t *value);
const char *format_settings(Arena *arena, json_t *object);
const char *format_time(Arena *arena, double time_us);     // "187.2 µs"; empty for 0
const char *format_change(Arena *arena, double ratio);     // "+3.1%"
const char *format_commit(Arena *arena, const char *full); // shortened; empty for NULL
// Appends a document, with a line for each item down to `depth`, and releases it.
void format_json(json_t *document, int depth, Text *out);
