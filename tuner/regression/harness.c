#include "tuner/regression/harness.h"

#include "base/statistics.h"

#include <math.h>
#include <poll.h>
#include <string.h>

enum { PROBES = 2, FEWEST_SAMPLES = 6, MOST_SAMPLES = 40, MOST_ROUNDS = MOST_SAMPLES * 5 / 4 };

// For one side in one process. More would add little, since processes differ more than samples do,
// and a long burst runs into the power limit.
static const double burst_us = 8e3;
static const double cpu_burst_us = 30e3;
static const double flush_us = 50;

struct Rig {
    Arena arena;
    Runner *runner;
    const DeviceProperties *device;
    const Target *target;
    const char *timer;
    DeviceHealth health;
    bool has_health;
    LIST(Subject *) owners; // by case id
    int next_candidate;
    int processes;
};

static bool await_event(Rig *rig, RunnerEvent *event, Error *error) {
    while (!runner_next(rig->runner, event))
        poll(&(struct pollfd){runner_descriptor(rig->runner), POLLIN, 0}, 1, -1);
    if (event->kind != RUNNER_FAILED && event->kind != RUNNER_CASE_FAILED)
        return true;
    *error = *event->error;
    if (event->kind == RUNNER_CASE_FAILED)
        fail_within(error, "%s", rig->owners.items[event->case_id]->tuned->spec->path);
    return false;
}

Rig *rig_start(const RunnerOptions *options, Error *error) {
    Arena arena = {0};
    Rig *rig = ARENA_NEW(&arena, Rig);
    rig->arena = arena;
    rig->runner = runner_start(options, error);
    RunnerEvent event;
    if (!rig->runner || !await_event(rig, &event, error)) {
        rig_stop(rig);
        return NULL;
    }
    rig->device = event.device;
    rig->target = event.target;
    return rig;
}

void rig_stop(Rig *rig) {
    if (!rig)
        return;
    runner_stop(rig->runner);
    Arena arena = rig->arena;
    arena_release(&arena);
}

const DeviceProperties *rig_device(const Rig *rig) {
    return rig->device;
}

const Target *rig_target(const Rig *rig) {
    return rig->target;
}

const char *rig_timer(const Rig *rig) {
    return rig->timer;
}

const DeviceHealth *rig_health(const Rig *rig) {
    return rig->has_health ? &rig->health : NULL;
}

void rig_rest(Rig *rig) {
    runner_refresh(rig->runner);
}

// Verifying

static void take_verdict(Rig *rig, Subject *subject, const RunnerEvent *event) {
    subject->status = verdict_name(event->verdict);
    subject->reason = event->reason ? arena_string(&rig->arena, event->reason) : NULL;
}

static void ask_verdict(Rig *rig, const Subject *subject) {
    runner_verify(rig->runner, subject->case_id, subject->candidate, subject->config,
                  &subject->image);
}

bool rig_verify(Rig *rig, Subject *const *subjects, int count, Error *error) {
    for (int i = 0; i < count; i++) {
        Subject *subject = subjects[i];
        subject->case_id = runner_open(rig->runner, subject->tuned, &subject->config, 1);
        while (rig->owners.count <= subject->case_id)
            LIST_PUSH(&rig->arena, &rig->owners, subject);
        ask_verdict(rig, subject);
    }
    for (int waiting = count; waiting > 0;) {
        RunnerEvent event;
        TRY(await_event(rig, &event, error));
        Subject *subject = rig->owners.items[event.case_id];
        if (event.kind == RUNNER_CASE_READY) {
            subject->reference =
                (ReferenceSummary){.kind = arena_string(&rig->arena, event.reference.kind),
                                   .resolution = event.reference.resolution};
        } else if (event.kind == RUNNER_VERDICT) {
            take_verdict(rig, subject, &event);
            waiting--;
        }
    }
    return true;
}

bool rig_share(Rig *rig, Subject *guest, const Subject *host, bool compare_output, Error *error) {
    if (!subject_is_sound(guest) || !subject_is_sound(host) || !subject_fits_in(guest, host))
        return true;
    Subject moved = *guest;
    moved.case_id = host->case_id;
    moved.candidate = ++rig->next_candidate;
    RunnerEvent event = {.kind = RUNNER_CASE_READY, .verdict = VERDICT_OK};
    if (compare_output)
        ask_verdict(rig, &moved);
    else
        runner_admit(rig->runner, moved.case_id, moved.candidate, moved.config, &moved.image);
    while (compare_output && event.kind != RUNNER_VERDICT)
        TRY(await_event(rig, &event, error));
    if (event.verdict == VERDICT_OK) {
        runner_close(rig->runner, guest->case_id);
        *guest = moved;
    } else if (event.verdict == VERDICT_WRONG) {
        // What follows this sentence is about the host's source.
        const char *end = strstr(event.reason, ". Interpreted");
        guest->status = verdict_name(VERDICT_WRONG);
        guest->reason = arena_format(&rig->arena, "its output differs from the base's: %.*s",
                                     (int)(end ? end - event.reason : (long)strlen(event.reason)),
                                     event.reason);
    }
    return true;
}

// Timing

static void note_conditions(Rig *rig, const RunnerEvent *event) {
    if (!rig->timer)
        rig->timer = arena_string(&rig->arena, event->timer);
    rig->has_health = event->health != NULL;
    if (!event->health)
        return;
    rig->health = *event->health;
    if (event->health->throttled)
        rig->health.throttled = arena_string(&rig->arena, event->health->throttled);
}

static bool await_batch(Rig *rig, RunnerEvent *event, Error *error) {
    do
        TRY(await_event(rig, event, error));
    while (event->kind != RUNNER_TIMED && event->kind != RUNNER_VERDICT);
    return true;
}

// All of one case. The times stay as they are if a launch fails.
static bool time_batch(Rig *rig, Subject *const *launches, int count, double *times_us,
                       Error *error) {
    int candidates[2 * MOST_ROUNDS];
    for (int i = 0; i < count; i++)
        candidates[i] = launches[i]->candidate;
    runner_time(rig->runner, launches[0]->case_id, candidates, count);
    RunnerEvent event;
    TRY(await_batch(rig, &event, error));
    if (event.kind == RUNNER_TIMED) {
        note_conditions(rig, &event);
        memcpy(times_us, event.times_us, sizeof *times_us * (size_t)count);
    }
    for (int i = 0; event.kind == RUNNER_VERDICT && i < count; i++)
        if (candidates[i] == event.candidate)
            take_verdict(rig, launches[i], &event);
    return true;
}

typedef struct {
    double times_us[2][MOST_ROUNDS];
    int counts[2];
} Samples;

// In the order A B B A, which cancels a steady drift; every other process starts with B, which
// also swaps their places in memory if they share none.
static bool time_rounds(Rig *rig, const Bout *bout, int rounds, Samples *samples, Error *error) {
    Subject *launches[2 * MOST_ROUNDS];
    double times_us[2 * MOST_ROUNDS];
    int count = 0;
    for (int i = 0; i < 2 * rounds; i++) {
        Subject *subject = bout->sides[((i + 1) / 2 + rig->processes) % 2];
        if (subject_is_sound(subject)) {
            times_us[count] = NAN;
            launches[count++] = subject;
        }
    }
    for (int start = 0, end; start < count; start = end) {
        for (end = start; end < count && launches[end]->case_id == launches[start]->case_id;)
            end++;
        if (subject_is_sound(launches[start]))
            TRY(time_batch(rig, launches + start, end - start, times_us + start, error));
    }
    *samples = (Samples){0};
    for (int i = 0; i < count; i++) {
        int side = launches[i] == bout->sides[1];
        if (!isnan(times_us[i]))
            samples->times_us[side][samples->counts[side]++] = times_us[i];
    }
    return true;
}

static bool choose_samples(Rig *rig, Bout *bout, Error *error) {
    Samples probes;
    TRY(time_rounds(rig, bout, PROBES, &probes, error));
    double slowest_us = 0;
    for (int side = 0; side < 2; side++)
        if (probes.counts[side])
            slowest_us = fmax(slowest_us, probes.times_us[side][probes.counts[side] - 1]);
    double burst = rig->target->kind == TARGET_CUDA ? burst_us : cpu_burst_us;
    bout->samples = (int)fmin(fmax(burst / (slowest_us + flush_us), FEWEST_SAMPLES), MOST_SAMPLES);
    return true;
}

static double to_nanoseconds(double time_us) {
    return fmax(round(time_us * 1000), 1) / 1000;
}

// The trimmed mean is as robust as the median, and finer than the timer's tick.
static json_t *describe_process(const Rig *rig, double *times_us, int count) {
    json_t *samples = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(samples, json_real(to_nanoseconds(times_us[i])));
    const DeviceHealth *health = rig_health(rig);
    return json_pack("{s:f, s:o*, s:s*, s:o}", "time_us",
                     to_nanoseconds(statistics_trimmed_mean(times_us, count).mean), "clock_mhz",
                     health ? json_integer(health->clock_mhz) : NULL, "throttled",
                     health ? health->throttled : NULL, "samples_us", samples);
}

bool rig_time(Rig *rig, Bout *bouts, int count, Error *error) {
    rig_rest(rig);
    for (Bout *bout = bouts; bout < bouts + count; bout++) {
        if (bout->samples == 0)
            TRY(choose_samples(rig, bout, error));
        int warm_up = bout->samples / 4;
        Samples samples;
        TRY(time_rounds(rig, bout, warm_up + bout->samples, &samples, error));
        for (int side = 0; side < 2; side++)
            if (samples.counts[side] > warm_up)
                json_array_append_new(bout->processes[side],
                                      describe_process(rig, samples.times_us[side] + warm_up,
                                                       samples.counts[side] - warm_up));
    }
    rig->processes++;
    return true;
}

json_t *rig_count(Rig *rig, const Subject *subject, Error *error) {
    static const char *const keys[COUNTER_COUNT] = {
#define X(name, key) key,
        COUNTERS(X)
#undef X
    };
    runner_count(rig->runner, subject->case_id, subject->candidate);
    RunnerEvent event;
    if (!await_batch(rig, &event, error))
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
