// What a program must know of a kernel before it shares any tensor.
#include "checker/effects.h"
#include "compiler/bounds/dependence.h"
#include "tuner/resident/resident.h"

static bool follows_addresses(const IrFunction *function) {
    IR_WALK (op, function->body)
        if (op->code == IR_BITCAST && op->results[0]->type.pointer &&
            !op->operands[0]->type.pointer)
            return true;
    return false;
}

// What is read only to be written, and so can steer nothing unless that is read back.
static StorageSet find_data(Arena *arena, const IrFunction *function, Arguments arguments) {
    Origins origins;
    if (!origins_find(arena, function, arguments, &origins, &(Error){0}))
        return 0;
    const unsigned *uses = dependence_find(arena, function);
    StorageSet steering = dependence_sources(function, &origins, uses, USE_ADDRESS | USE_MASK);
    return steering & origins.written
               ? 0
               : dependence_sources(function, &origins, uses, USE_WRITTEN) & ~steering;
}

static bool lower_config(Compiler *compiler, const Target *target, Arena *arena, const Case *tuned,
                         Arguments config, json_t *reply, Error *error) {
    Binding binding;
    TRY(case_bind(tuned, arena, config, &binding, error));
    const IrFunction *function = compiler_lower(compiler, arena, &binding.call, target, error);
    TRY(function);
    const Parameter *parameters = parameters_with_effects(arena, function);
    StorageSet data = find_data(arena, function, binding.call.arguments);
    for (int i = 0; i < function->body->argument_count; i++) {
        const Tensor *tensor = parameter_tensor(&parameters[i], binding.call.arguments);
        if (tensor && data & storage_set_of(tensor->storage))
            json_object_set_new(json_object_get(reply, "data"), parameters[i].name, json_true());
        if (parameters[i].effects & ~(unsigned)EFFECT_READ)
            json_object_set_new(json_object_get(reply, "written"), parameters[i].name, json_true());
        if (parameters[i].effects & EFFECT_READ)
            json_object_set_new(json_object_get(reply, "read"), parameters[i].name, json_true());
    }
    if (follows_addresses(function))
        json_object_set_new(reply, "follows_addresses", json_true());
    return true;
}

// A config that does not compile cannot win, so one that does is enough.
bool resident_lower(Compiler *compiler, const Target *target, const Spec *spec, bool every_config,
                    json_t *reply, Error *error) {
    json_object_set_new(reply, "read", json_object());
    json_object_set_new(reply, "written", json_object());
    json_object_set_new(reply, "data", json_object());
    Arena arena = {0};
    Case *tuned = case_create(spec, 0, error);
    Points points = {0};
    bool any = false;
    if (tuned && case_enumerate(tuned, &arena, &points, error))
        fail(error, ERROR_INPUT, "there is no config");
    for (int i = 0; i < points.count && (every_config || !any); i++) {
        Arena scratch = {0};
        Arguments config = points_config(&points, i, &scratch);
        any |= lower_config(compiler, target, &scratch, tuned, config, reply, error);
        arena_release(&scratch);
    }
    case_destroy(tuned);
    arena_release(&arena);
    return any;
}
