#include "tuner/run_site.h"

#include "base/version.h"

const char *run_device_name(Arena *arena, const RunSite *site) {
    if (site->target->kind == TARGET_INTERPRETER)
        return "interpreter";
    if (site->device)
        return site->device->name;
    return site->target->kind == TARGET_CUDA
               ? arena_format(arena, "sm_%d", site->target->architecture)
               : "this processor";
}

static RunDevice describe_device(Arena *arena, const RunSite *site) {
    const DeviceProperties *device = site->device;
    RunDevice described = {.name = run_device_name(arena, site),
                           .processors = device ? device->processors : 0};
    if (device && device->kind == DEVICE_CUDA) {
        described.architecture = device->architecture;
        described.driver_version = device->driver_version;
        described.bytes_per_second = device->bytes_per_second;
    }
    return described;
}

static RunCompiler describe_compiler(const RunSite *site, CompilerKind kind) {
    const Toolchain *toolchain = &site->toolchain;
    const Target *target = site->target;
    bool own = kind == COMPILER_STROP;
    CompilerRelease release =
        own ? (CompilerRelease){STROP_VERSION, toolchain->strop} : toolchain->others[kind];
    return (RunCompiler){.name = compiler_kind_name(kind),
                         .version = release.version,
                         .identity = release.identity,
                         // Triton and NVRTC bring their own ptxas.
                         .assembler = own || !target->ptxas ? toolchain->assembler : NULL,
                         .architecture = target->kind == TARGET_CUDA ? target->architecture : 0,
                         .features_of = target->features_of,
                         .lacks_tensor_maps = target_lacks_tensor_maps(target)};
}

Run *run_site_begin(const RunSite *site, RunStore *store, const Case *tuned, const char *name,
                    const char *commit) {
    RunHeader header = {.spec = name,
                        .commit = commit,
                        .target = build_target_name(site->target->kind),
                        .device = describe_device(&store->arena, site)};
    for (CompilerKind kind = 0; kind < COMPILER_COUNT; kind++)
        if (spec_uses(tuned->spec, kind))
            header.compilers[header.compiler_count++] = describe_compiler(site, kind);
    Run *run = run_create(store, tuned, &header);
    TargetNotes notes = target_notes(&store->arena, site->target, site->device);
    for (int i = 0; i < notes.count && spec_uses(tuned->spec, COMPILER_STROP); i++)
        run_add_note(run, notes.items[i]);
    return run;
}

void run_site_set_compiler(const RunSite *site, Run *run, CompilerKind kind) {
    RunCompiler compiler = describe_compiler(site, kind);
    run_set_compiler(run, &compiler);
}

RunTiming run_timing(const RunnerOptions *options, const char *timer) {
    const char *unflushed = options->graph ? "rotating" : "cold";
    return (RunTiming){.method = options->graph ? TIMING_GRAPH : TIMING_SINGLE,
                       .timer = timer,
                       .cache = options->warm_cache ? "warm" : unflushed};
}

RunHealth run_health(const DeviceHealth *health) {
    if (!health)
        return (RunHealth){0};
    return (RunHealth){.known = true,
                       .clock_mhz = health->clock_mhz,
                       .max_clock_mhz = health->max_clock_mhz,
                       .power_limit_watts = health->power_limit_watts,
                       .throttled = health->throttled,
                       .other_processes = health->other_processes};
}
