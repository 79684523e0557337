// Which compilers a spec is tuned with, and which release of Triton it is read as.
#include "compiler/host/installed.h"
#include "spec/details.h"

#include <string.h>

static const char *const NAMES[COMPILER_COUNT] = {
    [COMPILER_STROP] = "strop", [COMPILER_TRITON] = "triton", [COMPILER_NVRTC] = "nvrtc"};

const char *compiler_kind_name(CompilerKind kind) {
    return NAMES[kind];
}

bool compiler_kind_parse(const char *name, CompilerKind *kind) {
    for (*kind = 0; *kind < COMPILER_COUNT; ++*kind)
        if (strcmp(name, NAMES[*kind]) == 0)
            return true;
    *kind = COMPILER_STROP;
    return false;
}

bool spec_uses(const Spec *spec, CompilerKind kind) {
    return spec->compilers >> kind & 1;
}

bool spec_needs_gpu(const Spec *spec) {
    return spec->compilers != 1U << COMPILER_STROP;
}

bool spec_leaves_compiler_open(const Spec *spec) {
    return spec->compilers == 1U << COMPILER_STROP && !spec->overrides.compiler &&
           !json_object_get(spec->details->root, "compiler") &&
           space_find(&spec->space, COMPILER_TUNABLE) < 0;
}

bool compilers_add(const Reader *reader, const char *key, const char *name, unsigned *compilers) {
    CompilerKind kind;
    if (!compiler_kind_parse(name, &kind) || kind == COMPILER_NVRTC)
        return reader_unknown(reader, key, "compiler of Triton kernels", name, "strop, triton");
    *compilers |= 1U << kind;
    return true;
}

// Triton's code is held against strop's reading of the same source, so the two must agree.
void compilers_take_installed_release(Spec *spec) {
    TritonRelease installed = py_installed_triton(spec->overrides.python);
    spec->triton = installed ? installed : spec->triton;
}

bool compilers_read_release(const Reader *reader, Spec *spec) {
    const json_t *version = json_object_get(spec->details->root, "triton");
    if (version && !(json_is_string(version) &&
                     triton_release_parse(json_string_value(version), &spec->triton)))
        return reader_expected(reader, "triton", "a version in quotes, such as \"3.9\"", version);
    spec->details->named_triton = spec->triton;
    const char *compiler = spec->overrides.compiler
                               ? spec->overrides.compiler
                               : json_get_string(spec->details->root, "compiler");
    if (strstr(compiler, NAMES[COMPILER_TRITON]))
        compilers_take_installed_release(spec);
    return true;
}

PyEnvironment spec_environment(const Spec *spec) {
    return (PyEnvironment){
        .globals = spec->globals, .triton = spec->triton, .python = spec->overrides.python};
}

bool compilers_read(const Reader *reader, Spec *spec) {
    const json_t *own = json_object_get(spec->details->root, "compiler");
    const char *key = spec->overrides.compiler ? "--compiler" : "compiler";
    if (own && !json_is_string(own))
        return reader_expected(reader, "compiler", "\"strop\", \"triton\" or \"strop,triton\"",
                               own);
    const char *given =
        spec->overrides.compiler ? spec->overrides.compiler : json_string_value(own);
    int cuda_steps = 0;
    for (int i = 0; i < spec->details->steps.count; i++)
        cuda_steps += spec->details->steps.items[i].cuda != NULL;
    if (cuda_steps && cuda_steps < spec->details->steps.count)
        return reader_fail(reader, "steps", "expected only Triton kernels, or only CUDA kernels");
    // A CUDA spec ignores --compiler, which may be meant for the command's other specs.
    spec->compilers = cuda_steps ? 1U << COMPILER_NVRTC : 0;
    char *rest = cuda_steps ? NULL : arena_string(reader->arena, given ? given : "strop");
    for (const char *name; (name = strsep(&rest, ","));)
        TRY(compilers_add(reader, key, name, &spec->compilers));
    spec->compiler = (CompilerKind)__builtin_ctz(spec->compilers);
    return true;
}

Arguments config_for_compiler(Arena *arena, Arguments config, CompilerKind kind) {
    if (kind == COMPILER_NVRTC || arguments_find(config, COMPILER_TUNABLE))
        return config;
    Argument *items = ARENA_ARRAY(arena, Argument, config.count + 1);
    for (int i = 0; i < config.count; i++)
        items[i] = config.items[i];
    items[config.count] =
        (Argument){.name = COMPILER_TUNABLE, .kind = ARGUMENT_STRING, .string = NAMES[kind]};
    return (Arguments){items, config.count + 1};
}

CompilerKind config_compiler(const Spec *spec, Arguments config) {
    const Argument *named = arguments_find(config, COMPILER_TUNABLE);
    CompilerKind kind;
    return named && named->string && spec->compiler != COMPILER_NVRTC &&
                   compiler_kind_parse(named->string, &kind)
               ? kind
               : spec->compiler;
}
