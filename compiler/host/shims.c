// Recognises the code that libraries put around Triton so that they also import without it.
//
// Such a shim probes the machine, which strop cannot always follow. But a kernel exists only where
// the probe succeeded, so that outcome may be taken for granted.
#include "compiler/host/runtime.h"

#include <ctype.h>

bool py_imports_triton(const PyNode *statement, const PyNode *alias) {
    if (statement->kind == NODE_IMPORT)
        return py_is_listed("triton triton.language", alias->name);
    TRY(statement->kind == NODE_IMPORT_FROM);
    bool is_direct = !statement->integer && py_is(statement->name, "triton");
    return py_is_listed(is_direct ? "jit language" : "triton tl", alias->name);
}

static bool lacks_triton(const PyNode *node, void *context) {
    if (node->kind == NODE_FUNCTION || node->kind == NODE_CLASS)
        return true;
    for (int i = 0; i < node->items.count; i++) {
        const PyNode *item = node->items.items[i];
        // As in importlib.import_module("triton").
        if (py_imports_triton(node, item) ||
            (node->kind == NODE_CALL && node->value->name && strstr(node->value->name, "import") &&
             item->kind == NODE_STRING && py_is_listed("triton triton.language", item->name)))
            return false;
    }
    return py_visit_children(node, lacks_triton, context);
}

static bool has_triton(const PyNode *const *nodes, int count) {
    for (int i = 0; i < count; i++)
        if (!lacks_triton(nodes[i], NULL))
            return true;
    return false;
}

static bool has_placeholder(PyNodes block) {
    for (int i = 0; i < block.count; i++)
        for (int k = 0; block.items[i]->kind == NODE_ASSIGN && k < block.items[i]->items.count;
             k++) {
            const PyNode *target = block.items[i]->items.items[k];
            if (target->kind == NODE_NAME && py_is_listed("triton tl", target->name))
                return true;
        }
    return false;
}

static bool leaves(PyNodes block) {
    PyNodeKind last = block.count ? block.items[block.count - 1]->kind : NODE_PASS;
    return last == NODE_RETURN || last == NODE_RAISE;
}

// As HAS_TRITON, or _triton_available.
static bool says_triton_is_there(const char *name) {
    char letters[32];
    size_t count = 0;
    for (; *name && count + 1 < sizeof letters; name++)
        if (*name != '_')
            letters[count++] = (char)tolower((unsigned char)*name);
    letters[count] = '\0';
    return py_is_listed("hastriton havetriton tritonavailable istritonavailable tritonisavailable "
                        "tritoninstalled istritoninstalled",
                        letters);
}

// As is_npu_available() or is_torch_xpu_available().
static bool asks_for_another_device(const char *name) {
    static const char *const devices[] = {"npu", "xpu", "mlu", "musa", "hpu", "mps", "xla", "rocm"};
    TRY(strncmp(name, "is_", strlen("is_")) == 0);
    name += strlen(strncmp(name, "is_torch_", strlen("is_torch_")) == 0 ? "is_torch_" : "is_");
    for (int i = 0; i < COUNT_OF(devices); i++)
        if (strncmp(name, devices[i], strlen(devices[i])) == 0 &&
            py_is(name + strlen(devices[i]), "_available"))
            return true;
    return false;
}

PyValue *py_presumed_result(PyEvaluator *py, const PyNode *function) {
    return function->kind == NODE_FUNCTION && asks_for_another_device(function->name)
               ? py_bool(py, false)
               : NULL;
}

PyValue *py_presumed_value(PyEvaluator *py, const char *name) {
    return says_triton_is_there(name) ? py_bool(py, true) : NULL;
}

bool py_falls_back_on_triton(const PyNode *attempt) {
    PyNodes handler = attempt->items.count ? attempt->items.items[0]->body : (PyNodes){0};
    return has_triton(handler.items, handler.count) &&
           !has_triton(attempt->body.items, attempt->body.count);
}

bool py_decide_branch(PyEvaluator *py, PyFrame *frame, const PyNode *branch, bool *truth) {
    bool is_statement = branch->kind == NODE_IF;
    PyNodes arms[] = {branch->otherwise, branch->body};
    bool imports[2];
    for (int i = 0; i < 2; i++)
        imports[i] = is_statement ? has_triton(arms[i].items, arms[i].count)
                                  : has_triton(i ? &branch->left : &branch->right, 1);
    bool is_shim = imports[0] != imports[1];
    *truth = imports[1];
    if ((is_shim && has_placeholder(arms[!*truth])) ||
        py_evaluate_truth(py, frame, branch->test, truth))
        return true;
    *truth = imports[1];
    if (is_shim && py->failure != FAILURE_FATAL) // the probe's own package may be missing
        return true;
    TRY(py->failure == FAILURE_UNKNOWN);
    // `if not usable(): return None`, before the import; or `if not usable(): triton = None`.
    *truth = false;
    return is_statement && !imports[1] && !arms[0].count &&
           (has_placeholder(arms[1]) ||
            (leaves(arms[1]) && frame->function &&
             has_triton(frame->function->body.items, frame->function->body.count)));
}
