#include "checker/reference/kernel.h"

#include "base/clock.h"
#include "base/random.h"
#include "checker/effects.h"
#include "checker/reference/task.h"
#include "compiler/bounds/bounds.h"

#include <math.h>
#include <string.h>

enum {
    SAMPLE_PROGRAMS = 4,
    SAMPLE_ELEMENTS = 1 << 18, // at most, per storage
    MAX_PROBES = 3,
    MAX_ROUNDINGS = 256,
    ELEMENTS_PER_WARP = 512, // of a plain build's largest tile
    MAX_PLAIN_WARPS = 16,
};

static const double short_probe_seconds = 0.02;
// Steps that take longer than the first to interpret are guessed to take the second.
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

static void survey(Witness *witness, const IrFunction *function) {
    int64_t roundings[MAX_ROUNDINGS];
    int count = 0;
    IR_WALK (op, function->body) {
        witness->has_atomics |= op->code == IR_ATOMIC || op->code == IR_COMPARE_AND_SWAP;
        if (op->result_count && ir_element_count(op->results[0]->type) > witness->largest_tile)
            witness->largest_tile = ir_element_count(op->results[0]->type);
        int64_t rounding = rounding_of(op);
        int at = 0;
        while (at < count && roundings[at] != rounding)
            at++;
        if (at == count && count < MAX_ROUNDINGS) {
            roundings[count++] = rounding;
            witness->arithmetic.low += hash_integer((Hash){0}, rounding).low;
        }
    }
}

bool witness_open(Witness *witness, Stand *stand, const char *config, Error *error) {
    *witness = (Witness){.stand = stand, .config = config};
    Arguments tunables;
    TRY(config_decode(&witness->arena, config, &tunables, error));
    Bindings bindings;
    TRY(case_bind_steps(stand->tuned, &witness->arena, tunables, &bindings, error));
    witness->steps = ARENA_ARRAY(&witness->arena, WitnessStep, bindings.count);
    witness->step_count = bindings.count;
    for (int i = 0; i < bindings.count; i++) {
        const Binding *binding = &bindings.items[i];
        IrFunction *function =
            compiler_lower(stand->compiler, &witness->arena, &binding->call, stand->target, error);
        TRY(function);
        witness->steps[i] = (WitnessStep){.binding = binding, .function = function};
        witness->program_count += (int64_t)binding->grid[0] * binding->grid[1] * binding->grid[2];
        survey(witness, function);
    }
    return true;
}

void witness_close(Witness *witness) {
    arena_release(&witness->arena);
    *witness = (Witness){0};
}

static void find_outputs(Witness *witness, const WitnessStep *step) {
    const Parameter *parameters = parameters_with_effects(&witness->arena, step->function);
    for (int i = 0; i < step->function->body->argument_count; i++) {
        const Tensor *tensor = parameter_tensor(&parameters[i], step->binding->call.arguments);
        if (tensor && parameters[i].effects & (EFFECT_WRITE | EFFECT_ATOMIC))
            witness->storages[tensor->storage] =
                (EvidenceStorage){.written = true, .dtype = tensor->dtype};
    }
}

static void instrument(Witness *witness) {
    const Case *tuned = witness->stand->tuned;
    BoundedStorage *bounded = ARENA_ARRAY(&witness->arena, BoundedStorage, tuned->storage_count);
    for (WitnessStep *step = witness->steps; step < witness->steps + witness->step_count; step++) {
        step->instrumented = ir_function_clone(&witness->arena, step->function);
        step->arguments = step->binding->call.arguments;
        Error error;
        if (!bounds_instrument(step->instrumented, &step->arguments, bounded, tuned->storage_count,
                               &error)) {
            witness->unbounded = arena_string(&witness->arena, error.message);
            return;
        }
    }
    witness->instrumented = true;
    for (int i = 0; i < tuned->storage_count; i++) {
        size_t size = (size_t)bounded[i].element_bytes;
        witness->bounds_bytes[i] = size ? tuned->storages[i].bytes / size * sizeof(float) : 0;
        witness->storages[i].written &= size > 0;
        witness->storages[i].inexact = bounded[i].inexact;
    }
}

bool witness_prepare(Witness *witness, bool must_interpret, Error *error) {
    int storage_count = witness->stand->tuned->storage_count;
    witness->interpretable = true;
    for (int i = 0; witness->interpretable && i < witness->step_count; i++)
        witness->interpretable = interpreter_accepts(witness->steps[i].function, error);
    TRY(witness->interpretable || !must_interpret);
    witness->storages = ARENA_ARRAY(&witness->arena, EvidenceStorage, storage_count);
    witness->bounds_bytes = ARENA_ARRAY(&witness->arena, size_t, storage_count);
    for (int i = 0; i < witness->step_count; i++)
        find_outputs(witness, &witness->steps[i]);
    instrument(witness);
    return true;
}

// ---- Interpreting

static bool reset_memory(const Witness *witness, Error *error) {
    Stand *stand = witness->stand;
    for (int i = 0; i < stand->tuned->storage_count; i++) {
        bool changes = witness->storages[i].written || witness->bounds_bytes[i];
        if (stand->stale[i] || changes)
            TRY(host_memory_reset(&stand->memory, i, witness->bounds_bytes[i], error));
        stand->stale[i] = changes;
    }
    return true;
}

static InterpreterLaunch launch_of(const Witness *witness, int index, const ProgramList *programs,
                                   double timeout) {
    const WitnessStep *step = &witness->steps[index];
    const int32_t *grid = step->binding->grid;
    bool bounded = witness->instrumented;
    return (InterpreterLaunch){.function = bounded ? step->instrumented : step->function,
                               .arguments =
                                   bounded ? step->arguments : step->binding->call.arguments,
                               .storages = witness->stand->memory.views,
                               .grid = {grid[0], grid[1], grid[2]},
                               .programs = programs,
                               .timeout = timeout};
}

static Evidence evidence_of(Witness *witness, EvidenceKind kind) {
    int count = witness->stand->tuned->storage_count;
    return (Evidence){.kind = kind,
                      .config = witness->config,
                      .unbounded = witness->unbounded,
                      .storages = arena_copy(&witness->arena, witness->storages,
                                             sizeof(EvidenceStorage) * (size_t)count),
                      .storage_count = count};
}

// Packs the elements that have been written, which lie in the chunks of bounds that were touched.
// If `wanted` is set, it has a flag for each byte, and only those elements count.
static void collect_written(Witness *witness, int index, const uint8_t *wanted,
                            EvidenceStorage *sample) {
    HostMemory *memory = &witness->stand->memory;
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
                LIST_PUSH(&witness->arena, &indices, i);
    }
    sample->count = (size_t)indices.count;
    void *values = arena_allocate(&witness->arena, sample->count * size);
    float *sample_bounds = ARENA_ARRAY(&witness->arena, float, sample->count);
    for (size_t i = 0; i < sample->count; i++) {
        element_set(values, sample->dtype, i,
                    element_get(memory->views[index].data, sample->dtype, indices.items[i]));
        sample_bounds[i] = all_bounds[indices.items[i]];
    }
    sample->indices = indices.items;
    sample->values = values;
    sample->bounds = sample_bounds;
}

// The mean bound over the mean magnitude, in the output where that is largest.
static double resolution_of(const Case *tuned, const Evidence *evidence) {
    double largest = 0;
    for (int i = 0; i < evidence->storage_count; i++) {
        const EvidenceStorage *storage = &evidence->storages[i];
        if (!storage->inexact || !case_judged_tensor(tuned, i, storage->dtype))
            continue;
        double bounds = 0, magnitudes = 0;
        size_t step = storage->count / SAMPLE_ELEMENTS * 2 + 1;
        for (size_t at = 0; at < storage->count; at += step) {
            double value =
                dtype_to_double(storage->dtype, element_get(storage->values, storage->dtype, at));
            if (bound_is_written(storage->bounds[at]) && isfinite(storage->bounds[at] + value)) {
                bounds += storage->bounds[at];
                magnitudes += fabs(value);
            }
        }
        if (magnitudes > 0)
            largest = fmax(largest, bounds / magnitudes);
    }
    return largest;
}

static void collect_sample(Witness *witness, const Mapping *wanted, Evidence *evidence) {
    for (int i = 0; i < evidence->storage_count; i++)
        if (evidence->storages[i].written)
            collect_written(witness, i, wanted ? wanted[i].data : NULL, &evidence->storages[i]);
    evidence->resolution = resolution_of(witness->stand->tuned, evidence);
}

// Filling the inputs that it touches does not count, neither here nor against the deadline.
static bool time_first_program(Witness *witness, double timeout, double *seconds, Error *error) {
    const HostMemory *memory = &witness->stand->memory;
    ProgramList first = {(const int64_t[]){0}, witness->program_count > 0};
    InterpreterLaunch launch = launch_of(witness, 0, &first, timeout);
    launch.threads = 1;
    bool ran;
    do {
        TRY(reset_memory(witness, error));
        double start = clock_now() - host_memory_fill_seconds(memory);
        ran = interpreter_run(&launch, error);
        *seconds = clock_now() - host_memory_fill_seconds(memory) - start;
        launch.timeout *= 2;
    } while (!ran && error->kind == ERROR_TIMEOUT && *seconds < timeout / 2);
    return ran;
}

// Runs every step on the storages and threads of `like`, within its timeout.
static bool run_steps(const Witness *witness, const InterpreterLaunch *like, Error *error) {
    double deadline = clock_now() + like->timeout;
    for (int i = 0; i < witness->step_count; i++) {
        double left = i ? fmax(deadline - clock_now(), short_probe_seconds) : like->timeout;
        InterpreterLaunch launch = launch_of(witness, i, NULL, left);
        launch.storages = like->storages;
        launch.threads = like->threads;
        TRY(interpreter_run(&launch, error));
    }
    return true;
}

static double looseness_of(Witness *witness) {
    Evidence evidence = evidence_of(witness, EVIDENCE_NONE);
    collect_sample(witness, NULL, &evidence);
    return evidence.resolution;
}

static bool probe_steps(Witness *witness, Error *error) {
    TRY(reset_memory(witness, error));
    InterpreterLaunch launch = launch_of(witness, 0, NULL, steps_probe_seconds);
    launch.threads = 1;
    double start = clock_now();
    bool finished = run_steps(witness, &launch, error);
    witness->total_seconds = finished ? clock_now() - start : large_steps_seconds;
    witness->looseness = finished ? looseness_of(witness) : INFINITY;
    return finished || error->kind == ERROR_TIMEOUT;
}

bool witness_probe(Witness *witness, double timeout, Error *error) {
    if (witness->step_count > 1)
        return probe_steps(witness, error);
    // A short time is mostly noise, and the grid multiplies it.
    double least = INFINITY, spent = 0;
    for (int i = 0; i < MAX_PROBES && spent < short_probe_seconds; i++) {
        double seconds;
        TRY(time_first_program(witness, timeout, &seconds, error));
        least = fmin(least, seconds);
        spent += seconds;
    }
    witness->total_seconds = least * (double)witness->program_count;
    witness->looseness = looseness_of(witness);
    return true;
}

// Points the launch at maps of written bytes, for the storages that the witness may write.
static bool attach_marks(Witness *witness, Mapping *marks, InterpreterLaunch *launch,
                         Error *error) {
    int count = witness->stand->tuned->storage_count;
    InterpreterStorage *views =
        arena_copy(&witness->arena, launch->storages, sizeof *views * 2 * (size_t)count);
    launch->storages = views;
    for (int i = 0; i < count; i++) {
        if (witness->storages[i].written)
            TRY(mapping_reserve(&marks[i], views[i].bytes, error));
        views[i].written = marks[i].data;
    }
    return true;
}

static void release_marks(const Witness *witness, Mapping *marks) {
    for (int i = 0; i < witness->stand->tuned->storage_count; i++)
        mapping_close(&marks[i]);
}

static const float *bounds_from_marks(Arena *arena, const uint8_t *marks, DType dtype,
                                      size_t count) {
    float *bounds = ARENA_ARRAY(arena, float, count);
    for (size_t i = 0; i < count; i++)
        bounds[i] = element_get(marks, dtype, i) ? 0.0F : -0.0F;
    return bounds;
}

bool witness_interpret(Witness *witness, double timeout, Evidence *evidence, Error *error) {
    HostMemory *memory = &witness->stand->memory;
    int count = memory->tuned->storage_count;
    TRY(reset_memory(witness, error));
    InterpreterLaunch launch = launch_of(witness, 0, NULL, timeout);
    Mapping *marks = ARENA_ARRAY(&witness->arena, Mapping, count);
    bool ran = (witness->instrumented || attach_marks(witness, marks, &launch, error)) &&
               run_steps(witness, &launch, error);
    *evidence = evidence_of(witness, EVIDENCE_INTERPRETED);
    for (int i = 0; ran && i < count; i++) {
        EvidenceStorage *storage = &evidence->storages[i];
        if (!storage->written)
            continue;
        storage->count = memory->storages[i].bytes / (size_t)dtype_bytes(storage->dtype);
        storage->values = host_storage_complete(&memory->storages[i]);
        storage->bounds =
            witness->instrumented
                ? host_storage_complete(&memory->storages[count + i])
                : bounds_from_marks(&witness->arena, marks[i].data, storage->dtype, storage->count);
    }
    release_marks(witness, marks);
    evidence->resolution = resolution_of(memory->tuned, evidence);
    return ran;
}

// ---- A plain build and its sample

// The first, the last, which is the likeliest to be ragged, and some between.
static ProgramList choose_programs(Witness *witness) {
    int64_t total = witness->program_count;
    int64_t count = total < SAMPLE_PROGRAMS ? total : SAMPLE_PROGRAMS;
    int64_t *items = ARENA_ARRAY(&witness->arena, int64_t, count);
    Random random = {witness->stand->tuned->spec->overrides.seed};
    for (int64_t i = 1; i < count - 1; i++) {
        int64_t span = (total - 2) / (count - 2);
        items[i] = 1 + (i - 1) * span + (int64_t)(random_bits(&random) % (uint64_t)span);
    }
    if (count > 1)
        items[count - 1] = total - 1;
    return (ProgramList){items, count};
}

// An element that is updated atomically is complete only once all its writers have run.
static bool add_other_writers(Witness *witness, double timeout, Mapping *marks,
                              ProgramList *programs, Error *error) {
    InterpreterLaunch launch = launch_of(witness, 0, programs, timeout);
    launch.function = witness->steps[0].function;
    TRY(attach_marks(witness, marks, &launch, error));
    TRY(interpreter_mark_writes(&launch, error));
    launch.programs = NULL;
    return interpreter_find_writers(&witness->arena, &launch, programs, error);
}

bool witness_sample(Witness *witness, double timeout, Evidence *evidence, Error *error) {
    TRY(reset_memory(witness, error));
    ProgramList programs = choose_programs(witness);
    Mapping *marks = ARENA_ARRAY(&witness->arena, Mapping, evidence->storage_count);
    InterpreterLaunch launch = launch_of(witness, 0, &programs, timeout);
    bool ran =
        (!witness->has_atomics || add_other_writers(witness, timeout, marks, &programs, error)) &&
        interpreter_run(&launch, error);
    if (ran)
        collect_sample(witness, witness->has_atomics ? marks : NULL, evidence);
    release_marks(witness, marks);
    return ran;
}

static bool build_plain(Witness *witness, const WitnessStep *step, PlainStep *plain, Error *error) {
    BuildOptions options = {
        .num_warps = step->binding->options.num_warps, .num_stages = 1, .plain = true};
    // Bounds double the registers, and fewer elements per thread compile sooner.
    while (options.num_warps < MAX_PLAIN_WARPS &&
           witness->largest_tile > options.num_warps * ELEMENTS_PER_WARP)
        options.num_warps *= 2;
    KernelImage image;
    TRY(compiler_build(witness->stand->compiler,
                       ir_function_clone(&witness->arena, step->instrumented),
                       witness->stand->target, &options, &image, error));
    return plain_step_make(&witness->arena, witness->stand->tuned, &image, step->arguments,
                           step->binding->grid, plain, error);
}

bool witness_build(Witness *witness, Evidence *evidence, Error *error) {
    *evidence = evidence_of(witness, EVIDENCE_PLAIN);
    evidence->bounds_bytes = witness->bounds_bytes;
    evidence->steps = ARENA_ARRAY(&witness->arena, PlainStep, witness->step_count);
    evidence->step_count = witness->step_count;
    for (int i = 0; i < witness->step_count; i++)
        TRY(build_plain(witness, &witness->steps[i], &evidence->steps[i], error));
    return true;
}
