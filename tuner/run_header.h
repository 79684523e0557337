// The fields of a run that say what was measured, where and with what.
#pragma once

#include "launcher/device.h"
#include "tuner/build.h"

typedef struct {
    const Target *target;
    const DeviceProperties *device; // NULL when only compiling
    Toolchain toolchain;
} RunSite;

// `commit` may be NULL. The caller owns the result.
json_t *run_header(const Case *tuned, const RunSite *site, const char *commit);

const char *run_device_name(Arena *arena, const RunSite *site);
// More fields for "device". The caller owns the result.
json_t *run_health(const DeviceHealth *health);
json_t *run_date(void); // now
