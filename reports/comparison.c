#include "reports/comparison.h"

#include "base/text.h"

#include <string.h>

const char *finding_name(Finding finding) {
    static const char *const names[FINDING_COUNT] = {"wrong",  "slower", "missing",  "inconclusive",
                                                     "faster", "new",    "unchanged"};
    return names[finding];
}

bool comparison_fails_on(const SuiteComparison *comparison, Finding finding) {
    return finding <= FINDING_MISSING ||
           (finding == FINDING_INCONCLUSIVE && comparison->options.strict);
}

const char *comparison_summary(Arena *arena, const SuiteComparison *comparison) {
    Text text = {.arena = arena};
    for (Finding finding = 0; finding < FINDING_COUNT; finding++)
        if (comparison->counts[finding])
            text_format(&text, "%s%d %s", text.length ? ", " : "", comparison->counts[finding],
                        finding_name(finding));
    return text.length ? text.data : "no cases";
}

// Matching

static bool same_device(const Run *left, const Run *right) {
    return strcmp(left->device, right->device) == 0;
}

// Marks the runs that a later one of the same case and device replaces.
static bool *find_replaced(Arena *arena, Runs runs) {
    bool *replaced = ARENA_ARRAY(arena, bool, runs.count);
    for (int i = 0; i < runs.count; i++)
        for (int later = i + 1; later < runs.count && !replaced[i]; later++)
            replaced[i] = run_same_case(&runs.items[i], &runs.items[later]) &&
                          same_device(&runs.items[i], &runs.items[later]);
    return replaced;
}

// Pairs cases on the same device first, then what is left across devices.
static ComparedCase *match_cases(Arena *arena, Runs base, Runs head, int *count) {
    bool *base_used = find_replaced(arena, base);
    const bool *head_replaced = find_replaced(arena, head);
    ComparedCase *cases = ARENA_ARRAY(arena, ComparedCase, base.count + head.count);
    *count = 0;
    for (int i = 0; i < head.count; i++)
        if (!head_replaced[i])
            cases[(*count)++] = (ComparedCase){.head = &head.items[i], .either = &head.items[i]};
    for (int any_device = 0; any_device < 2; any_device++) {
        for (ComparedCase *pair = cases; pair < cases + *count; pair++) {
            for (int i = 0; i < base.count && !pair->base; i++) {
                if (!base_used[i] && run_same_case(&base.items[i], pair->head) &&
                    (any_device || same_device(&base.items[i], pair->head))) {
                    pair->base = &base.items[i];
                    base_used[i] = true;
                }
            }
        }
    }
    for (int i = 0; i < base.count; i++)
        if (!base_used[i])
            cases[(*count)++] = (ComparedCase){.base = &base.items[i], .either = &base.items[i]};
    return cases;
}

// Judging

static bool has_status(const json_t *candidate, const char *status) {
    return strcmp(field_text(candidate, "status"), status) == 0;
}

// Results of `strop check` name no winner, though their candidates may all be right.
static bool is_sound(const Run *run) {
    if (run->winner)
        return !run->winning_candidate || has_status(run->winning_candidate, "ok");
    for (size_t i = 0; i < json_array_size(run->candidates); i++)
        if (has_status(json_array_get(run->candidates, i), "ok"))
            return true;
    return false;
}

static const char *explain_failure(Arena *arena, const Run *run) {
    const json_t *worst = run->winning_candidate;
    for (size_t i = 0; !run->winning_candidate && i < json_array_size(run->candidates); i++)
        if (!worst || has_status(worst, "pruned"))
            worst = json_array_get(run->candidates, i);
    if (!worst)
        return "no config is correct";
    const char *reason = field_text(worst, "reason");
    return arena_format(arena, "%s: %s%s%s", format_settings(arena, field(worst, "config")),
                        field_text(worst, "status"), reason ? ": " : "", reason ? reason : "");
}

static void conclude(ComparedCase *pair, Finding finding, const char *cause,
                     const char *explanation) {
    pair->finding = finding;
    pair->cause = cause;
    pair->explanation = explanation;
}

static void judge_code(ComparedCase *pair) {
    bool fingerprinted = field(pair->base->json, "bench.fingerprint") &&
                         field(pair->head->json, "bench.fingerprint");
    if (pair->identical)
        conclude(pair, FINDING_UNCHANGED, NULL, "identical binary and launch");
    else if (fingerprinted || changes_include(pair->changes, CHANGE_CODE) ||
             changes_include(pair->changes, CHANGE_INPUT))
        conclude(pair, FINDING_INCONCLUSIVE, "code", "the code changed, and was not timed");
    else
        conclude(pair, FINDING_UNCHANGED, NULL, "no recorded property of the code differs");
}

static void explain_slowdown(Arena *arena, ComparedCase *pair, double threshold) {
    const Run *head = pair->head;
    json_t *retuned = field(head->json, "bench.retuned");
    double retuned_ratio = field_number(retuned, "ratio");
    if (retuned_ratio > 0 && retuned_ratio <= 1 + threshold) {
        conclude(pair, FINDING_SLOWER, "config",
                 arena_format(arena, "stale config: tuning again gives %s, at %s",
                              format_settings(arena, field(retuned, "config")),
                              format_change(arena, retuned_ratio)));
    } else if (retuned) {
        conclude(pair, FINDING_SLOWER, "code", "slower code: tuning again does not help");
    } else if (json_array_size(field(head->json, "bench.stale"))) {
        conclude(pair, FINDING_SLOWER, "code",
                 "slower code, under a config that was tuned for the old: tuning again may help");
    } else if (!changes_include(pair->changes, CHANGE_CODE) &&
               !changes_include(pair->changes, CHANGE_INPUT) &&
               changes_include(pair->changes, CHANGE_SETTING)) {
        conclude(pair, FINDING_SLOWER, "machine", "only the machine is known to have changed");
    } else if (json_equal(field(pair->base->json, "kernel.source_hash"),
                          field(head->json, "kernel.source_hash")) &&
               json_equal(field(pair->base->json, "compiler"), field(head->json, "compiler")) &&
               !json_equal(field(pair->base->winner, "config"), field(head->winner, "config"))) {
        conclude(pair, FINDING_SLOWER, "config", "the same source with another config");
    } else {
        conclude(pair, FINDING_SLOWER, "code", "slower code");
    }
}

static void judge_times(Arena *arena, ComparedCase *pair, RatioOptions options) {
    pair->timed = true;
    pair->ratio = ratio_estimate(pair->base, pair->head, options);
    Shift shift = pair->ratio.shift;
    if (changes_include(pair->changes, CHANGE_MACHINE))
        conclude(pair, FINDING_INCONCLUSIVE, "machine", "measured on a changed machine");
    else if (pair->identical && (shift == SHIFT_SLOWER || shift == SHIFT_FASTER))
        conclude(pair, FINDING_INCONCLUSIVE, "machine",
                 "identical binary and launch, so the machine changed");
    else if (pair->identical)
        conclude(pair, FINDING_UNCHANGED, NULL, "identical binary and launch");
    else if (shift == SHIFT_SLOWER)
        explain_slowdown(arena, pair, options.threshold);
    else if (shift == SHIFT_UNCLEAR)
        conclude(pair, FINDING_INCONCLUSIVE, "noise", "too noisy to tell");
    else
        conclude(pair, shift == SHIFT_FASTER ? FINDING_FASTER : FINDING_UNCHANGED, NULL, "");
}

static bool both_timed(const ComparedCase *pair) {
    return pair->base && pair->head && pair->base->time_us > 0 && pair->head->time_us > 0;
}

static void judge(Arena *arena, ComparedCase *pair, bool code_only, RatioOptions options) {
    if (!pair->head) {
        conclude(pair, FINDING_MISSING, NULL, "only the base has this case");
    } else if (!is_sound(pair->head)) {
        conclude(pair, FINDING_WRONG, "code", explain_failure(arena, pair->head));
    } else if (!pair->base || !is_sound(pair->base)) {
        conclude(pair, FINDING_NEW, NULL, pair->base ? "the base has no correct config" : "");
    } else {
        pair->changes = changes_find(arena, pair->base, pair->head);
        pair->identical = json_equal(field(pair->base->json, "bench.fingerprint"),
                                     field(pair->head->json, "bench.fingerprint"));
        if (!code_only && both_timed(pair))
            judge_times(arena, pair, options);
        else
            judge_code(pair);
    }
}

static void add_notes(Arena *arena, SuiteComparison *comparison) {
    bool assumed = false;
    int stale = 0;
    for (int i = 0; i < comparison->cases.count; i++) {
        const ComparedCase *pair = &comparison->cases.items[i];
        assumed |= pair->timed && pair->ratio.noise_assumed;
        stale += pair->head && json_array_size(field(pair->head->json, "bench.stale"));
    }
    if (assumed)
        LIST_PUSH(arena, &comparison->notes,
                  "Some times come from fewer than three processes, so the noise between processes "
                  "is assumed (1% on a GPU, 5% on a CPU). strop bench measures it.");
    if (stale)
        LIST_PUSH(
            arena, &comparison->notes,
            arena_format(arena, "Stale winners, tuned for another source or compiler: %d.", stale));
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
        judge(arena, &cases[i], options.code_only, ratio_options);
    for (Finding finding = 0; finding < FINDING_COUNT; finding++) {
        for (int i = 0; i < count; i++) {
            if (cases[i].finding != finding)
                continue;
            LIST_PUSH(arena, &comparison.cases, cases[i]);
            comparison.counts[finding]++;
            comparison.failed |= comparison_fails_on(&comparison, finding);
        }
    }
    add_notes(arena, &comparison);
    return comparison;
}
