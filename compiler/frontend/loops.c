// `for` and `while`.
//
// A run-time loop carries the tensors of every name that exists before it and that its body
// assigns somewhere, be it in dead code. Those that turn out unchanged are dropped by `lower_tidy`,
// so that the body is lowered only once.
#include "compiler/frontend/builtins.h"

// `items` are the start, limit and step, then the number of stages.
static const PyForeignType range_class = {.name = "range"};

typedef struct {
    const PyNode *node;
    IrValue *bounds[3]; // of a `for`: first, limit and step
    bool counts_down;
    int stages;
    Locals before;
    Locals assigned; // the names of `before` that the body may change
} Loop;

static PyValue *range(Lowering *self, const Invocation *call) {
    PyValue *zero = py_integer(self->py, 0);
    PyValue *parts[] = {
        call->at[1] ? call->at[0] : zero,
        call->at[1] ? call->at[1] : call->at[0],
        call->at[2] ? call->at[2] : py_integer(self->py, 1),
        call->at[3] ? call->at[3] : zero,
    };
    if (parts[2]->kind == PY_INTEGER && parts[2]->integer == 0)
        return lower_fail(self, "the step of a range must not be zero");
    if (call->variant == PY_RANGE) {
        for (int i = 0; i < 3; i++)
            parts[i] =
                py_integer(self->py, lower_integer(self, parts[i], "a static_range's bound"));
        return py_sequence(self->py, PY_RANGE, parts, 3);
    }
    PyValue *result = py_foreign(self->py, &range_class, NULL);
    result->items = py_sequence(self->py, PY_TUPLE, parts, COUNT_OF(parts))->items;
    return result;
}

static PyValue *condition(Lowering *self, const Invocation *call) {
    (void)self;
    return call->at[0];
}

// The options after `num_stages` steer Triton's optimiser and cannot change a result.
const Builtin range_builtins[] = {
    {"range",
     "arg1 arg2? step? num_stages? loop_unroll_factor? disallow_acc_multi_buffer? flatten? "
     "warp_specialize? disable_licm?",
     range, PY_FOREIGN},
    {"static_range", "arg1 arg2? step?", range, PY_RANGE},
    {"condition", "arg1 disable_licm?", condition, 0},
    {0},
};

static void note_target(Lowering *self, Loop *loop, const PyNode *target) {
    PyValue *value = target->kind == NODE_NAME ? locals_find(&loop->before, target->name) : NULL;
    if (value)
        locals_set(self->arena, &loop->assigned, target->name, value);
    for (int i = 0; i < target->items.count; i++)
        note_target(self, loop, target->items.items[i]);
}

typedef struct {
    Lowering *self;
    Loop *loop;
} Search;

static bool note_assignments(const PyNode *node, void *context) {
    const Search *search = context;
    for (int i = 0; node->kind == NODE_ASSIGN && i < node->items.count; i++)
        note_target(search->self, search->loop, node->items.items[i]);
    if (node->target && node->kind != NODE_GENERATOR_CLAUSE)
        note_target(search->self, search->loop, node->target);
    return py_visit_children(node, note_assignments, context);
}

// Makes the locals those from before the loop, with `tensors` in place of the carried ones.
static void bind_carried(Lowering *self, const Loop *loop, IrValue *const *tensors) {
    self->frame->locals = locals_copy(self->arena, &loop->before);
    for (int i = 0; i < loop->assigned.count; i++) {
        Binding binding = loop->assigned.items[i];
        locals_set(self->arena, &self->frame->locals, binding.name,
                   value_rebuild(self, binding.value, &tensors));
    }
}

static void enter_block(Lowering *self, const Loop *loop, IrBlock *block) {
    const IrOp *op = block->owner;
    int first = block->argument_count;
    for (int i = 0; i < op->result_count; i++)
        ir_add_argument(self->builder.function, block, op->results[i]->type);
    self->builder.block = block;
    bind_carried(self, loop, block->arguments ? block->arguments + first : NULL);
}

static bool enter_for(Lowering *self, const Loop *loop, IrOp *op) {
    IrBuilder *builder = &self->builder;
    IrValue *index = ir_add_argument(builder->function, op->blocks[0], loop->bounds[0]->type);
    op->attributes.stages = loop->stages;
    enter_block(self, loop, op->blocks[0]);
    if (loop->counts_down) {
        IrValue *travelled = ir_binary(builder, IR_SUBTRACT, index, loop->bounds[0]);
        index = ir_binary(builder, IR_SUBTRACT, loop->bounds[1], travelled);
    }
    return lower_assign(self, loop->node->target, value_of(self, index));
}

static bool enter_while(Lowering *self, const Loop *loop, IrOp *op) {
    enter_block(self, loop, op->blocks[0]);
    IrValue *test = lower_condition(self, lower_expression(self, loop->node->test));
    TRY(test);
    lower_yield(self, op->blocks[0], &test, 1);
    enter_block(self, loop, op->blocks[1]);
    return true;
}

// Collects the values for the next round. A number that the body makes a tensor, such as an
// argument specialised to 1, becomes a tensor before the loop; the body must then be lowered again.
static bool collect_carried(Lowering *self, Loop *loop, IrOp *op, IrValues *next, bool *again) {
    for (int i = 0; i < loop->assigned.count; i++) {
        Binding *binding = &loop->assigned.items[i];
        PyValue *value = locals_find(&self->frame->locals, binding->name);
        if (!value || (!value_is_run_time(value) && !value_is_run_time(binding->value)))
            value = binding->value;
        if (!value_same_structure(self, binding->value, value)) {
            value = lower_decay(self, value);
            IrBuilder inner = self->builder;
            self->builder = ir_builder_before(inner.function, op);
            PyValue *first = lower_decay(self, binding->value);
            self->builder = inner;
            TRY(!self->failed);
            *again |= first != binding->value;
            binding->value = first;
            if (!*again && !value_same_structure(self, first, value))
                return lower_fail_because(self, "a variable changes its type in a loop",
                                          "'%s' is %s before the loop and %s after a round of it",
                                          binding->name, value_describe(self, first),
                                          value_describe(self, value));
        }
        value_flatten(self, value, next);
    }
    return true;
}

static bool build_loop(Lowering *self, Loop *loop, bool *again) {
    bool is_for = loop->node->kind == NODE_FOR;
    IrValues operands = {0};
    for (int i = 0; is_for && i < 3; i++)
        LIST_PUSH(self->arena, &operands, loop->bounds[i]);
    int bound_count = operands.count;
    for (int i = 0; i < loop->assigned.count; i++)
        value_flatten(self, loop->assigned.items[i].value, &operands);
    IrOp *op = lower_structure(self, is_for ? IR_FOR : IR_WHILE, operands.items, operands.count);
    TRY(op);
    for (int i = bound_count; i < operands.count; i++)
        ir_add_result(self->builder.function, op, operands.items[i]->type);
    TRY(is_for ? enter_for(self, loop, op) : enter_while(self, loop, op));
    IrValues next = {0};
    TRY(lower_statements(self, loop->node->body) && collect_carried(self, loop, op, &next, again));
    lower_yield(self, self->builder.block, next.items, next.count);
    self->builder.block = op->parent;
    if (*again) {
        ir_remove(op);
        return true;
    }
    Locals inner = self->frame->locals;
    bind_carried(self, loop, op->results);
    for (int i = 0; i < loop->assigned.count; i++) // an inner loop may have used one as its index
        if (!locals_find(&inner, loop->assigned.items[i].name))
            locals_remove(&self->frame->locals, loop->assigned.items[i].name);
    return true;
}

static bool lower_loop(Lowering *self, Loop *loop) {
    loop->before = self->frame->locals;
    if (loop->node->target && loop->node->target->kind == NODE_NAME)
        locals_remove(&loop->before, loop->node->target->name);
    for (int i = 0; i < loop->node->body.count; i++)
        note_assignments(loop->node->body.items[i], &(Search){self, loop});
    self->frame->loop_depth++;
    for (bool again = true; again;) {
        again = false;
        TRY(build_loop(self, loop, &again));
    }
    self->frame->loop_depth--;
    return lower_statements(self, loop->node->otherwise);
}

// Counting down from a to b runs an index up from b to a, and mirrors it.
static bool read_bounds(Lowering *self, PyValue *const *parts, Loop *loop) {
    PyValue *bounds[] = {parts[0], parts[1], parts[2]};
    loop->counts_down = parts[2]->kind == PY_INTEGER && parts[2]->integer < 0;
    if (loop->counts_down) {
        bounds[0] = parts[1];
        bounds[1] = parts[0];
        bounds[2] = lower_unary(self, PY_OP_NEGATE, parts[2]);
    }
    DType dtype = DTYPE_INT8;
    for (int i = 0; i < 3; i++) {
        IrValue *bound = lower_scalar(self, lower_tensor(self, bounds[i]), "a range's bound");
        TRY(bound);
        if (bound->type.pointer || dtype_is_float(bound->type.dtype))
            return lower_fail_because(self, "a range's bound must be an integer",
                                      "a range's bound must be an integer, not %s",
                                      type_describe(self, bound->type));
        dtype = promote_integers(dtype, bound->type.dtype);
        loop->bounds[i] = bound;
    }
    for (int i = 0; i < 3; i++)
        loop->bounds[i] = lower_cast(self, loop->bounds[i], dtype);
    loop->stages = lower_integer(self, parts[3], "num_stages");
    if (loop->stages < 0)
        return lower_fail(self, "num_stages must not be negative");
    return !self->failed;
}

static bool unroll_round(Lowering *self, const PyNode *node, PyValue *item) {
    return lower_assign(self, node->target, py_unwrap(item)) && lower_statements(self, node->body);
}

bool lower_for(Lowering *self, const PyNode *node) {
    PyValue *source = lower_expression(self, node->value);
    TRY(source);
    PyValue *const *parts = source->items.items;
    if (value_is(source, &range_class)) {
        Loop loop = {.node = node};
        return read_bounds(self, parts, &loop) && lower_loop(self, &loop);
    }
    if (source->kind == PY_RANGE) {
        PyInteger step = parts[2]->integer;
        for (PyInteger i = parts[0]->integer;
             (step > 0 ? i < parts[1]->integer : i > parts[1]->integer) && !self->frame->result;
             i += step)
            TRY(unroll_round(self, node, py_integer(self->py, i)));
    } else if (value_is_sequence(source)) {
        for (int i = 0; i < source->items.count; i++)
            TRY(unroll_round(self, node, parts[i]));
    } else {
        return lower_fail_because(self, "`for` cannot loop over this value",
                                  "`for` needs range, tl.range, tl.static_range or a tuple, not %s",
                                  value_describe(self, source));
    }
    return lower_statements(self, node->otherwise);
}

bool lower_while(Lowering *self, const PyNode *node) {
    return lower_loop(self, &(Loop){.node = node});
}
