// Finding the kernels of a file.
#include "compiler/host/signature.h"

#include "base/suggest.h"
#include "compiler/host/runtime.h"

typedef struct {
    PyEvaluator *py;
    PyFrame frame;
    const char *prefix;
    PyKernels *kernels;
} Search;

static const PyNode *callee_of(const PyNode *decorator) {
    return decorator->kind == NODE_CALL ? decorator->value : decorator;
}

static bool never_says_tl(const PyNode *node, void *context) {
    return !(node->kind == NODE_ATTRIBUTE && node->value->kind == NODE_NAME &&
             py_is(node->value->name, "tl")) &&
           py_visit_children(node, never_says_tl, context);
}

// Whether no statement of a function's own reaches memory as only a kernel can.
static bool lacks_access(const PyNode *node, void *context) {
    if (node->kind == NODE_ATTRIBUTE && node->value->kind == NODE_NAME &&
        py_is(node->value->name, "tl"))
        return !py_is_listed("load store", node->name);
    return node->kind == NODE_FUNCTION || py_visit_children(node, lacks_access, context);
}

static bool is_decorated_device_code(const PyNode *node) {
    TRY(node->kind == NODE_FUNCTION && node->extra.count);
    for (int i = 0; i < node->items.count; i++)
        TRY(!py_is_listed("_semantic _builder", node->items.items[i]->name)); // a builtin
    return !py_visit_children(node, lacks_access, NULL);
}

// The decorator that seems meant as triton.jit, or NULL. Other compilers have a `jit` too.
static const PyNode *apparent_jit(const PyFile *file, const PyNode *function) {
    for (int i = function->extra.count - 1; function->kind == NODE_FUNCTION && i >= 0; i--) {
        const PyNode *callee = callee_of(function->extra.items[i]);
        const PyNode *owner = callee->kind == NODE_ATTRIBUTE ? callee->value : NULL;
        if (!callee->name || !strstr(callee->name, "jit"))
            continue;
        if ((owner && owner->name &&
             (strstr(owner->name, "triton") || py_is(owner->name, "gluon"))) ||
            strstr(callee->name, "triton") ||
            (py_file_binds(file, "tl") && !never_says_tl(function, NULL)))
            return callee;
    }
    return is_decorated_device_code(function)
               ? callee_of(function->extra.items[function->extra.count - 1])
               : NULL;
}

static bool holds_no_jit(const PyNode *node, void *context) {
    for (int i = 0; node->kind == NODE_FUNCTION && i < node->extra.count; i++) {
        const char *name = callee_of(node->extra.items[i])->name;
        TRY(!name || !strstr(name, "jit"));
    }
    TRY(!is_decorated_device_code(node));
    return node->kind < NODE_MODULE || py_visit_children(node, holds_no_jit, context);
}

static const char *why_not_jit(PyEvaluator *py, PyFrame *frame, const PyNode *callee) {
    const PyValue *value = py_evaluate(py, frame, callee);
    if (callee->kind == NODE_ATTRIBUTE && callee->value->name &&
        py_is(callee->value->name, "gluon"))
        py_raise(py, "TypeError", "this is Gluon, which strop does not compile");
    else if (callee->kind == NODE_NAME &&
             py_is_enclosing_variable(&(PyFunction){.closure = frame->scope}, callee->name))
        py_raise(py, "TypeError", "this decorator is made by the function around it");
    else if (value && value->kind == PY_UNKNOWN)
        py_needs_unknown(py, value);
    else if (value)
        py_raise(py, "TypeError", "this decorator is not triton.jit, but %s", py_type_name(value));
    py_locate(py, callee);
    return arena_substring(py->arena, py->error->message, strcspn(py->error->message, "\n"));
}

// What a nested kernel sees of the function around it, whose arguments are not known: its imports
// and its other kernels. Any of them may fail, since only some are needed.
static bool bind_surroundings(const PyNode *node, void *context) {
    Search *search = context;
    if (node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM)
        py_execute(search->py, &search->frame, node);
    else if (node->kind >= NODE_MODULE && node->kind != NODE_FUNCTION && node->kind != NODE_CLASS)
        py_visit_children(node, bind_surroundings, context);
    return true;
}

static bool search_function(Search *search, const PyNode *node, const char *name) {
    PyEvaluator *py = search->py;
    PyFunction probe = {.node = node,
                        .module = search->frame.module,
                        .closure = search->frame.scope,
                        .position = MODULE_END};
    py_presume_defined(&probe);
    const PyNode *apparent = apparent_jit(search->frame.module->file, node);
    // A library's own decorator may apply triton.jit.
    TRY(py_jit_decorator(py, &probe) || apparent ||
        (node->extra.count && !never_says_tl(node, NULL)));
    PyKernel kernel = {name, node, py_define_function(py, &search->frame, node), NULL};
    if (!kernel.value || kernel.value->kind != PY_FUNCTION || !kernel.value->function->is_jit) {
        TRY(apparent);
        kernel = (PyKernel){name, node, NULL, why_not_jit(py, &search->frame, apparent)};
    } else if (search->frame.function) {
        py_scope_set(py, search->frame.scope, node->name, kernel.value);
    }
    LIST_PUSH(py->arena, search->kernels, kernel);
    return true;
}

static bool lacks_jit_call(const PyNode *node, void *context) {
    return !(node->kind == NODE_CALL && node->value->name && py_is(node->value->name, "jit")) &&
           py_visit_children(node, lacks_jit_call, context);
}

// As in `kernel = triton.jit(function)`.
static void search_assignment(Search *search, const PyNode *node) {
    const PyNode *target = node->items.items[0];
    if (search->prefix[0] || target->kind != NODE_NAME || lacks_jit_call(node->value, NULL))
        return;
    PyValue *value = py_evaluate(search->py, &search->frame, node->value);
    if (value && value->kind == PY_FUNCTION && value->function->is_jit)
        LIST_PUSH(search->py->arena, search->kernels,
                  (PyKernel){target->name, value->function->node, value, NULL});
}

static bool search_node(const PyNode *node, void *context) {
    Search *search = context;
    if (node->kind == NODE_ASSIGN)
        search_assignment(search, node);
    if (node->kind != NODE_FUNCTION && node->kind != NODE_CLASS)
        return (node->kind < NODE_MODULE) || py_visit_children(node, search_node, context);
    PyEvaluator *py = search->py;
    const char *name = arena_format(py->arena, "%s%s", search->prefix, node->name);
    if (node->kind == NODE_FUNCTION && search_function(search, node, name))
        return true;
    Search inner = *search;
    inner.prefix = arena_format(py->arena, "%s.", name);
    if (node->kind == NODE_FUNCTION && !py_visit_children(node, holds_no_jit, NULL)) {
        inner.frame.function = node;
        inner.frame.scope = ARENA_NEW(py->arena, PyScope);
        *inner.frame.scope = (PyScope){.parent = search->frame.scope, .of_function = node};
        py_visit_children(node, bind_surroundings, &inner);
    }
    return py_visit_children(node, search_node, &inner);
}

PyKernels py_list_kernels(PyEvaluator *py, PyModule *module) {
    PyKernels kernels = {0};
    PyFrame frame = {
        .module = module, .scope = ARENA_NEW(py->arena, PyScope), .position = MODULE_END};
    py_visit_children(module->file->tree, search_node, &(Search){py, frame, "", &kernels});
    module->presumed = -1;
    return kernels;
}

static bool lacks_binding(const PyNode *node, void *name) {
    if (node->kind == NODE_PARAMETER || node->kind == NODE_CLASS)
        return !py_is(node->name, name);
    for (int i = 0; node->kind == NODE_ASSIGN && i < node->items.count; i++) {
        const PyNode *target = node->items.items[i];
        TRY(target->kind != NODE_NAME || !py_is(target->name, name));
        for (int k = 0; k < target->items.count; k++)
            TRY(!target->items.items[k]->name || !py_is(target->items.items[k]->name, name));
    }
    TRY(!node->target || !node->target->name || !py_is(node->target->name, name));
    return node->kind == NODE_FUNCTION || py_visit_children(node, lacks_binding, name);
}

bool py_is_enclosing_variable(const PyFunction *function, const char *name) {
    for (const PyScope *scope = function->closure; scope; scope = scope->parent)
        if (scope->of_function && !py_scope_find(scope, name) &&
            !py_visit_children(scope->of_function, lacks_binding, (void *)name))
            return true;
    return false;
}

static const PyKernel *find_listed(PyEvaluator *py, PyModule *module, const char *name,
                                   Suggestion *suggestion) {
    PyKernels kernels = py_list_kernels(py, module);
    for (int i = 0; i < kernels.count; i++) {
        const PyKernel *kernel = &kernels.items[i];
        if (py_is(kernel->name, name) || py_is(kernel->node->name, name))
            return kernel;
        suggestion_offer(suggestion, kernel->name);
    }
    return NULL;
}

static PyValue *find_kernel(PyEvaluator *py, const char *path, const char *name) {
    PyModule *module = py_load_file(py, path);
    NEED(module);
    PyValue *value;
    if (!py_module_find(py, module, name, MODULE_END, &value)) {
        py->error->kind = ERROR_INPUT;
        return NULL;
    }
    if (value && value->kind == PY_FUNCTION && value->function->is_jit)
        return value;
    Suggestion suggestion = {.typed = name};
    const PyKernel *listed = find_listed(py, module, name, &suggestion);
    if (listed && listed->value)
        return listed->value;
    if (listed)
        py_raise(py, "TypeError", "%s", listed->problem);
    else if (value)
        py_raise(py, "TypeError", "%s: '%s' is not a @triton.jit function", path, name);
    else
        py_raise(py, "NameError", "%s: there is no kernel '%s'%s", path, name,
                 suggestion_hint(&suggestion));
    py->error->kind = ERROR_INPUT;
    py->is_located = true;
    return NULL;
}

PyValue *py_find_kernel(PyEvaluator *py, const char *path, const char *name) {
    PyValue *kernel = find_kernel(py, path, name);
    if (kernel)
        py_presume_defined(kernel->function);
    return kernel;
}
