// The hidden command through which @strop.autotune reads the tile IR of a spec's first case: a hash
// of it under every config, and the parameters that any config writes.
#include "base/json.h"
#include "builder/toolchain.h"
#include "checker/effects.h"
#include "cli/commands.h"
#include "cli/shared/specs.h"

#include <stdio.h>

typedef struct {
    Compiler *compiler;
    Target target;
    Hash hash;
    json_t *written;
} Lowered;

static bool lower_config(Lowered *lowered, Arena *arena, const Case *tuned, Arguments config,
                         Error *error) {
    Binding binding;
    TRY(case_bind(tuned, arena, config, &binding, error));
    const IrFunction *function =
        compiler_lower(lowered->compiler, arena, &binding.call, &lowered->target, error);
    TRY(function);
    Text text = {.arena = arena};
    ir_print(function, &text);
    lowered->hash = hash_string(lowered->hash, text_string(&text));
    const Parameter *parameters = parameters_with_effects(arena, function);
    for (int i = 0; i < function->body->argument_count; i++)
        if (parameters[i].effects & ~(unsigned)EFFECT_READ)
            json_object_set_new(lowered->written, parameters[i].name, json_true());
    return true;
}

// A config that does not compile cannot win, so one that does is enough.
static bool lower_all(Lowered *lowered, Arena *arena, const Case *tuned, Error *error) {
    Points points;
    TRY(case_enumerate(tuned, arena, &points, error));
    bool any = fail(error, ERROR_INPUT, "there is no config");
    for (int i = 0; i < points.count; i++) {
        Arena scratch = {0};
        any |= lower_config(lowered, &scratch, tuned, points_config(&points, i, &scratch), error);
        arena_release(&scratch);
    }
    return any;
}

static int run(Invocation *invocation) {
    uint64_t architecture = 0;
    const Flag flags[] = {{"arch", "90", "the GPU's, or 0 for the CPU", .integer = &architecture}};
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    Lowered lowered = {.compiler = compiler_create(),
                       .target = {.kind = architecture ? TARGET_CUDA : TARGET_CPU,
                                  .architecture = (int)architecture},
                       .written = json_object()};
    Spec *spec = specs_load_one(invocation->operands.items[0], (SpecOverrides){0}, &error);
    Case *tuned = spec ? case_create(spec, 0, &error) : NULL;
    bool ok = tuned && lower_all(&lowered, invocation->arena, tuned, &error);
    if (ok)
        printf("{\"hash\": \"%016llx\", \"written\": %s}\n", (unsigned long long)lowered.hash.low,
               json_line(invocation->arena, lowered.written));
    json_decref(lowered.written);
    case_destroy(tuned);
    spec_destroy(spec);
    compiler_destroy(lowered.compiler);
    return ok ? EXIT_OK : command_fail(&error);
}

const Command lower_command = {
    .name = "_lower", .operands = "SPEC", .min_operands = 1, .max_operands = 1, .run = run};
