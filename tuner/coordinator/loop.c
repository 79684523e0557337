// The coordinator's loop: see tuner/tune.h.
#include "base/clock.h"
#include "runner/site.h"
#include "tuner/coordinator/coordinator.h"

#include <errno.h>
#include <string.h>

static const double PROGRESS_SECONDS = 0.2;

// ---- Starting

static bool wants_triton(Coordinator *coordinator, const Target *target) {
    const Architecture *architecture = architecture_find(target->architecture);
    TRY(coordinator->options.depth == TUNE_TIME && architecture &&
        architecture->unused_instructions);
    bool is_open = false;
    for (int i = 0; i < coordinator->queue.count; i++)
        is_open |= spec_leaves_compiler_open(coordinator->queue.items[i].spec);
    return is_open && toolchain_include(&coordinator->arena, &coordinator->site.toolchain,
                                        1U << COMPILER_TRITON, target, &(Error){0});
}

static bool take_site(Coordinator *coordinator, const Target *target,
                      const DeviceProperties *device, Error *error) {
    const TuneObserver *observer = &coordinator->options.observer;
    Arena *arena = &coordinator->arena;
    coordinator->site = (RunSite){target, device, build_toolchain(arena, target)};
    if (coordinator->queue.count)
        coordinator->site.toolchain.python = coordinator->queue.items[0].spec->overrides.python;
    coordinator->wants_triton = wants_triton(coordinator, target);
    TRY(!coordinator->wants_triton);
    for (int i = 0; i < coordinator->queue.count; i++)
        TRY(toolchain_include(arena, &coordinator->site.toolchain,
                              coordinator->queue.items[i].spec->compilers, target, error));
    build_service_set_target(&coordinator->builds, target, &coordinator->site.toolchain);
    const char *name = run_device_name(arena, &coordinator->site);
    int facts[] = {device ? device->processors : 0, device ? device->driver_version : 0};
    coordinator->device_key =
        hash_bytes(hash_string(coordinator->site.toolchain.hash, name), facts, sizeof facts);
    coordinator->progress.start_up = clock_now() - coordinator->start;
    if (observer->started)
        observer->started(observer->context, target, name);
    for (int i = 0; i < coordinator->tunings.count; i++)
        case_tuning_begin(coordinator->tunings.items[i]);
    return true;
}

static bool start(Coordinator *coordinator, Spec *const *specs, int spec_count, Error *error) {
    TuneOptions *options = &coordinator->options;
    Arena *arena = &coordinator->arena;
    TRY(options->children
            ? build_service_borrow(&coordinator->builds, &options->children->builds,
                                   options->builds, error)
            : build_service_open(&coordinator->builds, arena, options->builds, error));
    TRY(queue_list(coordinator, specs, spec_count, error));
    coordinator->first_kind = options->keeps_unchanged ? TUNING_AUDIT : TUNING_SEARCH;
    if (options->depth == TUNE_COMPILE)
        return take_site(coordinator, options->target, NULL, error);
    options->runner.timeout = site_timeout(&options->runner);
    TRY(devices_start(coordinator, error));
    if (!options->children) // whose kernels are in the cache, not in a repository
        queue_find_commits(coordinator);
    return true;
}

// ---- Each turn

static void announce(Coordinator *coordinator, CaseTuning *tuning, Run *run) {
    const TuneObserver *observer = &coordinator->options.observer;
    if (!run && coordinator->failure.kind == ERROR_NONE)
        coordinator->failure = *tuning->failure;
    tuning->timeline.finished = case_tuning_clock(tuning);
    for (int i = 0; run && observer->passed && i < tuning->candidates.count; i++) {
        const Candidate *candidate = tuning->candidates.items[i];
        if (evaluation_is_ok(candidate->evaluation) && candidate->evaluation->build)
            observer->passed(observer->context, candidate->config,
                             &candidate->evaluation->build->image);
    }
    if (observer->finished)
        observer->finished(observer->context, run, &tuning->timeline, tuning->failure);
}

// False if the case is yet to be tuned.
static bool finish_tuning(Coordinator *coordinator, CaseTuning *tuning) {
    QueuedCase *queued = &coordinator->queue.items[tuning->number];
    Run *run = NULL;
    if (tuning->kind == TUNING_AUDIT) {
        TRY(run = audit_conclude(tuning));
        coordinator->progress.unchanged++;
    } else if (!tuning->failure) {
        awaited_defer(tuning);
        record_complete_run(tuning);
        run = tuning->run;
    }
    bool shortlist = tuning->kind == TUNING_SHORTLIST;
    *(shortlist ? &queued->shortlist_run : &queued->run) = run;
    coordinator->progress.cases_done += !shortlist;
    if (!shortlist || !run)
        announce(coordinator, tuning, run);
    return true;
}

static CaseTuning *start_tuning(Coordinator *coordinator, int number, CaseTuningKind kind) {
    CaseTuning *tuning = case_tuning_create(coordinator, number, kind);
    if (coordinator->site.target)
        case_tuning_begin(tuning);
    return tuning;
}

static bool end_tunings(Coordinator *coordinator) {
    bool ended = false;
    for (int i = 0; i < coordinator->tunings.count; i++) {
        CaseTuning **slot = &coordinator->tunings.items[i], *tuning = *slot;
        if (!case_tuning_is_over(tuning))
            continue;
        if (finish_tuning(coordinator, tuning))
            memmove((void *)slot, (void *)(slot + 1),
                    (size_t)(--coordinator->tunings.count - i--) * sizeof *slot);
        else
            *slot = start_tuning(coordinator, tuning->number, TUNING_SEARCH);
        case_tuning_destroy(tuning);
        ended = true;
    }
    return ended;
}

static bool start_tunings(Coordinator *coordinator) {
    int before = coordinator->tunings.count;
    CaseTuningKind kind = coordinator->first_kind;
    while (coordinator->tunings.count < devices_room(coordinator) &&
           coordinator->next_case < coordinator->queue.count) {
        int number = coordinator->next_case++;
        if (kind != TUNING_SHORTLIST || coordinator->queue.items[number].shortlist)
            LIST_PUSH(&coordinator->arena, &coordinator->tunings,
                      start_tuning(coordinator, number, kind));
    }
    return coordinator->tunings.count != before;
}

// Where kernels run on the compilers' cores, the two take turns: timing waits until there is
// nothing left to compile, and compiling until no batch is out.
static bool advance(Coordinator *coordinator, bool *moved, Error *error) {
    bool shares_cores = coordinator->site.target->kind != TARGET_CUDA;
    if (!shares_cores || !coordinator->batches_out)
        TRY(builds_dispatch(coordinator, error));
    bool may_launch = !shares_cores || !build_service_busy_count(&coordinator->builds);
    for (int i = 0; i < coordinator->tunings.count; i++) {
        CaseTuning *tuning = coordinator->tunings.items[i];
        if (tuning->failure || !tuning->runner)
            continue;
        *moved |= thorough_advance_case(tuning);
        if (coordinator->options.depth != TUNE_TIME)
            continue;
        int unobserved = tuning->proposals.unobserved.count,
            alternatives = tuning->schedules.alternatives.count;
        *moved |= deterministic_advance(tuning);
        TRY(awaited_advance(tuning, error));
        TRY(shares_cores || coordinator->options.is_awaited ||
            schedules_build_ahead(tuning, error));
        timing_advance(tuning, may_launch);
        proposals_observe(tuning);
        *moved |= thorough_advance_case(tuning);
        *moved |= tuning->proposals.unobserved.count != unobserved ||
                  tuning->schedules.alternatives.count != alternatives;
    }
    return true;
}

// Does all that can be done without waiting.
static bool settle(Coordinator *coordinator, Error *error) {
    for (bool moved = true; moved;) {
        moved = false;
        TRY(!coordinator->site.target || advance(coordinator, &moved, error));
        moved |= end_tunings(coordinator);
        moved |= start_tunings(coordinator);
        TRY(devices_collect(coordinator, &moved, error));
        if (!coordinator->site.target && devices_are_ready(coordinator))
            TRY(take_site(coordinator, coordinator->devices.items[0].target,
                          coordinator->devices.items[0].device, error));
    }
    return true;
}

// Waits until a child has something to say, or until the deadline.
static bool await_children(Coordinator *coordinator, double deadline, bool *stopped, Error *error) {
    size_t count = (size_t)build_service_descriptor_count(&coordinator->builds);
    struct pollfd descriptors[count + (size_t)coordinator->devices.count + 1];
    double earliest = build_service_watch(&coordinator->builds, descriptors);
    for (int i = 0; i < coordinator->devices.count; i++)
        descriptors[count++] =
            (struct pollfd){runner_descriptor(coordinator->devices.items[i].runner), POLLIN, 0};
    int stop_descriptor = coordinator->options.stop_descriptor;
    descriptors[count] = (struct pollfd){stop_descriptor ? stop_descriptor : -1, POLLIN, 0};
    deadline = earliest > 0 && earliest < deadline ? earliest : deadline;
    if (poll(descriptors, count + 1, clock_milliseconds_until(deadline)) < 0 && errno != EINTR)
        return fail(error, ERROR_SYSTEM, "cannot wait for the workers: %s", strerror(errno));
    build_service_collect(&coordinator->builds, descriptors);
    *stopped = descriptors[count].revents != 0;
    return true;
}

// Takes every queued case through its tunings.
static bool run(Coordinator *coordinator, bool *stopped, Error *error) {
    const TuneObserver *observer = &coordinator->options.observer;
    double next_report = 0;
    coordinator->next_case = 0;
    while (!*stopped) {
        TRY(settle(coordinator, error));
        if (!coordinator->tunings.count && coordinator->next_case == coordinator->queue.count)
            return true;
        if (!coordinator->site.target)
            build_service_prepare(&coordinator->builds, coordinator->progress.candidates);
        if (clock_now() >= next_report) {
            next_report = clock_now() + PROGRESS_SECONDS;
            coordinator->progress.builds = coordinator->builds.totals;
            coordinator->progress.elapsed = clock_now() - coordinator->start;
            if (observer->progressed)
                observer->progressed(observer->context, &coordinator->progress);
        }
        TRY(await_children(coordinator, awaited_alarm(coordinator, next_report), stopped, error));
    }
    return true;
}

static bool limit_variants(Coordinator *coordinator, bool *stopped, Error *error) {
    shortlists_plan(coordinator);
    coordinator->first_kind = TUNING_SHORTLIST;
    TRY(run(coordinator, stopped, error));
    if (!*stopped && coordinator->failure.kind == ERROR_NONE)
        shortlists_conclude(coordinator);
    return true;
}

static void stop(Coordinator *coordinator, TuneOutcome *outcome) {
    const TuneObserver *observer = &coordinator->options.observer;
    for (int i = 0; i < coordinator->tunings.count; i++)
        case_tuning_destroy(coordinator->tunings.items[i]);
    TuneChildren *kept = coordinator->options.children;
    if (kept)
        build_service_return(&coordinator->builds, &kept->builds);
    const char *warning = build_service_close(&coordinator->builds);
    for (int i = 0; !kept && i < coordinator->devices.count; i++)
        runner_stop(coordinator->devices.items[i].runner);
    if (warning && observer->warned)
        observer->warned(observer->context, warning);
    for (int i = 0; i < coordinator->queue.count; i++) {
        const QueuedCase *queued = &coordinator->queue.items[i];
        if (queued->run)
            LIST_PUSH(&coordinator->options.store->arena, &outcome->runs, queued->run);
        json_decref(queued->shortlist);
    }
    outcome->progress = coordinator->progress;
    outcome->progress.builds = coordinator->builds.totals;
    outcome->progress.elapsed = clock_now() - coordinator->start;
    arena_release(&coordinator->arena);
}

// The GPU is known only once the tune has begun, so it begins again with larger spaces.
static bool tune_with_triton(Spec *const *specs, int spec_count, const TuneOptions *options,
                             TuneOutcome *outcome, Error *error) {
    if (options->observer.warned)
        options->observer.warned(options->observer.context,
                                 "strop lacks this GPU's fastest tensor instructions, so Triton's "
                                 "builds compete too; --compiler strop tunes sooner without them");
    Spec *widened[spec_count];
    int count = 0;
    for (; count < spec_count; count++) {
        SpecOverrides overrides = specs[count]->overrides;
        overrides.compiler = "strop,triton";
        widened[count] = spec_leaves_compiler_open(specs[count])
                             ? spec_load(specs[count]->path, overrides, error)
                             : specs[count];
        if (!widened[count])
            break;
    }
    bool ok = count == spec_count && tune(widened, spec_count, options, outcome, error);
    for (int i = 0; i < count; i++)
        if (widened[i] != specs[i])
            spec_destroy(widened[i]);
    return ok;
}

bool tune(Spec *const *specs, int spec_count, const TuneOptions *options, TuneOutcome *outcome,
          Error *error) {
    Coordinator coordinator = {.options = *options, .start = clock_now()};
    *outcome = (TuneOutcome){0};
    bool ok = start(&coordinator, specs, spec_count, error) &&
              run(&coordinator, &outcome->stopped, error);
    if (ok && !outcome->stopped && options->max_variants)
        ok = limit_variants(&coordinator, &outcome->stopped, error);
    if (ok && coordinator.failure.kind != ERROR_NONE) {
        *error = coordinator.failure;
        ok = false;
    }
    stop(&coordinator, outcome);
    return coordinator.wants_triton ? tune_with_triton(specs, spec_count, options, outcome, error)
                                    : ok;
}
