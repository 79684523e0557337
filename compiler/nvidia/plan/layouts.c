// Gives every tile that is not lazy one layout.
//
// Layouts are propagated from the operations that constrain them most: dots, then memory accesses
// from the largest down, then whatever is left. Each goes forwards as far as it can before it goes
// backwards, and a value keeps the first layout that reaches it.
#include "compiler/nvidia/plan/plan.h"

typedef struct {
    Plan *plan;
    bool changed;
    int *visits; // the last demand that reached each lazy value
    int demands;
} Spread;

static bool view_layout(const Plan *plan, const IrOp *view, Layout *layout) {
    if (!is_view(view->code) || view->code == IR_SPLAT || view->code == IR_BROADCAST)
        return false;
    LinearMap map = view_map(view);
    LinearMap forwards = linear_transpose(&map);
    for (int i = 0; i < view->operand_count; i++) {
        if (view->operands[i]->type.rank > 0 && natural_layout(plan, view->operands[i], layout)) {
            *layout = layout_map(layout, &forwards);
            layout->registers |= view->code == IR_JOIN ? 1 : 0;
            return true;
        }
    }
    return false;
}

bool natural_layout(const Plan *plan, const IrValue *value, Layout *layout) {
    const ValuePlan *planned = plan_of(plan, value);
    if (planned->lazy)
        return !planned->cheap && view_layout(plan, value->op, layout);
    *layout = planned->layout;
    return planned->has_layout;
}

// Index bits that the layout leaves out become registers.
static void assign(Spread *spread, const IrValue *value, const Layout *layout) {
    ValuePlan *planned = plan_of(spread->plan, value);
    if (planned->has_layout || planned->lazy)
        return;
    planned->layout = *layout;
    planned->layout.registers |= index_bits(value->type) & ~layout_bits(layout);
    planned->has_layout = spread->changed = true;
}

static void demand_once(Spread *spread, const IrValue *value, const Layout *layout) {
    if (!plan_of(spread->plan, value)->lazy) {
        const PipelinedLoad *load = plan_of(spread->plan, value)->pipelined_load;
        if (load ? load->is_vector : !plan_of(spread->plan, value)->direct_copy)
            assign(spread, value, layout);
        return;
    }
    if (spread->visits[value->id] == spread->demands)
        return;
    spread->visits[value->id] = spread->demands;
    const IrOp *op = value->op;
    Layout operands = is_view(op->code) ? view_operand_layout(op, layout) : *layout;
    for (int i = 0; i < op->operand_count; i++)
        demand_once(spread, op->operands[i], &operands);
}

static void demand(Spread *spread, const IrValue *value, const Layout *layout) {
    spread->demands++;
    demand_once(spread, value, layout);
}

// Values that should share a layout: those that an operation reads, and those that it defines.
typedef struct {
    IrValue *const *inputs;
    int input_count;
    IrValue *const *outputs;
    int output_count;
} Tie;

static bool first_layout(const Plan *plan, IrValue *const *values, int count, Layout *layout) {
    for (int i = 0; i < count; i++)
        if (natural_layout(plan, values[i], layout))
            return true;
    return false;
}

static void spread_tie(Spread *spread, Tie tie, bool backwards) {
    Layout layout;
    if (!first_layout(spread->plan, tie.outputs, tie.output_count, &layout) &&
        !first_layout(spread->plan, tie.inputs, tie.input_count, &layout))
        return;
    for (int i = 0; i < tie.output_count; i++)
        assign(spread, tie.outputs[i], &layout);
    for (int i = 0; backwards && i < tie.input_count; i++)
        demand(spread, tie.inputs[i], &layout);
}

static void spread_control(Spread *spread, const IrOp *op, bool backwards) {
    for (int i = 0; i < op->result_count; i++) {
        int back = op->result_count - i;
        IrValue *inputs[2];
        IrValue *outputs[3] = {op->results[i]};
        Tie tie = {inputs, 0, outputs, 1};
        for (int arm = op->code == IR_WHILE; arm < op->block_count; arm++)
            inputs[tie.input_count++] = op->blocks[arm]->last->operands[i];
        if (op->code != IR_IF)
            inputs[tie.input_count++] = op->operands[op->operand_count - back];
        for (int arm = 0; op->code != IR_IF && arm < op->block_count; arm++)
            outputs[tie.output_count++] =
                op->blocks[arm]->arguments[op->blocks[arm]->argument_count - back];
        spread_tie(spread, tie, backwards);
    }
}

static void spread_reduce(Spread *spread, const IrOp *op, bool backwards) {
    Layout layout;
    if (!first_layout(spread->plan, op->operands, op->operand_count, &layout))
        return;
    for (int i = 0; backwards && i < op->operand_count; i++)
        demand(spread, op->operands[i], &layout);
    LinearMap map = without_axis(op->operands[0]->type, op->attributes.axis);
    layout = layout_map(&layout, &map);
    for (int i = 0; i < op->result_count; i++)
        assign(spread, op->results[i], &layout);
}

static IrValue *data_of(const IrOp *op) {
    return op->code == IR_LOAD ? op->results[0] : op->operands[1];
}

static void demand_access(Spread *spread, const IrOp *op, const Layout *layout) {
    for (int i = 0; i < op->operand_count; i++)
        demand(spread, op->operands[i], layout);
    for (int i = 0; i < op->result_count; i++)
        assign(spread, op->results[i], layout);
}

static void spread_dot(Spread *spread, const IrOp *op) {
    const DotPlan *dot = plan_of(spread->plan, op->results[0])->dot;
    demand(spread, op->operands[2], &dot->layout);
    if (dot->left.in_registers)
        demand(spread, dot->left.value, &dot->left.layout);
    if (dot->right.in_registers)
        demand(spread, dot->right.value, &dot->right.layout);
}

static void spread_op(Spread *spread, const IrOp *op, bool backwards) {
    Layout data;
    if (op->code == IR_FOR || op->code == IR_WHILE || op->code == IR_IF) {
        spread_control(spread, op, backwards);
    } else if (op->code == IR_REDUCE) {
        spread_reduce(spread, op, backwards);
    } else if (op->code == IR_DOT && backwards) {
        spread_dot(spread, op);
    } else if (touches_memory(op) && backwards) {
        if (natural_layout(spread->plan, data_of(op), &data)) {
            Layout layout = memory_layout(spread->plan, op, &data);
            demand_access(spread, op, &layout);
        }
    } else if (op->code == IR_LOAD && memory_shape(spread->plan, op).contiguous == 1) {
        // Gathered elements take the layout of their addresses, which cost more to move.
        spread_tie(spread, (Tie){op->operands, 1, op->results, 1}, false);
    } else if (op->code == IR_GATHER) {
        spread_tie(spread, (Tie){op->operands + 1, 1, op->results, 1}, backwards);
    } else if (op->code == IR_SCAN || op->code == IR_ASSEMBLY ||
               (ir_is_elementwise(op->code) && !plan_of(spread->plan, op->results[0])->lazy)) {
        spread_tie(spread, (Tie){op->operands, op->operand_count, op->results, op->result_count},
                   backwards);
    }
}

static bool sweep(Spread *spread, IrOp *const *ops, int count, bool backwards) {
    spread->changed = false;
    for (int i = 0; i < count; i++)
        spread_op(spread, ops[backwards ? count - 1 - i : i], backwards);
    return spread->changed;
}

static void settle(Spread *spread, IrOp *const *ops, int count) {
    while (spread->changed)
        if (!sweep(spread, ops, count, false))
            sweep(spread, ops, count, true);
}

// Larger tiles first. Among equals, wide elements go first: their vectors hold the fewest
// elements, and narrower types still coalesce in that layout. 64-bit integers yield to words, whose
// layout suits them too. Ragged accesses go last: their mask suggests rows of odd length, whose
// narrow accesses would need a conversion from a wide layout.
static int64_t urgency(const Plan *plan, const IrOp *op) {
    MemoryShape shape = memory_shape(plan, op);
    int bytes = shape.is_ragged ? 0 : shape.width * shape.element_bytes;
    return ((int64_t)bits_span(shape.live) * 32 + bytes) * 16 +
           (loads_wide_integers(op) ? WORD_BYTES - 1 : shape.element_bytes);
}

// An access keeps its lines whole, and is otherwise laid out for a scan of tiles of its shape.
static Layout seed_layout(const Plan *plan, const IrOp *access, IrOp *const *ops, int count) {
    Layout layout = memory_layout(plan, access, NULL);
    IrType type = data_of(access)->type;
    MemoryShape shape = memory_shape(plan, access);
    uint32_t line =
        bits_lowest(axis_bits(type, shape.inner), bits_log2(LINE_BYTES / shape.element_bytes));
    for (int i = 0; i < count; i++)
        if (ops[i]->code == IR_SCAN && ir_same_shape(ops[i]->operands[0]->type, type))
            return layout_for_scan(&layout, axis_bits(type, ops[i]->attributes.axis), line);
    return layout;
}

static void seed_memory(Spread *spread, IrOp *const *ops, int count) {
    bool *seeded = ARENA_ARRAY(spread->plan->arena, bool, count);
    for (;;) {
        int best = -1;
        Layout layout;
        for (int i = 0; i < count; i++) {
            if (seeded[i] || !touches_memory(ops[i]) ||
                natural_layout(spread->plan, data_of(ops[i]), &layout))
                continue;
            if (best < 0 || urgency(spread->plan, ops[i]) > urgency(spread->plan, ops[best]))
                best = i;
        }
        if (best < 0)
            return;
        seeded[best] = true;
        layout = seed_layout(spread->plan, ops[best], ops, count);
        demand_access(spread, ops[best], &layout);
        settle(spread, ops, count);
    }
}

static void seed_default(Spread *spread, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++) {
        LinearMap order = linear_from_bits(index_bits(values[i]->type));
        Layout layout = layout_blocked(&order, 2, spread->plan->thread_bits);
        assign(spread, values[i], &layout);
    }
}

static void seed_scalars(Spread *spread, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i]->type.rank == 0)
            seed_default(spread, &values[i], 1);
}

// Sets of values that can pass layouts to each other, as a forest. Scalars cannot, nor can lazy
// tiles that are made of nothing else; both have NO_SET.
enum { NO_SET = -1 };

static int find_set(int *parents, int id) {
    while (parents[id] != id)
        id = parents[id] = parents[parents[id]];
    return id;
}

static int join_sets(int *parents, int set, IrValue *const *values, int count) {
    for (int i = 0; i < count; i++) {
        if (values[i]->type.rank == 0 || parents[values[i]->id] == NO_SET)
            continue;
        int other = find_set(parents, values[i]->id);
        set = parents[other] = set == NO_SET ? other : set;
    }
    return set;
}

// Returns a member of the operation's set.
static int join_operation(const Plan *plan, int *parents, const IrOp *op) {
    int set = join_sets(parents, NO_SET, op->operands, op->operand_count);
    if (set == NO_SET && op->result_count == 1 && plan_of(plan, op->results[0])->lazy)
        parents[op->results[0]->id] = NO_SET;
    set = join_sets(parents, set, op->results, op->result_count);
    for (int i = 0; i < op->block_count; i++)
        set = join_sets(parents, set, op->blocks[i]->arguments, op->blocks[i]->argument_count);
    if (op->code == IR_YIELD)
        set = join_sets(parents, set, op->parent->owner->results, op->parent->owner->result_count);
    return set;
}

typedef LIST(IrOp *) Group;

// Each seed costs sweeps over its whole group, so unrolled code must not be one group. Most of the
// result's groups are empty.
static Group *independent_groups(const Plan *plan) {
    int count = plan->function->value_count;
    int *parents = ARENA_ARRAY(plan->arena, int, count);
    for (int id = 0; id < count; id++)
        parents[id] = id;
    LIST(int) members = {0};
    IR_WALK (op, plan->function->body)
        LIST_PUSH(plan->arena, &members, join_operation(plan, parents, op));
    Group *groups = ARENA_ARRAY(plan->arena, Group, count);
    const int *member = members.items;
    IR_WALK (op, plan->function->body) {
        if (*member != NO_SET)
            LIST_PUSH(plan->arena, &groups[find_set(parents, *member)], op);
        member++;
    }
    return groups;
}

static void lay_out_group(Spread *spread, IrOp *const *ops, int count) {
    spread->changed = true;
    settle(spread, ops, count);
    seed_memory(spread, ops, count);
    for (int i = 0; i < count; i++) {
        seed_default(spread, ops[i]->results, ops[i]->result_count);
        settle(spread, ops, count);
    }
}

void plan_layouts(Plan *plan) {
    const IrBlock *body = plan->function->body;
    Spread spread = {.plan = plan,
                     .visits = ARENA_ARRAY(plan->arena, int, plan->function->value_count)};
    seed_default(&spread, body->arguments, body->argument_count);
    IR_WALK (op, body) {
        seed_scalars(&spread, op->results, op->result_count);
        for (int i = 0; is_loop(op) && i < op->block_count; i++)
            seed_scalars(&spread, op->blocks[i]->arguments, op->blocks[i]->argument_count);
        if (op->code == IR_DOT)
            assign(&spread, op->results[0], &plan_of(plan, op->results[0])->dot->layout);
    }
    const Group *groups = independent_groups(plan);
    for (int i = 0; i < plan->function->value_count; i++)
        if (groups[i].count)
            lay_out_group(&spread, groups[i].items, groups[i].count);
}
