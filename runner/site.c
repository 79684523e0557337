#include "runner/site.h"

#include "base/toolkit.h"

enum { DEFAULT_TIMEOUT_SECONDS = 10, OLDEST_ARCHITECTURE = 80 };

DeviceOptions site_device_options(const RunnerOptions *options, TargetKind target) {
    return (DeviceOptions){.kind = target == TARGET_CUDA ? DEVICE_CUDA : DEVICE_CPU,
                           .index = options->device_index};
}

double site_timeout(const RunnerOptions *options) {
    return options->timeout > 0 ? options->timeout : DEFAULT_TIMEOUT_SECONDS;
}

static bool probe(const RunnerOptions *options, TargetKind kind, DeviceProperties *device,
                  Target *target, Error *error) {
    DeviceOptions device_options = site_device_options(options, kind);
    *target = (Target){.kind = kind};
    return device_probe(&device_options, device, error);
}

static bool describe_gpu(Arena *arena, int architecture, const DeviceProperties *device,
                         Target *target, Error *error) {
    if (device->architecture < OLDEST_ARCHITECTURE)
        return fail(error, ERROR_MISSING, "%s is sm_%d, and strop needs sm_%d or later",
                    device->name, device->architecture, OLDEST_ARCHITECTURE);
    if (architecture > device->architecture)
        return fail(error, ERROR_MISSING, "code for sm_%d cannot run on %s, which is sm_%d",
                    architecture, device->name, device->architecture);
    target->driver_version = device->driver_version;
    target->libdevice = toolkit_find_libdevice(arena);
    if (architecture && architecture < device->architecture) {
        // The limit is the older architecture's own, so that the same configs are pruned as there.
        target->architecture = architecture;
        return true;
    }
    Ptxas ptxas = {0};
    TRY(toolkit_find_ptxas(arena, device->driver_version, device->architecture, &ptxas, error));
    target->architecture = device->architecture;
    target->shared_limit = device->shared_limit;
    target->tensor_maps = device->tensor_maps;
    target->ptxas = ptxas.path;
    if (ptxas.path || device->driver_version >= toolkit_version_needed(device->architecture))
        return true;
    // The driver must compile, and is too old for this GPU's own PTX; the oldest runs anywhere.
    target->architecture = OLDEST_ARCHITECTURE;
    target->tensor_maps = false;
    return device->driver_version >= toolkit_version_needed(OLDEST_ARCHITECTURE) ||
           fail(error, ERROR_MISSING,
                "no ptxas serves, and the driver is too old to compile strop's PTX: install driver "
                "470 or later, or a CUDA 11 toolkit from 11.4 on");
}

bool site_probe(Arena *arena, const RunnerOptions *options, DeviceProperties *device,
                Target *target, Error *error) {
    TargetKind kind = options->target_given ? options->target : TARGET_CUDA;
    if (kind != TARGET_CUDA && options->architecture)
        return fail(error, ERROR_INPUT, "--arch applies only to --target cuda");
    if (!probe(options, kind, device, target, error)) {
        bool needs_gpu = options->target_given || options->architecture || options->device_index;
        return !needs_gpu && probe(options, TARGET_CPU, device, target, error);
    }
    return kind != TARGET_CUDA || describe_gpu(arena, options->architecture, device, target, error);
}
