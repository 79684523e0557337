// Applies a block's scales while the next block is being multiplied.
//
//     for k:  sum += dot(a[k], b[k]) * s[k]    ->    for k by 2:  p = dot(a[k], b[k])
//                                                                 q = dot(a[k + 1], b[k + 1])
//                                                                 sum += p * s[k]
//                                                                 sum += q * s[k + 1]
//
// A last odd iteration runs in the original loop. Every value is computed from the same operands as
// before. It costs the registers of q, and each of the two dots needs stages of its own.
//
// Scales such as `s[columns % N // group]` are one number if N and group are multiples of the
// tile's side, which spares each thread most of its products of scales. So a copy of the paired
// loop, which knows that, takes all the iterations of such a launch.
#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/rewrite.h"

enum { STAGES_FOR_EACH_DOT = 3, SMALLEST_EPILOGUE_BYTES = 16384, DEEPEST_INDEX = 16 };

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

// Lists the parameters that divide the tiles behind `value`, from its last quotient on.
static void list_divisors(const Plan *plan, const IrValue *value, bool is_divided, int depth,
                          Divisors *divisors) {
    const IrOp *op = value->op;
    if (!op || !value->type.rank || depth == DEEPEST_INDEX ||
        !(ir_is_elementwise(op->code) || is_view(op->code)))
        return;
    is_divided |= op->code == IR_DIVIDE || op->code == IR_SHIFT_RIGHT;
    const IrOp *splat = op->code == IR_DIVIDE || op->code == IR_REMAINDER
                            ? rewrite_made_by(op->operands[1], IR_SPLAT)
                            : NULL;
    const IrValue *divisor = splat && is_divided ? splat->operands[0] : NULL;
    if (divisor && divisor->block == plan->function->body && rewrite_is_integer(divisor->type))
        LIST_PUSH(plan->arena, &divisors->parameters, divisor->index);
    for (int i = 0; i < op->operand_count; i++)
        list_divisors(plan, op->operands[i], is_divided, depth + 1, divisors);
}

// The loops share their stages, so one number must take as much room there as the vector does.
Divisors divisors_of_scales(const Plan *plan, const LoopPlan *loop) {
    const LoadGroup *group = loop->load_groups.items[0];
    Divisors divisors = {0};
    for (int i = 0; i < group->loads.count && !divisors.parameters.count; i++) {
        const PipelinedLoad *load = group->loads.items[i];
        divisors.multiple = ir_element_count(load->op->results[0]->type);
        if (load->is_batched && load->shared.bytes > load->shared.element_bytes &&
            batched_place_bytes(load) == LINE_BYTES)
            list_divisors(plan, load->op->operands[0], false, 0, &divisors);
    }
    return divisors;
}

// Maps the divisors to hints of them, and the tiles that `loop` can see to copies that use those.
// Returns whether the hints are true.
static IrValue *assume_multiples(IrFunction *function, IrOp *loop, const Divisors *divisors,
                                 IrValue **map) {
    LIST(const IrOp *) earlier = {0};
    for (const IrOp *op = function->body->first; op != loop; op = ir_walk_next(op, function->body))
        if (ancestor_in(loop, op->parent) && op->result_count == 1 && op->results[0]->type.rank &&
            (ir_is_elementwise(op->code) || is_view(op->code)))
            LIST_PUSH(function->arena, &earlier, op);
    IrBuilder builder = ir_builder_before(function, loop);
    IrValue *holds = ir_constant(&builder, ir_scalar_type(DTYPE_BOOL), 1);
    for (int i = 0; i < divisors->parameters.count; i++) {
        IrValue *divisor = function->body->arguments[divisors->parameters.items[i]];
        IrValue *rest = ir_binary(&builder, IR_AND, divisor,
                                  ir_integer(&builder, divisor->type, divisors->multiple - 1));
        holds =
            ir_binary(&builder, IR_AND, holds,
                      ir_compare(&builder, IR_EQUAL, rest, ir_integer(&builder, rest->type, 0)));
        map[divisor->id] = ir_unary(&builder, IR_HINT, divisor->type, divisor);
        map[divisor->id]->op->attributes =
            (IrAttributes){.hint = IR_HINT_MULTIPLE_OF, .amounts = {divisors->multiple}};
    }
    for (int i = 0; i < earlier.count; i++) {
        const IrOp *op = earlier.items[i];
        bool is_affected = false;
        for (int j = 0; j < op->operand_count; j++)
            is_affected |= map[op->operands[j]->id] != NULL;
        if (is_affected)
            ir_clone(&builder, op, map);
    }
    return holds;
}

// Appends one iteration, and replaces `carried` by what it yields.
static void clone_iteration(IrBuilder *builder, const IrBlock *body, IrValue *index,
                            IrValue **carried, IrValue **map) {
    for (int i = 0; i < body->argument_count; i++)
        map[body->arguments[i]->id] = i ? carried[i - 1] : index;
    for (const IrOp *op = body->first; op != body->last; op = op->next)
        ir_clone(builder, op, map);
    for (int i = 0; i < body->last->operand_count; i++) {
        IrValue *yielded = body->last->operands[i];
        carried[i] = ir_mapped(map, yielded);
    }
}

// Puts a paired loop before `loop`, which runs only if the divisors are multiples.
static void add_pairs(IrFunction *function, IrOp *loop, const Divisors *divisors) {
    IrValue **map = ARENA_ARRAY(function->arena, IrValue *, function->value_count);
    IrValue *holds =
        divisors->parameters.count ? assume_multiples(function, loop, divisors, map) : NULL;
    IrBuilder builder = ir_builder_before(function, loop);
    IrValue *first = loop->operands[0], *step = loop->operands[2];
    int64_t stride = 0;
    rewrite_integer_constant(step, &stride);
    IrValue *two_steps = ir_integer(&builder, step->type, 2 * stride);
    IrValue *limit = ir_binary(&builder, IR_SUBTRACT,
                               ir_binary(&builder, IR_MAXIMUM, loop->operands[1], first), step);
    limit = holds ? ir_select(&builder, holds, limit, first) : limit;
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
    clone_iteration(&builder, loop->blocks[0], index, carried, map);
    clone_iteration(&builder, loop->blocks[0], ir_binary(&builder, IR_ADD, index, step), carried,
                    map);
    carried[count] = ir_binary(&builder, IR_ADD, index, two_steps);
    ir_build(&builder, IR_YIELD, carried, count + 1, NULL, 0);
    issue_dots_early(function, pairs);
}

void pair_iterations(IrFunction *function, IrOp *loop, const Divisors *divisors) {
    if (divisors->parameters.count)
        add_pairs(function, loop, divisors);
    add_pairs(function, loop, &(Divisors){0});
}
