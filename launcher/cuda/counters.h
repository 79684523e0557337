// Hardware counters from CUPTI's range profiler (CUDA 12.6 Update 2 and later).
//
// The host side turns the names of metrics into a configuration, and raw counts back into metrics;
// it needs no GPU. The device side replays the work until every pass of that configuration is done.
#pragma once

#include "launcher/device.h"

typedef struct {
    Arena arena;
    void *library;
    void *host;
    const char *metrics[COUNTER_COUNT];
    void *configuration;
    size_t configuration_bytes;
} CounterPlan;

// Both start from a zeroed plan, which `counters_close` accepts in any state. `availability` says
// which counters this device can give; NULL for all that the chip ("GH100") has.
MUST_CHECK bool counters_load(CounterPlan *plan, int driver_version, Error *error);
MUST_CHECK bool counters_plan(CounterPlan *plan, const char *chip, const void *availability,
                              Error *error);
void counters_close(CounterPlan *plan);

bool cuda_count(Device *device, const Replay *replay, double values[COUNTER_COUNT], Error *error);
