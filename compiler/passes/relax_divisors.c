// An argument that is a multiple of 2, 4 or 8 can widen an access just as a multiple of 16 can: a
// row of 1,000 halves starts on 16 bytes. But each divisor that a build relies on is one more build
// over a range of shapes, and one more precondition of a launch, so only those that pay are kept.
#include "compiler/passes/axis_facts.h"
#include "compiler/passes/passes.h"

enum { WIDEST_ACCESS_BYTES = 16 };

static int access_width(const AxisFacts *facts, const IrValue *pointers, const IrValue *mask) {
    int widest = 1;
    for (int axis = 0; axis < pointers->type.rank; axis++) {
        int width = axis_facts_access_width(facts, pointers, mask, axis);
        widest = width > widest ? width : widest;
    }
    int limit = WIDEST_ACCESS_BYTES / dtype_bytes(pointers->type.dtype);
    return widest < limit ? widest : limit;
}

// No width grows when a divisor shrinks, so equal sums mean equal widths. Alignment counts by
// itself too, since a vector can be cut short where a mask ends.
static int total_width(const IrFunction *function) {
    Arena arena = {0};
    const AxisFacts *facts = axis_facts_compute(&arena, function);
    int total = 0;
    IR_WALK (op, function->body)
        if (op->code == IR_LOAD || op->code == IR_STORE || op->code == IR_ATOMIC)
            total += access_width(facts, op->operands[0], ir_memory_mask(op)) +
                     access_width(facts, op->operands[0], NULL);
    arena_release(&arena);
    return total;
}

static bool is_negotiable(const Parameter *parameter, bool all) {
    return parameter->divisor > (parameter->pointer ? dtype_bytes(parameter->dtype) : 1) &&
           (parameter->divisor < LARGEST_DIVISOR || (all && !parameter->pointer));
}

static void relax(IrFunction *function, bool all) {
    int best = total_width(function);
    for (int i = 0; i < function->body->argument_count; i++) {
        Parameter *parameter = &function->parameters[i];
        while (is_negotiable(parameter, all)) {
            parameter->divisor /= 2;
            if (total_width(function) < best) {
                parameter->divisor *= 2;
                break;
            }
        }
    }
}

// Vector widths are known only in optimised IR, so each divisor is tried on a copy.
static bool relax_divisors(IrFunction *function, bool all, Error *error) {
    bool any = false;
    for (int i = 0; i < function->body->argument_count; i++)
        any |= is_negotiable(&function->parameters[i], all);
    if (!any)
        return true;
    Arena arena = {0};
    IrFunction *copy = ir_function_clone(&arena, function);
    bool done = passes_optimise(copy, &(BuildOptions){0}, error);
    if (done)
        relax(copy, all);
    for (int i = 0; done && i < function->body->argument_count; i++)
        function->parameters[i].divisor = copy->parameters[i].divisor;
    arena_release(&arena);
    return done;
}

bool pass_relax_divisors(IrFunction *function, Error *error) {
    return relax_divisors(function, false, error);
}

bool pass_relax_all_divisors(IrFunction *function, Error *error) {
    return relax_divisors(function, true, error);
}
