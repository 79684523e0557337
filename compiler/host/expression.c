#include "compiler/host/expression.h"

#include "compiler/host/runtime.h"

typedef struct Bound {
    const char *name;
    const struct Bound *outer;
} Bound;

typedef struct {
    Arena *arena;
    PyExpression *expression;
    const Bound *bound; // by the comprehensions and lambdas around
} Collector;

static bool bind_names(const PyNode *node, void *context) {
    Collector *collector = context;
    if (node->kind != NODE_NAME && node->kind != NODE_PARAMETER)
        return py_visit_children(node, bind_names, context);
    Bound bound = {node->name, collector->bound};
    collector->bound = arena_copy(collector->arena, &bound, sizeof bound);
    return true;
}

static void add_free_name(Collector *collector, const char *name) {
    for (const Bound *bound = collector->bound; bound; bound = bound->outer)
        if (py_is(bound->name, name))
            return;
    for (int i = 0; i < collector->expression->names.count; i++)
        if (py_is(collector->expression->names.items[i], name))
            return;
    LIST_PUSH(collector->arena, &collector->expression->names, name);
}

static bool collect_names(const PyNode *node, void *context) {
    Collector inner = *(Collector *)context;
    if (node->kind == NODE_NAME)
        add_free_name(&inner, node->name);
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *item = node->items.items[i];
        if (item->kind == NODE_GENERATOR_CLAUSE || item->kind == NODE_PARAMETER)
            bind_names(item->target ? item->target : item, &inner);
    }
    return py_visit_children(node, collect_names, &inner);
}

const PyExpression *py_expression_parse(Arena *arena, const char *text, Error *error) {
    PyExpression *expression = ARENA_NEW(arena, PyExpression);
    expression->text = arena_string(arena, text);
    expression->tree = py_parse_expression(arena, "<expression>", text, strlen(text), error);
    if (!expression->tree)
        return NULL;
    collect_names(expression->tree, &(Collector){arena, expression, NULL});
    return expression;
}

static const char SPEC_NAMES[] = "cdiv next_power_of_2 tl triton math";

bool py_expression_is_builtin(const char *name) {
    return py_is_listed(SPEC_NAMES, name) || py_is_builtin(name);
}

static PyValue *spec_builtin(PyEvaluator *py, const char *name) {
    if (py_is(name, "cdiv") || py_is(name, "next_power_of_2"))
        return py_builtin(py, *name == 'c' ? "_cdiv" : "_next_power_of_2");
    return py_import_value(py, NULL, py_is(name, "tl") ? "triton.language" : name, 0);
}

static PyValue *evaluate(PyEvaluator *py, const PyExpression *expression, Arguments arguments) {
    PyScope scope = {0};
    for (int i = 0; i < expression->names.count; i++) {
        const char *name = expression->names.items[i];
        const Argument *argument = arguments_find(arguments, name);
        if (argument)
            py_scope_set(py, &scope, name, py_from_argument(py, argument));
        else if (py_is_listed(SPEC_NAMES, name))
            py_scope_set(py, &scope, name, spec_builtin(py, name));
    }
    return py_evaluate(py, &(PyFrame){.scope = &scope}, expression->tree);
}

// Either converts the result or tests it.
static bool run(const PyExpression *expression, Arguments scope, Arena *arena, Argument *result,
                bool *truth, Error *error) {
    Arena scratch = {0};
    PyEvaluator *py = py_evaluator_create(NULL, &scratch, NULL, error);
    PyValue *value = evaluate(py, expression, scope);
    bool ok =
        value && (truth ? py_truth(py, value, truth) : py_to_argument(py, arena, value, result));
    arena_release(&scratch);
    if (!ok) {
        error->kind = ERROR_INPUT;
        fail_within(error, "in \"%.200s\"", expression->text);
    }
    return ok;
}

bool py_expression_evaluate(const PyExpression *expression, Arguments scope, Arena *arena,
                            Argument *result, Error *error) {
    return run(expression, scope, arena, result, NULL, error);
}

bool py_expression_test(const PyExpression *expression, Arguments scope, bool *truth,
                        Error *error) {
    return run(expression, scope, NULL, NULL, truth, error);
}
