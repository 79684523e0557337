// One launch in this process, for `strop run`.
#pragma once

#include "runner/runner.h"

// Runs `case_first`. Unless `folder` is NULL, saves each tensor there as NAME.npy.
MUST_CHECK bool run_once(const Case *tuned, const RunnerOptions *options, const char *folder,
                         DeviceProperties *device, Text *note, Error *error);
