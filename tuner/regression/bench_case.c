#include "tuner/regression/bench_case.h"

#include "base/statistics.h"
#include "tuner/run_site.h"

#include <math.h>
#include <string.h>

Run *bench_case_find_source(const BenchCase *bench_case, const RunIndex *runs, bool needs_winner) {
    Runs same = run_index_find(runs, bench_case->run);
    Run *found = NULL;
    for (int i = 0; i < same.count; i++) {
        Run *run = same.items[i];
        if ((*run->target && strcmp(run->target, bench_case->run->target) != 0) ||
            (needs_winner && !run->winner))
            continue;
        if (!found || runs_match(run, bench_case->run, MATCH_CASE_AND_DEVICE))
            found = run;
    }
    return found;
}

// What has changed since the winner was tuned. A benchmark of a stale winner stays stale.
static RunTexts find_staleness(Arena *arena, const BenchCase *bench_case, bool has_device) {
    const Run *old = bench_case->source, *now = bench_case->run;
    RunTexts stale = {0};
    if (!old)
        return stale;
    const struct {
        const char *what, *old, *now;
    } checks[] = {{"source", old->kernel.source_hash, now->kernel.source_hash},
                  {"compiler", old->compiler.name, now->compiler.name},
                  {"compiler", old->compiler.version, now->compiler.version},
                  {"compiler", old->compiler.identity, now->compiler.identity},
                  {"assembler", old->compiler.assembler, now->compiler.assembler},
                  {"device", has_device ? old->device.name : "", now->device.name}};
    for (int i = 0; i < old->bench.stale.count; i++)
        LIST_PUSH(arena, &stale, old->bench.stale.items[i]);
    for (int i = 0; i < COUNT_OF(checks); i++) {
        bool listed = false;
        for (int j = 0; j < stale.count; j++)
            listed |= strcmp(stale.items[j], checks[i].what) == 0;
        if (*checks[i].old && !listed && strcmp(checks[i].old, checks[i].now) != 0)
            LIST_PUSH(arena, &stale, checks[i].what);
    }
    return stale;
}

// Of the logarithms of the processes' times, each over the divisor's if there are divisors.
static Estimate pool(const json_t *processes, const json_t *divisors) {
    Arena scratch = {0};
    ProcessTimes own = run_processes_from_json(&scratch, processes);
    ProcessTimes other = run_processes_from_json(&scratch, divisors);
    double *logarithms = ARENA_ARRAY(&scratch, double, own.count);
    for (int i = 0; i < own.count; i++)
        logarithms[i] = log(own.times_us[i] / (divisors ? other.times_us[i] : 1));
    Estimate estimate = statistics_trimmed_mean(logarithms, own.count);
    arena_release(&scratch);
    return estimate;
}

double bench_case_ratio(const json_t *base_processes, const json_t *head_processes) {
    size_t count = json_array_size(head_processes);
    bool paired = count > 0 && count == json_array_size(base_processes);
    return paired ? exp(pool(head_processes, base_processes).mean) : 0;
}

static RunTime estimate_time(const BenchCase *bench_case) {
    RunTime time = {.time_us = NAN, .low_us = NAN, .high_us = NAN};
    if (!candidate_is_sound(bench_case->candidate) || json_array_size(bench_case->processes) == 0)
        return time;
    Estimate estimate = pool(bench_case->processes, NULL);
    time.time_us = exp(estimate.mean);
    if (isfinite(estimate.standard_error)) {
        Interval interval = statistics_interval(estimate, 0.025);
        time.low_us = exp(interval.low);
        time.high_us = exp(interval.high);
    }
    return time;
}

static void record_work(BenchCase *bench_case, Arena *arena) {
    Bindings steps;
    Error ignored;
    if (case_bind_steps(bench_case->tuned, arena, bench_case->candidate->config, &steps, &ignored))
        run_set_work(bench_case->run, steps.items[0].flops, steps.items[0].bytes);
}

static void record_conditions(BenchCase *bench_case, Arena *arena, const Harness *harness) {
    const ReferenceSummary *summary = &bench_case->candidate->reference;
    RunReference reference = {.kind = summary->kind, .resolution = summary->resolution};
    if (reference.kind)
        run_set_reference(bench_case->run, &reference);
    for (const char *line = summary->note; line && *line; line = strchr(line, '\n') + 1)
        run_add_note(bench_case->run, arena_substring(arena, line, strcspn(line, "\n")));
    if (json_array_size(bench_case->processes))
        run_set_timing(bench_case->run, harness_timing(harness), NULL,
                       run_health(harness_health(harness)));
}

void bench_case_record(BenchCase *bench_case, Arena *arena, const Harness *harness) {
    const BenchCandidate *candidate = bench_case->candidate;
    if (!candidate) { // its tune found no winner, and the candidates say why
        run_copy_candidates(bench_case->run, bench_case->source);
        return;
    }
    record_work(bench_case, arena);
    record_conditions(bench_case, arena, harness);
    Benchmark benchmark = {.config = literals_to_json(candidate->config),
                           .verdict = {.status = candidate->status, .reason = candidate->reason},
                           .time = estimate_time(bench_case),
                           .code = candidate->facts,
                           .fingerprint = candidate->built ? &candidate->fingerprint : NULL,
                           .stale = find_staleness(arena, bench_case, harness != NULL),
                           .processes = bench_case->processes};
    run_set_benchmark(bench_case->run, &benchmark);
    json_decref(benchmark.config);
    if (candidate->output_compared || candidate->output_reason)
        run_set_output_comparison(bench_case->run, candidate->output_reason);
    if (bench_case->source && !bench_case->recorded)
        run_add_failures(bench_case->run, bench_case->source);
}
