#include "runner/site.h"

#include "builder/toolchain.h"

enum { DEFAULT_TIMEOUT_SECONDS = 10 };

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

bool site_probe(Arena *arena, const RunnerOptions *options, DeviceProperties *device,
                Target *target, Error *error) {
    TargetKind kind = options->target_given ? options->target : TARGET_CUDA;
    if (kind != TARGET_CUDA && options->architecture)
        return fail(error, ERROR_INPUT, "--arch applies only to --target cuda");
    if (!probe(options, kind, device, target, error)) {
        bool needs_gpu = options->target_given || options->architecture || options->device_index;
        return !needs_gpu && probe(options, TARGET_CPU, device, target, error);
    }
    return kind != TARGET_CUDA ||
           build_target_for_gpu(arena, device, options->architecture, target, error);
}
