#include "tuner/regression/bench.h"

#include "base/file.h"
#include "base/git.h"
#include "spec/origins.h"
#include "tuner/regression/bench_case.h"
#include "tuner/run_site.h"

enum { BASE, HEAD };
enum { UNTUNED_ATTEMPTS = 50 }; // configs tried for one that fits, when nothing names a winner

typedef LIST(BenchCase *) BenchCases;
typedef LIST(TimedPair) TimedPairs;
typedef LIST(BenchCandidate *) BenchCandidates;

struct Bench {
    Arena arena;
    BenchOptions options;
    Harness *harness; // NULL if nothing runs
    RunSite site;
    RunSite sides[2]; // the same, each with its own Triton
    BuildService builds;
    BenchCases cases[2];
    RunStore store;
    Runs runs[2];
    json_t *owned; // whatever else is released with the bench
};

Bench *bench_create(const BenchOptions *options, Error *error) {
    Harness *harness = NULL;
    if (!options->target && (harness = harness_start(&options->runner, error)) == NULL)
        return NULL;
    Arena arena = {0};
    Bench *bench = ARENA_NEW(&arena, Bench);
    *bench =
        (Bench){.arena = arena, .options = *options, .harness = harness, .owned = json_array()};
    bench->site.target = harness ? harness_target(harness) : options->target;
    bench->site.device = harness ? harness_device(harness) : NULL;
    bench->site.toolchain = build_toolchain(&bench->arena, bench->site.target);
    if (!build_service_open(&bench->builds, &bench->arena, options->builds, error)) {
        bench_destroy(bench);
        return NULL;
    }
    build_service_set_target(&bench->builds, bench->site.target, &bench->site.toolchain);
    options->say(arena_format(&bench->arena, "target %s: %s",
                              build_target_name(bench->site.target->kind),
                              run_device_name(&bench->arena, &bench->site)));
    return bench;
}

void bench_destroy(Bench *bench) {
    if (!bench)
        return;
    harness_stop(bench->harness);
    for (int side = BASE; side <= HEAD; side++)
        for (int i = 0; i < bench->cases[side].count; i++)
            case_destroy(bench->cases[side].items[i]->tuned);
    run_store_release(&bench->store);
    json_decref(bench->owned);
    const char *warning = build_service_close(&bench->builds);
    if (warning)
        bench->options.say(arena_format(&bench->arena, "strop: warning: %s", warning));
    Arena arena = bench->arena;
    arena_release(&arena);
}

Runs bench_base_runs(const Bench *bench) {
    return bench->runs[BASE];
}

Runs bench_head_runs(const Bench *bench) {
    return bench->runs[HEAD];
}

static json_t *own(Bench *bench, json_t *value) {
    json_array_append_new(bench->owned, value);
    return value;
}

// Choosing configs

static bool add_cases(Bench *bench, int side, const BenchSide *given, Error *error) {
    Arena *arena = &bench->arena;
    RunIndex winners = run_index_make(arena, given->winners, MATCH_CASE);
    HashMap listed = {0};
    RunSite *site = &bench->sides[side];
    *site = bench->site;
    site->toolchain.python = given->python;
    for (int i = 0; i < given->spec_count; i++) {
        const Spec *spec = given->specs[i];
        const char *commit =
            given->commit ? given->commit : git_commit(arena, path_folder(arena, spec->path));
        TRY(toolchain_include(arena, &site->toolchain, spec->compilers, site->target, error));
        for (int shape = 0; shape < spec->shape_count; shape++) {
            BenchCase *bench_case = ARENA_NEW(arena, BenchCase);
            bench_case->tuned = case_create(spec, shape, error);
            TRY(bench_case->tuned);
            bench_case->run =
                run_site_begin(site, &bench->store, bench_case->tuned, spec->name, commit);
            if (hash_map_find(&listed, bench_case->run->keys[MATCH_CASE])) { // a repeated shape
                case_destroy(bench_case->tuned);
                continue;
            }
            hash_map_put(arena, &listed, bench_case->run->keys[MATCH_CASE], bench_case);
            LIST_PUSH(arena, &bench->cases[side], bench_case);
            bench_case->site = site;
            bench_case->processes = own(bench, json_array());
            bench_case->source = bench_case_find_source(bench_case, &winners, true);
            bench_case->recorded = bench_case->source != NULL;
        }
    }
    return true;
}

// Gives the runs by case.
static bool tune_specs(Bench *bench, Spec *const *specs, int count, Runs incumbents, RunIndex *runs,
                       Error *error) {
    harness_rest(bench->harness);
    TuneOptions options = {.runner = bench->options.runner,
                           .builds = bench->options.builds,
                           .store = &bench->store,
                           .earlier_runs = incumbents};
    TuneOutcome outcome;
    TRY(tune(specs, count, &options, &outcome, error));
    *runs = run_index_make(&bench->arena, outcome.runs, MATCH_CASE);
    return true;
}

// Each case becomes a spec of its own, so that the other shapes are left alone.
static bool tune_cases(Bench *bench, BenchCases cases, Runs incumbents, RunIndex *runs,
                       Error *error) {
    Spec **specs = ARENA_ARRAY(&bench->arena, Spec *, cases.count);
    bool tuned = true;
    for (int i = 0; tuned && i < cases.count; i++) {
        specs[i] = spec_decode(case_encode(cases.items[i]->tuned, &bench->arena), error);
        if ((tuned = specs[i] != NULL))
            specs[i]->name = cases.items[i]->tuned->spec->name;
    }
    tuned = tuned && tune_specs(bench, specs, cases.count, incumbents, runs, error);
    for (int i = 0; i < cases.count; i++)
        spec_destroy(specs[i]);
    return tuned;
}

// The head starts from the base's winners, so that chance alone does not give it other ones.
static bool tune_unrecorded(Bench *bench, int side, Error *error) {
    BenchCases lacking = {0};
    for (int i = 0; i < bench->cases[side].count; i++)
        if (!bench->cases[side].items[i]->source)
            LIST_PUSH(&bench->arena, &lacking, bench->cases[side].items[i]);
    if (lacking.count == 0 || !bench->options.tunes || !bench->harness)
        return true;
    Runs incumbents = {0};
    for (int i = 0; i < bench->options.incumbents.count; i++)
        LIST_PUSH(&bench->arena, &incumbents, bench->options.incumbents.items[i]);
    for (int i = 0; side == HEAD && i < bench->cases[BASE].count; i++)
        if (bench->cases[BASE].items[i]->source)
            LIST_PUSH(&bench->arena, &incumbents, bench->cases[BASE].items[i]->source);
    bench->options.say(arena_format(&bench->arena, "tuning %d %s", lacking.count,
                                    lacking.count == 1 ? "case" : "cases"));
    RunIndex runs;
    TRY(tune_cases(bench, lacking, incumbents, &runs, error));
    for (int i = 0; i < lacking.count; i++)
        lacking.items[i]->source = bench_case_find_source(lacking.items[i], &runs, false);
    return true;
}

// Building

static BenchCandidate *add_candidate(Bench *bench, const Case *tuned, Arguments config,
                                     CompilerKind compiler) {
    BenchCandidate candidate = {.tuned = tuned, .config = config, .compiler = compiler};
    return arena_copy(&bench->arena, &candidate, sizeof candidate);
}

static bool build_candidates(Bench *bench, BenchCandidates candidates, Error *error) {
    bool built =
        candidates_build(candidates.items, candidates.count, &bench->arena, &bench->builds, error);
    for (int i = 0; i < candidates.count; i++)
        own(bench, candidates.items[i]->facts);
    return built;
}

// With the compiler that it won with, unless --compiler rules that out.
static BenchCandidate *add_winner(Bench *bench, const Case *tuned, const Run *run, Error *error) {
    const Spec *spec = tuned->spec;
    json_t *written = own(bench, json_copy(run_winning_config(run)));
    CompilerKind compiler = run_compiler_kind(run);
    bool open =
        !spec->overrides.compiler && compiler != COMPILER_NVRTC && spec->compiler != COMPILER_NVRTC;
    if (!open && !spec_uses(spec, compiler)) {
        compiler = spec->compiler;
        json_object_del(written, COMPILER_TUNABLE);
    }
    Arguments config;
    if (!literals_from_json(&bench->arena, written, &config, error))
        return NULL;
    return add_candidate(bench, tuned, config, compiler);
}

// A crash or a timeout says nothing of the config. Going on to the next would hide it, and could
// leave the two sides with different configs.
static bool needs_another_config(const BenchCandidate *candidate) {
    return !candidate || candidate->status == STATUS_PRUNED ||
           candidate->status == STATUS_COMPILE_ERROR;
}

// Adds the case's candidate for this attempt, if it has one: its winner, or else, where nothing
// runs, the next config of its space.
static bool choose_candidate(Bench *bench, BenchCase *bench_case, Points *points, int attempt,
                             BenchCandidates *chosen, Error *error) {
    const Case *tuned = bench_case->tuned;
    if (run_winning_config(bench_case->source)) {
        if (attempt > 0)
            return true;
        TRY(bench_case->candidate = add_winner(bench, tuned, bench_case->source, error));
        TRY(toolchain_include(&bench->arena, &bench_case->site->toolchain,
                              1U << bench_case->candidate->compiler, bench->site.target, error));
    } else {
        if (bench->harness || !needs_another_config(bench_case->candidate))
            return true;
        TRY(attempt > 0 || case_enumerate(bench_case->tuned, &bench->arena, points, error));
        if (attempt >= points->count)
            return true;
        Arguments config = points_config(points, attempt, &bench->arena);
        bench_case->candidate =
            add_candidate(bench, tuned, config, config_compiler(tuned->spec, config));
    }
    LIST_PUSH(&bench->arena, chosen, bench_case->candidate);
    return true;
}

// Both sides at once, to keep the workers busy.
static bool build_cases(Bench *bench, Error *error) {
    Points *points[] = {ARENA_ARRAY(&bench->arena, Points, bench->cases[BASE].count),
                        ARENA_ARRAY(&bench->arena, Points, bench->cases[HEAD].count)};
    for (int attempt = 0; attempt < UNTUNED_ATTEMPTS; attempt++) {
        BenchCandidates chosen = {0};
        for (int side = BASE; side <= HEAD; side++)
            for (int i = 0; i < bench->cases[side].count; i++)
                if (!choose_candidate(bench, bench->cases[side].items[i], &points[side][i], attempt,
                                      &chosen, error))
                    return side == BASE && fail_within(error, "the base");
        TRY(build_candidates(bench, chosen, error));
    }
    return true;
}

static void report_builds(Bench *bench) {
    Arena *arena = &bench->arena;
    const BuildTotals *totals = &bench->builds.totals;
    bench->options.say(
        arena_format(arena, "%d compiled (%d cached)", totals->compiled, totals->loaded));
    for (int i = 0; i < bench->cases[BASE].count; i++) {
        const BenchCandidate *base = bench->cases[BASE].items[i]->candidate;
        if (base && (base->status == STATUS_CRASH || base->status == STATUS_TIMEOUT))
            bench->options.say(arena_format(
                arena, "strop: warning: %s %s is not compared, as its base was not built: %s",
                base->tuned->spec->name, literals_format(arena, base->tuned->shape), base->reason));
    }
}

static void pair_cases(Bench *bench) {
    HashMap bases = {0};
    for (int i = 0; i < bench->cases[BASE].count; i++)
        hash_map_put(&bench->arena, &bases, bench->cases[BASE].items[i]->run->keys[MATCH_CASE],
                     bench->cases[BASE].items[i]);
    for (int i = 0; i < bench->cases[HEAD].count; i++) {
        BenchCase *head = bench->cases[HEAD].items[i];
        head->peer = hash_map_find(&bases, head->run->keys[MATCH_CASE]);
        if (!head->peer)
            continue;
        head->peer->peer = head;
        if (bench->options.inherits && !head->source && run_winning_config(head->peer->source)) {
            head->source = head->peer->source;
            head->recorded = true;
        }
    }
}

static bool prepare_side(Bench *bench, int side, const BenchSide *given, Error *error) {
    TRY(add_cases(bench, side, given, error));
    if (side == HEAD)
        pair_cases(bench);
    return tune_unrecorded(bench, side, error);
}

// Measuring

// Verifies each pair's head and the `others`, then times the pairs.
static bool time_pairs(Bench *bench, TimedPairs pairs, BenchCandidates others, Error *error) {
    Arena *arena = &bench->arena;
    for (int i = 0; i < pairs.count; i++)
        LIST_PUSH(arena, &others, pairs.items[i].sides[HEAD]);
    TRY(harness_verify(bench->harness, others.items, others.count, error));
    for (TimedPair *pair = pairs.items; pair < pairs.items + pairs.count; pair++)
        TRY(harness_share(bench->harness, pair->sides[HEAD], pair->sides[BASE],
                          !bench->options.allow_new_output, error));
    if (pairs.count > 0)
        bench->options.say(arena_format(arena, "timing %d %s in %d fresh processes", pairs.count,
                                        pairs.count == 1 ? "case" : "cases",
                                        bench->options.processes));
    for (int process = 0; process < bench->options.processes && pairs.count > 0; process++)
        TRY(harness_time(bench->harness, pairs.items, pairs.count, error));
    return true;
}

static bool measure(Bench *bench, Error *error) {
    Arena *arena = &bench->arena;
    TimedPairs pairs = {0};
    BenchCandidates others = {0};
    for (int i = 0; i < bench->cases[HEAD].count; i++) {
        const BenchCase *head = bench->cases[HEAD].items[i];
        const BenchCase *base =
            head->peer && candidate_is_sound(head->peer->candidate) ? head->peer : NULL;
        if (!candidate_is_sound(head->candidate))
            continue;
        if (base && candidates_identical(base->candidate, head->candidate)) {
            head->candidate->output_compared = true;
            LIST_PUSH(arena, &others, head->candidate);
            continue;
        }
        if (base)
            LIST_PUSH(arena, &others, base->candidate);
        LIST_PUSH(arena, &pairs,
                  (TimedPair){.sides = {base ? base->candidate : NULL, head->candidate},
                              .processes = {base ? base->processes : NULL, head->processes}});
    }
    return time_pairs(bench, pairs, others, error);
}

static bool read_counters(Bench *bench, Error *error) {
    harness_rest(bench->harness);
    for (int i = 0; i < bench->cases[HEAD].count; i++) {
        const BenchCase *bench_case = bench->cases[HEAD].items[i];
        if (!candidate_is_sound(bench_case->candidate))
            continue;
        json_t *counters = harness_count(bench->harness, bench_case->candidate, error);
        if (!counters && error->kind != ERROR_MISSING)
            return false;
        if (counters)
            run_set_counters(bench_case->run, own(bench, counters));
        else
            run_add_note(bench_case->run,
                         arena_format(&bench->arena, "no hardware counters: %s", error->message));
    }
    return true;
}

static void record_side(Bench *bench, int side) {
    for (int i = 0; i < bench->cases[side].count; i++) {
        BenchCase *bench_case = bench->cases[side].items[i];
        if (bench->harness && !bench_case->source) {
            bench->options.say(
                arena_format(&bench->arena, "left out, with no recorded winner: %s %s",
                             bench_case->tuned->spec->name,
                             literals_format(&bench->arena, bench_case->tuned->shape)));
            continue;
        }
        if (bench_case->candidate)
            run_site_set_compiler(bench_case->site, bench_case->run,
                                  bench_case->candidate->compiler);
        bench_case_record(bench_case, &bench->arena, bench->harness);
        const Spec *base = bench_case->peer ? bench_case->peer->tuned->spec : NULL;
        const char *edit =
            side == HEAD ? spec_find_edited_origin(bench_case->tuned->spec, base, &bench->arena)
                         : NULL;
        if (edit)
            run_set_outdated(bench_case->run, edit);
        LIST_PUSH(&bench->arena, &bench->runs[side], bench_case->run);
    }
}

bool bench_run(Bench *bench, const BenchSide *base, const BenchSide *head, Error *error) {
    if (base && !prepare_side(bench, BASE, base, error))
        return fail_within(error, "the base");
    TRY(prepare_side(bench, HEAD, head, error));
    TRY(build_cases(bench, error));
    report_builds(bench);
    TRY(!bench->harness || measure(bench, error));
    record_side(bench, BASE);
    record_side(bench, HEAD);
    return !bench->options.counters || read_counters(bench, error);
}

// Tuning again

static void note_retuned(const BenchCase *bench_case, Arguments config, double ratio) {
    if (ratio > 0)
        run_set_retuned(bench_case->run, config, ratio);
}

bool bench_retune(Bench *bench, const Run *const *runs, int count, Error *error) {
    Arena *arena = &bench->arena;
    BenchCases slower = {0};
    Runs incumbents = {0};
    for (int i = 0; i < bench->cases[HEAD].count; i++) {
        BenchCase *bench_case = bench->cases[HEAD].items[i];
        for (int j = 0; j < count && bench_case->recorded && bench_case->peer; j++) {
            // A tune with another compiler would say nothing of this one's config.
            if (runs[j] == bench_case->run &&
                spec_uses(bench_case->tuned->spec, bench_case->candidate->compiler)) {
                LIST_PUSH(arena, &slower, bench_case);
                LIST_PUSH(arena, &incumbents, bench_case->run);
            }
        }
    }
    if (slower.count == 0)
        return true;
    bench->options.say("tuning the slower cases again, to tell a stale config from slower code");
    RunIndex tuned;
    TRY(tune_cases(bench, slower, incumbents, &tuned, error));
    TimedPairs pairs = {0};
    BenchCases changed = {0};
    BenchCandidates winners = {0};
    for (int i = 0; i < slower.count; i++) {
        BenchCase *bench_case = slower.items[i];
        const Run *found = bench_case_find_source(bench_case, &tuned, true);
        if (!found || json_equal(run_winning_config(found), run_winning_config(bench_case->run))) {
            note_retuned(bench_case, bench_case->candidate->config,
                         bench_case_ratio(bench_case->peer->processes, bench_case->processes));
            continue;
        }
        BenchCandidate *winner = add_winner(bench, bench_case->tuned, found, error);
        TRY(winner);
        LIST_PUSH(arena, &changed, bench_case);
        LIST_PUSH(arena, &winners, winner);
    }
    TRY(build_candidates(bench, winners, error));
    for (int i = 0; i < winners.count; i++) {
        if (!candidate_is_sound(winners.items[i]))
            continue;
        changed.items[pairs.count] = changed.items[i];
        LIST_PUSH(arena, &pairs,
                  (TimedPair){.sides = {changed.items[i]->peer->candidate, winners.items[i]},
                              .processes = {own(bench, json_array()), own(bench, json_array())}});
    }
    TRY(time_pairs(bench, pairs, (BenchCandidates){0}, error));
    for (int i = 0; i < pairs.count; i++)
        note_retuned(
            changed.items[i], pairs.items[i].sides[HEAD]->config,
            bench_case_ratio(pairs.items[i].processes[BASE], pairs.items[i].processes[HEAD]));
    return true;
}
