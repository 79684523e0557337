// Takes out of a loop what lazy values would have it compute again in every iteration.
//
// A lazy value is computed where it is used. LLVM moves most of that out of loops, but not what it
// cannot run speculatively or see through: a division, a load, or a change of layout.
#include "compiler/nvidia/lower/instructions.h"
#include "compiler/passes/rewrite.h"

typedef struct {
    Lowering *lowering;
    const IrOp *loop;   // NULL to do now whatever is not yet done
    const Layout **met; // by value id: the layout in which it was last visited
} Hoister;

static bool is_costly(const IrOp *op) {
    uint64_t divisor = 0;
    return op->code == IR_LOAD || ((op->code == IR_DIVIDE || op->code == IR_REMAINDER) &&
                                   rewrite_is_integer(op->results[0]->type) &&
                                   !ir_constant_bits(op->operands[1], &divisor));
}

static void hoist(const Hoister *hoister, const IrValue *value, const Layout *layout) {
    Lowering *lowering = hoister->lowering;
    const Layout **met = &hoister->met[value->id];
    if (value->type.rank == 0 || (*met && layout_provides(*met, layout)))
        return;
    *met = arena_copy(lowering->arena, layout, sizeof *layout);
    bool is_invariant = !hoister->loop || !ir_is_inside(value, hoister->loop);
    if (!lowering->is_producer && !plan_of(lowering->plan, value)->lazy) {
        if (is_invariant)
            tile_of(lowering, value, layout);
        return;
    }
    const IrOp *op = value->op;
    if (is_invariant && is_costly(op)) {
        tile_hold(lowering, tile_of(lowering, value, layout));
        return;
    }
    Layout operands = is_view(op->code) ? view_operand_layout(op, layout) : *layout;
    for (int i = 0; i < op->operand_count; i++)
        hoist(hoister, op->operands[i], &operands);
}

static void hoist_access(const Hoister *hoister, const IrOp *op, const Layout *layout) {
    hoist(hoister, op->operands[0], layout);
    if (ir_memory_mask(op))
        hoist(hoister, ir_memory_mask(op), layout);
}

static void hoist_for_producer(const Hoister *hoister, const PipelinedLoad *load) {
    const Plan *plan = hoister->lowering->plan;
    const ProducerRole *role = hoister->lowering->role;
    if (load->is_shifted || !(copier_of(plan, load) == role || (load->by_tma && role->issues_tma)))
        return;
    Layout layout = load->by_tma ? layout_uniform(plan->thread_bits)
                                 : copy_layout(plan, load, copying_bits(plan, load));
    hoist_access(hoister, load->op, &layout);
}

static void hoist_operation(const Hoister *hoister, const IrOp *op) {
    const Plan *plan = hoister->lowering->plan;
    const ValuePlan *result = op->result_count ? plan_of(plan, op->results[0]) : NULL;
    if (op->code == IR_DOT && result->dot->left.in_registers)
        hoist(hoister, result->dot->left.value, &result->dot->left.layout);
    if (op->code == IR_DOT && result->dot->right.in_registers)
        hoist(hoister, result->dot->right.value, &result->dot->right.layout);
    for (int i = 0; ir_is_elementwise(op->code) && !result->lazy && i < op->operand_count; i++)
        hoist(hoister, op->operands[i], &result->layout);
    if (touches_memory(op) && op->operands[0]->type.rank > 0) {
        Layout layout = op->code == IR_LOAD ? memory_layout(plan, op, &result->layout)
                                            : writing_layout(plan, op);
        hoist_access(hoister, op, &layout);
    }
}

static void hoist_steps(const Hoister *hoister, const Steps *steps) {
    for (int i = 0; i < steps->count; i++) {
        const Step *step = steps->items[i];
        if (step->kind == STEP_TMA_LOAD || step->kind == STEP_COPY)
            hoist_for_producer(hoister, step->load);
        else if (step->kind == STEP_COMPUTE && !hoister->lowering->is_producer)
            hoist_operation(hoister, step->op);
        for (int j = 0; j < COUNT_OF(step->blocks); j++)
            hoist_steps(hoister, &step->blocks[j]);
    }
}

static Hoister hoister_create(Lowering *lowering, const IrOp *loop) {
    return (Hoister){
        lowering, loop,
        ARENA_ARRAY(lowering->arena, const Layout *, lowering->plan->function->value_count)};
}

void hoist_invariants(Lowering *lowering, const IrOp *loop, const Steps *body) {
    Hoister hoister = hoister_create(lowering, loop);
    hoist_steps(&hoister, body);
}

void hoist_copies(Lowering *lowering, const LoopPlan *loop) {
    Hoister hoister = hoister_create(lowering, loop->op);
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        for (int j = 0; j < group->loads.count; j++) {
            const PipelinedLoad *load = group->loads.items[j];
            Layout layout = copy_layout(lowering->plan, load, lowering->plan->thread_bits);
            hoist_access(&hoister, load->op, &layout);
        }
    }
}

void hoist_address_loads(Lowering *lowering, const LoadGroup *group) {
    Hoister hoister = hoister_create(lowering, NULL);
    for (int i = 0; i < group->loads.count; i++)
        if (!group->loads.items[i]->is_batched)
            hoist_for_producer(&hoister, group->loads.items[i]);
}
