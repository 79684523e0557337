// Runs the programs of a grid on OpenMP threads, and survives those that fault or never end.
#pragma once

#include "base/image.h"

typedef struct {
    HostEntry entry;
    const uint64_t *values;
    int32_t grid[3];
    int threads;
    char *scratch; // `scratch_stride` bytes for each thread
    size_t scratch_stride;
    double timeout; // seconds; 0 for none
} Programs;

typedef enum { ENDING_DONE, ENDING_ASSERTION, ENDING_SIGNAL, ENDING_TIMEOUT } EndingKind;

typedef struct {
    EndingKind kind;
    double seconds;     // DONE: from the first program's start to the last one's end
    int32_t program[3]; // otherwise: the one that was running
    int signal;         // SIGNAL
    uint64_t address;   // SIGNAL: what it touched
} Ending;

Ending programs_run(const Programs *programs);
