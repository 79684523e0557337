#include "tuner/vary.h"

#include "checker/vary/shapes.h"
#include "runner/power.h"

#include <string.h>

enum { MAX_SHRINKING_ROUNDS = 24 };

typedef struct {
    const Sizes *sizes;
    const TuneOptions *options;
    Varied *varied;
    const char *first_refusal; // of a case that could not be verified at all
} Varier;

static void on_finished(void *context, Run *run, const TuneTimeline *timeline, const Error *error) {
    (void)run, (void)timeline;
    Varier *varier = context;
    if (error && !varier->first_refusal)
        varier->first_refusal = arena_string(varier->sizes->arena, error->message);
}

static void on_progress(void *context, const TuneProgress *progress) {
    const TuneObserver *outer = &((Varier *)context)->options->observer;
    if (outer->progressed)
        outer->progressed(outer->context, progress);
}

// A shape at which the reference fails, say, has no run.
static bool verify_shapes(Varier *varier, ArgumentsList shapes, ArgumentsList configs, Runs *runs,
                          Error *error) {
    *runs = (Runs){0};
    if (!shapes.count)
        return true;
    Spec *spec = case_vary(varier->sizes->tuned, shapes.items, shapes.count, configs.items,
                           configs.count, error);
    TRY(spec);
    TuneOptions options = *varier->options;
    options.observer = (TuneObserver){varier, .progressed = on_progress, .finished = on_finished};
    TuneOutcome outcome;
    bool tuned = tune(&spec, 1, &options, &outcome, error);
    spec_destroy(spec);
    varier->varied->stopped |= outcome.stopped;
    *runs = outcome.runs;
    return tuned || error->kind == ERROR_INPUT;
}

static Arguments literals_of(const Varier *varier, const json_t *object) {
    Arguments literals = {0};
    Error ignored;
    return literals_from_json(varier->sizes->arena, object, &literals, &ignored) ? literals
                                                                                 : (Arguments){0};
}

static Arguments shape_of(const Varier *varier, const Run *run) {
    Arguments own = literals_of(varier, run->shape), shape = varier->sizes->tuned->shape;
    for (int i = 0; i < varier->sizes->variables.count; i++) {
        int variable = varier->sizes->variables.items[i];
        shape = shape_with(varier->sizes->arena, shape, variable,
                           arguments_find(own, shape.items[variable].name)->integer);
    }
    return shape;
}

// A kernel may well refuse a shape when it is compiled, and a shape may leave nothing to compare.
static bool is_failure(Verdict verdict) {
    return verdict.status != STATUS_OK && verdict.status != STATUS_PRUNED &&
           verdict.status != STATUS_COMPILE_ERROR && strcmp(verdict.cause, CAUSE_VOID) != 0;
}

static const RunCandidate *first_failure(const Run *run, Status status) {
    for (int i = 0; i < run->candidates.count; i++) {
        Verdict verdict = run->candidates.items[i].verdict;
        if (is_failure(verdict) && (status == STATUS_OK || verdict.status == status))
            return &run->candidates.items[i];
    }
    return NULL;
}

static bool shrink(Varier *varier, VariedFailure *failure, Error *error) {
    const Sizes *sizes = varier->sizes;
    Status status = failure->candidate->verdict.status;
    // A dispute does not say which of the configs raised it.
    ArgumentsList configs = {0};
    const json_t *reference = failure->run->reference.config;
    if (status != STATUS_DISPUTED) {
        if (reference && !json_equal(reference, failure->candidate->config) &&
            sizes->tuned->spec->reference.kind != REFERENCE_CONFIG)
            LIST_PUSH(sizes->arena, &configs, literals_of(varier, reference));
        LIST_PUSH(sizes->arena, &configs, literals_of(varier, failure->candidate->config));
    }
    // Each try of a launch that hangs costs the whole deadline.
    bool shrank = status != STATUS_TIMEOUT;
    for (int round = 0; shrank && round < MAX_SHRINKING_ROUNDS && !varier->varied->stopped;
         round++) {
        Runs runs;
        TRY(verify_shapes(varier, shapes_below(sizes, shape_of(varier, failure->run)), configs,
                          &runs, error));
        shrank = false;
        for (int i = 0; !shrank && i < runs.count; i++) {
            const RunCandidate *candidate = first_failure(runs.items[i], status);
            shrank = candidate && !sizes_stale_index(sizes, shape_of(varier, runs.items[i]));
            if (shrank) {
                failure->run = runs.items[i];
                failure->candidate = candidate;
            }
        }
    }
    return true;
}

static void note_failures(const Varier *varier, Run *run) {
    Varied *varied = varier->varied;
    varied->failed++;
    for (Status status = STATUS_OK + 1; status < STATUS_COUNT; status++) {
        const RunCandidate *candidate = first_failure(run, status);
        int at = 0;
        while (at < varied->failures.count &&
               varied->failures.items[at].candidate->verdict.status != status)
            at++;
        if (candidate && at == varied->failures.count)
            LIST_PUSH(varier->sizes->arena, &varied->failures,
                      (VariedFailure){shape_of(varier, run), 0, run, candidate});
        if (candidate)
            varied->failures.items[at].shapes++;
    }
}

// NULL if the run says something about the kernel.
static const char *why_skipped(const Varier *varier, const Run *run) {
    if (first_failure(run, STATUS_OK)) {
        const char *index = sizes_stale_index(varier->sizes, shape_of(varier, run));
        return index ? arena_format(varier->sizes->arena,
                                    "it fails, but the indices in '%s' were made for other sizes",
                                    index)
                     : NULL;
    }
    for (int i = 0; i < run->candidates.count; i++)
        if (run->candidates.items[i].verdict.status == STATUS_OK)
            return NULL;
    return run->candidates.count ? run->candidates.items[0].verdict.cause : "there is no config";
}

bool vary(const Sizes *sizes, const TuneOptions *options, Varied *varied, Error *error) {
    Varier varier = {.sizes = sizes, .options = options, .varied = varied};
    *varied = (Varied){0};
    ArgumentsList shapes = shapes_to_try(sizes);
    Runs runs;
    TRY(verify_shapes(&varier, shapes, (ArgumentsList){0}, &runs, error));
    varied->first_skipped = varier.first_refusal;
    for (int i = 0; i < runs.count; i++) {
        const char *why = why_skipped(&varier, runs.items[i]);
        if (why && !varied->first_skipped)
            varied->first_skipped = arena_format(
                sizes->arena, "%s: %s", run_literals(sizes->arena, runs.items[i]->shape), why);
        varied->checked += !why;
        if (!why && first_failure(runs.items[i], STATUS_OK))
            note_failures(&varier, runs.items[i]);
    }
    varied->skipped = shapes.count - varied->checked;
    for (int i = 0; i < varied->failures.count; i++)
        TRY(shrink(&varier, &varied->failures.items[i], error));
    return true;
}
