#include "tuner/regression/bench_case.h"

#include "base/json.h"
#include "base/statistics.h"
#include "tuner/run_header.h"

#include <math.h>
#include <string.h>

// Of `key` within the member `object`, or within the runs themselves if that is NULL.
static bool agree(const json_t *left, const json_t *right, const char *object, const char *key) {
    return strcmp(json_get_string(object ? json_object_get(left, object) : left, key),
                  json_get_string(object ? json_object_get(right, object) : right, key)) == 0;
}

bool bench_case_is_case_of(const BenchCase *bench_case, const json_t *run) {
    return agree(bench_case->run, run, NULL, "spec") &&
           agree(bench_case->run, run, NULL, "variant") &&
           json_equal(json_object_get(bench_case->run, "shape"), json_object_get(run, "shape"));
}

const json_t *bench_case_find_source(const BenchCase *bench_case, const json_t *runs,
                                     bool needs_winner) {
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        if (!bench_case_is_case_of(bench_case, run) ||
            (json_object_get(run, "target") && !agree(bench_case->run, run, NULL, "target")) ||
            (needs_winner && !json_is_object(json_object_get(run, "winner"))))
            continue;
        if (!found || agree(bench_case->run, run, "device", "name"))
            found = run;
    }
    return found;
}

// What has changed since the winner was tuned. A benchmark of a stale winner stays stale.
static json_t *find_staleness(const BenchCase *bench_case, bool has_device) {
    static const char *const checks[][3] = {
        {"kernel", "source_hash", "source"},    {"compiler", "name", "compiler"},
        {"compiler", "version", "compiler"},    {"compiler", "identity", "compiler"},
        {"compiler", "assembler", "assembler"}, {"device", "name", "device"}};
    const json_t *inherited =
        json_object_get(json_object_get(bench_case->source, "bench"), "stale");
    json_t *stale = json_is_array(inherited) ? json_deep_copy(inherited) : json_array();
    for (int i = 0; i < COUNT_OF(checks) - !has_device; i++) {
        bool known =
            json_object_get(json_object_get(bench_case->source, checks[i][0]), checks[i][1]);
        bool listed = false;
        for (size_t j = 0; j < json_array_size(stale); j++) {
            const char *word = json_string_value(json_array_get(stale, j));
            listed |= word && strcmp(word, checks[i][2]) == 0;
        }
        if (known && !listed &&
            !agree(bench_case->run, bench_case->source, checks[i][0], checks[i][1]))
            json_array_append_new(stale, json_string(checks[i][2]));
    }
    return stale;
}

// Of the logarithms of the processes' times, each over the divisor's if there are divisors.
static Estimate pool(const json_t *processes, const json_t *divisors) {
    Arena scratch = {0};
    size_t count = json_array_size(processes);
    double *logarithms = ARENA_ARRAY(&scratch, double, count);
    for (size_t i = 0; i < count; i++)
        logarithms[i] =
            log(json_get_number(json_array_get(processes, i), "time_us") /
                (divisors ? json_get_number(json_array_get(divisors, i), "time_us") : 1));
    Estimate estimate = statistics_trimmed_mean(logarithms, (int)count);
    arena_release(&scratch);
    return estimate;
}

double bench_case_ratio(const json_t *base_processes, const json_t *head_processes) {
    size_t count = json_array_size(head_processes);
    bool paired = count > 0 && count == json_array_size(base_processes);
    return paired ? exp(pool(head_processes, base_processes).mean) : 0;
}

static void set_time(json_t *object, const char *key, double logarithm) {
    json_object_set_new(object, key, json_real(round(exp(logarithm) * 1000) / 1000));
}

static json_t *describe_winner(const BenchCase *bench_case) {
    json_t *winner = json_pack("{s:o}", "config", literals_to_json(bench_case->candidate->config));
    if (!candidate_is_sound(bench_case->candidate) || json_array_size(bench_case->processes) == 0)
        return winner;
    Estimate estimate = pool(bench_case->processes, NULL);
    set_time(winner, "time_us", estimate.mean);
    if (isfinite(estimate.standard_error)) {
        Interval interval = statistics_interval(estimate, 0.025);
        set_time(winner, "low_us", interval.low);
        set_time(winner, "high_us", interval.high);
    }
    return winner;
}

static void record_work(BenchCase *bench_case, Arena *arena) {
    Bindings steps;
    Error ignored;
    if (!case_bind_steps(bench_case->tuned, arena, bench_case->candidate->config, &steps, &ignored))
        return;
    Binding binding = steps.items[0];
    if (binding.flops > 0)
        json_object_set_new(bench_case->run, "flops", json_real(binding.flops));
    if (binding.bytes > 0)
        json_object_set_new(bench_case->run, "bytes", json_real(binding.bytes));
}

static void record_conditions(BenchCase *bench_case, const Harness *harness, bool warm_cache) {
    if (bench_case->candidate->reference.kind)
        json_object_set_new(bench_case->run, "reference",
                            json_pack("{s:s}", "kind", bench_case->candidate->reference.kind));
    if (json_array_size(bench_case->processes) == 0)
        return;
    json_object_set_new(bench_case->run, "timing",
                        json_pack("{s:s, s:s}", "timer", harness_timer(harness), "cache",
                                  warm_cache ? "warm" : "cold"));
    if (harness_health(harness))
        json_object_update_new(json_object_get(bench_case->run, "device"),
                               run_health(harness_health(harness)));
}

void bench_case_record(BenchCase *bench_case, Arena *arena, const Harness *harness,
                       bool warm_cache) {
    const BenchCandidate *candidate = bench_case->candidate;
    if (!candidate) { // its tune found no winner, and the candidates say why
        const json_t *candidates = json_object_get(bench_case->source, "candidates");
        json_object_set_new(bench_case->run, "winner", json_null());
        json_object_set_new(bench_case->run, "candidates",
                            candidates ? json_deep_copy(candidates) : json_array());
        return;
    }
    record_work(bench_case, arena);
    record_conditions(bench_case, harness, warm_cache);
    json_t *winner = describe_winner(bench_case);
    json_t *listed = json_copy(winner);
    json_object_set_new(listed, "status", json_string(status_name(candidate->status)));
    if (candidate->reason)
        json_object_set_new(listed, "reason", json_lossy_string(candidate->reason));
    json_object_update(listed, candidate->facts);
    json_object_set(bench_case->run, "winner",
                    candidate_is_sound(candidate) ? winner : json_null());
    json_decref(winner);
    json_object_set_new(bench_case->run, "candidates", json_pack("[o]", listed));
    char fingerprint[HASH_TEXT_BYTES];
    hash_format(candidate->fingerprint, fingerprint);
    json_object_set_new(
        bench_case->run, "bench",
        json_pack("{s:s*, s:o, s:O}", "fingerprint", candidate->built ? fingerprint : NULL, "stale",
                  find_staleness(bench_case, harness != NULL), "processes", bench_case->processes));
}
