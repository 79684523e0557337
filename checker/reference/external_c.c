// A reference in C: built as a shared library by the user's compiler, and called in this process.
#include "base/embed.h"
#include "base/file.h"
#include "checker/reference/data.h"
#include "checker/reference/external.h"
#include "kernels/strop_reference.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

EMBED_TEXT(reference_header, "kernels/strop_reference.h");

typedef struct {
    StropCall functions;
    const ExternalCall *call;
} Caller;

// The user's function has no way to return an error, so the process reports it and ends.
static Argument find_argument(const StropCall *functions, const char *name, unsigned kinds,
                              const char *expected) {
    const ExternalCall *call = ((const Caller *)functions)->call;
    Argument leaf;
    if (arguments_resolve(call->arguments, name, &leaf) && kinds >> leaf.kind & 1)
        return leaf;
    TaskReply task_reply = {.kind = TASK_FAILED};
    const Spec *spec = call->tuned->spec;
    fail(&task_reply.error, ERROR_INPUT,
         "%s: reference: %s asks for %s \"%s\", which the spec lacks", spec->path,
         spec->reference.function, expected, name);
    task_reply_send(&task_reply);
    _exit(EXIT_FAILURE);
}

static const char *element_at(const void *data, int64_t offset, DType dtype) {
    return (const char *)data + offset * dtype_bytes(dtype);
}

static double get_element(const void *data, int64_t offset, int type) {
    return dtype_to_double(type, element_get(element_at(data, offset, type), type, 0));
}

static void set_element(void *data, int64_t offset, int type, double value) {
    element_set((char *)data + offset * dtype_bytes(type), type, 0, dtype_from_double(type, value));
}

static StropTensor get_tensor(const StropCall *functions, const char *name) {
    const Tensor *tensor =
        find_argument(functions, name, 1U << ARGUMENT_TENSOR | 1U << ARGUMENT_DESCRIPTOR,
                      "the tensor")
            .tensor;
    const HostMemory *memory = &((const Caller *)functions)->call->memory;
    StropTensor view = {.data = (char *)memory->views[tensor->storage].data + tensor->offset,
                        .dtype = dtype_name(tensor->dtype),
                        .rank = tensor->rank,
                        .get = get_element,
                        .set = set_element,
                        .type = (int)tensor->dtype};
    memcpy(view.shape, tensor->shape, sizeof view.shape);
    memcpy(view.strides, tensor->strides, sizeof view.strides);
    return view;
}

enum { INTEGER_KINDS = 1 << ARGUMENT_INTEGER | 1 << ARGUMENT_BOOL };

static int64_t get_integer(const StropCall *functions, const char *name) {
    return find_argument(functions, name, INTEGER_KINDS, "the integer").integer;
}

static double get_real(const StropCall *functions, const char *name) {
    Argument found =
        find_argument(functions, name, INTEGER_KINDS | 1 << ARGUMENT_FLOAT, "the number");
    return found.kind == ARGUMENT_FLOAT ? found.real : (double)found.integer;
}

static bool build_library(ExternalCall *call, const char *library, Error *error) {
    const char *folder = call->task->folder;
    TRY(file_write(path_join(call->arena, folder, "strop_reference.h"), reference_header,
                   strlen(reference_header), error));
    const char *compiler = getenv("CC");
    LIST(const char *) words = {0};
    char *rest = arena_string(call->arena, compiler && *compiler ? compiler : "cc");
    for (const char *word; (word = strtok_r(rest, " ", &rest));)
        LIST_PUSH(call->arena, &words, word);
    const char *flags[] = {"-O2",   "-fopenmp", "-shared",
                           "-fPIC", "-I",       folder,
                           "-o",    library,    call->tuned->spec->reference.file,
                           "-lm",   NULL};
    for (int i = 0; i < COUNT_OF(flags); i++)
        LIST_PUSH(call->arena, &words, flags[i]);
    if (external_run(call, words.items, error))
        return true;
    return error->kind == ERROR_MISSING &&
           fail_within(error, "a C reference needs a C compiler, which CC can name");
}

bool external_call_c(ExternalCall *call, Error *error) {
    const SpecReference *reference = &call->tuned->spec->reference;
    const char *path = path_join(call->arena, call->task->folder, "reference.so");
    TRY(build_library(call, path, error));
    // It stays loaded: OpenMP's threads may outlive the call.
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(error, ERROR_INPUT, "%s: %s", reference->file, dlerror());
    void (*function)(const StropCall *) =
        (void (*)(const StropCall *))dlsym(library, reference->function);
    if (!function)
        return fail(error, ERROR_INPUT, "%s: expected a function `void %s(const StropCall *)`",
                    reference->file, reference->function);
    Caller caller = {{get_tensor, get_integer, get_real}, call};
    function(&caller.functions);
    return true;
}
