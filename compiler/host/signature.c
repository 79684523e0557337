// Reading a kernel's parameters.
#include "compiler/host/signature.h"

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

// Such as "*fp16" or "u8". NULL if it names no type.
static PyValue *parse_type(PyEvaluator *py, const char *text) {
    int depth = (int)strspn(text, "*");
    const char *name = text + depth;
    if (py_is(text, "*fp8e4b15"))
        return py_external(py, PY_FP8E4B15_POINTER);
    if ((*name == 'i' || *name == 'u') && name[1] >= '1' && name[1] <= '9')
        name = arena_format(py->arena, "%sint%s", *name == 'u' ? "u" : "", name + 1);
    DType dtype;
    return dtype_parse(name, &dtype) ? py_dtype(py, dtype, depth) : NULL;
}

static void read_dtype_annotation(PyEvaluator *py, PyFrame *frame, const PyNode *node,
                                  PyParameter *parameter) {
    PyValue *type = py_evaluate(py, frame, node);
    if (type && type->kind == PY_STRING) {
        parameter->is_pointer = type->string[0] == '*';
        type = parse_type(py, type->string);
    }
    if (type && py_is_pointer_to_other_type(type)) {
        parameter->cast = type;
        type = py_dtype(py, type->kind == PY_DTYPE ? DTYPE_INT64 : DTYPE_UINT8, 1);
    }
    if (type && type->kind == PY_DTYPE) {
        parameter->has_dtype = true;
        parameter->dtype = type->dtype;
        parameter->is_pointer = type->pointer_depth > 0;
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

static bool find_option(PyEvaluator *py, PyValue *options, const char *name, PyValue **value) {
    bool is_there = false;
    TRY(options && py_contains(py, options, py_string(py, name), &is_there));
    return !is_there || (*value = py_subscript(py, options, py_string(py, name)));
}

bool py_jit_option(PyEvaluator *py, const PyFunction *function, const char *name, PyValue **value) {
    *value = NULL;
    if (function->options)
        return find_option(py, function->options, name, value);
    PyFrame frame = py_definition_frame(function);
    const PyNode *jit = py_jit_decorator(py, function);
    for (int i = 0; jit && jit->kind == NODE_CALL && i < jit->items.count && !*value; i++) {
        const PyNode *keyword = jit->items.items[i];
        if (keyword->kind == NODE_KEYWORD && !keyword->name)
            TRY(find_option(py, py_evaluate(py, &frame, keyword->value), name, value));
        else if (keyword->kind == NODE_KEYWORD && py_is(keyword->name, name))
            TRY(*value = py_evaluate(py, &frame, keyword->value));
    }
    return true;
}

const PyParameter *py_parameters(PyEvaluator *py, PyFunction *function) {
    PyNodes nodes = function->node->items;
    PyFrame frame = py_definition_frame(function);
    PyValue *by_value;
    PyValue *by_alignment;
    NEED(py_jit_option(py, function, "do_not_specialize", &by_value));
    NEED(py_jit_option(py, function, "do_not_specialize_on_alignment", &by_alignment));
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
