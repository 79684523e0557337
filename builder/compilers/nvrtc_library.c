#include "builder/compilers/nvrtc_library.h"

#include "base/toolkit.h"

#include <dlfcn.h>

static bool load_from(Arena *arena, const char *path, NvrtcLibrary *library) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    TRY(handle);
#define X(name, symbol, ...) TRY(library->name = dlsym(handle, #symbol));
    NVRTC_FUNCTIONS(X)
#undef X
    int major = 0, minor = 0;
    Dl_info found;
    TRY(library->get_version(&major, &minor) == 0 && dladdr((void *)library->create, &found));
    library->version = 1000 * major + 10 * minor;
    library->path = path_absolute(arena, found.dli_fname);
    // NVRTC opens its builtins by their bare name, which the loader finds in a wheel only if they
    // are open already.
    dlopen(arena_format(arena, "%s/libnvrtc-builtins.so.%d.%d", path_folder(arena, library->path),
                        major, minor),
           RTLD_NOW | RTLD_LOCAL);
    return true;
}

bool nvrtc_library_load(Arena *arena, int driver_version, NvrtcLibrary *library, Error *error) {
    PathList paths = toolkit_find_library(arena, TOOLKIT_NVRTC, driver_version);
    for (int i = 0; i < paths.count; i++)
        if (load_from(arena, paths.items[i], library))
            return true;
    return fail(error, ERROR_MISSING,
                "a CUDA kernel needs NVRTC: install a CUDA toolkit or `pip install "
                "nvidia-cuda-nvrtc`, or name libnvrtc.so in STROP_NVRTC");
}
