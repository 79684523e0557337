#include "tuner/selftest/trial.h"

#include "tuner/runner/executable.h"

#include <math.h>
#include <string.h>

#define INTERPRETER_SECONDS 60

bool trial_open(Trial *trial, const char *spec_path, SpecOverrides overrides, Error *error) {
    *trial = (Trial){.spec = spec_load(spec_path, overrides, error)};
    TRY(trial->spec);
    trial->tuned = case_create(trial->spec, 0, error);
    TRY(trial->tuned);
    Arguments first = case_first(trial->tuned, &trial->arena);
    return case_bind(trial->tuned, &trial->arena, first, &trial->binding, error);
}

void trial_close(Trial *trial) {
    if (trial->tuned)
        case_destroy(trial->tuned);
    if (trial->spec)
        spec_destroy(trial->spec);
    arena_release(&trial->arena);
}

InterpreterStorage *trial_inputs(Trial *trial) {
    int count = trial->tuned->storage_count;
    InterpreterStorage *storages = ARENA_ARRAY(&trial->arena, InterpreterStorage, 2 * count);
    for (int i = 0; i < count; i++) {
        const CaseStorage *storage = &trial->tuned->storages[i];
        storages[i].bytes = storage->bytes;
        storages[i].data = arena_allocate(&trial->arena, storage->bytes);
        fill_elements(&storage->fill, storage->dtype, 0,
                      storage->bytes / (size_t)dtype_bytes(storage->dtype), storages[i].data);
    }
    return storages;
}

bool trial_lower(Trial *trial, Compiler *compiler, const InterpreterStorage *storages,
                 InterpreterLaunch *launch, Error *error) {
    const Binding *binding = &trial->binding;
    *launch = (InterpreterLaunch){.arguments = binding->call.arguments,
                                  .storages = storages,
                                  .grid = {binding->grid[0], binding->grid[1], binding->grid[2]},
                                  .timeout = INTERPRETER_SECONDS};
    launch->function = compiler_lower(compiler, &trial->arena, &binding->call,
                                      &(Target){.kind = TARGET_INTERPRETER}, error);
    return launch->function && ir_check(launch->function, error);
}

bool trial_interpret_plainly(Trial *trial, Compiler *compiler, const InterpreterStorage *storages,
                             Error *error) {
    InterpreterLaunch launch;
    return trial_lower(trial, compiler, storages, &launch, error) &&
           interpreter_run(&launch, error);
}

bool trial_interpret(Trial *trial, Compiler *compiler, Error *error) {
    int count = trial->tuned->storage_count;
    InterpreterLaunch launch;
    trial->expected = trial_inputs(trial);
    TRY(trial_lower(trial, compiler, trial->expected, &launch, error));
    IrFunction *function = ir_function_clone(&trial->arena, launch.function);
    BoundedStorage *bounded = ARENA_ARRAY(&trial->arena, BoundedStorage, count);
    TRY(bounds_instrument(function, &launch.arguments, bounded, count, error) &&
        ir_check(function, error));
    launch.function = function;
    for (int i = 0; i < count; i++) {
        if (bounded[i].element_bytes == 0)
            continue;
        size_t elements = trial->expected[i].bytes / (size_t)bounded[i].element_bytes;
        InterpreterStorage *bounds = &trial->expected[count + i];
        bounds->bytes = elements * sizeof(float);
        bounds->data = arena_allocate(&trial->arena, bounds->bytes);
        fill_elements(&(Fill){.bits = BOUND_UNWRITTEN}, DTYPE_FP32, 0, elements, bounds->data);
    }
    return interpreter_run(&launch, error);
}

bool trial_build(Trial *trial, Compiler *compiler, const Target *target, KernelImage *image,
                 Error *error) {
    BuildOptions options = trial->binding.options;
    options.check_ir = true;
    IrFunction *function =
        compiler_lower(compiler, &trial->arena, &trial->binding.call, target, error);
    return function && compiler_build(compiler, function, target, &options, image, error);
}

static const char *storage_name(const Trial *trial, int storage) {
    return trial->tuned->tensors[trial->tuned->storages[storage].owner].name;
}

static bool launch_on(Trial *trial, Device *device, const LoadedImage *loaded,
                      DeviceBuffer **buffers, const InterpreterStorage *storages, Error *error) {
    const KernelImage *image = &loaded->image;
    int count = trial->tuned->storage_count;
    uint64_t *addresses = ARENA_ARRAY(&trial->arena, uint64_t, count);
    uint64_t *values = ARENA_ARRAY(&trial->arena, uint64_t, image->parameter_count);
    for (int i = 0; i < count; i++) {
        buffers[i] = device_allocate(device, storages[i].bytes, GUARD_END, error);
        TRY(buffers[i]);
        addresses[i] = buffers[i]->address;
        TRY(device_upload(device, addresses[i], storages[i].data, storages[i].bytes, error));
    }
    const int32_t *grid = trial->binding.grid;
    Launch launch = {loaded->kernel, values, {grid[0], grid[1], grid[2]}};
    Stray stray;
    TRY(parameters_bind(image->parameters, image->parameter_count, trial->binding.call.arguments,
                        addresses, values, error) &&
        device_launch(device, &launch, error) &&
        device_check_canaries(device, buffers, count, &stray, error));
    if (stray.buffer >= 0)
        return fail(error, ERROR_FAULT, "wrote outside '%s', at byte %lld",
                    storage_name(trial, stray.buffer), (long long)stray.offset);
    for (int i = 0; i < count; i++)
        TRY(device_download(device, storages[i].data, addresses[i], storages[i].bytes, error));
    return true;
}

bool trial_launch(Trial *trial, Device *device, const KernelImage *image,
                  const InterpreterStorage *storages, Error *error) {
    int count = trial->tuned->storage_count;
    DeviceBuffer **buffers = ARENA_ARRAY(&trial->arena, DeviceBuffer *, count);
    LoadedImage loaded = {.image = *image};
    bool ran = loaded_image_open(&loaded, device, error) &&
               launch_on(trial, device, &loaded, buffers, storages, error);
    for (int i = 0; i < count; i++)
        device_free(device, buffers[i]);
    loaded_image_close(&loaded, device);
    return ran;
}

static uint64_t element_bits(const InterpreterStorage *storage, DType dtype, size_t index) {
    uint64_t bits = 0;
    size_t bytes = (size_t)dtype_bytes(dtype);
    memcpy(&bits, (const char *)storage->data + index * bytes, bytes);
    return bits;
}

static bool agree(DType dtype, uint64_t actual_bits, uint64_t expected_bits, double bound) {
    if (actual_bits == expected_bits)
        return true;
    double actual = dtype_to_double(dtype, actual_bits);
    double expected = dtype_to_double(dtype, expected_bits);
    if (isnan(actual) || isnan(expected))
        return isnan(actual) && isnan(expected);
    return (bound > 0 || dtype_is_float(dtype)) && fabs(actual - expected) <= bound;
}

static void compare_storage(const Trial *trial, const InterpreterStorage *actual, int storage,
                            Text *out) {
    enum { MOST_SHOWN = 3 };
    DType dtype = trial->tuned->storages[storage].dtype;
    const float *bounds = trial->expected[trial->tuned->storage_count + storage].data;
    size_t count = actual[storage].bytes / (size_t)dtype_bytes(dtype);
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t found = element_bits(&actual[storage], dtype, i);
        uint64_t expected = element_bits(&trial->expected[storage], dtype, i);
        double bound = bounds ? fabsf(bounds[i]) : 0;
        if (!agree(dtype, found, expected, bound) && wrong++ < MOST_SHOWN)
            text_format(out, "%s[%zu] is %.9g, not %.9g within %.3g; ",
                        storage_name(trial, storage), i, dtype_to_double(dtype, found),
                        dtype_to_double(dtype, expected), bound);
    }
    if (wrong > 0)
        text_format(out, "%zu of its %zu elements differ. ", wrong, count);
}

const char *trial_compare(Trial *trial, const InterpreterStorage *actual) {
    Text text = {.arena = &trial->arena};
    for (int i = 0; i < trial->tuned->storage_count; i++)
        compare_storage(trial, actual, i, &text);
    return text.data;
}
