#include "checker/thorough/ideal_kernel.h"
#include "cli/commands.h"
#include "cli/shared/specs.h"
#include "runner/once.h"

#include <stdio.h>

static bool spares_inputs(Arena *arena, const Case *tuned, const char *folder, Error *error) {
    PathList inputs = {0};
    Arguments references = tuned->spec->reference.files;
    for (int i = 0; i < references.count; i++)
        LIST_PUSH(arena, &inputs, path_absolute(arena, references.items[i].string));
    for (int i = 0; i < tuned->storage_count; i++)
        if (tuned->storages[i].file)
            LIST_PUSH(arena, &inputs, path_absolute(arena, tuned->storages[i].file));
    for (int i = 0; folder && i < tuned->tensor_count; i++) {
        const char *path =
            path_join(arena, folder, arena_format(arena, "%s.npy", tuned->tensors[i].name));
        if (path_list_has(inputs, path_absolute(arena, path)))
            return fail(error, ERROR_INPUT,
                        "--save: %s is an input of the spec, and would be overwritten", path);
    }
    return true;
}

static int run(Invocation *invocation) {
    SpecOverrides overrides = {0};
    RunnerOptions options = {0};
    int target = TARGET_UNSET;
    const char *folder = NULL;
    bool ideal = false;
    const Flag flags[] = {
        FLAG_TARGET(&target),
        FLAG_SHAPE(&overrides),
        FLAG_CONFIG(&overrides),
        FLAG_COMPILER(&overrides),
        FLAG_SEED(&overrides),
        FLAG_TIMEOUT(&options.timeout),
        {"save", "FOLDER", "save each tensor as FOLDER/NAME.npy", .text = &folder},
        {"ideal", NULL, "interpret it in fp64, with no rounding, and save only its outputs",
         .on = &ideal},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    Spec *spec = specs_load_one(invocation->operands.items[0], overrides, &error);
    Case *tuned =
        spec && specs_settle_target(spec, &target, &error) ? case_create(spec, 0, &error) : NULL;
    options.target_given = target != TARGET_UNSET;
    options.target = options.target_given ? (TargetKind)target : TARGET_CPU;
    DeviceProperties device;
    Text note = {.arena = invocation->arena};
    bool ran = tuned && spares_inputs(invocation->arena, tuned, folder, &error) &&
               (ideal ? ideal_run_once(tuned, case_first(tuned, invocation->arena), options.timeout,
                                       folder, &error)
                      : run_once(tuned, &options, folder, &device, &note, &error));
    if (tuned)
        specs_print_compiler_note(spec, text_string(&note));
    const char *config =
        ran ? literals_format(invocation->arena, case_first(tuned, invocation->arena)) : "";
    if (ran)
        printf("ran %s%s%s on %s%s\n", spec->name, *config ? " with " : "", config,
               ideal || target == TARGET_INTERPRETER ? "the interpreter" : device.name,
               folder ? arena_format(invocation->arena, "; its tensors are in %s", folder) : "");
    if (tuned)
        case_destroy(tuned);
    if (spec)
        spec_destroy(spec);
    return ran ? EXIT_OK : command_fail(&error);
}

const Command run_command = {
    .name = "run",
    .operands = "SPEC",
    .summary = "launch one config once, and save its tensors",
    .description = "Runs the spec's first shape. Tunables that --config does not pin take their\n"
                   "first value. Nothing is compared; bf16 and fp8 are saved as float32.",
    .example = "strop run configs/softmax.json --shape R=8,C=100 --config ROWS=2 --save out",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
