// A reference in Python: call_reference.py runs it, and tensors cross as .npy files. Those lie in
// memory and have no name, so that nothing is left of them however the process ends.
#include "base/embed.h"
#include "base/file.h"
#include "base/mapping.h"
#include "base/npy.h"
#include "checker/reference/external.h"

#include <stdlib.h>
#include <string.h>

EMBED_TEXT(call_reference_script, "checker/reference/call_reference.py");

typedef LIST(SharedFile *) Files;

static const char *add_file(ExternalCall *call, Files *files, Error *error) {
    SharedFile *file = ARENA_NEW(call->arena, SharedFile);
    LIST_PUSH(call->arena, files, file);
    return shared_file_create(file, 0, error) ? file->path : NULL;
}

static json_t *describe_tensor(ExternalCall *call, const Tensor *tensor, Files *files,
                               Error *error) {
    const char *path = add_file(call, files, error);
    const void *data = host_storage_complete(&call->memory.storages[tensor->storage]);
    if (!path || !npy_write_tensor(path, tensor, data, error))
        return NULL;
    return json_pack("{ss ss}", "tensor", path, "dtype", dtype_name(tensor->dtype));
}

static json_t *describe(ExternalCall *call, const Argument *argument, Files *files, Error *error) {
    switch (argument->kind) {
    case ARGUMENT_NONE:
        return json_null();
    case ARGUMENT_BOOL:
        return json_boolean(argument->integer);
    case ARGUMENT_INTEGER:
        return argument->is_unsigned ? json_pack("{sI}", "unsigned", (json_int_t)argument->integer)
                                     : json_integer(argument->integer);
    case ARGUMENT_FLOAT: // JSON has no infinity
        return json_pack("{ss}", "float", arena_format(call->arena, "%.17g", argument->real));
    case ARGUMENT_STRING:
        return json_string(argument->string);
    case ARGUMENT_DTYPE:
        return json_pack("{ss}", "dtype", dtype_name(argument->dtype));
    case ARGUMENT_TENSOR:
    case ARGUMENT_DESCRIPTOR:
        return describe_tensor(call, argument->tensor, files, error);
    case ARGUMENT_TUPLE:
        break;
    }
    json_t *items = json_array();
    for (int i = 0; i < argument->item_count; i++) {
        if (json_array_append_new(items, describe(call, &argument->items[i], files, error))) {
            json_decref(items);
            return NULL;
        }
    }
    return items;
}

static bool write_request(ExternalCall *call, const char *path, Files *files, Error *error) {
    const SpecReference *reference = &call->tuned->spec->reference;
    json_t *arguments = json_object(), *outputs = json_object();
    json_t *request = json_pack("{ss ss so sb so}", "file", reference->file, "function",
                                reference->function, "outputs", outputs, "cuda",
                                call->task->target.kind == TARGET_CUDA, "arguments", arguments);
    if (!request)
        return fail(error, ERROR_INPUT, "%s: expected a path in UTF-8", reference->file);
    bool written = true;
    for (int i = 0; written && i < call->tuned->tensor_count; i++)
        written = !json_object_set_new(outputs, call->tuned->tensors[i].name,
                                       json_string(add_file(call, files, error)));
    for (int i = 0; written && i < call->arguments.count; i++) {
        const Argument *argument = &call->arguments.items[i];
        written =
            !json_object_set_new(arguments, argument->name, describe(call, argument, files, error));
    }
    char *text = json_dumps(request, 0);
    written = written && file_write(path, text, strlen(text), error);
    free(text);
    json_decref(request);
    return written;
}

// The first of the files are those that each tensor's output may be written to.
static bool call_with_files(ExternalCall *call, Files *files, Error *error) {
    Arena *arena = call->arena;
    const char *folder = call->task->folder;
    const char *script = path_join(arena, folder, "call_reference.py");
    const char *request = path_join(arena, folder, "request.json");
    TRY(file_write(script, call_reference_script, strlen(call_reference_script), error));
    TRY(write_request(call, request, files, error));

    const char *words[] = {python_program(call->tuned->spec->overrides.python), "-B", script,
                           request, NULL};
    if (!external_run(call, words, error))
        return error->kind == ERROR_MISSING &&
               fail_within(error, "STROP_PYTHON can name another Python");
    for (int i = 0; i < call->tuned->tensor_count; i++) {
        FileStamp stamp;
        const char *path = files->items[i]->path;
        if (file_stamp(path, &stamp) && stamp.bytes)
            TRY(external_read_output(call, call->tuned->tensors[i].name, path, error));
    }
    return true;
}

bool external_call_python(ExternalCall *call, Error *error) {
    Files files = {0};
    bool called = call_with_files(call, &files, error);
    for (int i = 0; i < files.count; i++)
        shared_file_close(files.items[i]);
    return called;
}
