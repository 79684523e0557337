#include "checker/selftest/selftest.h"
#include "base/clock.h"
#include "base/process.h"
#include "builder/toolchain.h"
#include "cli/commands.h"
#include "launcher/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    Arena *arena;
    const char *folder;
    bool keep_all;
    int counts[SELFTEST_OUTCOMES];
} Tally;

static void record(void *context, uint64_t seed, SelftestOutcome outcome, const char *reason) {
    Tally *tally = context;
    tally->counts[outcome]++;
    if (outcome != SELFTEST_FAILED && !tally->keep_all)
        return;
    Error error;
    const char *spec = selftest_write_kernel(tally->arena, tally->folder, seed, &error);
    if (outcome != SELFTEST_PASSED)
        printf("seed %" PRIu64 " (%s): %.*s\n", seed, spec ? spec : error.message,
               (int)strcspn(reason, "\n"), reason);
    fflush(stdout);
}

static TargetKind default_target(const SelftestOptions *options) {
    DeviceProperties properties;
    Error error;
    bool cuda = options->architecture > 0 ||
                device_probe(&(DeviceOptions){.kind = DEVICE_CUDA}, &properties, &error);
    return cuda ? TARGET_CUDA : TARGET_CPU;
}

static int run(Invocation *invocation) {
    static const char *const TARGETS[] = {"cpu", "cuda", "the interpreter"};
    SelftestOptions options = {.count = 100, .jobs = process_core_count(), .timeout = 60};
    Tally tally = {.arena = invocation->arena, .folder = "strop-selftest"};
    int target = TARGET_UNSET;
    const char *architecture = NULL;
    const Flag flags[] = {
        FLAG_TARGET(&target),
        {"count", "N", "how many kernels (default: 100)", .count = &options.count},
        {"seed", "N", "the first kernel's seed (default: 0)", .integer = &options.first_seed},
        {"arch", "sm_80", "the architecture to build for (default: the GPU's, else sm_90)",
         .text = &architecture},
        {"compile-only", NULL, "launch nothing, so that no GPU is needed",
         .on = &options.compile_only},
        {"bounds", NULL,
         "build each kernel as the reference of a large case, with its error bounds",
         .on = &options.with_bounds},
        {"jobs", "N", "worker processes (default: one for each core)", .count = &options.jobs},
        {"timeout", "SECONDS", "deadline for one kernel (default: 60)", .number = &options.timeout},
        {"out", "FOLDER", "where failing kernels are kept (default: strop-selftest)",
         .text = &tally.folder},
        {"keep-all", NULL, "keep the other kernels too", .on = &tally.keep_all},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    if (architecture && !build_parse_architecture(architecture, &options.architecture, &error))
        return command_fail(&error);
    options.target = target == TARGET_UNSET ? default_target(&options) : (TargetKind)target;
    if (options.architecture > 0 && options.target != TARGET_CUDA)
        return command_usage_error(invocation, "--arch needs --target cuda");
    if ((options.compile_only || options.with_bounds) && options.target == TARGET_INTERPRETER)
        return command_usage_error(invocation,
                                   "--compile-only and --bounds need --target cpu or cuda");

    double start = clock_now();
    if (!selftest_run(&options, record, &tally, &error))
        return command_fail(&error);
    printf("%d kernels for %s in %.1f s: %d %s, %d past the device's limits, %d failed\n",
           options.count, TARGETS[options.target], clock_now() - start,
           tally.counts[SELFTEST_PASSED], options.compile_only ? "built" : "agreed",
           tally.counts[SELFTEST_PRUNED], tally.counts[SELFTEST_FAILED]);
    return tally.counts[SELFTEST_FAILED] > 0 ? EXIT_VERDICT : EXIT_OK;
}

static int serve(Invocation *invocation) {
    if (!flags_parse(invocation, NULL, 0))
        return invocation->status;
    Error error;
    return selftest_serve(invocation->operands.items[0], &error) ? EXIT_OK : command_fail(&error);
}

const Command selftest_command = {
    .name = "selftest",
    .operands = "",
    .summary = "compare the compiler with the interpreter on random kernels",
    .description =
        "Each seed gives one Triton kernel. A kernel that fails is kept, with a spec that\n"
        "check, run and compile accept.",
    .example = "strop selftest --count 1000 --seed 5000 --target cuda",
    .run = run,
};

const Command selftest_worker_command = {.name = SELFTEST_WORKER,
                                         .operands = "FOLDER",
                                         .min_operands = 1,
                                         .max_operands = 1,
                                         .run = serve};
