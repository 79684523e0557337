#include "checker/effects.h"

#include "compiler/passes/passes.h"

const Tensor *parameter_tensor(const Parameter *parameter, Arguments arguments) {
    Argument leaf;
    bool found = parameter->pointer && arguments_resolve(arguments, parameter->name, &leaf);
    return found && leaf.kind == ARGUMENT_TENSOR ? leaf.tensor : NULL;
}

unsigned *storage_effects(Arena *arena, const Parameter *parameters, int parameter_count,
                          Arguments arguments, int storage_count) {
    unsigned *effects = ARENA_ARRAY(arena, unsigned, storage_count);
    for (int i = 0; i < parameter_count; i++) {
        const Tensor *tensor = parameter_tensor(&parameters[i], arguments);
        if (tensor)
            effects[tensor->storage] |= parameters[i].effects;
    }
    return effects;
}

const Parameter *parameters_with_effects(Arena *arena, const IrFunction *function) {
    IrFunction *copy = ir_function_clone(arena, function);
    pass_infer_effects(copy);
    return copy->parameters;
}
