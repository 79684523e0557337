// `strop doctor`: what this machine has, and what follows from it. It asks the code that the other
// commands use, so it cannot disagree with them.
#include "base/process.h"
#include "base/toolkit.h"
#include "base/version.h"
#include "builder/builder.h"
#include "builder/cache.h"
#include "builder/toolchain.h"
#include "cli/commands.h"
#include "cli/shared/gpu_test.h"
#include "runner/site.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_FAST_PTXAS = 12050 };

__attribute__((format(printf, 2, 3))) static void show(const char *topic, const char *format, ...) {
    printf("%-12s ", topic);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

static bool show_assembler(Arena *arena, const DeviceProperties *gpu, Error *error) {
    Ptxas ptxas;
    TRY(toolkit_find_ptxas(arena, gpu->driver_version, gpu->architecture, &ptxas, error));
    if (ptxas.path)
        show("ptxas", "%s (%s)", ptxas.path, ptxas.release);
    else if (gpu->architecture)
        show("ptxas", "none: the driver compiles PTX, one candidate at a time; set STROP_PTXAS");
    else
        show("ptxas", "none: 'strop compile' can emit PTX, but no cubin; set STROP_PTXAS");
    if (ptxas.path && ptxas.version < FIRST_FAST_PTXAS &&
        target_has(&(Target){.architecture = gpu->architecture}, FEATURE_WGMMA))
        show("", "before CUDA 12.5 it may serialise wgmma; pip install nvidia-cuda-nvcc-cu12");
    for (int i = 0; i < ptxas.rejected.count; i++)
        show("", "passed over: %s", ptxas.rejected.items[i]);
    const char *libdevice = toolkit_find_libdevice(arena);
    if (libdevice && file_exists(libdevice))
        show("libdevice", "%s", libdevice);
    else
        show("libdevice", "none: GPU kernels that call it do not compile; set STROP_LIBDEVICE");
    return true;
}

static void show_measuring(Device *device) {
    const char *problem = device_timer_problem(device);
    if (problem)
        show("timer", "CUDA events, which read about 2 us high: %s; set STROP_CUPTI", problem);
    else
        show("timer", "CUPTI activity records");
    DeviceHealth health;
    if (!device_health(device, &health)) {
        show("clocks", "no NVML: results will not record clocks, throttling or sharing");
        return;
    }
    show("clocks", "%d of %d MHz, power limit %.0f W", health.clock_mhz, health.max_clock_mhz,
         health.power_limit_watts);
    if (health.throttled)
        show("", "throttled (%s): times will be unsteady", health.throttled);
    if (health.other_processes)
        show("", "shared with %d other processes: times will be unsteady", health.other_processes);
}

static void show_features(Arena *arena, const DeviceProperties *gpu, const Target *target) {
    show("code",
         target->architecture == gpu->architecture
             ? "sm_%d"
             : "sm_%d, since this GPU's own needs a newer ptxas or driver",
         target->architecture);
    show("dots", "%s%s", target_has(target, FEATURE_WGMMA) ? "wgmma and mma.sync" : "mma.sync",
         target_has(target, FEATURE_FP8) ? "" : "; fp8 is widened to fp16");
    show("tensor maps", "%s",
         !target_has(target, FEATURE_TMA) ? "no: tiles are loaded with cp.async"
         : target_has(target, FEATURE_MULTICAST)
             ? "yes: a producer warp loads tiles by TMA, with multicast"
             : "yes: a producer warp loads tiles by TMA");
    TargetNotes notes = target_notes(arena, target, gpu);
    for (int i = 0; i < notes.count; i++)
        show("note", "%s", notes.items[i]);
    show("guard pages", "%s",
         gpu->guard_pages ? "yes"
                          : "no: canaries find stray writes, but nothing finds stray reads");
}

// Leaves `gpu` zeroed if the driver does not describe one.
static bool examine_gpu(Arena *arena, DeviceProperties *gpu, Error *error) {
    RunnerOptions options = {.target = TARGET_CUDA, .target_given = true};
    Target target;
    bool usable = site_probe(arena, &options, gpu, &target, error);
    TRY(gpu->architecture);
    show("GPU", "%s: sm_%d, %d multiprocessors, %.0f GiB", gpu->name, gpu->architecture,
         gpu->processors, (double)gpu->memory_bytes / (1 << 30));
    show("driver", "CUDA %d.%d", gpu->driver_version / 1000, gpu->driver_version % 1000 / 10);
    TRY(usable);
    show_features(arena, gpu, &target);
    DeviceOptions device_options = site_device_options(&options, TARGET_CUDA);
    Device *device = device_open(&device_options, error);
    TRY(device);
    show_measuring(device);
    device_close(device);
    return true;
}

static void show_program(Arena *arena, const char *topic, const char *variable, const char *usual) {
    const char *chosen = getenv(variable);
    const char *name = chosen && *chosen ? chosen : usual;
    const char *path = process_find_program(arena, name);
    // CC may carry arguments.
    if (!path)
        path = process_find_program(arena, arena_substring(arena, name, strcspn(name, " ")));
    if (path)
        show(topic, "%s", path);
    else
        show(topic, "none: needed only for references written in it; set %s", variable);
}

static void show_compiler(const char *topic, CompilerKind kind, const DeviceProperties *gpu) {
    Builder *builder = builder_create();
    Target target = {.kind = TARGET_CUDA, .driver_version = gpu->driver_version};
    CompilerRelease release;
    Error lack;
    if (builder_release(builder, kind, &target, &release, &lack))
        show(topic, "%s", release.version);
    else
        show(topic, "none: %s", lack.message);
    builder_destroy(builder);
}

static bool examine(Arena *arena, int target, Error *error) {
    DeviceProperties cpu, gpu = {0};
    show("strop", "%s", STROP_VERSION);
    TRY(device_probe(&(DeviceOptions){.kind = DEVICE_CPU}, &cpu, error));
    show("CPU", "%s: %d threads", cpu.name, cpu.processors);
    Error lack;
    bool usable = examine_gpu(arena, &gpu, &lack);
    if (!usable)
        show(gpu.architecture ? "" : "GPU", "%s: %s", gpu.architecture ? "unusable" : "none",
             lack.message);
    TRY(show_assembler(arena, &gpu, error));
    show_program(arena, "C", "CC", "cc");
    show_program(arena, "Python", "STROP_PYTHON", "python3");
    show_compiler("Triton", COMPILER_TRITON, &gpu);
    show_compiler("NVRTC", COMPILER_NVRTC, &gpu);
    Cache cache;
    TRY(cache_open(arena, &cache, error));
    show("cache", "%s, up to %lld MB", cache.folder, (long long)(cache.limit_bytes >> 20));
    printf("\n%s\n", usable ? "Kernels run on the GPU (--target cuda)."
                            : "Kernels can run only on the CPU (--target cpu).");
    return usable || target != TARGET_CUDA || fail(error, ERROR_MISSING, "%s", lack.message);
}

static int run(Invocation *invocation) {
    int target = TARGET_UNSET;
    bool test = false;
    const Flag flags[] = {
        {"target", NULL, "exit with status 3 unless this target works", .choice = &target,
         .choices = "cpu|cuda|interpreter"},
        {"test", NULL, "also run strop's code on the GPU, for about a minute", .on = &test},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    if (test && target != TARGET_UNSET && target != TARGET_CUDA)
        return command_usage_error(invocation,
                                   "--test is for GPUs; 'strop selftest' has the others");
    int failures = 0;
    bool done = examine(invocation->arena, test ? TARGET_CUDA : target, &error) &&
                (!test || gpu_test_run(invocation->arena, &failures, &error));
    fflush(stdout);
    return !done ? command_fail(&error) : failures ? EXIT_VERDICT : EXIT_OK;
}

const Command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "show what this machine has, and what follows from it",
    .description =
        "Looks for the GPU, its driver, ptxas, libdevice, CUPTI and NVML, as the other\n"
        "commands do, and says what is lost without each. --test then checks each schedule and\n"
        "random kernels against the interpreter, and exits with 1 if any disagrees, or 3\n"
        "without a GPU. Its output is a report that you can send on.",
    .example = "strop doctor --target cuda",
    .run = run,
};
