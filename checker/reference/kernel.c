#include "checker/reference/kernel.h"

#include "base/clock.h"
#include "base/random.h"
#include "checker/effects.h"
#include "checker/reference/survey.h"
#include "compiler/bounds/bounds.h"
#include "compiler/bounds/dependence.h"
#include "compiler/bounds/perturb.h"
#include "compiler/passes/passes.h"

#include <math.h>
#include <string.h>

enum {
    SAMPLE_PROGRAMS = 4,
    SAMPLE_ELEMENTS = 1 << 18, // at most, per storage
    MAX_PROBES = 3,
    MAX_ROUNDINGS = 256,
};

static const double short_probe_seconds = 0.02;
// Steps that the interpreter does not finish in `steps_probe_seconds` are assumed to take
// `large_steps_seconds`.
static const double steps_probe_seconds = 1, large_steps_seconds = 10;

// ---- Lowering

// A number for the way that an operation rounds; 0 if it makes no float.
static int64_t rounding_of(const IrOp *op) {
    if (!op->result_count || op->results[0]->type.pointer ||
        !dtype_is_float(op->results[0]->type.dtype) ||
        !(ir_is_elementwise(op->code) || op->code == IR_DOT || op->code == IR_ATOMIC) ||
        op->code == IR_SELECT)
        return 0;
    int64_t code = ((int64_t)op->code * DTYPE_COUNT + op->results[0]->type.dtype) * DTYPE_COUNT +
                   op->operands[0]->type.dtype;
    return ((code * 4 + op->attributes.precision) * 2 + op->attributes.precise) * 2 +
           (op->parent->owner != NULL);
}

static void inspect_function(ReferenceKernel *kernel, const IrFunction *function) {
    int64_t roundings[MAX_ROUNDINGS];
    int count = 0;
    IR_WALK (op, function->body) {
        kernel->has_atomics |= op->code == IR_ATOMIC || op->code == IR_COMPARE_AND_SWAP;
        kernel->uses.multiplies_fp8 |=
            op->code == IR_DOT && dtype_is_fp8(op->operands[0]->type.dtype);
        if (op->code == IR_HINT && !kernel->uses.hint_line)
            kernel->uses.hint_line = op->location.line;
        if (op->result_count && ir_element_count(op->results[0]->type) > kernel->largest_tile)
            kernel->largest_tile = ir_element_count(op->results[0]->type);
        int64_t rounding = rounding_of(op);
        int at = 0;
        while (at < count && roundings[at] != rounding)
            at++;
        if (at == count && count < MAX_ROUNDINGS) {
            roundings[count++] = rounding;
            kernel->arithmetic.low += hash_integer((Hash){0}, rounding).low;
        }
    }
}

bool reference_kernel_open(ReferenceKernel *kernel, ReferenceContext *context, const char *config,
                           Error *error) {
    *kernel = (ReferenceKernel){.context = context, .config = config};
    Arguments tunables;
    TRY(config_decode(&kernel->arena, config, &tunables, error));
    Bindings bindings;
    TRY(case_bind_steps(context->tuned, &kernel->arena, tunables, &bindings, error));
    kernel->steps = ARENA_ARRAY(&kernel->arena, ReferenceKernelStep, bindings.count);
    kernel->step_count = bindings.count;
    for (int i = 0; i < bindings.count; i++) {
        const Binding *binding = &bindings.items[i];
        IrFunction *function = compiler_lower(context->compiler, &kernel->arena, &binding->call,
                                              context->target, error);
        TRY(function);
        kernel->steps[i] = (ReferenceKernelStep){.binding = binding, .function = function};
        kernel->program_count += (int64_t)binding->grid[0] * binding->grid[1] * binding->grid[2];
        kernel->runs_whole |= i > 0 || interpreter_programs_wait(function);
        inspect_function(kernel, function);
    }
    return true;
}

void reference_kernel_close(ReferenceKernel *kernel) {
    for (int i = 0; i < kernel->side_arenas.count; i++)
        arena_release(&kernel->side_arenas.items[i]);
    arena_release(&kernel->arena);
    *kernel = (ReferenceKernel){0};
}

static void find_outputs(ReferenceKernel *kernel, const ReferenceKernelStep *step) {
    const Parameter *parameters = parameters_with_effects(&kernel->arena, step->function);
    for (int i = 0; i < step->function->body->argument_count; i++) {
        const Tensor *tensor = parameter_tensor(&parameters[i], step->binding->call.arguments);
        if (tensor && parameters[i].effects & (EFFECT_WRITE | EFFECT_ATOMIC))
            kernel->storages[tensor->storage] =
                (ReferenceDataStorage){.written = true, .dtype = tensor->dtype};
    }
}

static bool find_uses(ReferenceKernel *kernel, Error *error) {
    KernelUses *all = &kernel->uses;
    StorageSet written = 0;
    for (const ReferenceKernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        Origins origins;
        TRY(origins_find(&kernel->arena, step->function, step->binding->call.arguments, &origins,
                         error));
        const unsigned *uses = dependence_find(&kernel->arena, step->function);
        all->addressing |= dependence_sources(step->function, &origins, uses, USE_ADDRESS);
        all->masking |= dependence_sources(step->function, &origins, uses, USE_MASK);
        all->data |= dependence_sources(step->function, &origins, uses, USE_WRITTEN);
        written |= origins.written;
        kernel->may_miss |= perturb_may_miss(step->function);
    }
    all->indirect = (all->addressing | all->masking) & written ? all->data : 0;
    all->written = written;
    all->known = true;
    kernel->reread = all->data & written;
    return true;
}

static void instrument(ReferenceKernel *kernel) {
    const Case *tuned = kernel->context->tuned;
    BoundedStorage *bounded = ARENA_ARRAY(&kernel->arena, BoundedStorage, tuned->storage_count);
    for (ReferenceKernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        step->instrumented = ir_function_clone(&kernel->arena, step->function);
        step->arguments = step->binding->call.arguments;
        Error error;
        if (!bounds_instrument(step->instrumented, &step->arguments, bounded, tuned->storage_count,
                               &error)) {
            kernel->unbounded = arena_string(&kernel->arena, error.message);
            return;
        }
    }
    kernel->has_bounds = true;
    for (int i = 0; i < tuned->storage_count; i++) {
        size_t size = (size_t)bounded[i].element_bytes;
        kernel->bounds_bytes[i] = size ? tuned->storages[i].bytes / size * sizeof(float) : 0;
        kernel->storages[i].written &= size > 0;
        kernel->storages[i].inexact = bounded[i].inexact;
    }
}

bool reference_kernel_prepare(ReferenceKernel *kernel, bool must_interpret, Error *error) {
    int storage_count = kernel->context->tuned->storage_count;
    kernel->interpretable = true;
    for (int i = 0; kernel->interpretable && i < kernel->step_count; i++)
        kernel->interpretable = interpreter_accepts(kernel->steps[i].function, error);
    TRY(kernel->interpretable || !must_interpret);
    kernel->storages = ARENA_ARRAY(&kernel->arena, ReferenceDataStorage, storage_count);
    kernel->bounds_bytes = ARENA_ARRAY(&kernel->arena, size_t, storage_count);
    for (int i = 0; i < kernel->step_count; i++) {
        find_outputs(kernel, &kernel->steps[i]);
        TRY(!kernel->context->is_for_program ||
            pass_relax_all_divisors(kernel->steps[i].function, error));
    }
    instrument(kernel);
    return find_uses(kernel, error);
}

// ---- Interpreting

bool reference_kernel_reset_memory(const ReferenceKernel *kernel, Error *error) {
    ReferenceContext *context = kernel->context;
    for (int i = 0; i < context->tuned->storage_count; i++) {
        bool changes = kernel->storages[i].written || kernel->bounds_bytes[i];
        if (context->stale[i] || changes)
            TRY(host_memory_reset(&context->memory, i, kernel->bounds_bytes[i], error));
        context->stale[i] = changes;
    }
    return true;
}

static InterpreterLaunch launch_of(const ReferenceKernel *kernel, int index,
                                   const ProgramList *programs, double timeout) {
    const ReferenceKernelStep *step = &kernel->steps[index];
    const int32_t *grid = step->binding->grid;
    bool bounded = kernel->has_bounds;
    return (InterpreterLaunch){.function = bounded ? step->instrumented : step->function,
                               .arguments =
                                   bounded ? step->arguments : step->binding->call.arguments,
                               .storages = kernel->context->memory.views,
                               .grid = {grid[0], grid[1], grid[2]},
                               .programs = programs,
                               .timeout = timeout};
}

ReferenceData reference_kernel_data(ReferenceKernel *kernel, ReferenceDataKind kind) {
    int count = kernel->context->tuned->storage_count;
    return (ReferenceData){.kind = kind,
                           .config = kernel->config,
                           .unbounded = kernel->unbounded,
                           .storages = arena_copy(&kernel->arena, kernel->storages,
                                                  sizeof(ReferenceDataStorage) * (size_t)count),
                           .storage_count = count};
}

// Packs the elements that have been written, which lie in the chunks of bounds that were touched.
// If `wanted` is set, it has a flag for each byte, and only those elements count.
static void collect_written(ReferenceKernel *kernel, int index, const uint8_t *wanted,
                            ReferenceDataStorage *sample) {
    HostMemory *memory = &kernel->context->memory;
    const HostStorage *bounds = &memory->storages[memory->tuned->storage_count + index];
    const float *all_bounds = bounds->data.data;
    size_t per_chunk = HOST_CHUNK_BYTES / sizeof(float), size = (size_t)dtype_bytes(sample->dtype);
    size_t count = bounds->bytes / sizeof(float);
    LIST(uint64_t) indices = {0};
    for (size_t first = 0; first < count && indices.count < SAMPLE_ELEMENTS; first += per_chunk) {
        if (!host_storage_is_touched(bounds, first / per_chunk))
            continue;
        for (size_t i = first; i < first + per_chunk && i < count; i++)
            if (bound_is_written(all_bounds[i]) && (!wanted || wanted[i * size]))
                LIST_PUSH(&kernel->arena, &indices, i);
    }
    sample->count = (size_t)indices.count;
    void *values = arena_allocate(&kernel->arena, sample->count * size);
    float *sample_bounds = ARENA_ARRAY(&kernel->arena, float, sample->count);
    for (size_t i = 0; i < sample->count; i++) {
        element_set(values, sample->dtype, i,
                    element_get(memory->views[index].data, sample->dtype, indices.items[i]));
        sample_bounds[i] = all_bounds[indices.items[i]];
    }
    sample->indices = indices.items;
    sample->values = values;
    sample->bounds = sample_bounds;
}

static void collect_sample(ReferenceKernel *kernel, const Mapping *wanted,
                           ReferenceData *reference_data) {
    for (int i = 0; i < reference_data->storage_count; i++)
        if (reference_data->storages[i].written)
            collect_written(kernel, i, wanted ? wanted[i].data : NULL,
                            &reference_data->storages[i]);
}

// The time spent filling the inputs that it touches counts neither in `seconds` nor in the timeout.
static bool time_first_program(ReferenceKernel *kernel, double timeout, double *seconds,
                               Error *error) {
    const HostMemory *memory = &kernel->context->memory;
    ProgramList first = {(const int64_t[]){0}, kernel->program_count > 0};
    InterpreterLaunch launch = launch_of(kernel, 0, &first, timeout);
    launch.threads = 1;
    bool ran;
    do {
        TRY(reference_kernel_reset_memory(kernel, error));
        double start = clock_now() - host_memory_fill_seconds(memory);
        ran = interpreter_run(&launch, error);
        *seconds = clock_now() - host_memory_fill_seconds(memory) - start;
        launch.timeout *= 2;
    } while (!ran && error->kind == ERROR_TIMEOUT && *seconds < timeout / 2);
    return ran;
}

// Runs every step on the storages and threads of `like`, within its timeout.
static bool run_steps(const ReferenceKernel *kernel, const InterpreterLaunch *like, Error *error) {
    double deadline = clock_now() + like->timeout;
    for (int i = 0; i < kernel->step_count; i++) {
        double left = i ? fmax(deadline - clock_now(), short_probe_seconds) : like->timeout;
        InterpreterLaunch launch = launch_of(kernel, i, NULL, left);
        launch.storages = like->storages;
        launch.threads = like->threads;
        TRY(interpreter_run(&launch, error));
    }
    return true;
}

static void judge_bounds(ReferenceKernel *kernel) {
    ReferenceData reference_data = reference_kernel_data(kernel, REFERENCE_DATA_NONE);
    collect_sample(kernel, NULL, &reference_data);
    kernel->seems_coarse = reference_kernel_is_coarse(kernel, &reference_data);
    kernel->looseness = 0;
    for (int i = 0; i < reference_data.storage_count; i++) {
        const ReferenceDataStorage *storage = &reference_data.storages[i];
        if (storage->inexact && case_compared_tensor(kernel->context->tuned, i, storage->dtype))
            kernel->looseness = fmax(kernel->looseness, survey_storage(storage).resolution);
    }
}

static bool probe_steps(ReferenceKernel *kernel, Error *error) {
    TRY(reference_kernel_reset_memory(kernel, error));
    InterpreterLaunch launch = launch_of(kernel, 0, NULL, steps_probe_seconds);
    launch.threads = 1;
    double start = clock_now();
    bool finished = run_steps(kernel, &launch, error);
    kernel->total_seconds = finished ? clock_now() - start : large_steps_seconds;
    kernel->looseness = INFINITY;
    if (finished)
        judge_bounds(kernel);
    return finished || (error->kind == ERROR_TIMEOUT && strcmp(error->cause, CAUSE_DEADLOCK) != 0);
}

bool reference_kernel_probe(ReferenceKernel *kernel, double timeout, Error *error) {
    if (kernel->runs_whole)
        return probe_steps(kernel, error);
    // A short time is mostly noise, which the grid would multiply, so take the least of a few.
    double least = INFINITY, spent = 0;
    int probes = kernel->context->is_large ? 1 : MAX_PROBES;
    for (int i = 0; i < probes && spent < short_probe_seconds; i++) {
        double seconds;
        TRY(time_first_program(kernel, timeout, &seconds, error));
        least = fmin(least, seconds);
        spent += seconds;
    }
    kernel->total_seconds = least * (double)kernel->program_count;
    judge_bounds(kernel);
    return true;
}

// Points the launch at maps of written bytes, for the storages that the reference kernel may write.
static bool attach_marks(ReferenceKernel *kernel, Mapping *marks, InterpreterLaunch *launch,
                         Error *error) {
    int count = kernel->context->tuned->storage_count;
    InterpreterStorage *views =
        arena_copy(&kernel->arena, launch->storages, sizeof *views * 2 * (size_t)count);
    launch->storages = views;
    for (int i = 0; i < count; i++) {
        if (kernel->storages[i].written)
            TRY(mapping_reserve(&marks[i], views[i].bytes, error));
        views[i].written = marks[i].data;
    }
    return true;
}

static void release_marks(const ReferenceKernel *kernel, Mapping *marks) {
    for (int i = 0; i < kernel->context->tuned->storage_count; i++)
        mapping_close(&marks[i]);
}

static const float *bounds_from_marks(Arena *arena, const uint8_t *marks, DType dtype,
                                      size_t count) {
    float *bounds = ARENA_ARRAY(arena, float, count);
    for (size_t i = 0; i < count; i++)
        bounds[i] = element_get(marks, dtype, i) ? 0.0F : -0.0F;
    return bounds;
}

bool reference_kernel_interpret(ReferenceKernel *kernel, double timeout,
                                ReferenceData *reference_data, Error *error) {
    HostMemory *memory = &kernel->context->memory;
    int count = memory->tuned->storage_count;
    TRY(reference_kernel_reset_memory(kernel, error));
    InterpreterLaunch launch = launch_of(kernel, 0, NULL, timeout);
    Mapping *marks = ARENA_ARRAY(&kernel->arena, Mapping, count);
    bool ran = (kernel->has_bounds || attach_marks(kernel, marks, &launch, error)) &&
               run_steps(kernel, &launch, error);
    *reference_data = reference_kernel_data(kernel, REFERENCE_DATA_INTERPRETED);
    for (int i = 0; ran && i < count; i++) {
        ReferenceDataStorage *storage = &reference_data->storages[i];
        if (!storage->written)
            continue;
        storage->count = memory->storages[i].bytes / (size_t)dtype_bytes(storage->dtype);
        storage->values = host_storage_complete(&memory->storages[i]);
        storage->bounds = kernel->has_bounds ? host_storage_complete(&memory->storages[count + i])
                                             : bounds_from_marks(&kernel->arena, marks[i].data,
                                                                 storage->dtype, storage->count);
    }
    release_marks(kernel, marks);
    return ran;
}

// ---- A plain build's sample

// The first, the last, which is the likeliest to be ragged, and some between.
static ProgramList choose_programs(ReferenceKernel *kernel) {
    int64_t total = kernel->program_count;
    int64_t count = total < SAMPLE_PROGRAMS ? total : SAMPLE_PROGRAMS;
    int64_t *items = ARENA_ARRAY(&kernel->arena, int64_t, count);
    Random random = {kernel->context->tuned->spec->overrides.seed};
    for (int64_t i = 1; i < count - 1; i++) {
        int64_t span = (total - 2) / (count - 2);
        items[i] = 1 + (i - 1) * span + (int64_t)(random_bits(&random) % (uint64_t)span);
    }
    if (count > 1)
        items[count - 1] = total - 1;
    return (ProgramList){items, count};
}

// An element that is updated atomically is complete only once all its writers have run.
static bool add_other_writers(ReferenceKernel *kernel, double timeout, Mapping *marks,
                              ProgramList *programs, Error *error) {
    InterpreterLaunch launch = launch_of(kernel, 0, programs, timeout);
    launch.function = kernel->steps[0].function;
    TRY(attach_marks(kernel, marks, &launch, error));
    TRY(interpreter_mark_writes(&launch, error));
    launch.programs = NULL;
    return interpreter_find_writers(&kernel->arena, &launch, programs, error);
}

bool reference_kernel_sample(ReferenceKernel *kernel, double timeout, ReferenceData *reference_data,
                             Error *error) {
    TRY(reference_kernel_reset_memory(kernel, error));
    ProgramList programs = choose_programs(kernel);
    Mapping *marks = ARENA_ARRAY(&kernel->arena, Mapping, reference_data->storage_count);
    InterpreterLaunch launch = launch_of(kernel, 0, &programs, timeout);
    bool ran =
        (!kernel->has_atomics || add_other_writers(kernel, timeout, marks, &programs, error)) &&
        interpreter_run(&launch, error);
    if (ran)
        collect_sample(kernel, kernel->has_atomics ? marks : NULL, reference_data);
    release_marks(kernel, marks);
    return ran;
}
