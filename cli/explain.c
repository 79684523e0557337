#include "builder/toolchain.h"
#include "cli/commands.h"
#include "cli/shared/specs.h"
#include "cli/shared/tune_session.h"

#include <stdio.h>
#include <string.h>

static bool choose_target(Arena *arena, const char *name, Target *target, Error *error) {
    int architecture = DEFAULT_ARCHITECTURE;
    DeviceProperties gpu = {0};
    if (name)
        TRY(build_parse_architecture(name, &architecture, error));
    else if (device_probe(&(DeviceOptions){.kind = DEVICE_CUDA}, &gpu, error))
        architecture = gpu.architecture;
    return build_target(arena, TARGET_CUDA, architecture, target, error);
}

static void print_resources(const Target *target, const KernelImage *image, const char *log) {
    for (int step = 0; step <= image->later_count; step++) {
        const KernelImage *kernel = image_step(image, step);
        printf("%d bytes of shared memory", kernel->shared_bytes);
        if (target->ptxas)
            printf(", %d registers at entry, %d bytes spilled", kernel->registers,
                   kernel->spill_bytes);
        puts(target->ptxas ? "" : "; registers are unknown without ptxas");
    }
    static const char warning[] = "Potential Performance Loss: ";
    for (const char *at = strstr(log, warning); at; at = strstr(at, warning)) {
        at += strlen(warning);
        printf("ptxas: %.*s\n", (int)strcspn(at, "\n"), at);
    }
}

static bool explain(Arena *arena, const Case *tuned, const Target *target, Error *error) {
    Text explanation = {.arena = arena}, log = {.arena = arena};
    BuildOptions options = {.explanation = &explanation, .assembler_log = &log};
    Arguments config = case_first(tuned, arena);
    KernelImage image = {0};
    Builder *builder = builder_create();
    bool built = build_config(builder, arena, tuned, config, target, &options, &image, error);
    builder_destroy(builder);
    if (!built)
        return error->kind == ERROR_PRUNED && fail_within(error, "pruned");
    if (!explanation.length)
        return fail(error, ERROR_INPUT,
                    "%s: only what strop's own compiler builds can be explained",
                    tuned->spec->path);
    printf("%s for sm_%d\n%s", config.count ? literals_format(arena, config) : "the only config",
           target->architecture, explanation.data);
    print_resources(target, &image, text_string(&log));
    return true;
}

static int run(Invocation *invocation) {
    SpecOverrides overrides = {0};
    const char *architecture = NULL;
    const Flag flags[] = {
        FLAG_SHAPE(&overrides),
        FLAG_CONFIG(&overrides),
        {"arch", "sm_90", "the GPU to compile for (default: this machine's, else sm_90)",
         .text = &architecture},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    Target target;
    if (!choose_target(invocation->arena, architecture, &target, &error))
        return command_fail(&error);
    Spec *spec = specs_load_one(invocation->operands.items[0], overrides, &error);
    Case *tuned = spec ? case_create(spec, 0, &error) : NULL;
    bool ok = tuned && explain(invocation->arena, tuned, &target, &error);
    case_destroy(tuned);
    spec_destroy(spec);
    return ok ? EXIT_OK : command_fail(&error);
}

const Command explain_command = {
    .name = "explain",
    .operands = "SPEC",
    .summary = "say how one config was compiled, and why not better",
    .description =
        "Compiles one config for the spec's first shape; tunables that --config does not pin\n"
        "take their first value. For each access, dot and loop it prints the file and line, the\n"
        "form that it got, and beneath that what kept it from a faster one. Needs no GPU.",
    .example = "strop explain configs/matmul.json --config BM=128,BN=128,num_warps=8",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
