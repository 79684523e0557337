// base/spread_formula.h on a device, so that no output has to be downloaded.
#pragma once

#include "base/spread_formula.h"
#include "launcher/device.h"

typedef struct {
    DType dtype;
    size_t count;
    DeviceAddress values, deviations;
} DeviceSpread;

MUST_CHECK bool device_spread_add(Device *device, DeviceSpread spread, DeviceAddress perturbed,
                                  Error *error);
MUST_CHECK bool device_spread_tighten(Device *device, DeviceSpread spread, DeviceAddress bounds,
                                      Error *error);
