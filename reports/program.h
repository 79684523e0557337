// What became of a program's kernels under `strop exec`.
//
// Each of its processes leaves a tally in one folder: a JSON list with an entry for each kernel and
// outcome, written by python/strop/live/tally.py.
#pragma once

#include "base/json.h"

// The entries of all processes, those of one kernel and outcome joined. The caller owns the list.
MUST_CHECK json_t *program_tallies_read(Arena *arena, const char *folder, Error *error);

int64_t program_launches_of(const json_t *kernels, const char *spec); // as a run names it
// What the processes measured under --gpu-time, in that folder; else 0.
double program_gpu_time_us(Arena *arena, const char *folder);
int program_fault_count(const json_t *kernels);
bool program_all_verified(const json_t *kernels); // and none fell back

void program_write_table(const json_t *kernels, Text *out);
void program_write_summary(const json_t *kernels, Text *out); // the file of --summary
