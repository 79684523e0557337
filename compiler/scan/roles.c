// Guesses what a kernel's parameters are for, from how it and its helpers use them.
//
// A use demands a role of an expression: tl.load wants an address, and an address's offsets are
// integers. Demands flow backwards, into operands, assignments, results and arguments, until no
// name gains a role. The order of statements plays no part.
#include "compiler/scan/scan.h"

#include <string.h>
#include <strings.h>

typedef struct {
    const char *name; // RESULT for what the function returns
    Roles roles;
} Variable;

typedef struct {
    const PyFunction *function;
    LIST(Variable) variables;
} Scope;

typedef struct {
    PyEvaluator *py;
    Arena *arena;
    LIST(Scope *) scopes;
    Scope *scope; // being read
    bool changed;
} Search;

static const char RESULT[] = "return";

static Roles *roles_of(Search *search, Scope *scope, const char *name) {
    for (int i = 0; i < scope->variables.count; i++)
        if (strcmp(scope->variables.items[i].name, name) == 0)
            return &scope->variables.items[i].roles;
    LIST_PUSH(search->arena, &scope->variables, (Variable){name, 0});
    return &scope->variables.items[scope->variables.count - 1].roles;
}

static void add_roles(Search *search, Scope *scope, const char *name, Roles roles) {
    Roles *known = roles_of(search, scope, name);
    search->changed |= (roles & ~*known) != 0;
    *known |= roles;
}

static bool is_named_like_pointer(const char *name) {
    size_t length = strlen(name);
    return length >= 3 && strcasecmp(name + length - 3, "ptr") == 0;
}

static Scope *scope_of(Search *search, const PyFunction *function) {
    for (int i = 0; i < search->scopes.count; i++)
        if (search->scopes.items[i]->function->node == function->node)
            return search->scopes.items[i];
    Scope *scope = ARENA_NEW(search->arena, Scope);
    scope->function = function;
    LIST_PUSH(search->arena, &search->scopes, scope);
    for (int i = 0; i < function->node->items.count; i++)
        if (is_named_like_pointer(function->node->items.items[i]->name))
            add_roles(search, scope, function->node->items.items[i]->name, ROLE_ADDRESS);
    return scope;
}

// What a call calls, unless that is a method of a local.
static const PyValue *callee_of(const Search *search, const PyNode *call) {
    const PyNode *root = call->value;
    while (root->kind == NODE_ATTRIBUTE)
        root = root->value;
    PyValue *callee = root->kind == NODE_NAME
                          ? py_free_expression(search->py, search->scope->function, call->value)
                          : NULL;
    return callee ? py_unwrap(callee) : NULL;
}

// NULL if the call leaves it out.
static const PyNode *argument(const PyNode *call, int position, const char *name) {
    for (int i = 0; i < call->items.count; i++) {
        const PyNode *item = call->items.items[i];
        if (item->kind != NODE_KEYWORD && i == position)
            return item;
        if (item->kind == NODE_KEYWORD && item->name && strcmp(item->name, name) == 0)
            return item->value;
    }
    return NULL;
}

typedef struct {
    const char *name;
    const PyNode *value;
} Assignment;

static bool lacks_assignment(const PyNode *node, void *context) {
    Assignment *wanted = context;
    const PyNode *target = node->kind == NODE_ASSIGN ? node->items.items[0] : node->target;
    if (!target || target->kind != NODE_NAME || node->kind == NODE_AUGMENTED_ASSIGN ||
        strcmp(target->name, wanted->name) != 0)
        return py_visit_children(node, lacks_assignment, wanted);
    wanted->value = node->value;
    return false;
}

// Whether an expression is plainly no address, so that one added to it must be the base.
static bool is_offset(const Search *search, const PyNode *node, int depth) {
    enum { MAX_DEPTH = 8 };
    TRY(node && depth < MAX_DEPTH);
    if (node->kind == NODE_BINARY)
        return node->op != PY_OP_ADD || (is_offset(search, node->left, depth + 1) &&
                                         is_offset(search, node->right, depth + 1));
    if (node->kind == NODE_SUBSCRIPT)
        return is_offset(search, node->value, depth + 1);
    if (node->kind == NODE_CALL)
        return node->value->name && py_is_listed("arange program_id range", node->value->name);
    if (node->kind != NODE_NAME)
        return node->kind == NODE_INTEGER;
    Assignment first = {.name = node->name};
    lacks_assignment(search->scope->function->node, &first);
    return is_offset(search, first.value, depth + 1);
}

static void demand(Search *search, const PyNode *node, Roles roles);

static void demand_of_operands(Search *search, const PyNode *node, Roles roles) {
    Roles integer = roles & ROLE_INTEGER;
    if (roles & ROLE_ADDRESS && node->op <= PY_OP_SUBTRACT) {
        bool is_reversed = node->op == PY_OP_ADD && is_offset(search, node->left, 0);
        demand(search, is_reversed ? node->right : node->left, roles & ADDRESS_ROLES);
        demand(search, is_reversed ? node->left : node->right, ROLE_INTEGER);
    } else if (node->op != PY_OP_DIVIDE && !py_operator_is_comparison(node->op)) {
        demand(search, node->left, integer | (roles & ROLE_MASK));
        demand(search, node->right, integer | (roles & ROLE_MASK));
    }
}

// Of the address from which a value with these roles is loaded.
static Roles address_roles(Roles value) {
    if (value & ROLE_MASK)
        return ROLE_ADDRESS | ROLE_HOLDS_BOOLS;
    return ROLE_ADDRESS | (value & (ROLE_INTEGER | ROLE_CONVERTED) ? ROLE_HOLDS_INTEGERS : 0);
}

static void demand_of_result(Search *search, const PyNode *call, Roles roles) {
    const PyValue *callee = callee_of(search, call);
    const char *name = call->value->name ? call->value->name : "";
    const PyNode *first = argument(call, 0, "pointer");
    const PyNode *subject =
        !callee && call->value->kind == NODE_ATTRIBUTE ? call->value->value : first;
    if (callee && callee->kind == PY_FUNCTION && callee->function->is_jit) {
        add_roles(search, scope_of(search, callee->function), RESULT, roles);
    } else if (py_is_listed("load atomic_add atomic_max atomic_min", name)) {
        demand(search, subject, address_roles(roles));
    } else if (py_is_listed("to cast", name)) {
        demand(search, subject,
               roles & (ROLE_INTEGER | ROLE_CONVERTED | ROLE_ADDRESS)
                   ? ROLE_CONVERTED | (roles & ROLE_ADDRESS)
                   : 0);
    } else if (py_is_listed("where minimum maximum cdiv", name) ||
               (callee && callee->kind != PY_EXTERNAL && py_is_listed("min max", name))) {
        for (int i = strcmp(name, "where") == 0; i < call->items.count; i++)
            demand(search, call->items.items[i], roles);
    } else if (py_is_listed("advance broadcast_to cumsum expand_dims make_block_ptr "
                            "make_tensor_descriptor max max_contiguous min multiple_of ravel "
                            "reshape sum trans",
                            name)) {
        demand(search, subject ? subject : argument(call, 0, "base"), roles);
    }
}

static void demand(Search *search, const PyNode *node, Roles roles) {
    if (!node || !roles)
        return;
    if (node->kind == NODE_NAME) {
        add_roles(search, search->scope, node->name, roles);
    } else if (node->kind == NODE_SUBSCRIPT || node->kind == NODE_KEYWORD ||
               node->kind == NODE_UNARY) {
        demand(search, node->value, roles);
    } else if (node->kind == NODE_BINARY) {
        demand_of_operands(search, node, roles);
    } else if (node->kind == NODE_CALL) {
        demand_of_result(search, node, roles);
    } else if (node->kind == NODE_CONDITIONAL) {
        demand(search, node->left, roles);
        demand(search, node->right, roles);
    } else if (node->kind == NODE_BOOLEAN || node->kind == NODE_TUPLE || node->kind == NODE_LIST) {
        for (int i = 0; i < node->items.count; i++)
            demand(search, node->items.items[i], roles);
    }
}

static void read_call(Search *search, const PyNode *call) {
    const PyValue *callee = callee_of(search, call);
    const char *name = call->value->name ? call->value->name : "";
    const PyNode *first = argument(call, 0, "pointer");
    const PyNode *dtype = argument(call, !callee && strcmp(name, "to") == 0 ? 0 : -1, "dtype");
    demand(search, dtype, ROLE_DTYPE);
    if (callee && callee->kind == PY_FUNCTION && callee->function->is_jit) {
        Scope *helper = scope_of(search, callee->function);
        PyNodes parameters = callee->function->node->items;
        for (int i = 0; i < parameters.count; i++)
            demand(search, argument(call, i, parameters.items[i]->name),
                   *roles_of(search, helper, parameters.items[i]->name));
    } else if (!callee) {
        return;
    } else if (py_is_listed("range static_range", name)) {
        for (int i = 0; i < call->items.count; i++)
            demand(search, call->items.items[i], ROLE_INTEGER);
    } else if (py_is_listed("make_block_ptr make_tensor_descriptor", name)) {
        static const char *const integers[] = {"shape", "strides", "offsets"};
        demand(search, argument(call, 0, "base"), ROLE_ADDRESS);
        for (int i = 0; i < COUNT_OF(integers); i++)
            demand(search, argument(call, i + 1, integers[i]), ROLE_INTEGER);
    } else if (py_is_listed("atomic_and atomic_cas atomic_or atomic_poll atomic_xor", name)) {
        demand(search, first, ROLE_ADDRESS | ROLE_HOLDS_INTEGERS | ROLE_HOLDS_FLAGS);
    } else if (py_is_listed("load store", name) || strstr(name, "atomic_") == name) {
        demand(search, first, ROLE_ADDRESS);
        demand(search, argument(call, strstr(name, "load") ? 1 : 2, "mask"), ROLE_MASK);
    }
}

static void read_assignment(Search *search, const PyNode *target, const PyNode *value) {
    if (target->kind == NODE_NAME)
        demand(search, value, *roles_of(search, search->scope, target->name));
    for (int i = 0; value && target->kind == NODE_TUPLE && i < target->items.count; i++)
        read_assignment(search, target->items.items[i],
                        value->kind == NODE_TUPLE && i < value->items.count ? value->items.items[i]
                                                                            : value);
}

static bool needs_integers(PyOperator op) {
    return op == PY_OP_FLOOR_DIVIDE || op == PY_OP_SHIFT_LEFT || op == PY_OP_SHIFT_RIGHT;
}

static bool read_node(const PyNode *node, void *context) {
    Search *search = context;
    if (node->kind == NODE_CALL) {
        read_call(search, node);
    } else if (node->kind == NODE_ASSIGN || node->kind == NODE_ANNOTATED_ASSIGN) {
        read_assignment(search, node->target ? node->target : node->items.items[0], node->value);
    } else if (node->kind == NODE_AUGMENTED_ASSIGN && node->target->kind == NODE_NAME) {
        Roles roles = *roles_of(search, search->scope, node->target->name);
        demand(search, node->value, roles & (ROLE_ADDRESS | ROLE_INTEGER) ? ROLE_INTEGER : 0);
    } else if (node->kind == NODE_RETURN) {
        demand(search, node->value, *roles_of(search, search->scope, RESULT));
    } else if (node->kind == NODE_BINARY && needs_integers(node->op)) {
        demand_of_operands(search, node, ROLE_INTEGER);
    } else if (node->kind == NODE_BINARY && (node->op == PY_OP_IS || node->op == PY_OP_IS_NOT)) {
        demand(search, node->left, ROLE_OPTIONAL);
    } else if (node->kind == NODE_IF || node->kind == NODE_CONDITIONAL) {
        demand(search, node->test, ROLE_CONDITION);
    }
    return py_visit_children(node, read_node, search);
}

const Roles *scan_roles(PyEvaluator *py, Arena *arena, const PyFunction *kernel) {
    Search search = {.py = py, .arena = arena};
    Scope *top = scope_of(&search, kernel);
    do {
        search.changed = false;
        for (int i = 0; i < search.scopes.count; i++) {
            search.scope = search.scopes.items[i];
            read_node(search.scope->function->node, &search);
        }
    } while (search.changed);
    PyNodes parameters = kernel->node->items;
    Roles *roles = ARENA_ARRAY(arena, Roles, parameters.count);
    for (int i = 0; i < parameters.count; i++)
        roles[i] = *roles_of(&search, top, parameters.items[i]->name);
    return roles;
}
