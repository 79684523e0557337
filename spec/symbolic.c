#include "spec/symbolic.h"

#include "compiler/host/ast.h"
#include "spec/details.h"

#include <string.h>

typedef struct {
    Arena *arena;
    Formula *formula;
    Arguments scope;  // the values at the tuned shape
    Symbolic *values; // side by side with them
} SymbolicScope;

typedef struct {
    const SymbolicScope *scope;
    const PyExpression *expression;
} Walk;

static Symbolic constant(const SymbolicScope *scope, int64_t value) {
    return (Symbolic){SYMBOLIC_INTEGER,
                      .term = formula_constant(scope->arena, scope->formula, value)};
}

static Symbolic apply(const SymbolicScope *scope, TermKind kind, Symbolic a, Symbolic b,
                      Symbolic c) {
    Symbolic result = {.reads = a.reads | b.reads | c.reads, .pins = a.pins | b.pins | c.pins};
    if (a.kind == SYMBOLIC_INTEGER && b.kind == SYMBOLIC_INTEGER && c.kind == SYMBOLIC_INTEGER) {
        result.kind = SYMBOLIC_INTEGER;
        result.term = formula_apply(scope->arena, scope->formula, kind, a.term, b.term, c.term);
    }
    return result;
}

static Symbolic binary(const SymbolicScope *scope, TermKind kind, Symbolic a, Symbolic b) {
    return apply(scope, kind, a, b, constant(scope, 0));
}

static Symbolic negation(const SymbolicScope *scope, Symbolic value) {
    return binary(scope, TERM_EQUAL, value, constant(scope, 0));
}

static Symbolic compound(const SymbolicScope *scope, SymbolicKind kind, int count) {
    return (Symbolic){kind, .items = ARENA_ARRAY(scope->arena, Symbolic, count),
                      .item_count = count};
}

static void set_item(Symbolic *whole, int index, Symbolic item) {
    whole->items[index] = item;
    whole->reads |= item.reads;
}

static Symbolic item_of(Symbolic whole, int index) {
    Symbolic item = whole.items[index];
    item.pins |= whole.pins;
    item.reads |= whole.pins;
    return item;
}

static Symbolic constant_tuple(const SymbolicScope *scope, const int64_t *values, int count) {
    Symbolic tuple = compound(scope, SYMBOLIC_TUPLE, count);
    for (int i = 0; i < count; i++)
        tuple.items[i] = constant(scope, values[i]);
    return tuple;
}

// The value at the tuned shape, which stays right while `reads` are unchanged.
static Symbolic pinned(const SymbolicScope *scope, const Argument *value, VariableSet reads) {
    Symbolic result = {0};
    if (value->kind == ARGUMENT_BOOL || (value->kind == ARGUMENT_INTEGER && !value->is_unsigned)) {
        result = constant(scope, value->integer);
    } else if (value->kind == ARGUMENT_TENSOR) {
        result = compound(scope, SYMBOLIC_TENSOR, 2);
        result.items[0] = constant_tuple(scope, value->tensor->shape, value->tensor->rank);
        result.items[1] = constant_tuple(scope, value->tensor->strides, value->tensor->rank);
    } else if (value->kind == ARGUMENT_TUPLE) {
        result = compound(scope, SYMBOLIC_TUPLE, value->item_count);
        for (int i = 0; i < value->item_count; i++)
            result.items[i] = pinned(scope, &value->items[i], 0);
    }
    result.reads = result.pins = reads;
    return result;
}

// ---- Expressions. A `lower_` function gives OTHER for what it cannot express.

static Symbolic lower(const Walk *walk, const PyNode *node);

static const Symbolic *find_name(const SymbolicScope *scope, const char *name) {
    const Argument *found = arguments_find(scope->scope, name);
    return found ? &scope->values[found - scope->scope.items] : NULL;
}

static Symbolic lower_operator(const SymbolicScope *scope, PyOperator op, Symbolic a, Symbolic b) {
    static const struct {
        PyOperator op;
        TermKind kind;
        bool swapped, negated;
    } operators[] = {
        {PY_OP_ADD, TERM_ADD, false, false},
        {PY_OP_SUBTRACT, TERM_SUBTRACT, false, false},
        {PY_OP_MULTIPLY, TERM_MULTIPLY, false, false},
        {PY_OP_FLOOR_DIVIDE, TERM_DIVIDE, false, false},
        {PY_OP_MODULO, TERM_MODULO, false, false},
        {PY_OP_EQUAL, TERM_EQUAL, false, false},
        {PY_OP_NOT_EQUAL, TERM_EQUAL, false, true},
        {PY_OP_LESS, TERM_LESS, false, false},
        {PY_OP_GREATER, TERM_LESS, true, false},
        {PY_OP_LESS_EQUAL, TERM_LESS, true, true},
        {PY_OP_GREATER_EQUAL, TERM_LESS, false, true},
    };
    if (op == PY_OP_AND || op == PY_OP_OR)
        return op == PY_OP_AND ? apply(scope, TERM_SELECT, a, b, a)
                               : apply(scope, TERM_SELECT, a, a, b);
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].op == op) {
            Symbolic result = operators[i].swapped ? binary(scope, operators[i].kind, b, a)
                                                   : binary(scope, operators[i].kind, a, b);
            return operators[i].negated ? negation(scope, result) : result;
        }
    return (Symbolic){0};
}

static Symbolic lower_chain(const Walk *walk, PyOperator op, PyNodes items) {
    Symbolic result = lower(walk, items.items[0]);
    for (int i = 1; i < items.count; i++)
        result = lower_operator(walk->scope, op, result, lower(walk, items.items[i]));
    return result;
}

static Symbolic lower_index(const SymbolicScope *scope, Symbolic tuple, Symbolic index) {
    const Term *term = &scope->formula->items[index.term];
    if (tuple.kind != SYMBOLIC_TUPLE || index.kind != SYMBOLIC_INTEGER ||
        term->kind != TERM_CONSTANT)
        return (Symbolic){0};
    int64_t position = term->value + (term->value < 0 ? tuple.item_count : 0);
    tuple.pins |= index.pins;
    return position >= 0 && position < tuple.item_count ? item_of(tuple, (int)position)
                                                        : (Symbolic){0};
}

static Symbolic lower_method(const SymbolicScope *scope, Symbolic tensor, const char *name,
                             Symbolic arguments) {
    if (strcmp(name, "numel") == 0) {
        Symbolic sides = item_of(tensor, 0), product = constant(scope, 1);
        for (int i = 0; i < sides.item_count; i++)
            product = binary(scope, TERM_MULTIPLY, product, item_of(sides, i));
        return product;
    }
    if (strcmp(name, "size") != 0 && strcmp(name, "stride") != 0)
        return (Symbolic){0};
    Symbolic tuple = item_of(tensor, strcmp(name, "stride") == 0);
    return arguments.item_count ? lower_index(scope, tuple, arguments.items[0]) : tuple;
}

static Symbolic lower_function(const SymbolicScope *scope, const char *name, Symbolic arguments) {
    const Symbolic *items = arguments.items;
    if (strcmp(name, "next_power_of_2") == 0 && arguments.item_count == 1)
        return binary(scope, TERM_NEXT_POWER_OF_2, items[0], constant(scope, 0));
    if (strcmp(name, "cdiv") == 0 && arguments.item_count == 2) {
        Symbolic extra = binary(scope, TERM_SUBTRACT, items[1], constant(scope, 1));
        return binary(scope, TERM_DIVIDE, binary(scope, TERM_ADD, items[0], extra), items[1]);
    }
    bool is_min = strcmp(name, "min") == 0;
    if ((!is_min && strcmp(name, "max") != 0) || arguments.item_count < 2)
        return (Symbolic){0};
    Symbolic best = items[0];
    for (int i = 1; i < arguments.item_count; i++) {
        Symbolic less = binary(scope, TERM_LESS, items[i], best);
        best = apply(scope, TERM_SELECT, less, is_min ? items[i] : best, is_min ? best : items[i]);
    }
    return best;
}

static Symbolic lower_items(const Walk *walk, PyNodes items) {
    Symbolic tuple = compound(walk->scope, SYMBOLIC_TUPLE, items.count);
    for (int i = 0; i < items.count; i++) {
        if (items.items[i]->kind == NODE_STARRED || items.items[i]->kind == NODE_KEYWORD)
            return (Symbolic){0};
        set_item(&tuple, i, lower(walk, items.items[i]));
    }
    return tuple;
}

static Symbolic lower_call(const Walk *walk, const PyNode *call) {
    const PyNode *callee = call->value;
    Symbolic arguments = lower_items(walk, call->items);
    if (arguments.kind != SYMBOLIC_TUPLE ||
        (callee->kind != NODE_NAME && callee->kind != NODE_ATTRIBUTE))
        return (Symbolic){0};
    const PyNode *root = callee->kind == NODE_ATTRIBUTE ? callee->value : callee;
    // A builtin, or a function of `triton` or `tl`.
    if (root->kind == NODE_NAME && !find_name(walk->scope, root->name))
        return lower_function(walk->scope, callee->name, arguments);
    Symbolic receiver = lower(walk, root);
    return receiver.kind == SYMBOLIC_TENSOR
               ? lower_method(walk->scope, receiver, callee->name, arguments)
               : (Symbolic){0};
}

static Symbolic lower_node(const Walk *walk, const PyNode *node) {
    const SymbolicScope *scope = walk->scope;
    switch (node->kind) {
    case NODE_NAME:
        return find_name(scope, node->name) ? *find_name(scope, node->name) : (Symbolic){0};
    case NODE_BINARY:
        return lower_operator(scope, node->op, lower(walk, node->left), lower(walk, node->right));
    case NODE_UNARY:
        return node->op == PY_OP_NOT ? negation(scope, lower(walk, node->value))
               : node->op == PY_OP_NEGATE
                   ? binary(scope, TERM_SUBTRACT, constant(scope, 0), lower(walk, node->value))
                   : (Symbolic){0};
    case NODE_BOOLEAN:
        return lower_chain(walk, node->op, node->items);
    case NODE_COMPARISON_CHAIN:
        return lower_chain(walk, PY_OP_AND, node->items);
    case NODE_CONDITIONAL:
        return apply(scope, TERM_SELECT, lower(walk, node->test), lower(walk, node->left),
                     lower(walk, node->right));
    case NODE_TUPLE:
    case NODE_LIST:
        return lower_items(walk, node->items);
    case NODE_SUBSCRIPT:
        return lower_index(scope, lower(walk, node->value), lower(walk, node->right));
    case NODE_CALL:
        return lower_call(walk, node);
    case NODE_ATTRIBUTE: {
        Symbolic owner = lower(walk, node->value);
        bool is_shape = owner.kind == SYMBOLIC_TENSOR && strcmp(node->name, "shape") == 0;
        return is_shape ? item_of(owner, 0) : (Symbolic){0};
    }
    default:
        return (Symbolic){0};
    }
}

typedef struct {
    const SymbolicScope *scope;
    VariableSet reads;
} Reading;

static bool note_reads(const PyNode *node, void *context) {
    Reading *reading = context;
    const Symbolic *named = node->kind == NODE_NAME ? find_name(reading->scope, node->name) : NULL;
    reading->reads |= named ? named->reads : 0;
    return py_visit_children(node, note_reads, context);
}

static Symbolic lower(const Walk *walk, const PyNode *node) {
    Symbolic result = lower_node(walk, node);
    if (result.kind != SYMBOLIC_OTHER)
        return result;
    Reading reading = {.scope = walk->scope};
    note_reads(node, &reading);
    PyExpression part = *walk->expression;
    part.tree = node;
    Argument value;
    if (!py_expression_evaluate(&part, walk->scope->scope, walk->scope->arena, &value, &(Error){0}))
        value = (Argument){0};
    return pinned(walk->scope, &value, reading.reads);
}

// ---- The spec's values

static Symbolic evaluate(const SymbolicScope *scope, const Template *template);

static bool is_absent(const Template *template) {
    return template->kind == TEMPLATE_LITERAL && template->literal.kind == ARGUMENT_NONE;
}

// One number stands for a list of one.
static Symbolic evaluate_list(const SymbolicScope *scope, const Template *template) {
    Symbolic value = evaluate(scope, template);
    if (value.kind == SYMBOLIC_TUPLE)
        return value;
    Symbolic tuple = compound(scope, SYMBOLIC_TUPLE, 1);
    set_item(&tuple, 0, value);
    return tuple;
}

static Symbolic dense_strides(const SymbolicScope *scope, Symbolic sides) {
    Symbolic strides = compound(scope, SYMBOLIC_TUPLE, sides.item_count),
             stride = constant(scope, 1);
    for (int axis = sides.item_count - 1; axis >= 0; axis--) {
        set_item(&strides, axis, stride);
        Symbolic side = lower_operator(scope, PY_OP_OR, item_of(sides, axis), constant(scope, 1));
        stride = axis ? binary(scope, TERM_MULTIPLY, stride, side) : stride;
    }
    return strides;
}

static Symbolic evaluate_tensor(const SymbolicScope *scope, const TensorTemplate *template) {
    Symbolic tensor = compound(scope, SYMBOLIC_TENSOR, 2);
    Symbolic viewed = evaluate(scope, &template->view_of);
    if (is_absent(&template->shape) && viewed.kind == SYMBOLIC_TENSOR) {
        set_item(&tensor, 0, item_of(viewed, 0));
        set_item(&tensor, 1, item_of(viewed, 1));
    } else {
        set_item(&tensor, 0, evaluate_list(scope, &template->shape));
        set_item(&tensor, 1, dense_strides(scope, tensor.items[0]));
    }
    if (!is_absent(&template->strides))
        set_item(&tensor, 1, evaluate_list(scope, &template->strides));
    tensor.pins = viewed.pins | evaluate(scope, &template->dtype).reads;
    tensor.reads |= tensor.pins;
    return tensor;
}

static Symbolic evaluate(const SymbolicScope *scope, const Template *template) {
    if (template->kind == TEMPLATE_LITERAL)
        return pinned(scope, &template->literal, 0);
    if (template->kind == TEMPLATE_EXPRESSION)
        return lower(&(Walk){scope, template->expression}, template->expression->tree);
    if (template->kind == TEMPLATE_TENSOR)
        return evaluate_tensor(scope, template->tensor);
    // A heuristic is a function in the kernel's file, which may read anything.
    if (template->kind == TEMPLATE_HEURISTIC)
        return (Symbolic){.reads = ~(VariableSet)0, .pins = ~(VariableSet)0};
    Symbolic tuple = compound(scope, SYMBOLIC_TUPLE, template->item_count);
    for (int i = 0; i < template->item_count; i++)
        set_item(&tuple, i, evaluate(scope, &template->items[i]));
    return tuple;
}

static SymbolicScope make_scope(Arena *arena, Formula *formula, const Case *tuned, Arguments scope,
                                const char *const *variables, int variable_count) {
    const CaseDetails *details = tuned->details;
    // An argument sees only what comes before it.
    SymbolicScope result = {arena,
                            formula,
                            {scope.items, details->first_argument},
                            ARENA_ARRAY(arena, Symbolic, scope.count)};
    formula_constant(arena, formula, 0);
    for (int i = 0; i < details->first_argument; i++)
        result.values[i] = pinned(&result, &scope.items[i], 0);
    for (int i = 0; i < variable_count; i++) {
        const Argument *found = arguments_find(result.scope, variables[i]);
        result.values[found - scope.items] = (Symbolic){
            SYMBOLIC_INTEGER, .reads = 1ULL << i, .term = formula_variable(arena, formula, i)};
    }
    for (; result.scope.count < scope.count; result.scope.count++) {
        int i = result.scope.count;
        result.values[i] = evaluate(&result, &details->slots.items[i].value);
    }
    return result;
}

static VariableSet reads_of(const SymbolicScope *scope, StepArguments list) {
    VariableSet reads = 0;
    for (int i = 0; i < list.count; i++)
        reads |= evaluate(scope, &list.items[i].value).reads;
    return reads;
}

SymbolicLaunch symbolic_launch(Arena *arena, Formula *formula, const Case *tuned,
                               const Binding *binding, const char *const *variables,
                               int variable_count) {
    Arguments arguments = binding->call.arguments;
    SymbolicScope scope = make_scope(arena, formula, tuned, arguments, variables, variable_count);
    const PySignature *signature = &tuned->spec->details->signature;
    const StepTemplate *step = &tuned->details->steps[0];
    SymbolicLaunch launch = {0};
    for (int i = 0; i < signature->count; i++) {
        const char *name = signature->parameters[i].name;
        const Argument *argument = arguments_find(arguments, name);
        if (argument)
            LIST_PUSH(
                arena, &launch.arguments,
                ((SymbolicArgument){name, argument, scope.values[argument - arguments.items]}));
    }
    if (binding->cuda) {
        launch.compiled_in = evaluate(&scope, &step->block).reads;
        launch.compiled_in |= evaluate(&scope, &step->shared_bytes).reads;
        launch.compiled_in |= reads_of(&scope, step->defines);
        launch.compiled_in |= reads_of(&scope, step->template_arguments);
    }
    launch.grid = evaluate(&scope, &step->grid);
    launch.where = evaluate(&scope, &tuned->details->where);
    return launch;
}
