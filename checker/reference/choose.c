// Configs are tried in the order given, except that one whose arithmetic is clearly more precise
// goes first: its bound will serve the whole case. The first program's time then decides between
// interpreting the whole grid and a plain build on the device.
#include "checker/reference/choose.h"

#include "checker/order/order.h"
#include "checker/races/races.h"
#include "checker/reference/kernel.h"
#include "checker/reference/spread.h"
#include "checker/reference/uninterpreted.h"

#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_ARITHMETICS = 8,      // that are compared for precision
    CLEARLY_LOOSER = 2,       // the factor between bounds that changes the choice
    FIRST_PROBE_SECONDS = 2,  // doubles with each config that passes it
    COMPILE_SECONDS = 120,    // for lowering, and for a plain build
    MIN_PROGRAM_SECONDS = 10, // see `program_timeout`
    ESTIMATE_SLACK = 10,      // how far off an estimate from one program may be
    MAX_FAILED_BUILDS = 3,
    FETCHED_BYTES_PER_SECOND = 32 << 20, // of the interpreting budget
};

typedef struct {
    bool excluded;
    int passed_deadlines;
    Hash arithmetic;
    int largest_tile;
} ConfigState;

typedef struct {
    Arena arena;
    const Task *task;
    Progress *progress;
    ReferenceContext context;
    ConfigState *states; // per config
    double probe_seconds;
    int tile_limit; // a plain build has failed at this size
    int failed_builds;
    bool has_external; // C, Python or files give the values, so only bounds are wanted
    bool any_lowered;
    const char *refusal; // the front end's first error
    Error *error;        // of the whole task, once its kind is set
} Chooser;

// The longest wait for one program of the interpreter, which is far slower than a launch.
static double program_timeout(const Task *task) {
    return fmax(MIN_PROGRAM_SECONDS, ESTIMATE_SLACK * task->timeout);
}

// Core-seconds of interpreting, past which a case is large.
static double interpreting_budget(void) {
    const char *text = getenv("STROP_INTERPRET_SECONDS");
    return text && *text ? strtod(text, NULL) : 1;
}

static double bytes_in_program(const Case *tuned) {
    double bytes = 0;
    for (int i = 0; i < tuned->storage_count; i++)
        if (case_is_programs(tuned, i))
            bytes += (double)tuned->storages[i].bytes;
    return bytes;
}

// A running program hands over its tensors on one core, while the others wait.
static double fetching_seconds(const Chooser *chooser) {
    bool is_on_gpu = chooser->task->target.kind == TARGET_CUDA;
    return is_on_gpu ? bytes_in_program(chooser->context.tuned) / FETCHED_BYTES_PER_SECOND : 0;
}

static void note_failure(Chooser *chooser, int config, const Error *error) {
    if (error->kind == ERROR_INPUT || error->kind == ERROR_MISSING || error->kind == ERROR_SYSTEM) {
        *chooser->error = *error;
        return;
    }
    task_reply_send(&(TaskReply){.kind = TASK_CONFIG_FAILED, .config = config, .error = *error});
    ConfigState *state = &chooser->states[config];
    if (error->kind == ERROR_TIMEOUT) {
        state->passed_deadlines++;
        chooser->probe_seconds *= 2;
    } else {
        state->excluded = true;
    }
}

static void lower_configs(Chooser *chooser) {
    const Task *task = chooser->task;
    for (int i = 0; i < task->config_count && !chooser->error->kind; i++) {
        chooser->states[i].excluded = !task->configs[i];
        if (!task->configs[i])
            continue;
        progress_set(chooser->progress, i, COMPILE_SECONDS);
        ReferenceKernel kernel;
        Error error;
        bool lowered = reference_kernel_open(&kernel, &chooser->context, task->configs[i], &error);
        chooser->any_lowered |= lowered;
        if (!lowered && error.kind == ERROR_COMPILE && !chooser->refusal)
            chooser->refusal = arena_string(&chooser->arena, error.message);
        if (lowered)
            chooser->states[i] =
                (ConfigState){.arithmetic = kernel.arithmetic, .largest_tile = kernel.largest_tile};
        else
            note_failure(chooser, i, &error);
        reference_kernel_close(&kernel);
    }
}

// Lower is tried sooner.
static int64_t rank_of(const Chooser *chooser, int config) {
    const ConfigState *state = &chooser->states[config];
    bool too_large = state->largest_tile >= chooser->tile_limit;
    return ((int64_t)state->passed_deadlines * 2 + too_large) * INT_MAX + config;
}

// The best config whose arithmetic is not among `seen`; -1 if there is none.
static int next_config(const Chooser *chooser, const Hash *seen, int seen_count) {
    int best = -1;
    for (int i = 0; i < chooser->task->config_count; i++) {
        bool excluded = chooser->states[i].excluded;
        for (int j = 0; j < seen_count; j++)
            excluded |= hash_equal(seen[j], chooser->states[i].arithmetic);
        if (!excluded && (best < 0 || rank_of(chooser, i) < rank_of(chooser, best)))
            best = i;
    }
    return best;
}

// A probe tells which arithmetic is more precise, and how long the whole grid would take. Without
// atomics, a large case needs that only if its plain build fails.
static bool needs_probe(const Chooser *chooser, int config, const ReferenceKernel *kernel) {
    return !chooser->context.is_large || !kernel->has_bounds || kernel->runs_whole ||
           kernel->has_atomics || chooser->task->interpret_all || chooser->failed_builds ||
           next_config(chooser, &chooser->states[config].arithmetic, 1) >= 0;
}

static bool probe_config(Chooser *chooser, int config, ReferenceKernel *kernel, Error *error) {
    progress_set(chooser->progress, config, COMPILE_SECONDS + 4 * chooser->probe_seconds);
    TRY(reference_kernel_open(kernel, &chooser->context, chooser->task->configs[config], error));
    TRY(reference_kernel_prepare(kernel, !chooser->has_external, error));
    return !kernel->interpretable || !needs_probe(chooser, config, kernel) ||
           reference_kernel_probe(kernel, chooser->probe_seconds, error);
}

// Returns the config with the tightest bounds, or -1, and leaves its kernel open in `*best`.
static int most_precise(Chooser *chooser, ReferenceKernel **best) {
    Hash seen[MAX_ARITHMETICS];
    int seen_count = 0, chosen = -1;
    while (seen_count < MAX_ARITHMETICS && !chooser->error->kind &&
           chooser->probe_seconds <= program_timeout(chooser->task)) {
        int config = next_config(chooser, seen, seen_count);
        if (config < 0 || (chosen >= 0 && chooser->states[config].passed_deadlines))
            break;
        ReferenceKernel *kernel = ARENA_NEW(&chooser->arena, ReferenceKernel);
        Error error;
        if (!probe_config(chooser, config, kernel, &error)) {
            note_failure(chooser, config, &error);
        } else {
            seen[seen_count++] = chooser->states[config].arithmetic;
            if (chosen < 0 || (kernel->has_bounds && kernel->program_count > 0 &&
                               kernel->looseness * CLEARLY_LOOSER < (*best)->looseness)) {
                ReferenceKernel *previous = *best;
                *best = kernel;
                kernel = previous;
                chosen = config;
            }
        }
        if (kernel)
            reference_kernel_close(kernel);
    }
    return chosen;
}

typedef enum { ATTEMPT_DONE, ATTEMPT_FAILED, ATTEMPT_TOO_LARGE } Attempt;

static bool smaller_config_remains(const Chooser *chooser) {
    int next = next_config(chooser, NULL, 0);
    return next >= 0 && chooser->states[next].largest_tile < chooser->tile_limit;
}

static bool any_step(const ReferenceKernel *kernel, bool (*holds)(const IrFunction *function)) {
    for (int i = 0; i < kernel->step_count; i++)
        if (holds(kernel->steps[i].function))
            return true;
    return false;
}

static bool find_groups(const Chooser *chooser, int config, ReferenceKernel *kernel,
                        ReferenceData *reference_data, Text *notes, Error *error) {
    if (reference_data->kind != REFERENCE_DATA_INTERPRETED ||
        !any_step(kernel, interpreter_writes_follow_atomics))
        return true;
    const ReferenceContext *context = &chooser->context;
    double seconds = program_timeout(chooser->task) + ESTIMATE_SLACK * kernel->total_seconds;
    progress_set(chooser->progress, config, COMPILE_SECONDS + 4 * kernel->step_count * seconds);
    Arguments tunables;
    TRY(config_decode(&kernel->arena, kernel->config, &tunables, error));
    InterpretedConfig interpreted;
    bool found = interpreted_open(&interpreted, context->tuned, context->compiler, context->target,
                                  tunables, error) &&
                 order_find_groups(&interpreted, seconds, reference_data, notes, error);
    interpreted_close(&interpreted);
    return found;
}

static Attempt compute_reference(Chooser *chooser, int config, ReferenceKernel *kernel,
                                 ReferenceData *reference_data, Error *error) {
    const Task *task = chooser->task;
    double seconds = program_timeout(task) + ESTIMATE_SLACK * kernel->total_seconds;
    progress_set(chooser->progress, config, COMPILE_SECONDS + 3 * seconds);
    bool can_build = kernel->has_bounds && task->target.kind != TARGET_INTERPRETER;
    // A perturbed run takes about half as long as one that derives bounds.
    double runs = kernel->seems_coarse ? 1 + PERTURBED_RUNS / 2.0 : 1;
    bool large = runs * kernel->total_seconds + fetching_seconds(chooser) > interpreting_budget() &&
                 !task->interpret_all && !any_step(kernel, interpreter_takes_slots);
    if (can_build && (large || !kernel->interpretable)) {
        bool built = false;
        bool made = reference_kernel_make_plain(kernel, seconds, reference_data, &built, error);
        if (built)
            return made ? ATTEMPT_DONE : ATTEMPT_FAILED;
        chooser->tile_limit = kernel->largest_tile;
        bool is_unprobed = kernel->interpretable && !needs_probe(chooser, config, kernel);
        if ((++chooser->failed_builds < MAX_FAILED_BUILDS && smaller_config_remains(chooser)) ||
            is_unprobed)
            return ATTEMPT_TOO_LARGE;
    }
    if (!kernel->interpretable) {
        *reference_data = (ReferenceData){.unbounded = "the interpreter cannot run this kernel"};
        return ATTEMPT_DONE;
    }
    if (!reference_kernel_interpret(kernel, seconds, reference_data, error))
        return ATTEMPT_FAILED;
    progress_set(chooser->progress, config, PERTURBED_RUNS * seconds);
    // A failure leaves the derived bounds.
    bool measured = reference_kernel_measure(kernel, seconds, reference_data, error);
    return measured || error->kind != ERROR_SYSTEM ? ATTEMPT_DONE : ATTEMPT_FAILED;
}

typedef struct {
    const Chooser *chooser;
    const ReferenceKernel *kernel;
    Arguments tunables;
    bool may_serve;
    Error error;
} Vetting;

// A config that the spec names is taken at its word, and so is one that has served before.
static void *vet(void *argument) {
    Vetting *vetting = argument;
    const ReferenceContext *context = &vetting->chooser->context;
    bool is_named = context->tuned->spec->reference.kind == REFERENCE_CONFIG &&
                    literals_equal(vetting->tunables, context->tuned->reference_config);
    vetting->may_serve = is_named || context->tuned->redrawn || !vetting->kernel->interpretable ||
                         races_refuse(context->tuned, vetting->chooser->task, context->compiler,
                                      vetting->kernel->config, &vetting->error);
    return NULL;
}

// A program waits for both, and a sample is soon over even if its config races.
static Attempt vet_and_compute(Chooser *chooser, int config, ReferenceKernel *kernel,
                               ReferenceData *reference_data, Error *error) {
    Vetting vetting = {.chooser = chooser, .kernel = kernel};
    if (!config_decode(&kernel->arena, kernel->config, &vetting.tunables, error))
        return ATTEMPT_FAILED;
    progress_set(chooser->progress, config, COMPILE_SECONDS);
    pthread_t thread;
    bool at_once = chooser->context.is_large && kernel->has_bounds && !kernel->runs_whole &&
                   pthread_create(&thread, NULL, vet, &vetting) == 0;
    if (!at_once)
        vet(&vetting);
    Attempt attempt = at_once || vetting.may_serve
                          ? compute_reference(chooser, config, kernel, reference_data, error)
                          : ATTEMPT_FAILED;
    if (at_once)
        pthread_join(thread, NULL);
    if (!vetting.may_serve)
        *error = vetting.error;
    return vetting.may_serve ? attempt : ATTEMPT_FAILED;
}

static bool choose(Chooser *chooser, TaskReply *done) {
    lower_configs(chooser);
    const Case *tuned = chooser->context.tuned;
    if (spec_uses(tuned->spec, COMPILER_TRITON) && chooser->refusal && !chooser->any_lowered &&
        !chooser->error->kind)
        return reference_data_uninterpreted(tuned, chooser->task,
                                            arena_format(&chooser->arena,
                                                         "strop cannot interpret the kernel: %s",
                                                         chooser->refusal),
                                            done, chooser->error);
    bool saved = false;
    while (!saved) {
        ReferenceKernel *kernel = NULL;
        int config = most_precise(chooser, &kernel);
        if (config < 0)
            break;
        ReferenceData reference_data;
        Error error;
        Attempt attempt = vet_and_compute(chooser, config, kernel, &reference_data, &error);
        Text notes = {.arena = &kernel->arena};
        if (attempt == ATTEMPT_DONE &&
            !find_groups(chooser, config, kernel, &reference_data, &notes, &error))
            attempt = ATTEMPT_FAILED;
        if (attempt == ATTEMPT_DONE && reference_data.kind == REFERENCE_DATA_PLAIN &&
            kernel->runs_whole && kernel->step_count == 1 && !chooser->has_external)
            text_append(&notes,
                        "the reference is a plain build, unchecked by the interpreter, since its "
                        "programs wait for each other\n");
        if (attempt == ATTEMPT_FAILED)
            note_failure(chooser, config, &error);
        progress_set(chooser->progress, RUNNING_NONE, 0);
        saved = attempt == ATTEMPT_DONE && !chooser->error->kind &&
                reference_data_save(&reference_data, chooser->task->output, chooser->error);
        if (saved && reference_data.kind != REFERENCE_DATA_NONE) {
            done->config = config;
            snprintf(done->order_notes, sizeof done->order_notes, "%s", text_string(&notes));
            done->plain = reference_data.kind == REFERENCE_DATA_PLAIN;
            done->uses = kernel->uses;
        }
        reference_kernel_close(kernel);
    }
    TRY(!chooser->error->kind);
    return saved || reference_data_save(&(ReferenceData){0}, chooser->task->output, chooser->error);
}

bool reference_data_from_configs(const Case *tuned, const Task *task, Progress *progress,
                                 TaskReply *done, Error *error) {
    if (tuned->spec->compiler == COMPILER_NVRTC)
        return reference_data_uninterpreted(tuned, task, "strop does not interpret CUDA kernels",
                                            done, error);
    ReferenceKind kind = tuned->spec->reference.kind;
    Chooser chooser = {.task = task,
                       .progress = progress,
                       .context = {.tuned = tuned,
                                   .target = &task->target,
                                   .compiler = compiler_create(),
                                   .is_for_program = bytes_in_program(tuned) > 0},
                       .probe_seconds =
                           task->config_count > 1 ? FIRST_PROBE_SECONDS : program_timeout(task),
                       .tile_limit = INT_MAX,
                       .has_external = kind != REFERENCE_DEFAULT && kind != REFERENCE_CONFIG,
                       .error = error};
    chooser.context.is_large = fetching_seconds(&chooser) > interpreting_budget();
    error->kind = ERROR_NONE;
    chooser.states = ARENA_ARRAY(&chooser.arena, ConfigState, task->config_count);
    chooser.context.stale = ARENA_ARRAY(&chooser.arena, bool, tuned->storage_count);
    bool saved = host_memory_open(&chooser.context.memory, tuned, error) && choose(&chooser, done);
    host_memory_close(&chooser.context.memory);
    compiler_destroy(chooser.context.compiler);
    arena_release(&chooser.arena);
    return saved;
}
