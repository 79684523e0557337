#include "compiler/scan/scan.h"

#include "compiler/frontend/frontend.h"

#include <string.h>

typedef struct {
    const PyFunction *function;
    bool is_avoidable;
} Visit;

typedef struct {
    const char *message; // without its place, so that each problem is listed once
    const char *line;
    bool is_avoidable;
} Problem;

typedef struct {
    PyEvaluator *py;
    Arena *arena;
    Error *error;
    LIST(Problem) problems;
    LIST(Visit) visits;
    const PyFunction *function;
    PyStrings locals;
    PyStrings constants; // those of `locals` that are annotated as constexpr
    bool is_avoidable;   // the place being scanned is
    bool is_trial;       // only `obstacles` is wanted
    int obstacles;       // counts the problems met that are not avoidable, repeats included
} Scan;

static bool is_among(PyStrings names, const char *name) {
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return true;
    return false;
}

static bool add_local(const PyNode *node, void *context) {
    Scan *scan = context;
    if (node->kind == NODE_NAME || node->kind == NODE_PARAMETER)
        LIST_PUSH(scan->arena, &scan->locals, node->name);
    else if (node->kind != NODE_ATTRIBUTE && node->kind != NODE_SUBSCRIPT)
        py_visit_children(node, add_local, scan);
    return true;
}

static bool find_locals(const PyNode *node, void *context) {
    Scan *scan = context;
    for (int i = 0; i < node->items.count; i++)
        if (node->kind == NODE_ASSIGN || node->items.items[i]->kind == NODE_PARAMETER)
            add_local(node->items.items[i], scan);
    if (node->target)
        add_local(node->target, scan);
    const char *name = node->target ? node->target->name : node->name;
    if (name && node->kind != NODE_FUNCTION &&
        py_is_constexpr_annotation(scan->py, scan->function, node->annotation))
        LIST_PUSH(scan->arena, &scan->constants, name);
    return py_visit_children(node, find_locals, scan);
}

static bool has_no_locals(const PyNode *node, void *context) {
    const Scan *scan = context;
    if (node->kind == NODE_NAME)
        return !is_among(scan->locals, node->name) &&
               !py_is_enclosing_variable(scan->function, node->name);
    return py_visit_children(node, has_no_locals, context);
}

// Whether an expression is known at compile time, once the arguments are.
static bool is_constant(const PyNode *node, void *context) {
    const Scan *scan = context;
    if (node->kind == NODE_NAME)
        return !is_among(scan->locals, node->name) || is_among(scan->constants, node->name);
    if (node->kind == NODE_BINARY && (node->op == PY_OP_IS || node->op == PY_OP_IS_NOT))
        return true;
    if (node->kind == NODE_ATTRIBUTE &&
        (strcmp(node->name, "dtype") == 0 || strcmp(node->name, "shape") == 0))
        return true;
    return py_visit_children(node, is_constant, context);
}

// Records the failure in `scan->error`, as met at `node`.
static void report(Scan *scan, const PyNode *node) {
    Error *error = scan->error;
    scan->obstacles += !scan->is_avoidable;
    for (Problem *known = scan->problems.items; known < scan->problems.items + scan->problems.count;
         known++)
        if (strcmp(known->message, error->message) == 0) {
            known->is_avoidable &= scan->is_avoidable;
            return;
        }
    const char *message = arena_string(scan->arena, error->message);
    py_locate_error(error, node->source, node->line, node->column);
    const char *line = arena_substring(scan->arena, error->message, strcspn(error->message, "\n"));
    LIST_PUSH(scan->arena, &scan->problems, (Problem){message, line, scan->is_avoidable});
}

#define REPORT(scan, node, ...) \
    (fail((scan)->error, ERROR_COMPILE, __VA_ARGS__), report(scan, node))

static void follow(Scan *scan, const PyFunction *function) {
    for (int i = 0; i < scan->visits.count; i++)
        if (scan->visits.items[i].function->node == function->node &&
            (scan->is_avoidable || !scan->visits.items[i].is_avoidable))
            return;
    LIST_PUSH(scan->arena, &scan->visits, (Visit){function, scan->is_avoidable});
}

static bool is_global_path(Scan *scan, const PyNode *node) {
    while (node->kind == NODE_ATTRIBUTE)
        node = node->value;
    return node->kind == NODE_NAME && has_no_locals(node, scan);
}

// NULL once it is reported.
static PyValue *resolve(Scan *scan, const PyNode *node) {
    bool is_name = node->kind == NODE_NAME;
    PyValue *owner = is_name ? NULL : resolve(scan, node->value);
    if (!is_name && !owner)
        return NULL;
    if (owner && owner->kind == PY_NONE) {
        REPORT(scan, node, "%s is None here, as after an import that failed", node->value->name);
        return NULL;
    }
    PyValue *value = is_name ? py_free_name(scan->py, scan->function, node->name)
                             : py_attribute(scan->py, owner, node->name);
    if (!value) {
        report(scan, node);
        return NULL;
    }
    value = py_unwrap(value);
    if (value->kind == PY_UNKNOWN) {
        REPORT(scan, node, "%s depends on %s, which strop does not run", node->name, value->string);
        return NULL;
    }
    if (value->kind == PY_FUNCTION && value->function->is_jit)
        follow(scan, value->function);
    return value;
}

static void check_keywords(Scan *scan, const PyNode *call, const char *function) {
    for (int i = 0; i < call->items.count; i++) {
        const PyNode *argument = call->items.items[i];
        if (argument->kind == NODE_KEYWORD && argument->name &&
            !frontend_supports_keyword(scan->py, function, argument->name))
            REPORT(scan, argument, "%s has no parameter '%s'", function, argument->name);
    }
}

static void check_external_call(Scan *scan, const PyNode *call, const char *name) {
    static const char *const evaluated[] = {"constexpr",      "pointer_type",
                                            "dtype",          "get_int_dtype",
                                            "_get_int_dtype", "_unwrap_if_constexpr"};
    const char *last = strrchr(name, '.');
    for (int i = 0; last && i < COUNT_OF(evaluated); i++)
        if (strcmp(last + 1, evaluated[i]) == 0)
            return;
    if (frontend_supports_function(scan->py, name))
        check_keywords(scan, call, name);
    else
        REPORT(scan, call, "%s is not supported", name);
}

// What a local holds is not known, so the member need only exist on something that it could hold.
static void check_member(Scan *scan, const PyNode *node) {
    static const char *const fields[] = {
        "dtype",       "type",       "shape", "numel", "strides",
        "block_shape", "block_type", "value", "T",     "get_block_shapes",
        "values",      "nbytes"};
    PyEvaluator *py = scan->py;
    PyValue *samples[] = {py_dtype(py, DTYPE_FP32, 1), py_dtype(py, DTYPE_FP32, 0),
                          py_dtype(py, DTYPE_INT32, 0), py_integer(py, 0), py_string(py, "")};
    for (int i = 0; i < COUNT_OF(fields); i++)
        if (strcmp(fields[i], node->name) == 0)
            return;
    for (int i = 0; i < COUNT_OF(samples); i++)
        if (py_attribute(py, samples[i], node->name))
            return;
    if (!frontend_method(py, scan->arena, node->name) && !py_classes_have(py, node->name))
        REPORT(scan, node, "no tile, descriptor or dtype has an attribute '%s'", node->name);
}

// Such as `torch.finfo(torch.float16).tiny`.
static bool is_known_number(Scan *scan, const PyNode *node) {
    PyValue *value =
        has_no_locals(node, scan) ? py_free_expression(scan->py, scan->function, node) : NULL;
    return value && (value->kind == PY_INTEGER || value->kind == PY_FLOAT);
}

static bool scan_node(const PyNode *node, void *context);

static bool ends_in_return(PyNodes block) {
    return block.count && block.items[block.count - 1]->kind == NODE_RETURN;
}

// What follows an `if` with an arm that returns is read as the end of its other arm.
static const PyNode *with_sequel(Scan *scan, const PyNode *branch, PyNodes block, int first) {
    PyNode *whole = arena_copy(scan->arena, branch, sizeof *branch);
    PyNodes *arm = ends_in_return(branch->body) ? &whole->otherwise : &whole->body;
    PyNodes own = *arm;
    *arm = (PyNodes){0};
    for (int i = 0; i < own.count; i++)
        LIST_PUSH(scan->arena, arm, own.items[i]);
    for (int i = first; i < block.count; i++)
        LIST_PUSH(scan->arena, arm, block.items[i]);
    return whole;
}

static void scan_nodes(Scan *scan, PyNodes nodes) {
    for (int i = 0; i < nodes.count; i++) {
        const PyNode *node = nodes.items[i];
        bool leaves = node->kind == NODE_IF &&
                      (ends_in_return(node->body) || ends_in_return(node->otherwise));
        scan_node(leaves ? with_sequel(scan, node, nodes, i + 1) : node, scan);
        if (leaves || node->kind == NODE_RETURN)
            return;
    }
}

// Whether only the constexprs of a launch decide a condition.
static bool is_up_to_launch(Scan *scan, const PyNode *test) {
    return !has_no_locals(test, scan) && is_constant(test, scan);
}

static void scan_call(Scan *scan, const PyNode *call) {
    const PyNode *callee = call->value;
    if (is_global_path(scan, callee)) {
        const PyValue *value = resolve(scan, callee);
        if (value && value->kind == PY_EXTERNAL)
            check_external_call(scan, call, value->string);
    } else {
        scan_node(callee, scan);
        const char *method = callee->kind == NODE_ATTRIBUTE && strcmp(callee->name, "to") == 0
                                 ? frontend_method(scan->py, scan->arena, callee->name)
                                 : NULL;
        if (method)
            check_keywords(scan, call, method);
    }
    scan_nodes(scan, call->items);
}

typedef enum { KNOWN_FALSE, KNOWN_TRUE, NOT_KNOWN } Truth;

// Scans as much of a condition as can be reached.
static Truth scan_condition(Scan *scan, const PyNode *node) {
    if (node->kind == NODE_BOOLEAN) {
        Truth decisive = node->op == PY_OP_OR ? KNOWN_TRUE : KNOWN_FALSE;
        Truth result = node->op == PY_OP_OR ? KNOWN_FALSE : KNOWN_TRUE;
        bool was_avoidable = scan->is_avoidable;
        for (int i = 0; i < node->items.count && result != decisive; i++) {
            Truth operand = scan_condition(scan, node->items.items[i]);
            if (operand == decisive || operand == NOT_KNOWN)
                result = operand;
            scan->is_avoidable |= is_up_to_launch(scan, node->items.items[i]);
        }
        scan->is_avoidable = was_avoidable;
        return result;
    }
    PyValue *value =
        has_no_locals(node, scan) ? py_free_expression(scan->py, scan->function, node) : NULL;
    bool truth = false;
    if (value && py_truth(scan->py, value, &truth))
        return truth ? KNOWN_TRUE : KNOWN_FALSE;
    scan_node(node, scan);
    return NOT_KNOWN;
}

static void scan_arm(Scan *scan, const PyNode *branch, bool taken) {
    const PyNode *value = taken ? branch->left : branch->right;
    if (value)
        scan_node(value, scan);
    scan_nodes(scan, taken ? branch->body : branch->otherwise);
}

// Whether the arm itself, apart from the helpers that it calls, has a problem. Records nothing.
static bool arm_is_blocked(const Scan *scan, const PyNode *branch, bool taken) {
    Scan trial = *scan;
    trial.problems = (__typeof__(trial.problems)){0};
    trial.visits = (__typeof__(trial.visits)){0};
    trial.is_trial = true;
    scan_arm(&trial, branch, taken);
    return trial.obstacles > scan->obstacles;
}

static void scan_branches(Scan *scan, const PyNode *node) {
    Truth truth = scan_condition(scan, node->test);
    bool was_avoidable = scan->is_avoidable;
    if (truth == NOT_KNOWN && !was_avoidable && is_up_to_launch(scan, node->test)) {
        bool both_blocked = arm_is_blocked(scan, node, true) && arm_is_blocked(scan, node, false);
        scan->obstacles += both_blocked;
        if (scan->is_trial)
            return;
        scan->is_avoidable = !both_blocked;
    }
    if (truth != KNOWN_FALSE)
        scan_arm(scan, node, true);
    if (truth != KNOWN_TRUE)
        scan_arm(scan, node, false);
    scan->is_avoidable = was_avoidable;
}

static bool scan_node(const PyNode *node, void *context) {
    Scan *scan = context;
    if (!frontend_supports_node(node->kind)) {
        REPORT(scan, node, "%s is not supported in a kernel", py_node_description(node->kind));
    } else if (is_global_path(scan, node)) {
        resolve(scan, node);
    } else if (node->kind == NODE_CALL) {
        scan_call(scan, node);
    } else if (node->kind == NODE_IF || node->kind == NODE_CONDITIONAL) {
        scan_branches(scan, node);
    } else if (node->kind == NODE_BOOLEAN) {
        scan_condition(scan, node);
    } else if (node->kind == NODE_ANNOTATED_ASSIGN) {
        return !node->value || scan_node(node->value, scan);
    } else {
        if (node->kind == NODE_ATTRIBUTE && !is_known_number(scan, node))
            check_member(scan, node);
        py_visit_children(node, scan_node, scan);
    }
    return true;
}

Findings scan_kernel(PyEvaluator *py, Arena *arena, const PyFunction *kernel, Error *error) {
    Scan scan = {.py = py, .arena = arena, .error = error};
    py_presume_defined(kernel);
    follow(&scan, kernel);
    for (int i = 0; i < scan.visits.count; i++) {
        scan.function = scan.visits.items[i].function;
        scan.is_avoidable = scan.visits.items[i].is_avoidable;
        scan.locals.count = scan.constants.count = 0;
        find_locals(scan.function->node, &scan);
        scan_nodes(&scan, scan.function->node->body);
    }
    Findings findings = {0};
    for (int i = 0; i < scan.problems.count; i++) {
        Problem problem = scan.problems.items[i];
        Problems *list = problem.is_avoidable ? &findings.avoidable : &findings.certain;
        LIST_PUSH(arena, list, problem.line);
    }
    return findings;
}
