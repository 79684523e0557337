#include "tuner/regression/harness.h"

#include "tuner/regression/adapted.h"
#include "tuner/run_site.h"

#include <math.h>
#include <poll.h>
#include <string.h>

enum { PROBES = 2, FEWEST_SAMPLES = 6, MOST_SAMPLES = 40, MOST_ROUNDS = MOST_SAMPLES * 5 / 4 };

// For one side in one process. More would add little, since processes differ more than samples do,
// and a long burst runs into the power limit.
static const double burst_us = 8e3;
static const double cpu_burst_us = 30e3;
static const double flush_us = 50;

struct Harness {
    Arena arena;
    RunnerOptions options;
    Runner *runner;
    const DeviceProperties *device;
    const Target *target;
    const char *timer;
    DeviceHealth health;
    bool has_health;
    LIST(BenchCandidate *) owners; // by case id
    int next_candidate;
    int processes;
};

static bool await_event(Harness *harness, RunnerEvent *event, Error *error) {
    while (!runner_next(harness->runner, event))
        poll(&(struct pollfd){runner_descriptor(harness->runner), POLLIN, 0}, 1, -1);
    if (event->kind != RUNNER_FAILED && event->kind != RUNNER_CASE_FAILED)
        return true;
    *error = *event->error;
    if (event->kind == RUNNER_CASE_FAILED)
        fail_within(error, "%s", harness->owners.items[event->case_id]->tuned->spec->path);
    return false;
}

Harness *harness_start(const RunnerOptions *options, Error *error) {
    Arena arena = {0};
    Harness *harness = ARENA_NEW(&arena, Harness);
    harness->arena = arena;
    harness->options = *options;
    harness->runner = runner_start(options, error);
    RunnerEvent event;
    if (!harness->runner || !await_event(harness, &event, error)) {
        harness_stop(harness);
        return NULL;
    }
    harness->device = event.device;
    harness->target = event.target;
    return harness;
}

void harness_stop(Harness *harness) {
    if (!harness)
        return;
    runner_stop(harness->runner);
    Arena arena = harness->arena;
    arena_release(&arena);
}

const DeviceProperties *harness_device(const Harness *harness) {
    return harness->device;
}

const Target *harness_target(const Harness *harness) {
    return harness->target;
}

RunTiming harness_timing(const Harness *harness) {
    return run_timing(&harness->options, harness->timer);
}

const DeviceHealth *harness_health(const Harness *harness) {
    return harness->has_health ? &harness->health : NULL;
}

void harness_rest(Harness *harness) {
    runner_refresh(harness->runner);
}

// Verifying

static void take_verdict(Harness *harness, BenchCandidate *candidate, const RunnerEvent *event) {
    candidate->status = event->status;
    candidate->reason = event->reason ? arena_string(&harness->arena, event->reason) : NULL;
}

static void ask_verdict(Harness *harness, const BenchCandidate *candidate) {
    runner_verify(harness->runner, candidate->case_id, candidate->number, candidate->config,
                  &candidate->image);
}

static void take_reference(Harness *harness, BenchCandidate *candidate,
                           const ReferenceSummary *made) {
    candidate->reference = (ReferenceSummary){
        .kind = arena_string(&harness->arena, made->kind),
        .resolution = made->resolution,
        .note = made->note ? arena_format(&harness->arena, "%s\n", made->note) : NULL};
}

static void take_notes(Harness *harness, BenchCandidate *candidate, const char *notes) {
    const char *before = candidate->reference.note ? candidate->reference.note : "";
    if (notes && !strstr(before, notes))
        candidate->reference.note = arena_format(&harness->arena, "%s%s", before, notes);
}

static void open_case(Harness *harness, BenchCandidate *candidate) {
    candidate->case_id = runner_open(harness->runner, candidate->tuned, &candidate->config, 1);
    while (harness->owners.count <= candidate->case_id)
        LIST_PUSH(&harness->arena, &harness->owners, candidate);
}

bool harness_verify(Harness *harness, BenchCandidate *const *candidates, int count, Error *error) {
    for (int i = 0; i < count; i++) {
        open_case(harness, candidates[i]);
        ask_verdict(harness, candidates[i]);
    }
    for (int waiting = count; waiting > 0;) {
        RunnerEvent event;
        TRY(await_event(harness, &event, error));
        BenchCandidate *candidate = harness->owners.items[event.case_id];
        if (event.kind == RUNNER_CASE_READY) {
            take_reference(harness, candidate, &event.reference);
        } else if (event.kind == RUNNER_VERDICT && event.status == STATUS_OK) {
            runner_verify_thoroughly(harness->runner, event.case_id, candidate->number,
                                     (ThoroughOptions){0});
        } else if (event.kind == RUNNER_VERDICT || event.kind == RUNNER_THOROUGH_VERDICT) {
            take_verdict(harness, candidate, &event);
            take_notes(harness, candidate, event.notes);
            waiting--;
        }
    }
    return true;
}

static bool await_kind(Harness *harness, RunnerEventKind kind, RunnerEvent *event, Error *error) {
    do
        TRY(await_event(harness, event, error));
    while (event->kind != kind);
    return true;
}

static BenchCandidate make_guest(Harness *harness, const BenchCandidate *head,
                                 const BenchCandidate *host) {
    BenchCandidate guest = *head;
    guest.case_id = host->case_id;
    guest.number = ++harness->next_candidate;
    return guest;
}

static bool verify_guest(Harness *harness, BenchCandidate *head, const BenchCandidate *guest,
                         bool same_tensors, Error *error) {
    ask_verdict(harness, guest);
    runner_make_guest(harness->runner, guest->case_id, guest->number, guest->tuned);
    RunnerEvent event;
    TRY(await_kind(harness, RUNNER_VERDICT, &event, error));
    if (event.status == STATUS_OK && same_tensors) {
        runner_verify_thoroughly(harness->runner, guest->case_id, guest->number,
                                 (ThoroughOptions){.exhaustive = true, .source = guest->tuned});
        TRY(await_kind(harness, RUNNER_THOROUGH_VERDICT, &event, error));
        take_notes(harness, head, event.notes);
    } else if (event.status == STATUS_OK) {
        take_notes(harness, head, NOTE_NOT_THOROUGH "\n");
    }
    head->output_compared = true;
    head->status = event.status == STATUS_DISPUTED ? STATUS_WRONG : event.status;
    if (head->status == STATUS_WRONG)
        head->reason = arena_format(&harness->arena,
                                    "its output differs from the base's (--allow-new-output "
                                    "accepts that): %s",
                                    event.reason);
    else if (event.status != STATUS_OK)
        head->reason = arena_format(&harness->arena, "on the base's inputs: %s", event.reason);
    return true;
}

// Sets `why` if the case gets no reference. Only a failure of the runner is an error.
static bool open_adapted(Harness *harness, BenchCandidate *host, Error *why, Error *error) {
    open_case(harness, host);
    RunnerEvent event;
    if (!await_kind(harness, RUNNER_CASE_READY, &event, error)) {
        *why = *error;
        return event.kind == RUNNER_CASE_FAILED;
    }
    if (strcmp(event.reference.kind, "none") == 0)
        fail(why, ERROR_INPUT, "%s", event.reference.note ? event.reference.note : "it fails");
    return true;
}

static bool compare_with_adapted(Harness *harness, BenchCandidate *head, const BenchCandidate *base,
                                 const Adaptation *plan, Error *error) {
    Arena *arena = &harness->arena;
    Error why = {0};
    Spec *spec = case_change_tensors(base->tuned, plan->changes.items, plan->changes.count, &why);
    Case *adapted = spec ? case_create(spec, 0, &why) : NULL;
    BenchCandidate *host = ARENA_NEW(arena, BenchCandidate);
    *host = (BenchCandidate){.tuned = adapted, .config = base->config};
    bool done = !adapted || open_adapted(harness, host, &why, error);
    if (!why.kind) {
        BenchCandidate guest = make_guest(harness, head, host);
        done = verify_guest(harness, head, &guest,
                            guest_map(arena, head->tuned, adapted).same_order, error);
        if (plan->gap)
            head->output_reason = arena_format(arena, "%s (the other outputs agree)", plan->gap);
        if (plan->retyped)
            take_notes(harness, head, NOTE_RETYPED "\n");
    } else if (plan->retyped) {
        head->output_reason =
            arena_format(arena, "the tensor %s has another dtype, which the base cannot take: %.*s",
                         plan->retyped, (int)strcspn(why.message, "\n"), why.message);
    }
    head->output_compared &= !head->output_reason || !candidate_is_sound(head);
    if (adapted)
        runner_close(harness->runner, host->case_id);
    case_destroy(adapted);
    spec_destroy(spec);
    return done;
}

bool harness_share(Harness *harness, BenchCandidate *head, const BenchCandidate *base,
                   bool compare_output, Error *error) {
    if (!candidate_is_sound(head) || !candidate_is_sound(base))
        return true;
    GuestMap map = guest_map(&harness->arena, head->tuned, base->tuned);
    Adaptation plan = adaptation_plan(&harness->arena, head, base->tuned, &map);
    head->output_reason = compare_output ? plan.gap : "--allow-new-output was given";
    if (plan.gap || plan.retyped)
        return !compare_output || !plan.is_possible ||
               compare_with_adapted(harness, head, base, &plan, error);
    BenchCandidate guest = make_guest(harness, head, base);
    if (compare_output) {
        TRY(verify_guest(harness, head, &guest, map.same_order, error));
    } else {
        runner_admit(harness->runner, guest.case_id, guest.number, guest.config, &guest.image);
        runner_make_guest(harness->runner, guest.case_id, guest.number, guest.tuned);
    }
    if (map.same_inputs && candidate_is_sound(head)) {
        runner_close(harness->runner, head->case_id);
        head->case_id = guest.case_id;
        head->number = guest.number;
    }
    return true;
}

// Timing

static void note_conditions(Harness *harness, const RunnerEvent *event) {
    if (!harness->timer)
        harness->timer = arena_string(&harness->arena, event->timer);
    harness->has_health = event->health != NULL;
    if (!event->health)
        return;
    harness->health = *event->health;
    if (event->health->throttled)
        harness->health.throttled = arena_string(&harness->arena, event->health->throttled);
}

static bool await_batch(Harness *harness, RunnerEvent *event, Error *error) {
    do
        TRY(await_event(harness, event, error));
    while (event->kind != RUNNER_TIMED && event->kind != RUNNER_VERDICT);
    return true;
}

// All of one case. The times stay as they are if a launch fails.
static bool time_batch(Harness *harness, BenchCandidate *const *launches, int count,
                       double *times_us, Error *error) {
    int candidates[2 * MOST_ROUNDS];
    for (int i = 0; i < count; i++)
        candidates[i] = launches[i]->number;
    runner_time(harness->runner, launches[0]->case_id, candidates, count);
    RunnerEvent event;
    TRY(await_batch(harness, &event, error));
    if (event.kind == RUNNER_TIMED) {
        note_conditions(harness, &event);
        memcpy(times_us, event.times_us, sizeof *times_us * (size_t)count);
    }
    for (int i = 0; event.kind == RUNNER_VERDICT && i < count; i++)
        if (candidates[i] == event.candidate)
            take_verdict(harness, launches[i], &event);
    return true;
}

typedef struct {
    double times_us[2][MOST_ROUNDS];
    int counts[2];
} Samples;

// In the order A B B A, which cancels a steady drift; every other process starts with B, which
// also swaps their places in memory if they share none.
static bool time_rounds(Harness *harness, const TimedPair *pair, int rounds, Samples *samples,
                        Error *error) {
    BenchCandidate *launches[2 * MOST_ROUNDS];
    double times_us[2 * MOST_ROUNDS];
    int count = 0;
    for (int i = 0; i < 2 * rounds; i++) {
        BenchCandidate *candidate = pair->sides[((i + 1) / 2 + harness->processes) % 2];
        if (candidate_is_sound(candidate)) {
            times_us[count] = NAN;
            launches[count++] = candidate;
        }
    }
    for (int start = 0, end; start < count; start = end) {
        for (end = start; end < count && launches[end]->case_id == launches[start]->case_id;)
            end++;
        if (candidate_is_sound(launches[start]))
            TRY(time_batch(harness, launches + start, end - start, times_us + start, error));
    }
    *samples = (Samples){0};
    for (int i = 0; i < count; i++) {
        int side = launches[i] == pair->sides[1];
        if (!isnan(times_us[i]))
            samples->times_us[side][samples->counts[side]++] = times_us[i];
    }
    return true;
}

static bool choose_samples(Harness *harness, TimedPair *pair, Error *error) {
    Samples probes;
    TRY(time_rounds(harness, pair, PROBES, &probes, error));
    double slowest_us = 0;
    for (int side = 0; side < 2; side++)
        if (probes.counts[side])
            slowest_us = fmax(slowest_us, probes.times_us[side][probes.counts[side] - 1]);
    double burst = harness->target->kind == TARGET_CUDA ? burst_us : cpu_burst_us;
    if (harness->options.graph)
        slowest_us = fmax(slowest_us, GRAPH_SAMPLE_US);
    pair->samples = (int)fmin(fmax(burst / (slowest_us + flush_us), FEWEST_SAMPLES), MOST_SAMPLES);
    return true;
}

bool harness_time(Harness *harness, TimedPair *pairs, int count, Error *error) {
    harness_rest(harness);
    for (TimedPair *pair = pairs; pair < pairs + count; pair++) {
        if (pair->samples == 0)
            TRY(choose_samples(harness, pair, error));
        int warm_up = pair->samples / 4;
        Samples samples;
        TRY(time_rounds(harness, pair, warm_up + pair->samples, &samples, error));
        for (int side = 0; side < 2; side++)
            if (samples.counts[side] > warm_up)
                json_array_append_new(pair->processes[side],
                                      run_process_to_json(samples.times_us[side] + warm_up,
                                                          samples.counts[side] - warm_up,
                                                          run_health(harness_health(harness))));
    }
    harness->processes++;
    return true;
}

json_t *harness_count(Harness *harness, const BenchCandidate *candidate, Error *error) {
    static const char *const keys[COUNTER_COUNT] = {
#define X(name, key) key,
        COUNTERS(X)
#undef X
    };
    runner_count(harness->runner, candidate->case_id, candidate->number);
    RunnerEvent event;
    if (!await_batch(harness, &event, error))
        return NULL;
    if (!event.counters) {
        fail(error, ERROR_MISSING, "%s", event.error ? event.error->message : event.reason);
        return NULL;
    }
    json_t *counters = json_object();
    for (int i = 0; i < COUNTER_COUNT; i++)
        if (isfinite(event.counters[i]))
            json_object_set_new(counters, keys[i], json_real(round(event.counters[i] * 100) / 100));
    return counters;
}
