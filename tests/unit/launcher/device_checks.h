// Checks of memory and comparison that every device must pass. The unit tests run them on the CPU
// and on a stand-in driver, and the system tests on a GPU.
#pragma once

#include "launcher/device.h"
#include "tests/unit/unit.h"

// Closed when the test ends.
Device *open_test_device(DeviceKind kind, double timeout);
// Until the test ends, puts the stand-in (tests/stand_in) in the place of the driver, CUPTI and
// NVML.
void use_stand_in(int version, int architecture);
const char *stand_in_log(void);
DeviceBuffer *upload_buffer(Device *device, const void *data, size_t bytes);

void check_fills(Device *device);
void check_gather_and_copy(Device *device);
void check_written(Device *device);
void check_canaries(Device *device);
void check_comparisons(Device *device);
