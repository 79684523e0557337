// Begins a run with what the tuner knows of the machine and its compilers.
#pragma once

#include "builder/toolchain.h"
#include "results/record.h"
#include "runner/runner.h"

typedef struct {
    const Target *target;
    const DeviceProperties *device; // NULL when only compiling
    Toolchain toolchain;
} RunSite;

// `name` is the spec's, as it is to be recorded. `commit` may be NULL.
Run *run_site_begin(const RunSite *site, RunStore *store, const Case *tuned, const char *name,
                    const char *commit);
// A run's compiler is that of its winner.
void run_site_set_compiler(const RunSite *site, Run *run, CompilerKind kind);
const char *run_device_name(Arena *arena, const RunSite *site);
RunTiming run_timing(const RunnerOptions *options, const char *timer);
RunHealth run_health(const DeviceHealth *health); // not known, for NULL
