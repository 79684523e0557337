// Finds NVIDIA's tools at run time, without loading CUDA.
//
// The order is: STROP_PTXAS (or STROP_LIBDEVICE, STROP_CUPTI, STROP_NVRTC), TRITON_PTXAS_PATH,
// CUDA_HOME, the toolkit on PATH, the usual toolkit folders, then Python wheels. Setting a STROP_
// variable to "none" switches that part off. CUDA versions are written as the driver writes them:
// 12080 is 12.8.
#pragma once

#include "base/file.h"

typedef struct {
    const char *path;    // NULL if none serves, and the driver must compile PTX
    int version;         // of CUDA
    const char *release; // "13.0.88", for cache keys
    PathList rejected;   // a sentence for each one that cannot serve
} Ptxas;

// Of those that know the architecture (90) and whose cubins the driver can load: STROP_PTXAS, else
// the newest. Either number may be 0 for "any". Runs each `ptxas --version`, so call it once and
// hand the path to workers. Fails only if STROP_PTXAS names something that does not run.
MUST_CHECK bool toolkit_find_ptxas(Arena *arena, int driver_version, int architecture, Ptxas *ptxas,
                                   Error *error);
// The same, but this release ("13.0.88") goes before a newer one.
MUST_CHECK bool toolkit_find_ptxas_release(Arena *arena, int driver_version, int architecture,
                                           const char *release, Ptxas *ptxas, Error *error);

// The oldest ptxas or driver that can compile strop's PTX for an architecture.
int toolkit_version_needed(int architecture);

const char *toolkit_find_libdevice(Arena *arena); // NULL if there is none

typedef enum { TOOLKIT_CUPTI, TOOLKIT_NVRTC } ToolkitLibrary;
// What to try with `dlopen`, best first, without those too new for the driver.
PathList toolkit_find_library(Arena *arena, ToolkitLibrary library, int driver_version);
