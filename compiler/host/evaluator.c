// An evaluator's state: its failures, limits and scopes.
#include "compiler/host/runtime.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum { MAX_RECURSION = 2 * PY_MAX_DEPTH, MAX_ARENA_BYTES = 1 << 30 };

PyEvaluator *py_evaluator_create(PyLibrary *library, Arena *arena, const PyEnvironment *environment,
                                 Error *error) {
    PyEvaluator *py = ARENA_NEW(arena, PyEvaluator);
    *py = (PyEvaluator){.library = library, .arena = arena, .error = error, .exception = ""};
    if (environment)
        py->environment = *environment;
    return py;
}

TritonRelease py_triton_release(const PyEvaluator *py) {
    return py->environment.triton;
}

const char *py_environment_variable(PyEvaluator *py, const char *name) {
    const Argument *setting =
        arguments_find(py->environment.globals, arena_format(py->arena, "os.environ.%s", name));
    return setting ? py_str(py, py_from_argument(py, setting)) : NULL;
}

Hash py_sources_hash(const PyEvaluator *py) {
    return py->sources;
}

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

bool py_sources_mention(const PyEvaluator *py, const char *word) {
    size_t length = strlen(word);
    for (int i = 0; length && i < py->modules.count; i++) {
        const PyModule *module = py->modules.items[i];
        const char *text = module->file && module->folder ? module->file->tree->source->text : "";
        for (const char *at = text; (at = strstr(at, word)); at += length)
            if ((at == text || !is_word_character(at[-1])) && !is_word_character(at[length]))
                return true;
    }
    return false;
}

static bool lacks_member(const PyNode *node, void *name) {
    for (int i = 0; node->kind == NODE_CLASS && i < node->body.count; i++) {
        const PyNode *member = node->body.items[i];
        const char *own = member->target ? member->target->name : member->name;
        TRY(!own || !py_is(own, name));
    }
    return node->kind < NODE_MODULE || py_visit_children(node, lacks_member, name);
}

bool py_classes_have(const PyEvaluator *py, const char *name) {
    for (int i = 0; i < py->modules.count; i++) {
        const PyModule *module = py->modules.items[i];
        if (module->file && module->folder && !lacks_member(module->file->tree, (void *)name))
            return true;
    }
    return false;
}

static void record(PyEvaluator *py, PyFailure failure, const char *type, const char *format,
                   va_list arguments) {
    char message[sizeof py->error->message];
    vsnprintf(message, sizeof message, format, arguments);
    // These name the index or the key, which differs between configs.
    const char *cause = py_is(type, "IndexError") ? "an index is out of range"
                        : py_is(type, "KeyError") ? "a key is missing"
                                                  : message;
    fail_because(py->error, ERROR_COMPILE, cause, "%s", message);
    py->failure = failure;
    py->exception = type;
    py->raised = NULL;
    py->unknown = NULL;
    py->is_located = false;
}

PyValue *py_raise(PyEvaluator *py, const char *type, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(py, FAILURE_EXCEPTION, type, format, arguments);
    va_end(arguments);
    return NULL;
}

PyValue *py_give_up(PyEvaluator *py, PyFailure failure, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(py, failure, "", format, arguments);
    va_end(arguments);
    return NULL;
}

PyValue *py_needs_unknown(PyEvaluator *py, const PyValue *unknown) {
    py_give_up(py, FAILURE_UNKNOWN,
               "this depends on %s, which strop does not run; "
               "set the name that it decides under \"globals\" in the spec",
               unknown->string);
    py->unknown = unknown;
    return NULL;
}

// A failure inside a stand-in is shown where the user's code called it.
PyValue *py_locate(PyEvaluator *py, const PyNode *node) {
    if (!py->is_located && node->source->path[0] != '<') {
        py_locate_error(py->error, node->source, node->line, node->column);
        py->is_located = true;
    }
    return NULL;
}

static bool names_exception(const char *type, const char *wanted) {
    static const char *const parents[][2] = {
        {"ModuleNotFoundError", "ImportError"}, {"KeyError", "LookupError"},
        {"IndexError", "LookupError"},          {"ZeroDivisionError", "ArithmeticError"},
        {"OverflowError", "ArithmeticError"},   {"NotImplementedError", "RuntimeError"},
        {"PackageNotFoundError", "ImportError"}};
    for (int i = 0; i < COUNT_OF(parents); i++)
        if (py_is(type, parents[i][0]) && py_is(wanted, parents[i][1]))
            return true;
    return py_is(type, wanted) || py_is(wanted, "Exception") || py_is(wanted, "BaseException");
}

bool py_raised(const PyEvaluator *py, const char *type) {
    if (py->failure != FAILURE_EXCEPTION)
        return false;
    PyValues ancestors = py->raised ? py->raised->inner->items : (PyValues){0};
    for (int i = 0; i < ancestors.count; i++)
        if (names_exception(ancestors.items[i]->string, type))
            return true;
    return names_exception(py->exception, type);
}

bool py_exception_matches(const PyEvaluator *py, const PyValue *handler_type) {
    if (handler_type->kind != PY_TUPLE)
        return handler_type->kind == PY_CLASS && py_raised(py, handler_type->string);
    for (int i = 0; i < handler_type->items.count; i++) {
        const PyValue *type = handler_type->items.items[i];
        if (type->kind == PY_CLASS && py_raised(py, type->string))
            return true;
    }
    return false;
}

bool py_spend(PyEvaluator *py, PyInteger steps) {
    py->steps += steps > PY_MAX_STEPS ? PY_MAX_STEPS + 1 : (int64_t)steps;
    if (py->steps > PY_MAX_STEPS)
        return py_give_up(py, FAILURE_FATAL, "evaluation takes more than %d steps", PY_MAX_STEPS);
    if (py->arena->allocated > MAX_ARENA_BYTES)
        return py_give_up(py, FAILURE_FATAL, "evaluation takes more than 1 GiB of memory");
    return true;
}

bool py_enter(PyEvaluator *py) {
    if (py->depth >= MAX_RECURSION)
        return py_give_up(py, FAILURE_FATAL, "evaluation is nested more than %d deep",
                          MAX_RECURSION);
    TRY(py_spend(py, 1));
    py->depth++;
    return true;
}

PyValue *py_scope_find(const PyScope *scope, const char *name) {
    for (int i = 0; i < scope->bindings.count; i++)
        if (py_is(scope->bindings.items[i].name, name))
            return scope->bindings.items[i].value;
    return NULL;
}

void py_scope_set(PyEvaluator *py, PyScope *scope, const char *name, PyValue *value) {
    for (int i = 0; i < scope->bindings.count; i++)
        if (py_is(scope->bindings.items[i].name, name)) {
            scope->bindings.items[i].value = value;
            return;
        }
    LIST_PUSH(py->arena, &scope->bindings, (PyBinding){name, value});
}
