// A stand-in for the CUDA driver, CUPTI and NVML, for testing version skew and failures without a
// GPU. Its memory is the host's and it runs the launcher's utility kernels there, but other kernels
// do nothing except take a microsecond for each program; on GPU 1 two, on GPU 2 three, and so on.
//
// It is steered by the environment:
//   STAND_IN_VERSION, STAND_IN_ARCHITECTURE   the driver (13000) and the GPU (90)
//   STAND_IN_DEVICES, STAND_IN_ODD_DEVICE     how many GPUs (1), and one that is of another model
//   STAND_IN_EMULATE                          1 runs PTX in tests/emulator
//   STAND_IN_OMIT                             an opcode that it then skips, to show what it notices
//   STAND_IN_FETCH_NANOSECONDS                what an emulated kernel takes more after another one
//   STAND_IN_LOG                              a file that gets a line for each load and launch
//   STAND_IN_PARAMETERS                       how many parameters such a line shows, as integers
//   STAND_IN_cuSomeFunction                   a status for that function to fail with
//   STAND_IN_STRICT_MAPS                      1 holds tensor maps to cuda.h's rule for strides
//   STAND_IN_MARKS_MAPS                       whether maps claim a large allocation (up to 13.1)
//   STAND_IN_NO_VIRTUAL_MEMORY, STAND_IN_LOSE_RECORDS, STAND_IN_THROTTLE   see their uses
#pragma once

#include "launcher/cuda/driver.h"

// Its names are NVIDIA's, and most parameters are there only to match.
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define EXPORTED __attribute__((visibility("default"))) int

#define MAY_FAIL()                           \
    do {                                     \
        int injected = setting(__func__, 0); \
        if (injected)                        \
            return injected;                 \
    } while (0)

extern int current_device;

int setting(const char *name, int otherwise);
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void trace_kernel(uint64_t start, uint64_t end);
