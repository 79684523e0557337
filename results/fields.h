// Values of a run as its file spells them, for the tables and formats that show or compare them.
// Unlike a Run's members, they tell 0 from absent and 100 from 100.0.
#pragma once

#include "results/run.h"

// The enumerator, and its path from the run.
#define RUN_FIELDS(X)                                                \
    X(RUN_SPEC, "spec")                                              \
    X(RUN_DATE, "date")                                              \
    X(RUN_TARGET, "target")                                          \
    X(RUN_SOURCE_HASH, "kernel.source_hash")                         \
    X(RUN_DEVICE, "device")                                          \
    X(RUN_DEVICE_NAME, "device.name")                                \
    X(RUN_PROCESSORS, "device.processors")                           \
    X(RUN_DRIVER_VERSION, "device.driver_version")                   \
    X(RUN_CLOCK_MHZ, "device.clock_mhz")                             \
    X(RUN_MAX_CLOCK_MHZ, "device.max_clock_mhz")                     \
    X(RUN_POWER_LIMIT_WATTS, "device.power_limit_watts")             \
    X(RUN_OTHER_PROCESSES, "device.other_processes")                 \
    X(RUN_COMPILER_NAME, "compiler.name")                            \
    X(RUN_COMPILER_VERSION, "compiler.version")                      \
    X(RUN_COMPILER_IDENTITY, "compiler.identity")                    \
    X(RUN_ASSEMBLER, "compiler.assembler")                           \
    X(RUN_TIMER, "timing.timer")                                     \
    X(RUN_CACHE, "timing.cache")                                     \
    X(RUN_TIMING_METHOD, "timing.method")                            \
    X(RUN_DEFAULT, "default")                                        \
    X(RUN_PROGRAM, "program")                                        \
    X(RUN_COUNTERS, "bench.counters")                                \
    X(RUN_DRAM_READ_BYTES, "bench.counters.dram_read_bytes")         \
    X(RUN_DRAM_WRITTEN_BYTES, "bench.counters.dram_written_bytes")   \
    X(RUN_L2_HIT_PERCENT, "bench.counters.l2_hit_percent")           \
    X(RUN_TENSOR_CORE_PERCENT, "bench.counters.tensor_core_percent") \
    X(RUN_OCCUPANCY_PERCENT, "bench.counters.occupancy_percent")

// The enumerator, and its key in a candidate.
#define CANDIDATE_FIELDS(X)                             \
    X(CANDIDATE_TIME_US, "time_us")                     \
    X(CANDIDATE_LOW_US, "low_us")                       \
    X(CANDIDATE_HIGH_US, "high_us")                     \
    X(CANDIDATE_REGISTERS, "registers")                 \
    X(CANDIDATE_SPILL_BYTES, "spill_bytes")             \
    X(CANDIDATE_SHARED_BYTES, "shared_bytes")           \
    X(CANDIDATE_THREADS, "threads")                     \
    X(CANDIDATE_OCCUPANCY_PERCENT, "occupancy_percent") \
    X(CANDIDATE_PROGRAMS, "programs")                   \
    X(CANDIDATE_CODE_BYTES, "code_bytes")               \
    X(CANDIDATE_INSTRUCTIONS, "instructions")

#define X(field, path) field,
typedef enum { RUN_FIELDS(X) } RunField;
typedef enum { CANDIDATE_FIELDS(X) } CandidateField;
#undef X

// NULL if it was not recorded, or `candidate` is NULL.
json_t *run_field(const Run *run, RunField field);
json_t *candidate_field(const RunCandidate *candidate, CandidateField field);
const char *candidate_field_key(CandidateField field);
