// A GPU's clocks and throttling, from NVML. Only ever reads.
#pragma once

#include "launcher/device.h"

typedef struct Nvml Nvml;

// NULL if the library or the device is missing. STROP_NVML may name the library.
Nvml *nvml_open(Arena *arena, const char *bus);
void nvml_close(Nvml *nvml); // accepts NULL
void nvml_read(const Nvml *nvml, DeviceHealth *health);
