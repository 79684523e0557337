// A step whose kernel is CUDA C++: its block, its macros and its template arguments.
#include "spec/details.h"

#include <string.h>

enum { MAX_THREADS = 1024, MAX_BLOCK_Z = 64 };

static const char *const CUDA_KEYS[] = {"block",   "shared_bytes", "defines",
                                        "options", "parameters",   "variables"};

// The colon after the file's name. A C++ name may hold others.
static const char *find_colon(const char *kernel) {
    static const char *const endings[] = {".cu:", ".cuh:"};
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (strstr(kernel, endings[i]))
            return strstr(kernel, endings[i]) + strlen(endings[i]) - 1;
    return NULL;
}

bool cuda_names_kernel(const json_t *step) {
    return find_colon(json_get_string(step, "kernel")) != NULL;
}

bool cuda_refuse_keys(const Reader *reader, const char *key, const json_t *object) {
    for (int i = 0; i < COUNT_OF(CUDA_KEYS); i++)
        if (json_object_get(object, CUDA_KEYS[i]))
            return reader_fail(reader, reader_member(reader, key, CUDA_KEYS[i]),
                               "expected only beside a `kernel` in a .cu file");
    return true;
}

static bool read_strings(const Reader *reader, const Step *step, const char *name,
                         PathList *strings) {
    const json_t *list = json_object_get(step->json, name);
    bool sound = !list || json_is_array(list);
    for (size_t i = 0; sound && i < json_array_size(list); i++) {
        sound = json_is_string(json_array_get(list, i));
        LIST_PUSH(reader->arena, strings, json_string_value(json_array_get(list, i)));
    }
    return sound || reader_expected(reader, reader_member(reader, step->key, name),
                                    "a list of strings", list);
}

// Also makes those options absolute.
static PathList find_include_folders(const Reader *reader, PathList options) {
    static const char *const flags[] = {"-I", "--include-path="};
    PathList folders = {0};
    for (int i = 0; i < options.count; i++) {
        for (int k = 0; k < COUNT_OF(flags); k++) {
            size_t length = strlen(flags[k]);
            if (strncmp(options.items[i], flags[k], length) != 0 || !options.items[i][length])
                continue;
            const char *folder =
                path_join(reader->arena, reader->folder, options.items[i] + length);
            LIST_PUSH(reader->arena, &folders, folder);
            options.items[i] = arena_format(reader->arena, "-I%s", folder);
        }
    }
    return folders;
}

// "scale" of "ops::scale<float>".
static const char *bare_name(Arena *arena, const char *function) {
    const char *name = arena_substring(arena, function, strcspn(function, "< "));
    return strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
}

// The variables count as parameters, since they too need arguments.
static PyDecorated *make_signature(Arena *arena, const CudaKernelSource *kernel) {
    int count = kernel->parameters.count + kernel->variables.count;
    PyParameter *parameters = ARENA_ARRAY(arena, PyParameter, count);
    for (int i = 0; i < count; i++)
        parameters[i].name = i < kernel->parameters.count
                                 ? kernel->parameters.items[i]
                                 : kernel->variables.items[i - kernel->parameters.count];
    PyDecorated *plain = ARENA_NEW(arena, PyDecorated);
    plain->signature = (PySignature){parameters, ARENA_ARRAY(arena, Argument, count), count};
    return plain;
}

bool cuda_read_kernel(const Reader *reader, Step *step) {
    Arena *arena = reader->arena;
    const char *key = reader_member(reader, step->key, "kernel");
    const char *written = json_get_string(step->json, "kernel"), *colon = find_colon(written);
    json_t *file = json_stringn(written, (size_t)(colon - written));
    bool found = reader_path(reader, key, file, &step->file);
    json_decref(file);
    TRY(found);
    step->function = colon + 1;
    CudaKernelSource *kernel = ARENA_NEW(arena, CudaKernelSource);
    TRY(read_strings(reader, step, "options", &kernel->options) &&
        read_strings(reader, step, "parameters", &kernel->parameters) &&
        read_strings(reader, step, "variables", &kernel->variables));
    if (!cuda_source_read(arena, step->file, find_include_folders(reader, kernel->options),
                          &kernel->source, reader->error) ||
        (!json_object_get(step->json, "parameters") &&
         !cuda_source_parameters(arena, &kernel->source, bare_name(arena, step->function),
                                 &kernel->parameters, reader->error)))
        return fail_within(reader->error, "%s", key);
    step->cuda = kernel;
    step->decorated = make_signature(arena, kernel);
    return true;
}

// ---- In a case

static const char *template_arguments(const Step *step) {
    return step->function + strcspn(step->function, "<");
}

// The template that gives a name's own value.
static bool add_name(const Reader *reader, CaseDetails *details, const char *key, const char *name,
                     StepArguments *list) {
    StepArgument argument = {.name = name};
    json_t *expression = json_string(name);
    json_array_append_new(details->merged, expression);
    TRY(template_read(reader, details, key, NULL, expression, &argument.value));
    LIST_PUSH(reader->arena, list, argument);
    return true;
}

static bool read_defines(const Reader *reader, Case *tuned, const Step *step,
                         StepTemplate *template) {
    const char *key = reader_member(reader, step->key, "defines");
    const json_t *defines = json_object_get(step->json, "defines");
    if (defines && !json_is_object(defines))
        return reader_expected(reader, key, "an object of macros and their values", defines);
    EACH_MEMBER(defines, name, value) {
        StepArgument define = {.name = name};
        if (reader_is_remark(name))
            continue;
        if (!*name || name[cuda_word_length(name)])
            return reader_fail(reader, key, "expected the name of a macro, found '%s'", name);
        TRY(template_read(reader, tuned->details, reader_member(reader, key, name), NULL, value,
                          &define.value));
        LIST_PUSH(reader->arena, &template->defines, define);
    }
    for (int i = 0; i < tuned->spec->space.tunable_count; i++) {
        const char *name = tuned->spec->space.tunables[i].name;
        if (cuda_mentions(step->cuda->source.code, name) && !json_object_get(defines, name) &&
            !path_list_has(step->cuda->parameters, name) &&
            !cuda_mentions(template_arguments(step), name))
            TRY(add_name(reader, tuned->details, key, name, &template->defines));
    }
    return true;
}

bool cuda_read_templates(const Reader *reader, Case *tuned, const Step *step,
                         StepTemplate *template) {
    CaseDetails *details = tuned->details;
    const char *key = reader_member(reader, step->key, "block");
    const json_t *block = json_object_get(step->json, "block");
    if (!json_is_string(block) && !json_is_integer(block) &&
        (json_array_size(block) < 1 || json_array_size(block) > 3))
        return reader_expected(reader, key, "a list of one to three expressions", block);
    TRY(template_read(reader, details, key, NULL, block, &template->block));
    TRY(template_read(reader, details, reader_member(reader, step->key, "shared_bytes"), NULL,
                      json_object_get(step->json, "shared_bytes"), &template->shared_bytes));
    for (int i = 0; i < details->scope.count; i++)
        if (cuda_mentions(template_arguments(step), details->scope.items[i].name))
            TRY(add_name(reader, details, reader_member(reader, step->key, "kernel"),
                         details->scope.items[i].name, &template->template_arguments));
    return read_defines(reader, tuned, step, template);
}

// A value as C++ source. A string is taken as it is, so that it can name a type.
static bool spell(const Reader *reader, const Template *template, Arguments scope,
                  const char **spelling) {
    static const char *const types[DTYPE_COUNT] = {[DTYPE_BOOL] = "bool",
                                                   [DTYPE_INT8] = "signed char",
                                                   [DTYPE_INT16] = "short",
                                                   [DTYPE_INT32] = "int",
                                                   [DTYPE_INT64] = "long long",
                                                   [DTYPE_UINT8] = "unsigned char",
                                                   [DTYPE_UINT16] = "unsigned short",
                                                   [DTYPE_UINT32] = "unsigned",
                                                   [DTYPE_UINT64] = "unsigned long long",
                                                   [DTYPE_FP8E4M3] = "__nv_fp8_e4m3",
                                                   [DTYPE_FP8E5M2] = "__nv_fp8_e5m2",
                                                   [DTYPE_FP16] = "__half",
                                                   [DTYPE_BF16] = "__nv_bfloat16",
                                                   [DTYPE_FP32] = "float",
                                                   [DTYPE_FP64] = "double"};
    Argument value;
    TRY(template_evaluate(reader, template, scope, &value));
    if (value.kind > ARGUMENT_DTYPE || (value.string && strchr(value.string, '\n')))
        return reader_fail(reader, template->key,
                           "expected a number, a bool, a dtype or one line of text");
    *spelling = value.kind == ARGUMENT_NONE     ? NULL
                : value.kind == ARGUMENT_STRING ? value.string
                : value.kind == ARGUMENT_DTYPE  ? types[value.dtype]
                                                : literal_format(reader->arena, &value);
    return true;
}

static bool bind_name(const Reader *reader, const Step *step, const StepTemplate *template,
                      Arguments scope, CudaCall *call) {
    const char *at = template_arguments(step);
    Text name = {.arena = reader->arena};
    text_append_bytes(&name, step->function, (size_t)(at - step->function));
    for (size_t length = 0; *at; at += length) {
        length = cuda_word_length(at) ? cuda_word_length(at) : 1;
        const char *word = arena_substring(reader->arena, at, length), *value = NULL;
        for (int i = 0; i < template->template_arguments.count; i++)
            if (strcmp(template->template_arguments.items[i].name, word) == 0)
                TRY(spell(reader, &template->template_arguments.items[i].value, scope, &value));
        text_append(&name, value ? value : word);
    }
    call->name = text_string(&name);
    return true;
}

static bool bind_defines(const Reader *reader, const StepTemplate *template, Arguments scope,
                         CudaCall *call) {
    Text defines = {.arena = reader->arena};
    for (int i = 0; i < template->defines.count; i++) {
        const char *value = NULL;
        TRY(spell(reader, &template->defines.items[i].value, scope, &value));
        if (value)
            text_format(&defines, "#define %s %s\n", template->defines.items[i].name, value);
    }
    call->defines = text_string(&defines);
    return true;
}

static bool bind_block(const Reader *reader, const StepTemplate *template, Arguments scope,
                       CudaCall *call) {
    Argument value;
    int64_t sides[3] = {1, 1, 1}, shared = 0;
    TRY(template_evaluate(reader, &template->block, scope, &value));
    TRY(value_to_integers(reader, template->block.key, &value, 1, sides, 3) >= 0);
    TRY(template_evaluate(reader, &template->shared_bytes, scope, &value));
    TRY(value.kind == ARGUMENT_NONE ||
        value_to_integers(reader, template->shared_bytes.key, &value, 0, &shared, 1) >= 0);
    double threads = (double)sides[0] * (double)sides[1] * (double)sides[2];
    if (threads > MAX_THREADS)
        return fail_because(reader->error, ERROR_PRUNED, "too many threads",
                            "needs %.0f threads, and the limit is %d", threads, MAX_THREADS);
    if (sides[2] > MAX_BLOCK_Z)
        return fail_because(reader->error, ERROR_PRUNED, "too many threads",
                            "block[2] is %d; the limit is %d", (int)sides[2], MAX_BLOCK_Z);
    for (int axis = 0; axis < 3; axis++)
        call->block[axis] = (int)sides[axis];
    call->shared_bytes = shared;
    return true;
}

bool cuda_bind(const Reader *reader, const Step *step, const StepTemplate *template,
               Arguments scope, Binding *binding) {
    CudaCall *call = ARENA_NEW(reader->arena, CudaCall);
    call->kernel = step->cuda;
    binding->cuda = call;
    binding->compiler = COMPILER_NVRTC;
    return bind_block(reader, template, scope, call) &&
           bind_name(reader, step, template, scope, call) &&
           bind_defines(reader, template, scope, call);
}
