// Verifies candidates on one device, and times them in a series of fresh processes.
//
// References are made once. Then each process times every pair in turn, the two sides of one
// alternating launch by launch, so that whatever is peculiar to a process or a moment falls on
// both.
#pragma once

#include "results/run.h"
#include "tuner/regression/candidate.h"

typedef struct Harness Harness;

// One candidate, or a base and a head.
typedef struct {
    BenchCandidate *sides[2]; // either may be NULL
    json_t *processes[2];     // the caller's lists, which get an entry from each process
    int samples;              // for each side in one process; chosen in the first
} TimedPair;

// Waits until the device is known.
MUST_CHECK Harness *harness_start(const RunnerOptions *options, Error *error);
void harness_stop(Harness *harness); // accepts NULL
const DeviceProperties *harness_device(const Harness *harness);
const Target *harness_target(const Harness *harness);
// Of the latest timing. The health is NULL where it is unknown.
RunTiming harness_timing(const Harness *harness);
const DeviceHealth *harness_health(const Harness *harness);

// Ends the device's process, to leave the device to others; the next use starts another.
void harness_rest(Harness *harness);

// Verifies each of the built candidates against its own case's reference, and sets its status. The
// candidates and their cases must outlive the harness.
MUST_CHECK bool harness_verify(Harness *harness, BenchCandidate *const *candidates, int count,
                               Error *error);

// With `compare_output`, launches a verified head on the base's tensors, where it must agree with
// the base's reference. It stays there if their inputs are the same, so that both are timed on the
// same memory.
MUST_CHECK bool harness_share(Harness *harness, BenchCandidate *head, const BenchCandidate *base,
                              bool compare_output, Error *error);

// Times the sound sides of every pair in one fresh process. A side that fails gets its status.
MUST_CHECK bool harness_time(Harness *harness, TimedPair *pairs, int count, Error *error);

// Reads the hardware counters of one launch into a new object. ERROR_MISSING says why there are
// none.
MUST_CHECK json_t *harness_count(Harness *harness, const BenchCandidate *candidate, Error *error);
