// CUDA C++ kernels, compiled by NVRTC in this process.
#include "base/embed.h"
#include "builder/compilers/cubin.h"
#include "builder/compilers/foreign.h"
#include "builder/compilers/nvrtc_library.h"

#include <stdlib.h>
#include <string.h>

EMBED_TEXT(nvrtc_signature_text, "builder/compilers/nvrtc_signature.h.in");

enum { ALIGNMENT = 16, FIRST_WITH_CACHE = 12090 };

typedef struct {
    Arena arena;
    NvrtcLibrary library;
    PathList header_folders;
} Nvrtc;

static void nvrtc_close(void *compiler) {
    Arena arena = ((Nvrtc *)compiler)->arena;
    arena_release(&arena);
}

// Beside the library in a toolkit and in CUDA 13's wheels; in a wheel of their own before that.
static void find_headers(Nvrtc *nvrtc) {
    static const char *const places[] = {"../include", "../include/cccl",
                                         "../../cuda_runtime/include", "../../cuda_cccl/include"};
    Arena *arena = &nvrtc->arena;
    for (int i = 0; i < COUNT_OF(places); i++) {
        const char *folder = path_join(arena, path_folder(arena, nvrtc->library.path), places[i]);
        if (folder_exists(folder))
            LIST_PUSH(arena, &nvrtc->header_folders, path_absolute(arena, folder));
    }
}

static void *nvrtc_open(const Target *target, PythonSetup python, CompilerRelease *release,
                        Error *error) {
    (void)python;
    Arena first = {0};
    Nvrtc *nvrtc = ARENA_NEW(&first, Nvrtc);
    nvrtc->arena = first;
    if (!nvrtc_library_load(&nvrtc->arena, target->driver_version, &nvrtc->library, error)) {
        nvrtc_close(nvrtc);
        return NULL;
    }
    find_headers(nvrtc);
    int version = nvrtc->library.version;
    FileStamp stamp = {0};
    file_stamp(nvrtc->library.path, &stamp);
    Hash hash = hash_integer(hash_integer((Hash){0}, version), stamp.bytes);
    *release =
        (CompilerRelease){arena_format(&nvrtc->arena, "%d.%d", version / 1000, version % 1000 / 10),
                          arena_format(&nvrtc->arena, "%016llx", (unsigned long long)hash.low)};
    return nvrtc;
}

// ---- The launch

// A kernel may load vectors, so it is known to be right only at the alignment that it was tried at.
static Parameter pointer_parameter(const Argument *argument, unsigned effects) {
    const Tensor *tensor = argument->tensor;
    return (Parameter){.name = argument->name,
                       .dtype = tensor->dtype,
                       .pointer = true,
                       .divisor =
                           tensor->offset % ALIGNMENT ? dtype_bytes(tensor->dtype) : ALIGNMENT,
                       .effects = effects};
}

static size_t tensor_bytes(const Tensor *tensor) {
    size_t bytes = (size_t)dtype_bytes(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (size_t)tensor->shape[axis];
    return bytes;
}

static bool nvrtc_name(void *compiler, const Binding *binding, const Target *target, Hash *key,
                       Error *error) {
    (void)compiler;
    const CudaCall *call = binding->cuda;
    const CudaKernelSource *kernel = call->kernel;
    if (call->shared_bytes > target_shared_limit(target))
        return fail_because(error, ERROR_PRUNED, "too much shared memory",
                            "needs %lld bytes of shared memory, and the limit is %d",
                            (long long)call->shared_bytes, target_shared_limit(target));
    int64_t facts[] = {call->block[0],
                       call->block[1],
                       call->block[2],
                       call->shared_bytes,
                       binding->options.max_registers,
                       kernel->parameters.count};
    Hash hash = hash_bytes(kernel->source.hash, facts, sizeof facts);
    hash = hash_string(hash_string(hash, call->name), call->defines);
    for (int i = 0; i < kernel->options.count; i++)
        if (strncmp(kernel->options.items[i], "-I", 2) != 0) // the source's hash covers its headers
            hash = hash_string(hash, kernel->options.items[i]);
    for (int i = 0; i < binding->taken.count; i++) {
        const Argument *argument = &binding->taken.items[i];
        hash = hash_integer(hash_string(hash, argument->name), argument->kind);
        if (argument->kind != ARGUMENT_TENSOR)
            continue;
        Parameter pointer = pointer_parameter(argument, 0);
        hash = hash_integer(hash_integer(hash, pointer.dtype), pointer.divisor);
        if (i >= kernel->parameters.count)
            hash = hash_integer(hash, (int64_t)tensor_bytes(argument->tensor));
    }
    *key = hash;
    return true;
}

// As nvrtc_signature.h.in gives it.
typedef struct {
    long letter, bytes;
} Kind;

typedef LIST(Kind) Kinds;

static Kinds read_kinds(Arena *arena, const char *ptx) {
    Kinds kinds = {0};
    const char *declared = strstr(ptx, " strop_signature[");
    for (char *at = declared ? strchr(declared, '{') : NULL; at && strchr("{,", *at) && *at;) {
        Kind kind = {.letter = strtol(at + 1, &at, 10)};
        if (kind.letter == '.' || *at != ',')
            break;
        kind.bytes = strtol(at + 1, &at, 10);
        LIST_PUSH(arena, &kinds, kind);
    }
    return kinds;
}

static bool scalar_dtype(Kind kind, DType *dtype) {
    static const struct {
        char letter;
        DType dtype;
    } scalars[] = {{'b', DTYPE_BOOL},   {'i', DTYPE_INT8},   {'i', DTYPE_INT16},
                   {'i', DTYPE_INT32},  {'i', DTYPE_INT64},  {'u', DTYPE_UINT8},
                   {'u', DTYPE_UINT16}, {'u', DTYPE_UINT32}, {'u', DTYPE_UINT64},
                   {'f', DTYPE_FP16},   {'f', DTYPE_FP32},   {'f', DTYPE_FP64},
                   {'g', DTYPE_BF16}};
    for (int i = 0; i < COUNT_OF(scalars); i++) {
        *dtype = scalars[i].dtype;
        if (scalars[i].letter == kind.letter && dtype_bytes(*dtype) == kind.bytes)
            return true;
    }
    return false;
}

static bool add_parameter(KernelImage *image, const Argument *argument, Kind kind, Error *error) {
    Passed *passed = &image->passed[image->passed_count++];
    Parameter parameter = {.name = argument->name, .divisor = 1};
    if (kind.letter == 'r' || kind.letter == 'w') {
        *passed = (Passed){PASS_CONSTANT, 0};
        if (argument->kind == ARGUMENT_NONE)
            return true;
        if (argument->kind != ARGUMENT_TENSOR)
            return fail(error, ERROR_INPUT, "'%s' is a pointer; expected a tensor or null",
                        argument->name);
        parameter =
            pointer_parameter(argument, EFFECT_READ | (kind.letter == 'w' ? EFFECT_WRITE : 0));
    } else if (!scalar_dtype(kind, &parameter.dtype)) {
        return fail(error, ERROR_INPUT, "the parameter '%s' is neither a number nor a pointer",
                    argument->name);
    } else if (argument->kind < ARGUMENT_BOOL || argument->kind > ARGUMENT_FLOAT) {
        return fail(error, ERROR_INPUT, "'%s' is %s; expected a number", argument->name,
                    dtype_name(parameter.dtype));
    }
    *passed = (Passed){PASS_PARAMETER, image->parameter_count};
    image->parameters[image->parameter_count++] = parameter;
    return true;
}

static bool add_variable(KernelImage *image, const Argument *argument, Error *error) {
    if (argument->kind != ARGUMENT_TENSOR)
        return fail(error, ERROR_INPUT, "variables: expected '%s' to be a tensor", argument->name);
    image->variables[image->variable_count++] =
        (KernelVariable){image->parameter_count, tensor_bytes(argument->tensor)};
    image->parameters[image->parameter_count++] = pointer_parameter(argument, EFFECT_READ);
    return true;
}

static bool describe_launch(Arena *arena, const Binding *binding, const char *ptx,
                            KernelImage *image, Error *error) {
    const CudaCall *call = binding->cuda;
    Arguments taken = binding->taken;
    Kinds kinds = read_kinds(arena, ptx);
    if (kinds.count != call->kernel->parameters.count)
        return fail(error, ERROR_INPUT, "%s has %d parameters, but %d are named", call->name,
                    kinds.count, call->kernel->parameters.count);
    image->parameters = ARENA_ARRAY(arena, Parameter, taken.count);
    image->passed = ARENA_ARRAY(arena, Passed, taken.count);
    image->variables = ARENA_ARRAY(arena, KernelVariable, taken.count);
    for (int i = 0; i < taken.count; i++)
        TRY(i < kinds.count ? add_parameter(image, &taken.items[i], kinds.items[i], error)
                            : add_variable(image, &taken.items[i], error));
    image->threads = call->block[0] * call->block[1] * call->block[2];
    image->block_y = call->block[1];
    image->block_z = call->block[2];
    image->shared_bytes = (int)call->shared_bytes;
    return true;
}

// ---- Compiling

static const char *complete_source(Arena *arena, const CudaCall *call) {
    return arena_format(arena,
                        "%s%s#line 1\n%s\nextern \"C\" {\n__device__ auto strop_signature = "
                        "strop_classify((decltype(&%s))0);\n}\n",
                        nvrtc_signature_text, call->defines, call->kernel->source.text, call->name);
}

// Whether the spec's options choose the architecture, as they must for a kernel that needs sm_90a.
static bool names_architecture(PathList options) {
    for (int i = 0; i < options.count; i++)
        if (!strncmp(options.items[i], "-arch", 5) || !strncmp(options.items[i], "--gpu-arch", 10))
            return true;
    return false;
}

static PathList list_options(const Nvrtc *nvrtc, Arena *arena, const Binding *binding,
                             const Target *target, bool assembles) {
    const CudaKernelSource *kernel = binding->cuda->kernel;
    PathList options = {0};
    if (!names_architecture(kernel->options))
        LIST_PUSH(arena, &options,
                  arena_format(arena, "--gpu-architecture=%s_%d", assembles ? "sm" : "compute",
                               target->architecture));
    // NVRTC's own cache would start the driver in every worker.
    if (nvrtc->library.version >= FIRST_WITH_CACHE)
        LIST_PUSH(arena, &options, "--no-cache");
    if (binding->options.max_registers)
        LIST_PUSH(arena, &options,
                  arena_format(arena, "--maxrregcount=%d", binding->options.max_registers));
    LIST_PUSH(arena, &options,
              arena_format(arena, "-I%s", path_folder(arena, kernel->source.path)));
    for (int i = 0; i < kernel->options.count; i++)
        LIST_PUSH(arena, &options, kernel->options.items[i]);
    for (int i = 0; i < nvrtc->header_folders.count; i++)
        LIST_PUSH(arena, &options, arena_format(arena, "-I%s", nvrtc->header_folders.items[i]));
    return options;
}

static char *fetch(Arena *arena, void *program, int (*get_size)(void *, size_t *),
                   int (*get)(void *, char *), size_t *bytes) {
    if (get_size(program, bytes))
        *bytes = 0;
    char *product = arena_allocate(arena, *bytes + 1);
    if (*bytes && get(program, product))
        *bytes = 0;
    return product;
}

// NVRTC reports only in text. A complaint reads "file(line): error: what", except for ptxas's.
static void read_complaint(Arena *arena, const char *complaint, const char *source_path,
                           Error *error) {
    static const struct {
        const char *words, *cause;
    } limits[] = {{"static assertion failed", NULL},
                  {"uses too much shared data", "too much shared memory"},
                  {"uses too much parameter space", "too many bytes of parameters"}};
    const char *place_end = strstr(complaint, "): ");
    const char *bracket =
        place_end ? memrchr(complaint, '(', (size_t)(place_end - complaint)) : NULL;
    if (bracket) {
        const char *file = arena_substring(arena, complaint, (size_t)(bracket - complaint));
        error_set_location(error, strcmp(file, path_name(source_path)) == 0 ? source_path : file,
                           (int)strtol(bracket + 1, NULL, 10), 0);
        const char *what = strstr(place_end + 3, ": ");
        error_set_cause(error, what ? what + 2 : place_end + 3);
    }
    for (int i = 0; i < COUNT_OF(limits); i++) {
        if (!strstr(complaint, limits[i].words))
            continue;
        error->kind = ERROR_PRUNED;
        if (limits[i].cause)
            error_set_cause(error, limits[i].cause);
    }
}

static bool explain(Arena *arena, int status, const char *log, const char *source_path,
                    Error *error) {
    // Warnings may come first.
    const char *start = strstr(log, "error") ? strstr(log, "error") : log;
    while (start > log && start[-1] != '\n')
        start--;
    int length = (int)strlen(start);
    while (length && start[length - 1] == '\n')
        length--;
    ErrorKind kind = status == NVRTC_INVALID_OPTION  ? ERROR_INPUT
                     : status == NVRTC_OUT_OF_MEMORY ? ERROR_SYSTEM
                                                     : ERROR_COMPILE;
    if (!length)
        return fail(error, kind, "NVRTC failed with status %d", status);
    fail(error, kind, "%.*s", length, start);
    read_complaint(arena, arena_substring(arena, start, strcspn(start, "\n")), source_path, error);
    return false;
}

static bool compile(const Nvrtc *nvrtc, void *program, Arena *arena, const Binding *binding,
                    const Target *target, const BuildOptions *options, KernelImage *image,
                    Error *error) {
    const NvrtcLibrary *library = &nvrtc->library;
    bool assembles = target->ptxas && options->stop_after == STAGE_BINARY;
    PathList words = list_options(nvrtc, arena, binding, target, assembles);
    const char *symbol = NULL;
    int status = library->add_name(program, binding->cuda->name);
    status = status ? status : library->compile(program, words.count, words.items);
    status = status ? status : library->get_symbol(program, binding->cuda->name, &symbol);
    size_t bytes = 0;
    const char *log = fetch(arena, program, library->log_size, library->get_log, &bytes);
    if (status)
        return explain(arena, status, log, binding->cuda->kernel->source.path, error);
    if (options->assembler_log)
        text_append(options->assembler_log, log);
    const char *ptx = fetch(arena, program, library->ptx_size, library->get_ptx, &bytes);
    if (options->stop_after == STAGE_ASSEMBLY)
        text_append(options->emitted, ptx);
    *image = (KernelImage){.entry = arena_string(arena, symbol),
                           .architecture = arena_format(arena, "sm_%d", target->architecture),
                           .binary_kind = assembles ? BINARY_CUBIN : BINARY_PTX,
                           .binary = ptx,
                           .binary_bytes = strlen(ptx)};
    if (assembles)
        image->binary =
            fetch(arena, program, library->cubin_size, library->get_cubin, &image->binary_bytes);
    if (!*ptx || !image->binary_bytes)
        return fail(error, ERROR_INPUT, "options: NVRTC made no code with them");
    cubin_read_resources(image);
    return describe_launch(arena, binding, ptx, image, error);
}

static bool nvrtc_build(void *compiler, Arena *arena, const Binding *binding, const Target *target,
                        const BuildOptions *options, KernelImage *image, Error *error) {
    const Nvrtc *nvrtc = compiler;
    if (options->stop_after != STAGE_BINARY && options->stop_after != STAGE_ASSEMBLY)
        return fail(error, ERROR_INPUT, "NVRTC can only --emit ptx, cubin or image");
    void *program = NULL;
    // Without its folder, the file gives the same binary wherever it lies.
    const CudaSource *source = &binding->cuda->kernel->source;
    if (nvrtc->library.create(&program, complete_source(arena, binding->cuda),
                              path_name(source->path), source->header_names.count,
                              source->header_texts.items, source->header_names.items))
        return fail(error, ERROR_SYSTEM, "NVRTC cannot take the source");
    bool built = compile(nvrtc, program, arena, binding, target, options, image, error);
    nvrtc->library.destroy(&program);
    return built;
}

const ForeignCompiler nvrtc_compiler = {nvrtc_open, nvrtc_close, nvrtc_name, nvrtc_build};
