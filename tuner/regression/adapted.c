#include "tuner/regression/adapted.h"

#include "checker/effects.h"

#include <string.h>

static const unsigned *find_effects(Arena *arena, const BenchCandidate *candidate) {
    int count = candidate->tuned->storage_count;
    unsigned *effects = ARENA_ARRAY(arena, unsigned, count);
    Bindings steps = {0};
    Error ignored; // it was bound when it was built
    if (!case_bind_steps(candidate->tuned, arena, candidate->config, &steps, &ignored))
        return effects;
    for (int step = 0; step < steps.count; step++) {
        const KernelImage *image = image_step(&candidate->image, step);
        const unsigned *own = storage_effects(arena, image->parameters, image->parameter_count,
                                              steps.items[step].call.arguments, count);
        for (int i = 0; i < count; i++)
            effects[i] |= own[i];
    }
    return effects;
}

// Its views go with it, unless they read it as another dtype.
static void retype(Arena *arena, Adaptation *plan, const Case *base, int storage, DType dtype) {
    for (const CaseTensor *each = base->tensors; each < base->tensors + base->tensor_count; each++)
        if (each->tensor.storage == storage && each->tensor.dtype == base->storages[storage].dtype)
            LIST_PUSH(arena, &plan->changes, (TensorChange){each->name, dtype, false});
}

static void leave_out(Arena *arena, Adaptation *plan, const Case *base, int storage) {
    for (const CaseTensor *each = base->tensors; each < base->tensors + base->tensor_count; each++)
        if (each->tensor.storage == storage)
            LIST_PUSH(arena, &plan->changes, (TensorChange){each->name, each->tensor.dtype, true});
}

Adaptation adaptation_plan(Arena *arena, const BenchCandidate *head, const Case *base,
                           const GuestMap *map) {
    const Case *tuned = head->tuned;
    const unsigned *effects = find_effects(arena, head);
    Adaptation plan = {0};
    for (int i = 0; i < tuned->storage_count; i++) {
        GuestStorage storage = map->storages[i];
        const CaseTensor *owner = &tuned->tensors[tuned->storages[i].owner];
        if (storage.differences & DIFFERS_IN_SHAPE) {
            plan.gap = arena_format(arena, "the tensor %s has another shape", owner->name);
            if (effects[i] & EFFECT_READ && !owner->scratch)
                return (Adaptation){.gap = plan.gap};
            leave_out(arena, &plan, base, storage.partner);
            continue;
        }
        plan.is_possible |=
            storage.partner >= 0 && !owner->scratch && effects[i] & (EFFECT_WRITE | EFFECT_ATOMIC);
        if (storage.differences & DIFFERS_IN_DTYPE) {
            plan.retyped = owner->name;
            retype(arena, &plan, base, storage.partner, owner->tensor.dtype);
        }
    }
    plan.is_possible |= !plan.gap; // a head that writes nothing must be found out too
    return plan;
}
