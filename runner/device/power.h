// Tests the test: whether a comparison with a reference could tell a wrong output from a right one.
#pragma once

#include "checker/reference/survey.h"
#include "runner/device/reference.h"
#include "runner/power.h"

// Surveys elements on the device: a sample, or all if that leaves a doubt. Of `like`, the pointers
// and the step are ignored. `bounds` may be NULL.
MUST_CHECK bool power_survey(Device *device, const Surveyed *like, const DeviceBuffer *values,
                             const DeviceBuffer *bounds, Survey *survey, Error *error);

// `computes` is that of KernelUses: a kernel that writes only constants is meant to give zeros.
MUST_CHECK bool power_measure(const Reference *reference, bool computes, Power *power,
                              Error *error);
