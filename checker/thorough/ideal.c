// The candidate runs a sample of its programs, and the reference those of its own that write the
// same elements. Only if they differ are both run again, perturbed, to see whether the rounding of
// their constants could explain it.
#include "checker/thorough/ideal.h"

#include "base/clock.h"
#include "base/random.h"
#include "checker/element.h"
#include "checker/reference/data.h"
#include "checker/thorough/ideal_kernel.h"

#include <math.h>

enum {
    MOST_PROGRAMS = 4096,
    MOST_ELEMENTS = 1 << 20, // for each storage
    THREADS = 4,
    PERTURBED_RUNS = 4, // of each side
    SPREAD_FACTOR = 8,
};

// Of an element's magnitude plus the mean. It leaves room for another approximation of a function.
static const double TOLERANCE = 0x1p-12;
// Of an output's norm: a config that meets its bounds is not rejected for less.
static const double MATERIAL_DIFFERENCE = 0.0025;
static const double STANDARD_ERRORS = 6;

typedef struct {
    double sampling; // seconds after which no more programs are started
    double limit;    // seconds after which one side is given up
    int fewest_programs;
    int searched; // of the reference's programs at each end of its grid; 0 for all
} Effort;

static const Effort BRIEF = {0.005, 1.5, 2, 128}, EXHAUSTIVE = {0.1, 20, 4, 0};

enum { CANDIDATE, REFERENCE, SIDES };

typedef struct {
    LIST(uint64_t) indices;
    double *values[SIDES];
    double *allowed; // infinite for an element that is not compared
} Elements;

typedef struct {
    SourceCheck *check;
    Arena arena;
    Effort effort;
    Case *tuned; // the reference's, whose inputs both get
    IdealKernel kernels[SIDES];
    ProgramList programs[SIDES]; // that have run; `items` is NULL for the whole grid
    IdealMemory memory;
    Elements *elements; // per storage
} Comparer;

// ---- Running

static InterpreterLaunch launch_of(Comparer *self, int side, int step, int seed,
                                   const ProgramList *programs) {
    InterpreterLaunch launch = ideal_kernel_launch(&self->kernels[side], step, &self->memory, seed);
    launch.programs = programs && programs->items ? programs : NULL;
    launch.timeout = self->effort.limit * (seed ? SPREAD_FACTOR : 1);
    launch.threads = THREADS;
    return launch;
}

static bool run(Comparer *self, int side, int seed, Error *error) {
    for (int i = 0; i < self->kernels[side].step_count; i++) {
        InterpreterLaunch launch = launch_of(self, side, i, seed, &self->programs[side]);
        TRY(interpreter_run(&launch, error));
    }
    return true;
}

// The first, the last, which is the likeliest to be ragged, and then others at random. `among` is
// NULL for all of `count`.
static ProgramList shuffled(Comparer *self, const int64_t *among, int64_t count) {
    int64_t taken = count < MOST_PROGRAMS ? count : MOST_PROGRAMS;
    int64_t *items = ARENA_ARRAY(&self->arena, int64_t, taken + 1);
    Random random = {self->tuned->spec->overrides.seed};
    for (int64_t i = 0; i < taken; i++) {
        int64_t span = count / taken;
        items[i] = i == taken - 1
                       ? count - 1
                       : i * span + (i ? (int64_t)(random_bits(&random) % (uint64_t)span) : 0);
        items[i] = among ? among[items[i]] : items[i];
    }
    for (int64_t i = 1; i < taken; i++) {
        int64_t other = i == 1 ? taken - 1 : i + random_below(&random, (int)(taken - i)),
                kept = items[i];
        items[i] = items[other];
        items[other] = kept;
    }
    return (ProgramList){items, taken};
}

// Runs ever larger batches from the start of `order`, until the time is up.
static bool run_sample(Comparer *self, int side, ProgramList order, int64_t fewest, Error *error) {
    double deadline = clock_now() + self->effort.sampling;
    int64_t done = 0;
    do {
        ProgramList batch = {order.items + done, done ? done : fewest};
        batch.count = batch.count < order.count - done ? batch.count : order.count - done;
        InterpreterLaunch launch = launch_of(self, side, 0, 0, &batch);
        TRY(interpreter_run(&launch, error));
        done += batch.count;
    } while (done < order.count && clock_now() < deadline);
    self->programs[side] = (ProgramList){order.items, done};
    return true;
}

// A later step needs all that the earlier ones write, so steps cannot be sampled.
static bool check_size_of_steps(Comparer *self, Error *error) {
    const IdealKernel *kernel = &self->kernels[CANDIDATE];
    double seconds = 0;
    for (int i = 0; i < kernel->step_count && seconds < self->effort.limit; i++) {
        ProgramList first = {(const int64_t[]){0}, ideal_kernel_programs(kernel, i) > 0};
        InterpreterLaunch launch = launch_of(self, CANDIDATE, i, 0, &first);
        double start = clock_now() - host_memory_fill_seconds(&self->memory.host);
        // On what the earlier steps have not written, it may stray.
        TRY(interpreter_run(&launch, error) || error->kind == ERROR_FAULT);
        seconds += (clock_now() - host_memory_fill_seconds(&self->memory.host) - start) *
                   (double)ideal_kernel_programs(kernel, i);
    }
    return (seconds < self->effort.limit || fail(error, ERROR_TIMEOUT, "too slow")) &&
           ideal_memory_reset(&self->memory, false, error);
}

// Of the marked elements. Most kernels write their first and last elements at the ends of their
// grids, and searching a large grid takes longer than all the rest.
static bool find_writers(Comparer *self, int side, ProgramList *writers, Error *error) {
    InterpreterLaunch launch = launch_of(self, side, 0, 0, NULL);
    int64_t count = ideal_kernel_programs(&self->kernels[side], 0), near = self->effort.searched;
    *writers = (ProgramList){0};
    if (near && count > 2 * near && !self->kernels[side].has_atomics) {
        int64_t *ends = ARENA_ARRAY(&self->arena, int64_t, 2 * near);
        for (int64_t i = 0; i < 2 * near; i++)
            ends[i] = i < near ? i : count - 2 * near + i;
        InterpreterLaunch partial = launch;
        partial.programs = &(ProgramList){ends, 2 * near};
        TRY(interpreter_find_writers(&self->arena, &partial, writers, error));
    }
    TRY(writers->count || interpreter_find_writers(&self->arena, &launch, writers, error));
    writers->items = writers->items ? writers->items : ARENA_NEW(&self->arena, int64_t);
    return true;
}

// ---- Elements

static bool is_marked(const Comparer *self, int storage, uint64_t index) {
    size_t size = (size_t)dtype_bytes(ideal_memory_dtype(&self->memory, storage));
    return ((const uint8_t *)self->memory.marks[storage].data)[index * size];
}

// A tolerance is the spec's word on how far configs may differ.
static bool is_compared(const Comparer *self, int storage) {
    const CaseTensor *tensor =
        case_compared_tensor(self->tuned, storage, self->tuned->storages[storage].dtype);
    return self->memory.marks[storage].data && tensor && !tensor->tolerance.given &&
           tensor->tensor.dtype == self->tuned->storages[storage].dtype;
}

// Takes the elements that are marked now. Unless `all`, only touched chunks hold any.
static void list_elements(Comparer *self, bool all) {
    for (int storage = 0; storage < self->tuned->storage_count; storage++) {
        const HostStorage *host = &self->memory.host.storages[storage];
        Elements *elements = &self->elements[storage];
        *elements = (Elements){0};
        size_t size = (size_t)dtype_bytes(ideal_memory_dtype(&self->memory, storage));
        size_t count = is_compared(self, storage) ? host->bytes / size : 0,
               per_chunk = HOST_CHUNK_BYTES / size;
        for (size_t first = 0; first < count; first += per_chunk) {
            if (!all && !host_storage_is_touched(host, first / per_chunk))
                continue;
            // Past the limit, the end of each chunk still shows a ragged edge.
            size_t end = first + per_chunk < count ? first + per_chunk : count;
            for (size_t i = elements->indices.count < MOST_ELEMENTS ? first : end - 1; i < end; i++)
                if (is_marked(self, storage, i))
                    LIST_PUSH(&self->arena, &elements->indices, i);
        }
        elements->allowed = ARENA_ARRAY(&self->arena, double, elements->indices.count);
    }
}

static double value_at(const Comparer *self, int storage, uint64_t index) {
    DType dtype = ideal_memory_dtype(&self->memory, storage);
    return dtype_to_double(dtype, element_get(self->memory.host.views[storage].data, dtype, index));
}

// Which elements each side writes is for the quick check to judge.
static void take_values(Comparer *self, int side) {
    for (int storage = 0; storage < self->tuned->storage_count; storage++) {
        Elements *elements = &self->elements[storage];
        elements->values[side] = ARENA_ARRAY(&self->arena, double, elements->indices.count);
        for (int i = 0; i < elements->indices.count; i++) {
            if (is_marked(self, storage, elements->indices.items[i]))
                elements->values[side][i] = value_at(self, storage, elements->indices.items[i]);
            else
                elements->allowed[i] = INFINITY;
        }
    }
}

// An element that is updated atomically is complete only once all its writers have run.
static bool run_candidate_closed(Comparer *self, ProgramList order, Error *error) {
    order.count =
        order.count < self->effort.fewest_programs ? order.count : self->effort.fewest_programs;
    InterpreterLaunch launch = launch_of(self, CANDIDATE, 0, 0, &order);
    TRY(interpreter_mark_writes(&launch, error));
    list_elements(self, true);
    return find_writers(self, CANDIDATE, &self->programs[CANDIDATE], error) &&
           run(self, CANDIDATE, 0, error);
}

static bool run_both(Comparer *self, Error *error) {
    const IdealKernel *candidate = &self->kernels[CANDIDATE],
                      *reference = &self->kernels[REFERENCE];
    int64_t count = ideal_kernel_programs(candidate, 0);
    bool waits = interpreter_programs_wait(candidate->steps[0].original) ||
                 interpreter_programs_wait(reference->steps[0].original);
    bool runs_whole = waits || candidate->step_count > 1 || reference->step_count > 1;
    self->programs[CANDIDATE] = self->programs[REFERENCE] = (ProgramList){0};
    if (!runs_whole && candidate->has_atomics) {
        TRY(run_candidate_closed(self, shuffled(self, NULL, count), error));
    } else {
        TRY(runs_whole
                ? (waits || check_size_of_steps(self, error)) && run(self, CANDIDATE, 0, error)
                : run_sample(self, CANDIDATE, shuffled(self, NULL, count),
                             self->effort.fewest_programs, error));
        list_elements(self, false);
    }
    take_values(self, CANDIDATE);

    bool whole = runs_whole || self->programs[CANDIDATE].count == count;
    ProgramList writers = {0};
    TRY(whole || (ideal_memory_reset(&self->memory, true, error) &&
                  find_writers(self, REFERENCE, &writers, error)));
    TRY(ideal_memory_reset(&self->memory, false, error));
    self->programs[REFERENCE] = writers;
    TRY(whole || reference->has_atomics
            ? run(self, REFERENCE, 0, error)
            : run_sample(self, REFERENCE, shuffled(self, writers.items, writers.count),
                         self->programs[CANDIDATE].count, error));
    take_values(self, REFERENCE);
    return true;
}

// ---- Comparing

static double distance(double left, double right) {
    if (left == right || (isnan(left) && isnan(right)))
        return 0;
    return isfinite(left) && isfinite(right) ? fabs(left - right) : INFINITY;
}

static void allow_tolerance(Comparer *self, int storage) {
    Elements *elements = &self->elements[storage];
    const double *expected = elements->values[REFERENCE];
    DType dtype = ideal_memory_dtype(&self->memory, storage);
    double sum = 0, finite = 0;
    for (int i = 0; i < elements->indices.count; i++) {
        bool counts = isfinite(expected[i]) && isfinite(elements->allowed[i]);
        sum += counts ? fabs(expected[i]) : 0;
        finite += counts;
    }
    // A storage that could not be widened is still rounded.
    double share = fmax(TOLERANCE, ldexp(1, -dtype_mantissa_bits(dtype)));
    for (int i = 0; dtype_is_float(dtype) && i < elements->indices.count; i++)
        if (isfinite(expected[i]))
            elements->allowed[i] += share * (fabs(expected[i]) + sum / fmax(finite, 1));
}

static bool allow_spread(Comparer *self, int side, int seed, Error *error) {
    TRY(ideal_memory_reset(&self->memory, false, error) && run(self, side, seed, error));
    for (int storage = 0; storage < self->tuned->storage_count; storage++) {
        Elements *elements = &self->elements[storage];
        for (int i = 0; i < elements->indices.count; i++)
            if (isfinite(elements->allowed[i]))
                elements->allowed[i] = fmax(
                    elements->allowed[i],
                    SPREAD_FACTOR * distance(value_at(self, storage, elements->indices.items[i]),
                                             elements->values[side][i]));
    }
    return true;
}

// NULL if they agree.
static const char *describe_difference(Comparer *self) {
    for (int storage = 0; storage < self->tuned->storage_count; storage++) {
        const Elements *elements = &self->elements[storage];
        int worst = 0, differing = 0, compared = 0;
        double largest = 0;
        for (int i = 0; i < elements->indices.count; i++) {
            double apart = distance(elements->values[CANDIDATE][i], elements->values[REFERENCE][i]);
            compared += isfinite(elements->allowed[i]);
            if (apart <= elements->allowed[i])
                continue;
            differing++;
            worst = apart > largest ? i : worst;
            largest = fmax(largest, apart);
        }
        if (differing)
            return arena_format(
                &self->arena, "%d of %d elements compared; the worst: %s is %.7g, expected %.7g",
                differing, compared,
                element_describe(&self->arena, self->tuned, storage,
                                 self->tuned->storages[storage].dtype,
                                 elements->indices.items[worst]),
                elements->values[CANDIDATE][worst], elements->values[REFERENCE][worst]);
    }
    return NULL;
}

static Verdict verdict_on(const Comparer *self, Arguments reference_config,
                          const char *difference) {
    const SourceCheck *check = self->check;
    Arena *arena = check->arena;
    const char *inputs = self->tuned->redrawn ? ", on inputs of one sign each," : "";
    if (self->tuned->spec->reference.kind != REFERENCE_DEFAULT || check->task->source_differs)
        return (Verdict){
            STATUS_WRONG, "differs in ideal arithmetic",
            arena_format(arena,
                         "with all rounding switched off%s it differs from the reference in %s",
                         inputs, difference)};
    return (Verdict){
        STATUS_DISPUTED, "configs disagree",
        arena_format(arena,
                     "with all rounding switched off%s %s and %s compute different things (%s); "
                     "name the right one under \"reference\" in the spec",
                     inputs, literals_format(arena, check->config),
                     literals_format(arena, reference_config), difference)};
}

// Whether an external reference is clearly nearer to the other config, in one storage. Its own
// rounding may hide the difference in each element, but does not follow it over many.
static bool is_refuted(const Elements *elements, const ReferenceDataStorage *external) {
    double apart = 0, along = 0, off = 0, size = 0, count = 0, scatter = 0;
    double unit =
        dtype_is_float(external->dtype) ? ldexp(1, -dtype_mantissa_bits(external->dtype)) : 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < elements->indices.count; i++) {
            double base = elements->values[REFERENCE][i],
                   change = elements->values[CANDIDATE][i] - base;
            double error =
                dtype_to_double(external->dtype, element_get(external->values, external->dtype,
                                                             elements->indices.items[i])) -
                base;
            if (!isfinite(elements->allowed[i] + change + error))
                continue;
            if (pass) {
                double rest = pow(error - along / apart * change, 2) + pow(unit * base, 2);
                scatter += rest * change * change;
                off += rest;
                continue;
            }
            apart += change * change;
            along += change * error;
            size += base * base;
            count++;
        }
        if (!(apart > size * MATERIAL_DIFFERENCE * MATERIAL_DIFFERENCE))
            return false;
    }
    // 0 at the reference config, and 1 at the candidate.
    double position = along / apart;
    double doubt = STANDARD_ERRORS * fmax(sqrt(scatter) / apart, sqrt(off / count / apart));
    return position + doubt < 0.5;
}

static bool ask_external(Comparer *self, Arguments config, const char *difference, Error *error) {
    SourceCheck *check = self->check;
    Mapping mapping = {0};
    ReferenceData external;
    bool mapped = reference_data_map(check->task->external, &mapping, &external, error);
    bool refuted = false;
    for (int i = 0; mapped && i < external.storage_count; i++)
        refuted |=
            external.storages[i].written && is_refuted(&self->elements[i], &external.storages[i]);
    mapping_close(&mapping);
    const char *other = literals_format(check->arena, config);
    if (refuted)
        check->verdict = (Verdict){STATUS_WRONG, "differs in ideal arithmetic",
                                   arena_format(check->arena,
                                                "with all rounding switched off it differs from "
                                                "%s, which the reference bears out, in %s",
                                                other, difference)};
    return mapped;
}

static bool compare(Comparer *self, Arguments reference_config, Error *error) {
    IdealKernel *kernels[] = {&self->kernels[CANDIDATE], &self->kernels[REFERENCE]};
    ideal_memory_close(&self->memory);
    TRY(ideal_memory_open(&self->memory, self->tuned, kernels, SIDES, error));
    bool any_compared = false;
    for (int i = 0; i < self->tuned->storage_count; i++)
        any_compared |= is_compared(self, i);
    if (!any_compared)
        return true;
    TRY(run_both(self, error));
    for (int i = 0; i < self->tuned->storage_count; i++)
        allow_tolerance(self, i);
    const char *difference = describe_difference(self);
    for (int run = 0; difference && run < SIDES * PERTURBED_RUNS; run++) {
        TRY(allow_spread(self, run % SIDES, run + 1, error));
        difference = describe_difference(self);
    }
    if (difference && self->check->task->external)
        return ask_external(self, reference_config, difference, error);
    if (difference)
        self->check->verdict = verdict_on(self, reference_config, difference);
    return true;
}

static Hash hash_kernel(Arena *arena, const IdealKernel *kernel) {
    Hash hash = {0};
    for (const IdealStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++) {
        Text text = {.arena = arena};
        ir_print(step->original, &text);
        hash = hash_combine(hash_string(hash, text_string(&text)),
                            binding_hash_arguments(step->binding));
        hash = hash_bytes(hash, step->binding->grid, sizeof step->binding->grid);
    }
    return hash;
}

static bool has_same_storages(const Case *left, const Case *right) {
    TRY(left->storage_count == right->storage_count);
    for (int i = 0; i < left->storage_count; i++)
        TRY(left->storages[i].bytes == right->storages[i].bytes &&
            left->storages[i].dtype == right->storages[i].dtype);
    return true;
}

static bool open_and_compare(Comparer *self, const char *reference_config, Error *error) {
    const SourceCheck *check = self->check;
    const Task *task = check->task;
    Arena *arena = &self->arena;
    IdealKernel *candidate = &self->kernels[CANDIDATE], *reference = &self->kernels[REFERENCE];
    Arguments config;
    TRY(config_decode(arena, reference_config, &config, error));
    TRY(ideal_kernel_open(candidate, arena, check->compiler, check->tuned, &task->target,
                          check->config, error));
    TRY(ideal_kernel_open(reference, arena, check->compiler, self->tuned, &task->target, config,
                          error));
    if (hash_equal(hash_kernel(arena, candidate), hash_kernel(arena, reference)))
        return true;
    if (!has_same_storages(check->tuned, self->tuned))
        return fail(error, ERROR_INPUT, "the two specs lay out their tensors differently");
    if (candidate->follows_order || reference->follows_order)
        return fail(error, ERROR_INPUT, "its results follow the order of its atomics");
    self->elements = ARENA_ARRAY(arena, Elements, self->tuned->storage_count);
    TRY(compare(self, config, error));
    // The signs that the device's second distribution does not have.
    Redraw mirrored = {.first_sign = 1};
    if (!task->exhaustive || task->external || check->verdict.reason ||
        !case_can_redraw(self->tuned, mirrored))
        return true;
    case_redraw(self->tuned, mirrored);
    return compare(self, config, error);
}

bool ideal_check(SourceCheck *check, Error *error) {
    const Task *task = check->task;
    if (!task->reference_config || check->tuned->spec->compiler == COMPILER_NVRTC)
        return true;
    Comparer self = {.check = check, .effort = task->exhaustive ? EXHAUSTIVE : BRIEF};
    Spec *spec = spec_decode(task->reference_spec, error);
    self.tuned = spec ? case_create(spec, 0, error) : NULL;
    bool compared = self.tuned && open_and_compare(&self, task->reference_config, error);
    // The config that gave the bounds may have the same fault. The other need not even compile.
    Error ignored;
    if (compared && task->other_config && !check->verdict.reason)
        (void)open_and_compare(&self, task->other_config, &ignored);
    if (!compared && error->kind == ERROR_TIMEOUT)
        error_set_cause(error, task->exhaustive
                                   ? "the case is too large; check a smaller shape too"
                                   : "the case is too large; `strop check` takes longer over it");
    ideal_memory_close(&self.memory);
    case_destroy(self.tuned);
    if (spec)
        spec_destroy(spec);
    arena_release(&self.arena);
    return compared;
}
