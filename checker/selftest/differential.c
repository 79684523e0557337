#include "checker/selftest/differential.h"

#include "builder/loaded.h"
#include "checker/effects.h"

#include <math.h>
#include <string.h>

bool differential_open(Differential *differential, const char *spec_path, SpecOverrides overrides,
                       Error *error) {
    *differential = (Differential){.spec = spec_load(spec_path, overrides, error)};
    TRY(differential->spec);
    differential->tuned = case_create(differential->spec, 0, error);
    TRY(differential->tuned);
    Arguments first = case_first(differential->tuned, &differential->arena);
    return case_bind(differential->tuned, &differential->arena, first, &differential->binding,
                     error);
}

void differential_close(Differential *differential) {
    if (differential->tuned)
        case_destroy(differential->tuned);
    if (differential->spec)
        spec_destroy(differential->spec);
    arena_release(&differential->arena);
}

InterpreterStorage *differential_inputs(Differential *differential) {
    int count = differential->tuned->storage_count;
    InterpreterStorage *storages = ARENA_ARRAY(&differential->arena, InterpreterStorage, 2 * count);
    for (int i = 0; i < count; i++) {
        const CaseStorage *storage = &differential->tuned->storages[i];
        storages[i].bytes = storage->bytes;
        storages[i].data = arena_allocate(&differential->arena, storage->bytes);
        fill_elements(&storage->fill, storage->dtype, 0,
                      storage->bytes / (size_t)dtype_bytes(storage->dtype), storages[i].data);
    }
    return storages;
}

bool differential_lower(Differential *differential, Compiler *compiler,
                        const InterpreterStorage *storages, InterpreterLaunch *launch,
                        Error *error) {
    const Binding *binding = &differential->binding;
    *launch = (InterpreterLaunch){.arguments = binding->call.arguments,
                                  .storages = storages,
                                  .grid = {binding->grid[0], binding->grid[1], binding->grid[2]}};
    launch->function = compiler_lower(compiler, &differential->arena, &binding->call,
                                      &(Target){.kind = TARGET_INTERPRETER}, error);
    return launch->function && ir_check(launch->function, error);
}

bool differential_interpret_plainly(Differential *differential, Compiler *compiler,
                                    const InterpreterStorage *storages, Error *error) {
    InterpreterLaunch launch;
    return differential_lower(differential, compiler, storages, &launch, error) &&
           interpreter_run(&launch, error);
}

static bool add_bounds(Differential *differential, IrFunction *function, Arguments *arguments,
                       InterpreterStorage *storages, Error *error) {
    int count = differential->tuned->storage_count;
    BoundedStorage *bounded = ARENA_ARRAY(&differential->arena, BoundedStorage, count);
    TRY(bounds_instrument(function, arguments, bounded, count, error) && ir_check(function, error));
    for (int i = 0; i < count; i++) {
        if (bounded[i].element_bytes == 0)
            continue;
        size_t elements = storages[i].bytes / (size_t)bounded[i].element_bytes;
        InterpreterStorage *bounds = &storages[count + i];
        bounds->bytes = elements * sizeof(float);
        bounds->data = arena_allocate(&differential->arena, bounds->bytes);
        fill_elements(&(Fill){.bits = BOUND_UNWRITTEN}, DTYPE_FP32, 0, elements, bounds->data);
    }
    return true;
}

bool differential_interpret(Differential *differential, Compiler *compiler, Error *error) {
    InterpreterLaunch launch;
    differential->expected = differential_inputs(differential);
    TRY(differential_lower(differential, compiler, differential->expected, &launch, error));
    IrFunction *function = ir_function_clone(&differential->arena, launch.function);
    launch.function = function;
    return add_bounds(differential, function, &launch.arguments, differential->expected, error) &&
           interpreter_run(&launch, error);
}

bool differential_build(Differential *differential, Compiler *compiler, const Target *target,
                        bool with_bounds, DifferentialBuild *build, Error *error) {
    BuildOptions options = differential->binding.options;
    options.check_ir = true;
    *build = (DifferentialBuild){.arguments = differential->binding.call.arguments,
                                 .storages = differential_inputs(differential)};
    IrFunction *function =
        compiler_lower(compiler, &differential->arena, &differential->binding.call, target, error);
    TRY(function);
    if (with_bounds) {
        // Bounds take many registers, and more warps build sooner.
        options = (BuildOptions){.num_warps = options.num_warps > 4 ? 16 : 4 * options.num_warps,
                                 .num_stages = 1,
                                 .plain = true,
                                 .check_ir = true};
        TRY(add_bounds(differential, function, &build->arguments, build->storages, error));
    }
    return compiler_build(compiler, function, target, &options, &build->image, error);
}

static const char *storage_name(const Differential *differential, int storage) {
    const Case *tuned = differential->tuned;
    return tuned->tensors[tuned->storages[storage].owner].name;
}

static bool launch_on(Differential *differential, Device *device, DeviceKernel *kernel,
                      const DifferentialBuild *build, DeviceBuffer **buffers, Error *error) {
    const KernelImage *image = &build->image;
    const InterpreterStorage *storages = build->storages;
    int count = 2 * differential->tuned->storage_count;
    uint64_t *addresses = ARENA_ARRAY(&differential->arena, uint64_t, count);
    uint64_t *values = ARENA_ARRAY(&differential->arena, uint64_t, image->parameter_count);
    for (int i = 0; i < count; i++) {
        if (!storages[i].data)
            continue;
        buffers[i] = device_allocate(device, storages[i].bytes, GUARD_END, error);
        TRY(buffers[i]);
        addresses[i] = buffers[i]->address;
        TRY(device_upload(device, addresses[i], storages[i].data, storages[i].bytes, error));
    }
    const int32_t *grid = differential->binding.grid;
    Stray stray;
    TRY(parameters_bind(image->parameters, image->parameter_count, build->arguments, addresses,
                        values, error) &&
        device_launch(device, &(Launch){kernel, values, {grid[0], grid[1], grid[2]}}, error) &&
        device_check_canaries(device, buffers, count / 2, &stray, error));
    if (stray.buffer >= 0)
        return fail(error, ERROR_FAULT, "wrote outside '%s', at byte %lld",
                    storage_name(differential, stray.buffer), (long long)stray.offset);
    for (int i = 0; i < count; i++)
        TRY(!buffers[i] ||
            device_download(device, storages[i].data, addresses[i], storages[i].bytes, error));
    return true;
}

bool differential_launch(Differential *differential, Device *device, const DifferentialBuild *build,
                         Error *error) {
    int count = 2 * differential->tuned->storage_count;
    DeviceBuffer **buffers = ARENA_ARRAY(&differential->arena, DeviceBuffer *, count);
    LoadedImage loaded = {.image = build->image};
    bool ran = loaded_image_open(&loaded, device, error) &&
               launch_on(differential, device, loaded.kernel, build, buffers, error);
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

static void compare_storage(const Differential *differential, const InterpreterStorage *actual,
                            int storage, Text *out) {
    enum { MOST_SHOWN = 3 };
    DType dtype = differential->tuned->storages[storage].dtype;
    const float *bounds = differential->expected[differential->tuned->storage_count + storage].data;
    size_t count = actual[storage].bytes / (size_t)dtype_bytes(dtype);
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t found = element_bits(&actual[storage], dtype, i);
        uint64_t expected = element_bits(&differential->expected[storage], dtype, i);
        double bound = bounds ? fabsf(bounds[i]) : 0;
        if (!agree(dtype, found, expected, bound) && wrong++ < MOST_SHOWN)
            text_format(out, "%s[%zu] is %.9g, not %.9g within %.3g; ",
                        storage_name(differential, storage), i, dtype_to_double(dtype, found),
                        dtype_to_double(dtype, expected), bound);
    }
    if (wrong > 0)
        text_format(out, "%zu of its %zu elements differ. ", wrong, count);
}

// Bounds are computed from the values, so a few may differ widely: near a discontinuity, or where
// atomics ran in another order.
static void compare_bounds(const Differential *differential, const InterpreterStorage *actual,
                           int storage, Text *out) {
    int index = differential->tuned->storage_count + storage;
    const float *found = actual[index].data;
    const float *expected = differential->expected[index].data;
    size_t written = 0;
    size_t unlike = 0;
    size_t unmarked = 0;
    for (size_t i = 0; found && i < actual[index].bytes / sizeof(float); i++) {
        written += !signbit(expected[i]);
        unmarked += !signbit(found[i]) != !signbit(expected[i]);
        unlike += !(found[i] <= 4 * expected[i] && expected[i] <= 4 * found[i]);
    }
    if (unmarked > 0 || unlike > 4 + written / 4)
        text_format(out, "Of %zu bounds of %s, %zu are far off and %zu are marked wrongly. ",
                    written, storage_name(differential, storage), unlike, unmarked);
}

const char *differential_compare(Differential *differential, const InterpreterStorage *actual) {
    Text text = {.arena = &differential->arena};
    for (int i = 0; i < differential->tuned->storage_count; i++) {
        compare_storage(differential, actual, i, &text);
        compare_bounds(differential, actual, i, &text);
    }
    return text.data;
}
