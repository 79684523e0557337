// Decides whether a case's earlier run still holds, from the run alone: no cache, and no launch.
//
// It holds if the case has the same *fingerprint*, and its winner still builds to the binary that
// was verified. The fingerprint covers the inputs, the reference, the space, how it is searched and
// timed, and what each config lowers to. So it follows imports and ignores comments and the other
// kernels of a file. It leaves out which strop this is, since no two builds of strop are the same
// executable: a compiler that has changed shows in the winner's binary.
#include "base/random.h"
#include "builder/compilers/cubin.h"
#include "tuner/coordinator/coordinator.h"

#include <string.h>

// Of a larger space only a sample is lowered, and then any edit to the kernel's file counts.
enum { MAX_AUDITED_POINTS = 256 };

// The order of the configs must not matter.
static void add_to(Hash *sum, Hash hash) {
    *sum = (Hash){sum->low + hash.low, sum->high + hash.high};
}

static Hash hash_config(Arguments config) {
    Arena arena = {0};
    Hash sum = {0};
    for (const Argument *item = config.items; item < config.items + config.count; item++)
        add_to(&sum, hash_string(hash_string((Hash){0}, item->name), literal_format(&arena, item)));
    arena_release(&arena);
    return sum;
}

static Hash hash_space(const Points *points) {
    const Space *space = points->space;
    Hash hash =
        hash_bytes((Hash){0}, points->indices,
                   (size_t)points->count * (size_t)space->tunable_count * sizeof(ValueIndex));
    for (int i = 0; i < space->tunable_count; i++)
        for (int j = 0; j < space->tunables[i].value_count; j++)
            hash = hash_combine(hash, hash_config((Arguments){&space->tunables[i].values[j], 1}));
    return hash;
}

void audit_begin(CaseTuning *tuning) {
    Audit *audit = &tuning->audit;
    const Points *points = &tuning->points;
    const Spec *spec = tuning->tuned->spec;
    bool sampled = points->count > MAX_AUDITED_POINTS;
    Random random = {0};
    for (int i = 0; i < points->count && i < MAX_AUDITED_POINTS; i++)
        LIST_PUSH(&tuning->arena, &audit->configs,
                  points_config(points, sampled ? random_below(&random, points->count) : i,
                                &tuning->arena));
    if (sampled)
        audit->sum = hash_combine(hash_space(points), spec_hash_sources(spec));
    if (spec->reference.kind == REFERENCE_CONFIG)
        LIST_PUSH(&tuning->arena, &audit->configs, tuning->tuned->reference_config);
}

static Hash fingerprint_of(const CaseTuning *tuning) {
    const TuneOptions *options = &tuning->coordinator->options;
    double choices[] = {options->runner.warm_cache + 2 * options->runner.graph,
                        options->search_given ? (int)options->search.kind : -1,
                        options->search.budget_points,
                        options->search.budget_seconds,
                        options->rounds,
                        options->max_variants};
    Hash hash = hash_bytes(hash_combine(tuning->key, tuning->audit.sum), choices, sizeof choices);
    // The order of the space then decides the bits.
    return options->deterministic ? hash_combine(hash, hash_space(&tuning->points)) : hash;
}

static Candidate *add_candidate(CaseTuning *tuning, Arguments config) {
    return arena_copy(&tuning->arena, &(Candidate){.config = config}, sizeof(Candidate));
}

// NULL unless the earlier run has the same fingerprint.
static Candidate *recall_winner(CaseTuning *tuning, Hash fingerprint) {
    const json_t *recorded = run_winning_config(tuning->earlier);
    Hash before;
    Arguments config;
    Error ignored;
    if (tuning->coordinator->options.fresh || !recorded ||
        !hash_parse(tuning->earlier->fingerprint, &before) || !hash_equal(before, fingerprint) ||
        !literals_from_json(&tuning->arena, recorded, &config, &ignored))
        return NULL;
    tuning->coordinator->progress.candidates++;
    return add_candidate(tuning, config);
}

Candidate *audit_next(CaseTuning *tuning) {
    Audit *audit = &tuning->audit;
    if (audit->started < audit->configs.count)
        return add_candidate(tuning, audit->configs.items[audit->started++]);
    if (tuning->builds.jobs || tuning->proposed_all)
        return NULL;
    QueuedCase *queued = &tuning->coordinator->queue.items[tuning->number];
    queued->fingerprint = fingerprint_of(tuning);
    tuning->proposed_all = true;
    return audit->winner = recall_winner(tuning, queued->fingerprint);
}

bool audit_take_lowering(CaseTuning *tuning, const Candidate *candidate,
                         const WorkerAnswer *answer) {
    if (candidate == tuning->audit.winner)
        return true;
    // An error's text has paths and line numbers in it.
    Hash hash = hash_integer(hash_config(candidate->config), answer->error.kind);
    double work[] = {answer->flops, answer->bytes};
    if (!answer->error.kind)
        hash = hash_bytes(hash_combine(hash_combine(hash, answer->build), answer->launch), work,
                          sizeof work);
    add_to(&tuning->audit.sum, hash);
    return false;
}

Run *audit_conclude(const CaseTuning *tuning) {
    const Evaluation *evaluation = tuning->audit.winner ? tuning->audit.winner->evaluation : NULL;
    if (tuning->failure || !evaluation || !evaluation_is_ok(evaluation))
        return NULL;
    Arena arena = {0};
    const char *verified = tuning->earlier->winner->binary_hash;
    bool same =
        verified && strcmp(cubin_binary_hash(&arena, &evaluation->build->image), verified) == 0;
    arena_release(&arena);
    if (!same)
        return NULL;
    Run *run = run_keep(tuning->earlier, tuning->run);
    record_place(tuning, run);
    return run;
}
