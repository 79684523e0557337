#include "runner/sparse.h"

#include "builder/loaded.h"
#include "builder/toolchain.h"
#include "checker/interpreted.h"
#include "checker/reference/data.h"
#include "compiler/bounds/bounds.h"
#include "runner/device/mismatch.h"

#include <math.h>
#include <string.h>

enum { MAX_GRANULES = 512, INTERPRET_SECONDS = 2, LAUNCH_SECONDS = 10, CANARY = 0xa5 };

typedef LIST(size_t) Granules;

typedef struct {
    Arena *arena;
    const Case *tuned;
    Device *device;
    InterpretedConfig reference;
    Arguments arguments; // without the bounds
    HostMemory initial;
    BoundedStorage *bounded;
    Granules *touched; // per storage
    uint64_t *addresses;
    char *staging; // one granule
    double bound_sum, magnitude_sum;
} SparseCheck;

void sparse_request_transfer(Wire *wire, void *message) {
    SparseRequest *request = message;
    wire_value(wire, request, sizeof *request);
    target_transfer(wire, &request->target);
    wire_string(wire, &request->spec);
    wire_string(wire, &request->config);
    wire_text(wire, &request->image);
}

void sparse_reply_transfer(Wire *wire, void *message) {
    SparseReply *reply = message;
    wire_value(wire, reply, sizeof *reply);
    wire_string(wire, &reply->verdict.cause);
    wire_string(wire, &reply->verdict.reason);
}

static bool interpret(SparseCheck *check, Error *error) {
    const Case *tuned = check->tuned;
    InterpreterLaunch *launch = &check->reference.steps[0];
    IrFunction *function = ir_function_clone(check->arena, launch->function);
    check->arguments = launch->arguments;
    check->bounded = ARENA_ARRAY(check->arena, BoundedStorage, tuned->storage_count);
    TRY(bounds_instrument(function, &launch->arguments, check->bounded, tuned->storage_count,
                          error));
    TRY(interpreted_reset(&check->reference, error));
    for (int i = 0; i < tuned->storage_count; i++) {
        size_t size = (size_t)check->bounded[i].element_bytes;
        size_t bytes = size ? tuned->storages[i].bytes / size * sizeof(float) : 0;
        TRY(host_memory_reset(&check->reference.memory, i, bytes, error));
    }
    launch->function = function;
    launch->timeout = INTERPRET_SECONDS;
    return interpreter_run(launch, error);
}

static bool find_granules(SparseCheck *check, Error *error) {
    const size_t per_granule = SPARSE_GRANULE_BYTES / HOST_CHUNK_BYTES;
    check->touched = ARENA_ARRAY(check->arena, Granules, check->tuned->storage_count);
    int count = 0;
    for (int i = 0; i < check->tuned->storage_count; i++) {
        const HostStorage *storage = &check->reference.memory.storages[i];
        for (size_t chunk = host_storage_next_touched(storage, 0); chunk != SIZE_MAX;
             chunk = host_storage_next_touched(storage, (chunk / per_granule + 1) * per_granule))
            LIST_PUSH(check->arena, &check->touched[i], chunk / per_granule);
        count += check->touched[i].count;
    }
    return count <= MAX_GRANULES || fail(error, ERROR_MISSING, "the launch touches too much");
}

static size_t bytes_in(const HostMemory *memory, int storage, size_t granule) {
    size_t left = memory->storages[storage].bytes - granule * SPARSE_GRANULE_BYTES;
    return left < SPARSE_GRANULE_BYTES ? left : SPARSE_GRANULE_BYTES;
}

static const char *contents_of(const HostMemory *memory, int storage, size_t granule) {
    const InterpreterStorage *view = &memory->views[storage];
    size_t begin = granule * SPARSE_GRANULE_BYTES;
    view->touch(view->context, &(ByteRange){begin, begin + bytes_in(memory, storage, granule)}, 1);
    return (const char *)view->data + begin;
}

static bool place_storage(SparseCheck *check, int storage, Error *error) {
    const Granules *touched = &check->touched[storage];
    TRY(device_map_sparse(check->device, check->tuned->storages[storage].bytes, touched->items,
                          touched->count, &check->addresses[storage], error));
    for (int i = 0; i < touched->count; i++) {
        size_t granule = touched->items[i], bytes = bytes_in(&check->initial, storage, granule);
        memcpy(check->staging, contents_of(&check->initial, storage, granule), bytes);
        memset(check->staging + bytes, CANARY, SPARSE_GRANULE_BYTES - bytes);
        TRY(device_upload(check->device, check->addresses[storage] + granule * SPARSE_GRANULE_BYTES,
                          check->staging, SPARSE_GRANULE_BYTES, error));
    }
    return true;
}

static bool launch(SparseCheck *check, const Text *encoded, Error *error) {
    LoadedImage *loaded = ARENA_NEW(check->arena, LoadedImage);
    TRY(image_decode(check->arena, encoded->data, encoded->length, &loaded->image, error));
    TRY(loaded_image_open(loaded, check->device, error));
    const KernelImage *image = &loaded->image;
    uint64_t *values = ARENA_ARRAY(check->arena, uint64_t, image->parameter_count);
    const int *grid = check->reference.steps[0].grid;
    bool ran =
        parameters_bind(image->parameters, image->parameter_count, check->arguments,
                        check->addresses, values, error) &&
        device_launch(check->device, &(Launch){loaded->kernel, values, {grid[0], grid[1], grid[2]}},
                      error) &&
        device_wait(check->device, error);
    loaded_image_close(loaded, check->device);
    return ran;
}

// BOUND_UNWRITTEN's value for an element that the reference leaves alone.
static float bound_at(const SparseCheck *check, int storage, size_t index) {
    const HostStorage *bounds =
        &check->reference.memory.storages[check->tuned->storage_count + storage];
    size_t byte = index * sizeof(float);
    bool known = byte < bounds->bytes && host_storage_is_touched(bounds, byte / HOST_CHUNK_BYTES);
    return known ? ((const float *)bounds->data.data)[index] : -0.0F;
}

static bool is_within(DType dtype, uint64_t actual, uint64_t expected, float bound) {
    double found = dtype_to_double(dtype, actual), wanted = dtype_to_double(dtype, expected);
    if (actual == expected || !bound_is_written(bound))
        return actual == expected;
    return (isnan(found) && isnan(wanted)) || isinf(bound) ||
           ((bound > 0 || dtype_is_float(dtype)) && fabs(found - wanted) <= bound);
}

// `staging` holds what the launch left in the granule.
static void compare_granule(SparseCheck *check, int storage, size_t granule, Verdict *verdict) {
    DType dtype = check->tuned->storages[storage].dtype;
    const char *expected = contents_of(&check->reference.memory, storage, granule);
    size_t bytes = bytes_in(&check->initial, storage, granule), size = (size_t)dtype_bytes(dtype);
    size_t first = granule * SPARSE_GRANULE_BYTES / size;
    for (size_t at = bytes; at < SPARSE_GRANULE_BYTES; at++)
        if ((uint8_t)check->staging[at] != CANARY)
            *verdict = (Verdict){STATUS_FAULT, "stray access or trap", "wrote past a tensor's end"};
    bool inexact = check->bounded[storage].inexact;
    if (!inexact && memcmp(check->staging, expected, bytes) == 0)
        return;
    for (size_t i = 0; i < bytes / size && !verdict->reason; i++) {
        uint64_t actual = element_get(check->staging, dtype, i),
                 bits = element_get(expected, dtype, i);
        float bound = bound_at(check, storage, first + i);
        if (bound_is_written(bound) && isfinite(bound + dtype_to_double(dtype, bits))) {
            check->bound_sum += bound;
            check->magnitude_sum += fabs(dtype_to_double(dtype, bits));
        }
        if (actual != bits && !is_within(dtype, actual, bits, bound))
            *verdict =
                (Verdict){STATUS_WRONG, "differs from the reference",
                          mismatch_describe(check->arena, check->tuned, storage, dtype,
                                            &(Mismatches){1, first + i, actual, bits, bound})};
    }
}

static bool compare(SparseCheck *check, Verdict *verdict, Error *error) {
    for (int storage = 0; storage < check->tuned->storage_count; storage++) {
        for (int i = 0; i < check->touched[storage].count; i++) {
            size_t granule = check->touched[storage].items[i];
            TRY(device_download(check->device, check->staging,
                                check->addresses[storage] + granule * SPARSE_GRANULE_BYTES,
                                SPARSE_GRANULE_BYTES, error));
            compare_granule(check, storage, granule, verdict);
        }
    }
    return true;
}

// Bounds count a storage's elements in the dtype that writes it.
static bool has_own_dtypes(const SparseCheck *check, Error *error) {
    for (int i = 0; i < check->tuned->tensor_count; i++) {
        const Tensor *tensor = &check->tuned->tensors[i].tensor;
        if (tensor->dtype != check->tuned->storages[tensor->storage].dtype)
            return fail(error, ERROR_MISSING, "a storage is viewed in two dtypes");
    }
    return true;
}

static bool verify(SparseCheck *check, const SparseRequest *request, Compiler *compiler,
                   SparseReply *reply) {
    Error *error = &reply->error;
    const Case *tuned = check->tuned;
    Arguments config;
    TRY(has_own_dtypes(check, error) &&
        config_decode(check->arena, request->config, &config, error));
    TRY(interpreted_open(&check->reference, tuned, compiler, &request->target, config, error));
    TRY(interpret(check, error) && find_granules(check, error));
    TRY(host_memory_open(&check->initial, tuned, error));
    check->addresses = ARENA_ARRAY(check->arena, uint64_t, tuned->storage_count);
    check->staging = arena_allocate(check->arena, SPARSE_GRANULE_BYTES);
    for (int i = 0; i < tuned->storage_count; i++)
        TRY(place_storage(check, i, error));
    TRY(launch(check, &request->image, error) && compare(check, &reply->verdict, error));
    reply->resolution = check->magnitude_sum > 0 ? check->bound_sum / check->magnitude_sum : 0;
    return true;
}

static void answer(Arena *arena, Device *device, const SparseRequest *request, SparseReply *reply) {
    Spec *spec = spec_decode(request->spec, &reply->error);
    Case *tuned = spec ? case_create(spec, 0, &reply->error) : NULL;
    Compiler *compiler = compiler_create();
    SparseCheck check = {.arena = arena, .tuned = tuned, .device = device};
    if (tuned && verify(&check, request, compiler, reply)) {
        reply->error.kind = ERROR_NONE;
    } else if (reply->error.kind == ERROR_FAULT) {
        reply->verdict = (Verdict){STATUS_FAULT, "stray access or trap",
                                   arena_string(arena, reply->error.message)};
        reply->error.kind = ERROR_NONE;
    }
    host_memory_close(&check.initial);
    interpreted_close(&check.reference);
    compiler_destroy(compiler);
    case_destroy(tuned);
    spec_destroy(spec);
}

// The device opens while the first config is being compiled.
bool sparse_serve(bool on_gpu, Error *error) {
    Arena arena = {0};
    SparseReply reply = {0};
    DeviceOptions options = {.kind = on_gpu ? DEVICE_CUDA : DEVICE_CPU, .timeout = LAUNCH_SECONDS};
    Device *device = device_open(&options, &reply.error);
    SparseRequest request = {0};
    bool asked = wire_receive(&arena, PROCESS_CHANNEL, 0, sparse_request_transfer, &request, error);
    if (asked && device)
        answer(&arena, device, &request, &reply);
    bool served = asked && wire_send(PROCESS_CHANNEL, sparse_reply_transfer, &reply, error);
    if (device)
        device_close(device);
    arena_release(&arena);
    return served;
}
