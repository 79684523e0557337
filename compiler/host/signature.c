// Finding kernels, and reading their parameters.
#include "compiler/host/signature.h"

#include "base/suggest.h"
#include "compiler/host/runtime.h"

bool py_is_constexpr_annotation(PyEvaluator *py, const PyFunction *function, const PyNode *node) {
    if (!node)
        return false;
    // Triton goes by the annotation's text, so `tl.constexpr | None` and a string both count.
    if (node->kind == NODE_STRING || node->kind == NODE_ATTRIBUTE || node->kind == NODE_NAME)
        if (strstr(node->name, "constexpr"))
            return true;
    if (node->kind == NODE_BINARY || node->kind == NODE_SUBSCRIPT)
        return py_is_constexpr_annotation(py, function, node->left ? node->left : node->value) ||
               py_is_constexpr_annotation(py, function, node->right);
    PyValue *value = node->kind == NODE_NAME ? py_free_name(py, function, node->name) : NULL;
    return value && value->kind == PY_EXTERNAL && py_is(value->string, "triton.language.constexpr");
}

static void read_dtype_annotation(PyEvaluator *py, PyFrame *frame, const PyNode *node,
                                  PyParameter *parameter) {
    PyValue *value = py_evaluate(py, frame, node);
    if (value && value->kind == PY_DTYPE) {
        parameter->has_dtype = true;
        parameter->dtype = value->dtype;
        parameter->is_pointer = value->pointer_depth > 0;
    } else if (value && value->kind == PY_STRING) {
        parameter->is_pointer = value->string[0] == '*';
        const char *name = value->string + parameter->is_pointer;
        if ((*name == 'i' || *name == 'u') && name[1] >= '1' && name[1] <= '9')
            name = arena_format(py->arena, "%sint%s", *name == 'u' ? "u" : "", name + 1);
        parameter->has_dtype = dtype_parse(name, &parameter->dtype);
    }
}

// Whether a list that triton.jit was given holds the parameter, by name or by position.
static bool is_listed(PyEvaluator *py, PyValue *list, const char *name, int index, bool *listed) {
    *listed = false;
    if (!list || list->kind == PY_NONE)
        return true;
    TRY(py_contains(py, list, py_string(py, name), listed));
    return *listed || list->kind == PY_STRING ||
           py_contains(py, list, py_integer(py, index), listed);
}

static bool read_jit_option(PyEvaluator *py, PyFrame *frame, const PyNode *jit, const char *name,
                            PyValue **value) {
    *value = NULL;
    for (int i = 0; jit && jit->kind == NODE_CALL && i < jit->items.count; i++) {
        const PyNode *keyword = jit->items.items[i];
        if (keyword->kind == NODE_KEYWORD && keyword->name && py_is(keyword->name, name)) {
            *value = py_evaluate(py, frame, keyword->value);
            return *value != NULL;
        }
    }
    return true;
}

const PyParameter *py_parameters(PyEvaluator *py, PyFunction *function) {
    PyNodes nodes = function->node->items;
    PyFrame frame = py_definition_frame(function);
    const PyNode *jit = py_jit_decorator(py, function);
    PyValue *by_value;
    PyValue *by_alignment;
    NEED(read_jit_option(py, &frame, jit, "do_not_specialize", &by_value));
    NEED(read_jit_option(py, &frame, jit, "do_not_specialize_on_alignment", &by_alignment));
    PyParameter *parameters = ARENA_ARRAY(py->arena, PyParameter, nodes.count);
    for (int i = 0; i < nodes.count; i++) {
        const PyNode *node = nodes.items[i];
        PyParameter *parameter = &parameters[i];
        parameter->name = arena_string(py->arena, node->name);
        parameter->has_default = node->value != NULL;
        parameter->is_constexpr = py_is_constexpr_annotation(py, function, node->annotation);
        if (node->annotation && !parameter->is_constexpr)
            read_dtype_annotation(py, &frame, node->annotation, parameter);
        NEED(is_listed(py, by_value, node->name, i, &parameter->do_not_specialize));
        NEED(
            is_listed(py, by_alignment, node->name, i, &parameter->do_not_specialize_on_alignment));
    }
    return parameters;
}

typedef struct {
    PyEvaluator *py;
    PyFrame frame;
    const char *prefix;
    PyKernels *kernels;
} Search;

static bool search_node(const PyNode *node, void *context) {
    Search *search = context;
    if (node->kind != NODE_FUNCTION && node->kind != NODE_CLASS)
        return (node->kind < NODE_MODULE) || py_visit_children(node, search_node, context);
    PyEvaluator *py = search->py;
    const char *name = arena_format(py->arena, "%s%s", search->prefix, node->name);
    PyFunction probe = {.node = node, .module = search->frame.module, .position = MODULE_END};
    if (node->kind == NODE_FUNCTION && py_jit_decorator(py, &probe)) {
        PyValue *function = py_define_function(py, &search->frame, node);
        LIST_PUSH(py->arena, search->kernels, (PyKernel){name, function});
        return true;
    }
    Search inner = *search;
    inner.prefix = arena_format(py->arena, "%s.", name);
    return py_visit_children(node, search_node, &inner);
}

PyKernels py_list_kernels(PyEvaluator *py, PyModule *module) {
    PyKernels kernels = {0};
    PyFrame frame = {
        .module = module, .scope = ARENA_NEW(py->arena, PyScope), .position = MODULE_END};
    py_visit_children(module->file->tree, search_node, &(Search){py, frame, "", &kernels});
    return kernels;
}

static PyValue *find_nested_kernel(PyEvaluator *py, PyModule *module, const char *name,
                                   Suggestion *suggestion) {
    PyKernels kernels = py_list_kernels(py, module);
    for (int i = 0; i < kernels.count; i++) {
        PyKernel kernel = kernels.items[i];
        if (py_is(kernel.name, name) || py_is(kernel.value->function->node->name, name))
            return kernel.value;
        suggestion_offer(suggestion, kernel.name);
    }
    return NULL;
}

PyValue *py_find_kernel(PyEvaluator *py, const char *path, const char *name) {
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
    PyValue *nested = find_nested_kernel(py, module, name, &suggestion);
    if (nested)
        return nested;
    if (value)
        py_raise(py, "TypeError", "%s: '%s' is not a @triton.jit function", path, name);
    else
        py_raise(py, "NameError", "%s: there is no kernel '%s'%s", path, name,
                 suggestion_hint(&suggestion));
    py->error->kind = ERROR_INPUT;
    py->is_located = true;
    return NULL;
}

static bool read_signature(PyEvaluator *py, PyFunction *function, PySignature *signature) {
    int count = function->node->items.count;
    Argument *defaults = ARENA_ARRAY(py->arena, Argument, count);
    *signature = (PySignature){py_parameters(py, function), defaults, count};
    TRY(signature->parameters);
    for (int i = 0; i < count; i++) {
        PyValue *value =
            signature->parameters[i].has_default ? py_parameter_default(py, function, i) : NULL;
        if (!value || !py_to_argument(py, py->arena, value, &defaults[i]))
            defaults[i] = (Argument){.kind = ARGUMENT_NONE};
        defaults[i].name = signature->parameters[i].name;
    }
    return true;
}

bool py_kernel_signature(PyLibrary *library, Arena *arena, const char *path, const char *name,
                         const PyEnvironment *environment, PySignature *signature, Error *error) {
    PyEvaluator *py = py_evaluator_create(library, arena, environment, error);
    PyValue *kernel = py_find_kernel(py, path, name);
    bool ok = kernel && read_signature(py, kernel->function, signature);
    if (!ok)
        error->kind = ERROR_INPUT;
    return ok;
}
