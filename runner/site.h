// Where kernels run: a device, and the target that kernels are built for.
#pragma once

#include "runner/runner.h"

// Finds the target without opening the device, which on a GPU would double the wait.
MUST_CHECK bool site_probe(Arena *arena, const RunnerOptions *options, DeviceProperties *device,
                           Target *target, Error *error);

DeviceOptions site_device_options(const RunnerOptions *options, TargetKind target);

// Seconds for one launch.
double site_timeout(const RunnerOptions *options);
