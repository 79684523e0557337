#include "tuner/regression/bench.h"

#include "base/file.h"
#include "base/git.h"
#include "results/results.h"
#include "tuner/regression/bench_case.h"
#include "tuner/run_header.h"

enum { BASE, HEAD };
enum { UNTUNED_ATTEMPTS = 50 }; // configs tried for one that fits, when nothing names a winner

typedef LIST(Entry *) Entries;
typedef LIST(Bout) Bouts;
typedef LIST(Subject *) Subjects;

struct Bench {
    Arena arena;
    BenchOptions options;
    Rig *rig; // NULL if nothing runs
    RunSite site;
    Builder *builder;
    Entries entries[2];
    json_t *results[2];
    json_t *owned; // whatever else is released with the bench
};

Bench *bench_create(const BenchOptions *options, Error *error) {
    Rig *rig = NULL;
    if (!options->target && (rig = rig_start(&options->runner, error)) == NULL)
        return NULL;
    Arena arena = {0};
    Bench *bench = ARENA_NEW(&arena, Bench);
    *bench = (Bench){.arena = arena, .options = *options, .rig = rig, .owned = json_array()};
    bench->builder = builder_create();
    bench->site.target = rig ? rig_target(rig) : options->target;
    bench->site.device = rig ? rig_device(rig) : NULL;
    bench->site.toolchain = build_toolchain(&bench->arena, bench->site.target);
    for (int side = BASE; side <= HEAD; side++)
        bench->results[side] = json_pack("{s:i, s:[]}", "format", RESULTS_FORMAT, "runs");
    options->say(arena_format(&bench->arena, "target %s: %s",
                              build_target_name(bench->site.target->kind),
                              run_device_name(&bench->arena, &bench->site)));
    return bench;
}

void bench_destroy(Bench *bench) {
    if (!bench)
        return;
    rig_stop(bench->rig);
    for (int side = BASE; side <= HEAD; side++) {
        for (int i = 0; i < bench->entries[side].count; i++)
            case_destroy(bench->entries[side].items[i]->tuned);
        json_decref(bench->results[side]);
    }
    json_decref(bench->owned);
    builder_destroy(bench->builder);
    Arena arena = bench->arena;
    arena_release(&arena);
}

json_t *bench_base_results(const Bench *bench) {
    return bench->results[BASE];
}

json_t *bench_head_results(const Bench *bench) {
    return bench->results[HEAD];
}

static json_t *own(Bench *bench, json_t *value) {
    json_array_append_new(bench->owned, value);
    return value;
}

// Choosing configs

static bool add_entries(Bench *bench, int side, const BenchSide *given, Error *error) {
    Arena *arena = &bench->arena;
    for (int i = 0; i < given->spec_count; i++) {
        const Spec *spec = given->specs[i];
        const char *commit =
            given->commit ? given->commit : git_commit(arena, path_folder(arena, spec->path));
        TRY(toolchain_include(arena, &bench->site.toolchain, spec->compilers, bench->site.target,
                              error));
        for (int shape = 0; shape < spec->shape_count; shape++) {
            Entry *entry = ARENA_NEW(arena, Entry);
            entry->tuned = case_create(spec, shape, error);
            TRY(entry->tuned);
            LIST_PUSH(arena, &bench->entries[side], entry);
            entry->run = own(bench, run_header(entry->tuned, &bench->site, commit));
            entry->processes = own(bench, json_array());
            entry->source = entry_find_source(entry, given->winners, true);
            entry->recorded = entry->source != NULL;
        }
    }
    return true;
}

// Tunes the specs of these entries, and returns the runs.
static json_t *tune_entries(Bench *bench, Entries entries, const json_t *incumbents, Error *error) {
    LIST(Spec *) specs = {0};
    for (int i = 0; i < entries.count; i++) {
        const Spec *spec = entries.items[i]->tuned->spec;
        bool listed = false;
        for (int j = 0; j < specs.count; j++)
            listed |= specs.items[j] == spec;
        if (!listed)
            LIST_PUSH(&bench->arena, &specs, (Spec *)spec);
    }
    rig_rest(bench->rig);
    TuneOptions options = {.runner = bench->options.runner, .earlier_runs = incumbents};
    TuneOutcome outcome;
    bool tuned = tune(specs.items, specs.count, &options, &outcome, error);
    own(bench, outcome.runs);
    return tuned ? outcome.runs : NULL;
}

// The head starts from the base's winners, so that chance alone does not give it other ones.
static bool tune_unrecorded(Bench *bench, int side, Error *error) {
    Entries lacking = {0};
    for (int i = 0; i < bench->entries[side].count; i++)
        if (!bench->entries[side].items[i]->source)
            LIST_PUSH(&bench->arena, &lacking, bench->entries[side].items[i]);
    if (lacking.count == 0 || !bench->options.tunes || !bench->rig)
        return true;
    json_t *incumbents = own(bench, json_array());
    json_array_extend(incumbents, (json_t *)bench->options.incumbents);
    for (int i = 0; side == HEAD && i < bench->entries[BASE].count; i++)
        json_array_append(incumbents, (json_t *)bench->entries[BASE].items[i]->source);
    bench->options.say(arena_format(&bench->arena, "tuning %d %s", lacking.count,
                                    lacking.count == 1 ? "case" : "cases"));
    const json_t *runs = tune_entries(bench, lacking, incumbents, error);
    TRY(runs);
    for (int i = 0; i < lacking.count; i++)
        lacking.items[i]->source = entry_find_source(lacking.items[i], runs, false);
    return true;
}

static Subject *build_subject(Bench *bench, const Case *tuned, Arguments config,
                              CompilerKind compiler, Error *error) {
    Subject *subject = ARENA_NEW(&bench->arena, Subject);
    *subject = (Subject){.tuned = tuned, .config = config, .compiler = compiler};
    const Target *target = bench->site.target;
    bool built =
        toolchain_include(&bench->arena, &bench->site.toolchain, 1U << compiler, target, error) &&
        subject_build(subject, &bench->arena, bench->builder, target, error);
    own(bench, subject->facts);
    return built ? subject : NULL;
}

static const json_t *winning_config(const json_t *run) {
    return json_object_get(json_object_get(run, "winner"), "config");
}

// With the compiler that it won with, unless --compiler rules that out.
static Subject *build_winner(Bench *bench, const Case *tuned, const json_t *run, Error *error) {
    const Spec *spec = tuned->spec;
    json_t *written = own(bench, json_copy((json_t *)winning_config(run)));
    CompilerKind compiler = run_compiler(run);
    bool open =
        !spec->overrides.compiler && compiler != COMPILER_NVRTC && spec->compiler != COMPILER_NVRTC;
    if (!open && !spec_uses(spec, compiler)) {
        compiler = spec->compiler;
        json_object_del(written, COMPILER_TUNABLE);
    }
    Arguments config;
    if (!literals_from_json(&bench->arena, written, &config, error))
        return NULL;
    return build_subject(bench, tuned, config, compiler, error);
}

static bool build_entry(Bench *bench, Entry *entry, Error *error) {
    if (winning_config(entry->source)) {
        entry->subject = build_winner(bench, entry->tuned, entry->source, error);
        return entry->subject != NULL;
    }
    if (bench->rig)
        return true;
    Points points;
    TRY(case_enumerate(entry->tuned, &bench->arena, &points, error));
    for (int point = 0; point < points.count && point < UNTUNED_ATTEMPTS; point++) {
        Arguments config = points_config(&points, point, &bench->arena);
        entry->subject = build_subject(bench, entry->tuned, config,
                                       config_compiler(entry->tuned->spec, config), error);
        TRY(entry->subject);
        if (subject_is_sound(entry->subject))
            break;
    }
    return true;
}

static bool prepare_side(Bench *bench, int side, const BenchSide *given, Error *error) {
    TRY(add_entries(bench, side, given, error) && tune_unrecorded(bench, side, error));
    for (int i = 0; i < bench->entries[side].count; i++)
        TRY(build_entry(bench, bench->entries[side].items[i], error));
    return true;
}

static void pair_entries(Bench *bench) {
    for (int i = 0; i < bench->entries[HEAD].count; i++) {
        Entry *head = bench->entries[HEAD].items[i];
        for (int j = 0; j < bench->entries[BASE].count && !head->peer; j++) {
            Entry *base = bench->entries[BASE].items[j];
            if (!base->peer && entry_is_case_of(head, base->run)) {
                head->peer = base;
                base->peer = head;
            }
        }
    }
}

// Measuring

// Without a reference of its own, a kernel is only checked against its own source, so the base's
// output is the one independent witness that a change kept the meaning.
static bool answers_to_base(const Bench *bench, const Subject *head) {
    ReferenceKind kind = head->tuned->spec->reference.kind;
    return !bench->options.allow_new_output &&
           (kind == REFERENCE_DEFAULT || kind == REFERENCE_CONFIG);
}

// Verifies each bout's head and the `others`, then times the bouts.
static bool hold_bouts(Bench *bench, Bouts bouts, Subjects others, Error *error) {
    Arena *arena = &bench->arena;
    for (int i = 0; i < bouts.count; i++)
        LIST_PUSH(arena, &others, bouts.items[i].sides[HEAD]);
    TRY(rig_verify(bench->rig, others.items, others.count, error));
    for (Bout *bout = bouts.items; bout < bouts.items + bouts.count; bout++)
        TRY(rig_share(bench->rig, bout->sides[HEAD], bout->sides[BASE],
                      answers_to_base(bench, bout->sides[HEAD]), error));
    if (bouts.count > 0)
        bench->options.say(arena_format(arena, "timing %d %s in %d fresh processes", bouts.count,
                                        bouts.count == 1 ? "case" : "cases",
                                        bench->options.processes));
    for (int process = 0; process < bench->options.processes && bouts.count > 0; process++)
        TRY(rig_time(bench->rig, bouts.items, bouts.count, error));
    return true;
}

static bool measure(Bench *bench, Error *error) {
    Arena *arena = &bench->arena;
    Bouts bouts = {0};
    Subjects others = {0};
    for (int i = 0; i < bench->entries[HEAD].count; i++) {
        const Entry *head = bench->entries[HEAD].items[i];
        const Entry *base = head->peer && subject_is_sound(head->peer->subject) ? head->peer : NULL;
        if (!subject_is_sound(head->subject))
            continue;
        if (base && subjects_identical(base->subject, head->subject)) {
            LIST_PUSH(arena, &others, head->subject);
            continue;
        }
        if (base)
            LIST_PUSH(arena, &others, base->subject);
        LIST_PUSH(arena, &bouts,
                  (Bout){.sides = {base ? base->subject : NULL, head->subject},
                         .processes = {base ? base->processes : NULL, head->processes}});
    }
    return hold_bouts(bench, bouts, others, error);
}

static bool read_counters(Bench *bench, Error *error) {
    rig_rest(bench->rig);
    for (int i = 0; i < bench->entries[HEAD].count; i++) {
        const Entry *entry = bench->entries[HEAD].items[i];
        if (!subject_is_sound(entry->subject))
            continue;
        json_t *counters = rig_count(bench->rig, entry->subject, error);
        if (!counters && error->kind != ERROR_MISSING)
            return false;
        if (counters)
            json_object_set_new(json_object_get(entry->run, "bench"), "counters", counters);
        else
            json_object_set_new(
                entry->run, "notes",
                json_pack("[o]", json_lossy_string(arena_format(
                                     &bench->arena, "no hardware counters: %s", error->message))));
    }
    return true;
}

static void record_side(Bench *bench, int side) {
    for (int i = 0; i < bench->entries[side].count; i++) {
        Entry *entry = bench->entries[side].items[i];
        if (bench->rig && !entry->source) {
            bench->options.say(arena_format(
                &bench->arena, "left out, with no recorded winner: %s %s", entry->tuned->spec->name,
                literals_format(&bench->arena, entry->tuned->shape)));
            continue;
        }
        if (entry->subject)
            run_set_compiler(entry->run, &bench->site, entry->subject->compiler);
        entry_record(entry, &bench->arena, bench->rig, bench->options.runner.warm_cache);
        json_array_append(json_object_get(bench->results[side], "runs"), entry->run);
    }
}

bool bench_run(Bench *bench, const BenchSide *base, const BenchSide *head, Error *error) {
    if (base && !prepare_side(bench, BASE, base, error))
        return fail_within(error, "the base");
    TRY(prepare_side(bench, HEAD, head, error));
    pair_entries(bench);
    TRY(!bench->rig || measure(bench, error));
    record_side(bench, BASE);
    record_side(bench, HEAD);
    return !bench->options.counters || read_counters(bench, error);
}

// Tuning again

static void note_retuned(const Entry *entry, Arguments config, double ratio) {
    if (ratio > 0)
        json_object_set_new(
            json_object_get(entry->run, "bench"), "retuned",
            json_pack("{s:o, s:f}", "config", literals_to_json(config), "ratio", ratio));
}

bool bench_retune(Bench *bench, json_t *const *runs, int count, Error *error) {
    Arena *arena = &bench->arena;
    Entries suspects = {0};
    json_t *incumbents = own(bench, json_array());
    for (int i = 0; i < bench->entries[HEAD].count; i++) {
        Entry *entry = bench->entries[HEAD].items[i];
        for (int j = 0; j < count && entry->recorded && entry->peer; j++) {
            // A tune with another compiler would say nothing of this one's config.
            if (runs[j] == entry->run && spec_uses(entry->tuned->spec, entry->subject->compiler)) {
                LIST_PUSH(arena, &suspects, entry);
                json_array_append(incumbents, entry->run);
            }
        }
    }
    if (suspects.count == 0)
        return true;
    bench->options.say("tuning the slower cases again, to tell a stale config from slower code");
    const json_t *tuned = tune_entries(bench, suspects, incumbents, error);
    TRY(tuned);
    Bouts bouts = {0};
    Entries rematched = {0};
    for (int i = 0; i < suspects.count; i++) {
        Entry *entry = suspects.items[i];
        const json_t *found = entry_find_source(entry, tuned, true);
        if (!found || json_equal(winning_config(found), winning_config(entry->run))) {
            note_retuned(entry, entry->subject->config,
                         entry_ratio(entry->peer->processes, entry->processes));
            continue;
        }
        Subject *subject = build_winner(bench, entry->tuned, found, error);
        TRY(subject);
        if (!subject_is_sound(subject))
            continue;
        LIST_PUSH(arena, &rematched, entry);
        LIST_PUSH(arena, &bouts,
                  (Bout){.sides = {entry->peer->subject, subject},
                         .processes = {own(bench, json_array()), own(bench, json_array())}});
    }
    TRY(hold_bouts(bench, bouts, (Subjects){0}, error));
    for (int i = 0; i < bouts.count; i++)
        note_retuned(rematched.items[i], bouts.items[i].sides[HEAD]->config,
                     entry_ratio(bouts.items[i].processes[BASE], bouts.items[i].processes[HEAD]));
    return true;
}
