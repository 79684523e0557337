// The part of NVRTC that strop uses, loaded at run time.
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum { NVRTC_OUT_OF_MEMORY = 1, NVRTC_INVALID_OPTION = 5, NVRTC_COMPILATION = 6 };

// Our name, symbol, parameters. Each returns a status, 0 for success.
#define NVRTC_FUNCTIONS(X)                                                                \
    X(get_version, nvrtcVersion, int *, int *)                                            \
    X(create, nvrtcCreateProgram, void **, const char *, const char *, int, const void *, \
      const void *)                                                                       \
    X(destroy, nvrtcDestroyProgram, void **)                                              \
    X(add_name, nvrtcAddNameExpression, void *, const char *)                             \
    X(compile, nvrtcCompileProgram, void *, int, const char *const *)                     \
    X(get_symbol, nvrtcGetLoweredName, void *, const char *, const char **)               \
    X(log_size, nvrtcGetProgramLogSize, void *, size_t *)                                 \
    X(get_log, nvrtcGetProgramLog, void *, char *)                                        \
    X(ptx_size, nvrtcGetPTXSize, void *, size_t *)                                        \
    X(get_ptx, nvrtcGetPTX, void *, char *)                                               \
    X(cubin_size, nvrtcGetCUBINSize, void *, size_t *)                                    \
    X(get_cubin, nvrtcGetCUBIN, void *, char *)

typedef struct {
    int version;      // 13000
    const char *path; // with links resolved
#define X(name, symbol, ...) int (*name)(__VA_ARGS__);
    NVRTC_FUNCTIONS(X)
#undef X
} NvrtcLibrary;

// The newest whose code the driver can load; `driver_version` may be 0. It stays loaded for good.
MUST_CHECK bool nvrtc_library_load(Arena *arena, int driver_version, NvrtcLibrary *library,
                                   Error *error);
