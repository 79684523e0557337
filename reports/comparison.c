#include "reports/comparison.h"

#include "base/text.h"
#include "results/resolution.h"

#include <math.h>
#include <string.h>

const char *case_verdict_name(CaseVerdict verdict) {
    static const char *const names[CASE_VERDICT_COUNT] = {
        "wrong", "slower", "uncompared", "missing", "inconclusive", "faster", "new", "unchanged"};
    return names[verdict];
}

const char *comparison_explain(Arena *arena, const ComparedCase *pair) {
    const char *lead = *pair->explanation ? pair->explanation : case_verdict_name(pair->verdict);
    if (!pair->output_reason)
        return lead;
    return arena_format(arena, "%s; outputs were not compared, since %s", lead,
                        pair->output_reason);
}

bool comparison_fails_on(const SuiteComparison *comparison, CaseVerdict verdict) {
    return verdict <= CASE_MISSING || (verdict == CASE_INCONCLUSIVE && comparison->options.strict);
}

const char *comparison_summary(Arena *arena, const SuiteComparison *comparison) {
    Text text = {.arena = arena};
    for (CaseVerdict verdict = 0; verdict < CASE_VERDICT_COUNT; verdict++)
        if (comparison->counts[verdict])
            text_format(&text, "%s%d %s", text.length ? ", " : "", comparison->counts[verdict],
                        case_verdict_name(verdict));
    return text.length ? text.data : "no cases";
}

// Matching

// Leaves out each run that a later one of the same case and device replaces.
static Runs latest_runs(Arena *arena, Runs runs) {
    RunIndex index = run_index_make(arena, runs, MATCH_CASE_AND_DEVICE);
    Runs latest = {0};
    for (int i = 0; i < runs.count; i++)
        if (run_index_last(&index, runs.items[i]) == runs.items[i])
            LIST_PUSH(arena, &latest, runs.items[i]);
    return latest;
}

// Gives each case without a base the first that matches and is not yet `taken`.
static void find_bases(Arena *arena, ComparedCase *cases, int count, Runs base, RunMatch match,
                       HashMap *taken) {
    RunIndex index = run_index_make(arena, base, match);
    for (ComparedCase *pair = cases; pair < cases + count; pair++) {
        Runs found = run_index_find(&index, pair->head);
        for (int i = 0; i < found.count && !pair->base; i++) {
            Hash key = found.items[i]->keys[MATCH_CASE_AND_DEVICE];
            if (hash_map_find(taken, key))
                continue;
            pair->base = found.items[i];
            hash_map_put(arena, taken, key, found.items[i]);
        }
    }
}

// Pairs cases on the same device first, then what is left across devices.
static ComparedCase *match_cases(Arena *arena, Runs base, Runs head, int *count) {
    base = latest_runs(arena, base);
    head = latest_runs(arena, head);
    ComparedCase *cases = ARENA_ARRAY(arena, ComparedCase, base.count + head.count);
    for (*count = 0; *count < head.count; ++*count)
        cases[*count] = (ComparedCase){.head = head.items[*count], .either = head.items[*count]};
    HashMap taken = {0};
    find_bases(arena, cases, *count, base, MATCH_CASE_AND_DEVICE, &taken);
    find_bases(arena, cases, *count, base, MATCH_CASE, &taken);
    for (int i = 0; i < base.count; i++)
        if (!hash_map_find(&taken, base.items[i]->keys[MATCH_CASE_AND_DEVICE]))
            cases[(*count)++] = (ComparedCase){.base = base.items[i], .either = base.items[i]};
    return cases;
}

// Verdicts

// Results of `strop check` name no winner, though their candidates may all be right.
static bool is_sound(const Run *run) {
    if (run->winner)
        return !run->listed_winner || run->listed_winner->verdict.status == STATUS_OK;
    for (int i = 0; i < run->candidates.count; i++)
        if (run->candidates.items[i].verdict.status == STATUS_OK)
            return true;
    return false;
}

static const char *describe_candidate(Arena *arena, const RunCandidate *candidate) {
    const char *reason = candidate->verdict.reason;
    return arena_format(arena, "%s: %s%s%s", format_settings(arena, candidate->config),
                        candidate->status_name, reason ? ": " : "", reason ? reason : "");
}

static const char *explain_failure(Arena *arena, const Run *run) {
    const RunCandidate *worst = run->listed_winner;
    for (int i = 0; !run->listed_winner && i < run->candidates.count; i++)
        if (!worst || worst->verdict.status == STATUS_PRUNED)
            worst = &run->candidates.items[i];
    if (!worst)
        return "no config is correct";
    return describe_candidate(arena, worst);
}

// A wrong or refused config is a verdict on the code. These leave open what the code does.
static const RunCandidate *find_undecided(const Run *run) {
    for (int i = 0; i < run->candidates.count; i++) {
        const RunCandidate *candidate = &run->candidates.items[i];
        if (status_is_failure(candidate->verdict.status) &&
            candidate->verdict.status != STATUS_WRONG)
            return candidate;
    }
    return NULL;
}

// Unlike a compiler's crash, these are the kernel's doing.
static const RunCandidate *find_misbehaving(const Run *run) {
    for (int i = 0; i < run->candidates.count; i++) {
        Status status = run->candidates.items[i].verdict.status;
        if (status == STATUS_FAULT || status == STATUS_TIMEOUT || status == STATUS_DISPUTED)
            return &run->candidates.items[i];
    }
    return NULL;
}

// A config that fails in the head and not in the base, though another wins. A base that kept only
// its winner cannot tell, except that a winners file counts its verdicts.
static const RunCandidate *find_new_failure(const ComparedCase *pair, bool paired) {
    const Run *base = pair->base, *head = pair->head;
    if (!paired && base->bench.fingerprint)
        return NULL;
    Arena scratch = {0};
    HashMap statuses = {0};
    int64_t unlisted = 0;
    StatusCounts tally = run_tally(&scratch, base);
    for (int i = 0; i < tally.count; i++) {
        Status status;
        if (status_parse(tally.items[i].status_name, &status) && status_is_failure(status))
            unlisted += tally.items[i].count;
    }
    for (int i = 0; i < base->candidates.count; i++) {
        RunCandidate *candidate = &base->candidates.items[i];
        hash_map_put(&scratch, &statuses, run_literals_hash(candidate->config), candidate);
        unlisted -= status_is_failure(candidate->verdict.status);
    }
    const RunCandidate *found = NULL;
    for (int i = 0; !found && i < head->candidates.count; i++) {
        const RunCandidate *candidate = &head->candidates.items[i];
        if (!status_is_failure(candidate->verdict.status))
            continue;
        const RunCandidate *before = hash_map_find(&statuses, run_literals_hash(candidate->config));
        if (before ? !status_is_failure(before->verdict.status)
                   : base->candidates.count && !base->unvisited && --unlisted < 0)
            found = candidate;
    }
    arena_release(&scratch);
    return found;
}

static bool both_fingerprinted(const ComparedCase *pair) {
    return pair->base->bench.fingerprint && pair->head->bench.fingerprint;
}

static void conclude(ComparedCase *pair, CaseVerdict verdict, const char *cause,
                     const char *explanation) {
    pair->verdict = verdict;
    pair->cause = cause;
    pair->explanation = explanation;
}

static void compare_code(ComparedCase *pair) {
    if (pair->identical)
        conclude(pair, CASE_UNCHANGED, NULL, "identical binary and launch");
    else if (both_fingerprinted(pair) || changes_include(pair->changes, CHANGE_CODE) ||
             changes_include(pair->changes, CHANGE_INPUT))
        conclude(pair, CASE_INCONCLUSIVE, "code", "the code changed, and was not timed");
    else
        conclude(pair, CASE_UNCHANGED, NULL, "no recorded property of the code differs");
}

static void explain_slowdown(Arena *arena, ComparedCase *pair, double threshold) {
    const Run *head = pair->head;
    double retuned_ratio = head->bench.retuned_ratio;
    if (retuned_ratio > 0 && retuned_ratio <= 1 + threshold) {
        conclude(pair, CASE_SLOWER, "config",
                 arena_format(arena,
                              "stale config: tuning again gives %s, at %s, which wins it back",
                              format_settings(arena, head->bench.retuned_config),
                              format_change(arena, retuned_ratio)));
    } else if (head->bench.retuned && retuned_ratio * (1 + threshold) < pair->ratio.ratio) {
        conclude(
            pair, CASE_SLOWER, "code",
            arena_format(arena,
                         "slower code: tuning again gives %s, at %s, which wins back only a part",
                         format_settings(arena, head->bench.retuned_config),
                         format_change(arena, retuned_ratio)));
    } else if (head->bench.retuned) {
        conclude(pair, CASE_SLOWER, "code", "slower code: tuning again does not help");
    } else if (head->bench.stale.count) {
        conclude(pair, CASE_SLOWER, "code",
                 "slower code, under a config that was tuned for the old: tuning again may help");
    } else if (!changes_include(pair->changes, CHANGE_CODE) &&
               !changes_include(pair->changes, CHANGE_INPUT) &&
               changes_include(pair->changes, CHANGE_SETTING)) {
        conclude(pair, CASE_SLOWER, "machine", "only the machine is known to have changed");
    } else if (json_equal(run_field(pair->base, RUN_SOURCE_HASH),
                          run_field(head, RUN_SOURCE_HASH)) &&
               json_equal(pair->base->compiler.stored, head->compiler.stored) &&
               !json_equal(run_winning_config(pair->base), run_winning_config(head))) {
        conclude(pair, CASE_SLOWER, "config", "the same source with another config");
    } else {
        conclude(pair, CASE_SLOWER, "code", "slower code");
    }
}

static void compare_times(Arena *arena, ComparedCase *pair, RatioOptions options) {
    if (strcmp(pair->base->timing.method, pair->head->timing.method) != 0) {
        conclude(pair, CASE_UNCOMPARED, "machine",
                 "timed in two ways, which cannot be compared: give both the same --timing");
        return;
    }
    pair->timed = true;
    pair->ratio = ratio_estimate(pair->base, pair->head, options);
    Shift shift = pair->ratio.shift;
    if (changes_include(pair->changes, CHANGE_MACHINE))
        conclude(pair, CASE_INCONCLUSIVE, "machine", "measured on a changed machine");
    else if (pair->identical && (shift == SHIFT_SLOWER || shift == SHIFT_FASTER))
        conclude(pair, CASE_INCONCLUSIVE, "machine",
                 "identical binary and launch, so the machine changed");
    else if (pair->identical)
        conclude(pair, CASE_UNCHANGED, NULL, "identical binary and launch");
    else if (shift == SHIFT_SLOWER)
        explain_slowdown(arena, pair, options.threshold);
    else if (shift == SHIFT_UNCLEAR)
        conclude(pair, CASE_INCONCLUSIVE, "noise", "too noisy to tell");
    else
        conclude(pair, shift == SHIFT_FASTER ? CASE_FASTER : CASE_UNCHANGED, NULL, "");
}

static bool both_timed(const ComparedCase *pair) {
    return run_time_us(pair->base) > 0 && run_time_us(pair->head) > 0;
}

static void compare_sound(Arena *arena, ComparedCase *pair, const ComparisonOptions *options,
                          RatioOptions ratio_options) {
    pair->changes = changes_find(arena, pair->base, pair->head);
    pair->identical = both_fingerprinted(pair) &&
                      strcmp(pair->base->bench.fingerprint, pair->head->bench.fingerprint) == 0;
    if (options->paired)
        pair->output_reason = pair->head->bench.output_reason;
    pair->output_compared =
        pair->identical || (options->paired && pair->head->bench.output_compared);
    if (!options->code_only && both_timed(pair))
        compare_times(arena, pair, ratio_options);
    else
        compare_code(pair);
    if (pair->output_reason && options->strict && !options->allow_new_output &&
        pair->verdict != CASE_SLOWER)
        conclude(pair, CASE_UNCOMPARED, NULL, "");
    if (pair->head->bench.outdated && pair->verdict != CASE_SLOWER)
        conclude(pair, options->allow_new_output ? CASE_INCONCLUSIVE : CASE_UNCOMPARED, "code",
                 pair->head->bench.outdated);
    const RunCandidate *in_head = find_misbehaving(pair->head);
    const RunCandidate *known = in_head ? in_head : find_misbehaving(pair->base);
    if (known && !options->allow_new_output && pair->verdict != CASE_SLOWER)
        conclude(pair, CASE_UNCOMPARED, "code",
                 arena_format(arena,
                              "a config of the %s fails (--allow-new-output accepts that): %s",
                              in_head ? "head" : "base", describe_candidate(arena, known)));
    const RunCandidate *failure = find_new_failure(pair, options->paired);
    if (failure)
        conclude(pair, CASE_WRONG, "code",
                 arena_format(arena, "another config wins, but this one fails only in the head: %s",
                              describe_candidate(arena, failure)));
}

static void compare_case(Arena *arena, ComparedCase *pair, const ComparisonOptions *options,
                         RatioOptions ratio_options) {
    if (!pair->head) {
        conclude(pair, CASE_MISSING, NULL, "only the base has this case");
    } else if (!is_sound(pair->head)) {
        conclude(pair, CASE_WRONG, "code", explain_failure(arena, pair->head));
        pair->output_compared = options->paired && pair->head->bench.output_compared;
    } else if (!pair->base) {
        conclude(pair, CASE_NEW, NULL, "");
    } else if (is_sound(pair->base)) {
        compare_sound(arena, pair, options, ratio_options);
    } else if (find_undecided(pair->base) && !options->allow_new_output) {
        conclude(pair, CASE_UNCOMPARED, NULL,
                 arena_format(arena,
                              "the base failed (--allow-new-output accepts the head alone): %s",
                              describe_candidate(arena, find_undecided(pair->base))));
    } else {
        conclude(pair, CASE_NEW, NULL,
                 arena_format(arena, "the base has no correct config, so nothing was compared: %s",
                              explain_failure(arena, pair->base)));
    }
}

static void count_note(Arena *arena, SuiteComparison *comparison, const char *note) {
    int count = 0;
    for (int i = 0; i < comparison->cases.count; i++) {
        const Run *head = comparison->cases.items[i].head;
        for (int k = 0; head && k < head->notes.count; k++)
            count += strcmp(head->notes.items[k], note) == 0;
    }
    if (count)
        LIST_PUSH(arena, &comparison->notes, arena_format(arena, "Cases %s: %d.", note, count));
}

static void add_notes(Arena *arena, SuiteComparison *comparison) {
    bool assumed = false;
    int stale = 0, unchecked = 0, failing = 0, coarse = 0;
    double coarsest = NAN;
    for (int i = 0; i < comparison->cases.count; i++) {
        const ComparedCase *pair = &comparison->cases.items[i];
        double resolution =
            pair->head && pair->head->winner ? pair->head->reference.resolution : NAN;
        coarsest = fmax(coarsest, resolution);
        coarse += resolution > COARSE_RESOLUTION;
        assumed |= pair->timed && pair->ratio.noise_assumed;
        stale += pair->head && pair->head->bench.stale.count;
        unchecked +=
            pair->base && pair->head && pair->verdict != CASE_WRONG && !pair->output_compared;
        failing += pair->head && pair->verdict != CASE_WRONG && find_undecided(pair->head);
    }
    if (!isnan(coarsest))
        LIST_PUSH(arena, &comparison->notes,
                  arena_format(arena, "The coarsest check of outputs has a resolution of %s.%s",
                               resolution_format(arena, coarsest),
                               coarse ? arena_format(arena, " Cases with a coarse one: %d.", coarse)
                                      : ""));
    if (assumed)
        LIST_PUSH(arena, &comparison->notes,
                  "Some times come from fewer than three processes, so the noise between processes "
                  "is assumed (1% on a GPU, 5% on a CPU). strop bench measures it.");
    if (stale)
        LIST_PUSH(
            arena, &comparison->notes,
            arena_format(arena, "Stale winners, tuned for another source or compiler: %d.", stale));
    const char *why = comparison->options.code_only ? ", since nothing was run"
                      : comparison->options.paired  ? ""
                                                    : ", since that needs specs on both sides";
    if (unchecked)
        LIST_PUSH(arena, &comparison->notes,
                  arena_format(arena, "Outputs were not compared in %d of %d cases%s.", unchecked,
                               comparison->cases.count, why));
    count_note(arena, comparison, NOTE_RETYPED);
    count_note(arena, comparison, NOTE_NOT_THOROUGH);
    if (failing)
        LIST_PUSH(arena, &comparison->notes,
                  arena_format(arena,
                               "Cases where a config other than the winner faults, hangs or "
                               "crashes: %d. strop check lists them.",
                               failing));
    for (int i = 0; i < comparison->options.notes.count; i++)
        LIST_PUSH(arena, &comparison->notes, comparison->options.notes.items[i]);
}

SuiteComparison comparison_make(Arena *arena, Runs base, Runs head, ComparisonOptions options) {
    SuiteComparison comparison = {.options = options};
    int count;
    ComparedCase *cases = match_cases(arena, base, head, &count);
    int timed = 0;
    for (int i = 0; i < count; i++)
        timed += both_timed(&cases[i]);
    // The cases share the allowance (Bonferroni), which holds however their noise is correlated.
    RatioOptions ratio_options = {options.threshold, COMPARISON_FALSE_ALARMS / (timed ? timed : 1),
                                  options.paired};
    for (int i = 0; i < count; i++)
        compare_case(arena, &cases[i], &options, ratio_options);
    for (CaseVerdict verdict = 0; verdict < CASE_VERDICT_COUNT; verdict++) {
        for (int i = 0; i < count; i++) {
            if (cases[i].verdict != verdict)
                continue;
            LIST_PUSH(arena, &comparison.cases, cases[i]);
            comparison.counts[verdict]++;
            comparison.failed |= comparison_fails_on(&comparison, verdict);
        }
    }
    add_notes(arena, &comparison);
    return comparison;
}
