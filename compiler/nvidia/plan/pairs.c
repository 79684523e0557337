// Applies a block's scales while the next block is being multiplied.
//
//     for k:  sum += dot(a[k], b[k]) * s[k]    ->    for k by 2:  p = dot(a[k], b[k])
//                                                                 q = dot(a[k + 1], b[k + 1])
//                                                                 sum += p * s[k]
//                                                                 sum += q * s[k + 1]
//
// A last odd iteration runs in the original loop. Every value is computed from the same operands as
// before. It costs the registers of q, and each of the two dots needs stages of its own.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

enum { STAGES_FOR_EACH_DOT = 3, SMALLEST_EPILOGUE_BYTES = 16384 };

// Whether the loop does nothing but load, take one product of 8-bit tiles, and work on that.
static bool scales_one_product(const Plan *plan, const LoopPlan *loop) {
    const IrOp *dot = loop->load_groups.items[0]->dot;
    TRY(loop->load_groups.count == 1 && dot && !loop->in_flight_dot && is_scaled_apart(plan, dot));
    for (const IrOp *op = loop->op->blocks[0]->first; op->code != IR_YIELD; op = op->next)
        TRY(!op->block_count &&
            (op->code == IR_DOT ? op == dot : op->code == IR_LOAD || ir_is_pure(op)));
    return true;
}

bool is_scaled_apart(const Plan *plan, const IrOp *dot) {
    return plan_is_wgmma(plan, dot) && dtype_bits(dot->operands[0]->type.dtype) == 8 &&
           is_zero(dot->operands[2]);
}

bool may_pair_iterations(const Plan *plan, const LoopPlan *loop) {
    int64_t step = 0;
    int stage_bytes = loop->load_groups.items[0]->buffer->stage_bytes;
    return loop->has_producer && plan->loops.count == 1 && !is_branch_as_loop(loop->op) &&
           !plan->request.only_operands && plan->thread_bits == WARPGROUP_BITS + 1 &&
           plan->shared_goal == plan->shared_limit &&
           2 * STAGES_FOR_EACH_DOT * stage_bytes + SMALLEST_EPILOGUE_BYTES + STAGE_ALIGNMENT <=
               plan->shared_limit &&
           dtype_is_signed(loop->op->operands[0]->type.dtype) &&
           rewrite_integer_constant(loop->op->operands[2], &step) && step > 0 &&
           step <= INT16_MAX && scales_one_product(plan, loop);
}

// Appends one iteration, and replaces `carried` by what it yields.
static void clone_iteration(IrBuilder *builder, const IrBlock *body, IrValue *index,
                            IrValue **carried) {
    IrFunction *function = builder->function;
    IrValue **map = ARENA_ARRAY(function->arena, IrValue *, function->value_count);
    for (int i = 0; i < body->argument_count; i++)
        map[body->arguments[i]->id] = i ? carried[i - 1] : index;
    for (const IrOp *op = body->first; op != body->last; op = op->next)
        ir_clone(builder, op, map);
    for (int i = 0; i < body->last->operand_count; i++) {
        IrValue *yielded = body->last->operands[i];
        carried[i] = map[yielded->id] ? map[yielded->id] : yielded;
    }
}

void pair_iterations(IrFunction *function, IrOp *loop) {
    IrBuilder builder = ir_builder_before(function, loop);
    IrValue *first = loop->operands[0], *step = loop->operands[2];
    int64_t stride = 0;
    rewrite_integer_constant(step, &stride);
    IrValue *two_steps = ir_integer(&builder, step->type, 2 * stride);
    IrValue *limit = ir_binary(&builder, IR_SUBTRACT,
                               ir_binary(&builder, IR_MAXIMUM, loop->operands[1], first), step);
    IrOp *pairs = ir_build(&builder, IR_FOR, (IrValue *[]){first, limit, two_steps}, 3, NULL, 0);
    IrBlock *body = ir_add_block(function, pairs);
    loop->attributes.stages = STAGES_FOR_EACH_DOT;
    pairs->attributes = loop->attributes;
    IrValue *index = ir_add_argument(function, body, first->type);
    // It also carries the index at which the original loop takes over.
    int count = loop->result_count;
    IrValue **carried = ARENA_ARRAY(function->arena, IrValue *, count + 1);
    for (int i = 0; i <= count; i++) {
        IrValue **initial = &loop->operands[i < count ? 3 + i : 0];
        ir_add_operand(function, pairs, *initial);
        carried[i] = ir_add_argument(function, body, (*initial)->type);
        *initial = ir_add_result(function, pairs, (*initial)->type);
    }
    builder = ir_builder_at_end(function, body, loop->location);
    clone_iteration(&builder, loop->blocks[0], index, carried);
    clone_iteration(&builder, loop->blocks[0], ir_binary(&builder, IR_ADD, index, step), carried);
    carried[count] = ir_binary(&builder, IR_ADD, index, two_steps);
    ir_build(&builder, IR_YIELD, carried, count + 1, NULL, 0);
    issue_dots_early(function, pairs);
}
