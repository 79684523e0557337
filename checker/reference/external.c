#include "checker/reference/external.h"

#include "base/hash.h"
#include "base/npy.h"
#include "base/process.h"
#include "checker/reference/data.h"

#include <string.h>
#include <sysexits.h>

enum { QUOTED_BYTES = 1500 };

bool external_run(ExternalCall *call, const char *const *arguments, Error *error) {
    Outcome outcome;
    const char *environment[] = {
        python_path_variable(call->arena, call->tuned->spec->overrides.python), NULL};
    ProcessOptions options = {.arguments = arguments, .environment = environment};
    TRY(process_run(call->arena, &options, 0, &outcome, error));
    if (outcome.status == 0)
        return true;
    // A compiler's first message matters most, and Python's last.
    const char *quoted = outcome.err;
    if (call->tuned->spec->reference.kind == REFERENCE_PYTHON && strlen(quoted) > QUOTED_BYTES)
        quoted += strlen(quoted) - QUOTED_BYTES;
    bool lacks_module = outcome.status == EX_UNAVAILABLE; // as call_reference.py ends then
    return fail(error, lacks_module ? ERROR_MISSING : ERROR_INPUT, "%s %s:\n%.*s", arguments[0],
                outcome_describe(call->arena, &outcome), QUOTED_BYTES, quoted);
}

bool external_read_output(ExternalCall *call, const char *name, const char *path, Error *error) {
    Text names = {.arena = call->arena};
    for (int i = 0; i < call->tuned->tensor_count; i++) {
        const CaseTensor *tensor = &call->tuned->tensors[i];
        text_format(&names, "%s%s", i ? ", " : "", tensor->name);
        if (strcmp(tensor->name, name) != 0)
            continue;
        int storage = tensor->tensor.storage;
        call->is_output[storage] = true;
        void *data = host_storage_complete(&call->memory.storages[storage]);
        return npy_read_output(path, &tensor->tensor, data, error) ||
               fail_within(error, "output %s", name);
    }
    return fail(error, ERROR_INPUT, "output %s: expected one of the tensors: %s", name,
                text_string(&names));
}

static bool read_files(ExternalCall *call, Error *error) {
    Arguments files = call->tuned->spec->reference.files;
    for (int i = 0; i < files.count; i++)
        TRY(external_read_output(call, files.items[i].name, files.items[i].string, error));
    return true;
}

static Hash hash_storage(ExternalCall *call, int index) {
    HostStorage *storage = &call->memory.storages[index];
    return hash_bytes((Hash){0}, host_storage_complete(storage), storage->bytes);
}

// A C function does not say what it wrote, so its outputs are the storages that changed.
static bool call_c(ExternalCall *call, Error *error) {
    int count = call->tuned->storage_count;
    Hash *before = ARENA_ARRAY(call->arena, Hash, count);
    for (int i = 0; i < count; i++)
        before[i] = hash_storage(call, i);
    TRY(external_call_c(call, error));
    for (int i = 0; i < count; i++)
        call->is_output[i] = !hash_equal(before[i], hash_storage(call, i));
    return true;
}

static bool save_outputs(ExternalCall *call, Error *error) {
    int count = call->tuned->storage_count;
    ReferenceData reference_data = {.kind = REFERENCE_DATA_EXTERNAL,
                                    .storages =
                                        ARENA_ARRAY(call->arena, ReferenceDataStorage, count),
                                    .storage_count = count};
    for (int i = 0; i < count; i++) {
        const HostStorage *storage = &call->memory.storages[i];
        if (call->is_output[i])
            reference_data.storages[i] = (ReferenceDataStorage){
                .written = true,
                .dtype = storage->dtype,
                .count = storage->bytes / (size_t)dtype_bytes(storage->dtype),
                .values = storage->data.data};
    }
    return reference_data_save(&reference_data, call->task->output, error);
}

static bool compute(ExternalCall *call, Error *error) {
    const Case *tuned = call->tuned;
    Arguments config = case_first(tuned, call->arena);
    if (call->task->config_count)
        TRY(config_decode(call->arena, call->task->configs[0], &config, error));
    Bindings bindings;
    TRY(case_bind_steps(tuned, call->arena, config, &bindings, error));
    call->arguments = bindings.shared;
    call->is_output = ARENA_ARRAY(call->arena, bool, tuned->storage_count);
    TRY(host_memory_open(&call->memory, tuned, error));
    ReferenceKind kind = tuned->spec->reference.kind;
    bool computed = kind == REFERENCE_C        ? call_c(call, error)
                    : kind == REFERENCE_PYTHON ? external_call_python(call, error)
                                               : read_files(call, error);
    if (computed)
        return save_outputs(call, error);
    fail_within(error, "reference");
    return spec_fail_within(tuned->spec, error);
}

static Hash hash_outputs(const ExternalCall *call) {
    Hash hash = {0};
    for (int i = 0; i < call->tuned->storage_count; i++) {
        const HostStorage *storage = &call->memory.storages[i];
        if (call->is_output[i])
            hash = hash_bytes(hash, storage->data.data, storage->bytes);
    }
    return hash;
}

bool reference_data_from_external(const Case *tuned, const Task *task, TaskReply *done,
                                  Error *error) {
    Arena arena = {0};
    ExternalCall call = {.arena = &arena, .tuned = tuned, .task = task};
    bool saved = compute(&call, error);
    if (saved)
        done->outputs = hash_outputs(&call);
    host_memory_close(&call.memory);
    arena_release(&arena);
    return saved;
}
