#include "spec/starter.h"

#include "base/json.h"
#include "compiler/host/decorators.h"
#include "compiler/host/installed.h"
#include "compiler/scan/scan.h"

#include <string.h>

enum { DEFAULT_SIZE = 1024, DEFAULT_CONSTANT = 64 };

typedef struct {
    Arena *arena;
    const PyDecorated *decorated;
    PyPlan plan;
    json_t *shape, *args, *space;
    const char *size;     // the first variable of the shape that is no constexpr
    const char *block;    // the first tunable that is named like a block
    TritonRelease triton; // that is installed
} Starter;

static bool mentions(const char *name, const char *const *words) {
    for (; *words; words++)
        if (**words == '^' ? strncasecmp(name, *words + 1, strlen(*words + 1)) == 0
                           : strcasestr(name, *words) != NULL)
            return true;
    return false;
}

static bool is_block(const char *name) {
    return mentions(name, (const char *[]){"block", "tile", NULL}) ||
           (name[0] == 'B' && strlen(name) == 2);
}

static bool is_decided(const Starter *starter, const char *name) {
    for (int i = 0; i < starter->plan.configs.count; i++)
        if (arguments_find(starter->plan.configs.items[i], name))
            return true;
    for (int i = 0; i < starter->decorated->heuristics.count; i++)
        if (strcmp(starter->decorated->heuristics.items[i].name, name) == 0)
            return true;
    return false;
}

// NULL if the parameter looks like a size, which becomes a variable of the shape.
static json_t *guess_scalar(const PyParameter *parameter, Roles roles) {
    const char *name = parameter->name;
    if (mentions(name, (const char *[]){"stride", NULL}))
        return json_integer(1);
    if (roles & ROLE_DTYPE || mentions(name, (const char *[]){"dtype", NULL}))
        return json_string("tl.float32");
    if (roles & ROLE_INTEGER)
        return NULL;
    if (roles & ROLE_OPTIONAL)
        return json_null();
    if (roles & ROLE_CONDITION ||
        mentions(name, (const char *[]){"^is_", "^has_", "^use_", "^even_", "^store_", NULL}))
        return json_false();
    if (mentions(name, (const char *[]){"^eps", "_eps", NULL}))
        return json_real(1e-6);
    if (mentions(name, (const char *[]){"scale", "alpha", "beta", NULL}) ||
        (parameter->has_dtype && dtype_is_float(parameter->dtype)))
        return json_real(1);
    return NULL;
}

static json_t *guess_tensor(const PyParameter *parameter, Roles roles) {
    static const char *const indices[] = {"indices", "index", "idx", "_ids", "lens", NULL};
    DType dtype = DTYPE_FP32;
    if (parameter->is_pointer)
        dtype = parameter->dtype;
    else if (roles & ROLE_HOLDS_INTEGERS || mentions(parameter->name, indices))
        dtype = DTYPE_INT32;
    else if (roles & ROLE_HOLDS_BOOLS)
        dtype = DTYPE_BOOL;
    return json_pack("{s:s, s:[], s:s*}", "dtype", dtype_name(dtype), "shape", "fill",
                     roles & ROLE_HOLDS_FLAGS ? "zeros" : NULL);
}

static void add_parameter(Starter *starter, const PyParameter *parameter, Roles roles) {
    const char *name = parameter->name;
    bool is_tunable = parameter->is_constexpr && is_block(name) && roles != ROLE_CONDITION;
    if (is_tunable && !starter->block &&
        (!starter->decorated->has_autotune || is_decided(starter, name)))
        starter->block = name;
    if (is_decided(starter, name))
        return;
    if (is_tunable && !starter->decorated->has_autotune) {
        json_object_set_new(starter->space, name, json_pack("[iii]", 32, 64, 128));
    } else if (parameter->is_pointer || (roles & ROLE_ADDRESS && !parameter->is_constexpr)) {
        json_object_set_new(starter->args, name, guess_tensor(parameter, roles));
    } else if (!parameter->has_default &&
               json_object_set_new(starter->args, name, guess_scalar(parameter, roles)) != 0) {
        int value = parameter->is_constexpr ? DEFAULT_CONSTANT : DEFAULT_SIZE;
        json_object_set_new(starter->shape, name, json_integer(value));
        if (!starter->size && !parameter->is_constexpr)
            starter->size = name;
    }
}

static void write_key(Text *out, const char *comment, const char *key, json_t *value, int depth) {
    Text body = {.arena = out->arena};
    json_write(&body, value, depth);
    json_decref(value);
    if (comment)
        text_format(out, "  // %s\n", comment);
    text_format(out, "  \"%s\": ", key);
    for (const char *at = text_string(&body); *at; at++)
        if (*at != '\n')
            text_append_bytes(out, at, 1);
        else if (at[1])
            text_append(out, "\n  ");
    text_append(out, strcmp(key, "grid") == 0 ? "\n" : ",\n");
}

static void write_remarks(PyStrings notes, Text *out) {
    for (int i = 0; i < notes.count; i++)
        text_format(out, "  // Note: %.*s\n", (int)strcspn(notes.items[i], "\n"), notes.items[i]);
}

static void write_space(Starter *starter, Text *out) {
    const PyDecorated *decorated = starter->decorated;
    for (int i = 0; i < decorated->heuristics.count; i++)
        text_format(out, "%s%s%s", i ? ", " : "  // @triton.heuristics gives ",
                    decorated->heuristics.items[i].name,
                    i + 1 == decorated->heuristics.count ? ".\n" : "");
    write_remarks(decorated->notes, out);
    write_remarks(starter->plan.notes, out);
    if (decorated->has_autotune) {
        text_format(out, "  // With no \"space\", it is the %d configs of @triton.autotune.\n",
                    starter->plan.configs.count);
        json_decref(starter->space);
        return;
    }
    json_object_set_new(starter->space, "num_warps", json_pack("[iii]", 2, 4, 8));
    write_key(out, NULL, "space", starter->space, 1);
}

static void write_spec(Starter *starter, const char *kernel, Text *out) {
    const char *size = starter->size ? starter->size : "SIZE";
    if (!starter->size)
        json_object_set_new(starter->shape, size, json_integer(DEFAULT_SIZE));
    for (void *at = json_object_iter(starter->args); at;
         at = json_object_iter_next(starter->args, at))
        json_array_append_new(json_object_get(json_object_iter_value(at), "shape"),
                              json_string(size));
    const char *grid =
        starter->block ? arena_format(starter->arena, "cdiv(%s, %s)", size, starter->block) : size;
    text_append(out, "{\n");
    write_key(out, NULL, "kernel", json_lossy_string(kernel), 0);
    if (starter->triton)
        write_key(out, "The release whose meanings the kernel has.", "triton",
                  json_string(triton_release_name(starter->arena, starter->triton)), 0);
    write_key(out, "Each entry is tuned on its own. Put in the sizes that you run.", "shapes",
              json_pack("[o]", starter->shape), 1);
    write_key(out, "Guessed. Check each dtype and shape; write a stride as \"x.stride(0)\".",
              "args", starter->args, 1);
    write_space(starter, out);
    write_key(out, "Guessed. Copy it from where the kernel is launched.", "grid",
              json_pack("[s]", grid), 0);
    text_append(out, "}\n");
}

static const Roles *find_roles(Arena *arena, const char *path, const char *name,
                               const PyEnvironment *environment, Error *error) {
    PyLibrary *library = py_library_create();
    PyEvaluator *py = py_evaluator_create(library, arena, environment, error);
    const PyValue *kernel = py_find_kernel(py, path, name);
    const Roles *roles = kernel ? scan_roles(py, arena, kernel->function) : NULL;
    py_library_destroy(library);
    return roles;
}

bool starter_write(const char *path, const char *shown, const char *name, Text *out, Error *error) {
    Arena *arena = out->arena;
    PyEnvironment environment = {.triton = py_installed_triton((PythonSetup){0})};
    const Roles *roles = find_roles(arena, path, name, &environment, error);
    PyDecorated *decorated = roles ? py_decorated_open(path, name, &environment, error) : NULL;
    TRY(decorated);
    Starter starter = {.arena = arena,
                       .decorated = decorated,
                       .triton = environment.triton,
                       .shape = json_object(),
                       .args = json_object(),
                       .space = json_object()};
    if (decorated->has_autotune && !py_decorated_configs(decorated, arena, &starter.plan, error)) {
        decorated->has_autotune = false;
        LIST_PUSH(arena, &starter.plan.notes,
                  arena_format(arena, "@triton.autotune gives no space: %s", error->message));
    }
    for (int i = 0; i < decorated->signature.count; i++)
        add_parameter(&starter, &decorated->signature.parameters[i], roles[i]);
    write_spec(&starter, arena_format(arena, "%s:%s", shown, name), out);
    py_decorated_close(decorated);
    return true;
}
