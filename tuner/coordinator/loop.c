// The coordinator's loop: see tuner/tune.h.
#include "base/clock.h"
#include "base/file.h"
#include "base/git.h"
#include "tuner/coordinator/coordinator.h"
#include "tuner/results.h"

#include <errno.h>
#include <string.h>

enum {
    DEFAULT_LAUNCH_SECONDS = 10,
    DEFAULT_COMPILE_SECONDS = 60,
    DEFAULT_COMPILE_MEGABYTES = 4096,
    MAX_WORKERS = 256,
    // Cases in progress hold memory here and on the device.
    FEWEST_CONTESTS = 4,
    MOST_CONTESTS = 16,
};
static const double PROGRESS_SECONDS = 0.2;

// ---- Starting

// Specs of one name in different folders must not replace each other's runs.
static const char *unique_name(Arena *arena, Spec *const *specs, int count, const Spec *spec) {
    const char *path = path_absolute(arena, spec->path);
    for (int i = 0; i < count; i++)
        if (strcmp(specs[i]->name, spec->name) == 0 &&
            strcmp(path_absolute(arena, specs[i]->path), path) != 0)
            return path_join(arena, path_name(path_folder(arena, path)), spec->name);
    return spec->name;
}

// Builds each case once, so that a mistake in the last spec shows before the first is tuned.
static bool list_entries(Coordinator *coordinator, Spec *const *specs, int count, Error *error) {
    const TuneOptions *options = &coordinator->options;
    for (int i = 0; i < count; i++) {
        const char *name = unique_name(&coordinator->arena, specs, count, specs[i]);
        for (int shape = 0; shape < specs[i]->shape_count; shape++) {
            Case *tuned = case_create(specs[i], shape, error);
            TRY(tuned);
            case_destroy(tuned);
            int number = coordinator->case_total++;
            if (!options->shard_count || number % options->shard_count == options->shard)
                LIST_PUSH(&coordinator->arena, &coordinator->entries,
                          (Entry){.spec = specs[i], .shape_index = shape, .name = name});
        }
    }
    coordinator->progress.cases = coordinator->entries.count;
    return true;
}

static void find_commits(Coordinator *coordinator) {
    Arena *arena = &coordinator->arena;
    const char *folder = "", *commit = NULL;
    for (int i = 0; i < coordinator->entries.count; i++) {
        Entry *entry = &coordinator->entries.items[i];
        const char *own = path_folder(arena, entry->spec->kernel_file);
        if (strcmp(own, folder) != 0)
            commit = git_commit(arena, folder = own);
        entry->commit = commit;
    }
}

static void take_site(Coordinator *coordinator, const Target *target,
                      const DeviceProperties *device) {
    const TuneObserver *observer = &coordinator->options.observer;
    Arena *arena = &coordinator->arena;
    coordinator->site = (RunSite){target, device, build_toolchain(arena, target)};
    coordinator->pool.target = target;
    const char *name = run_device_name(arena, &coordinator->site);
    int facts[] = {device ? device->processors : 0, device ? device->driver_version : 0};
    coordinator->device_key =
        hash_bytes(hash_string(coordinator->site.toolchain.hash, name), facts, sizeof facts);
    coordinator->progress.start_up = clock_now() - coordinator->start;
    if (observer->started)
        observer->started(observer->context, target, name);
    for (int i = 0; i < coordinator->contests.count; i++)
        contest_begin(coordinator->contests.items[i]);
}

static void create_pool(Coordinator *coordinator) {
    const TuneOptions *options = &coordinator->options;
    int count = options->jobs ? options->jobs : process_core_count();
    count = count < MAX_WORKERS ? count : MAX_WORKERS;
    int megabytes =
        options->compile_megabytes ? options->compile_megabytes : DEFAULT_COMPILE_MEGABYTES;
    coordinator->pool = (Pool){
        .workers = ARENA_ARRAY(&coordinator->arena, Worker, count),
        .count = count,
        .timeout =
            options->compile_timeout > 0 ? options->compile_timeout : DEFAULT_COMPILE_SECONDS,
        .memory_limit = (size_t)megabytes << 20,
        .check_ir = options->check_ir,
    };
    coordinator->jobs = ARENA_ARRAY(&coordinator->arena, Job, count);
    coordinator->progress.workers = count;
}

static bool start(Coordinator *coordinator, Spec *const *specs, int spec_count, Error *error) {
    TuneOptions *options = &coordinator->options;
    Arena *arena = &coordinator->arena;
    TRY(cache_open(arena, &coordinator->cache, error));
    TRY(list_entries(coordinator, specs, spec_count, error));
    for (size_t i = 0; i < json_array_size(options->earlier_runs); i++) {
        json_t *run = json_array_get(options->earlier_runs, i);
        hash_map_put(arena, &coordinator->earlier,
                     hash_string((Hash){0}, results_identity(arena, run)), run);
    }
    create_pool(coordinator);
    if (options->depth == TUNE_COMPILE) {
        take_site(coordinator, options->target, NULL);
        return true;
    }
    options->runner.jobs = coordinator->pool.count;
    if (options->runner.timeout <= 0)
        options->runner.timeout = DEFAULT_LAUNCH_SECONDS;
    coordinator->runner = runner_start(&options->runner, error);
    TRY(coordinator->runner);
    find_commits(coordinator);
    return true;
}

// ---- Each turn

static void finish_contest(Coordinator *coordinator, Contest *contest) {
    const TuneObserver *observer = &coordinator->options.observer;
    json_t *run = contest->failure ? NULL : json_incref(contest->run);
    if (run)
        record_complete_run(contest);
    else if (coordinator->failure.kind == ERROR_NONE)
        coordinator->failure = *contest->failure;
    coordinator->entries.items[contest->number].run = run;
    coordinator->progress.cases_done++;
    contest->timeline.finished = contest_clock(contest);
    if (observer->finished)
        observer->finished(observer->context, run, &contest->timeline, contest->failure);
    contest_destroy(contest);
}

// Returns whether any case ended or began.
static bool rotate_contests(Coordinator *coordinator) {
    int before = coordinator->contests.count, kept = 0;
    for (int i = 0; i < before; i++) {
        Contest *contest = coordinator->contests.items[i];
        if (contest_is_over(contest))
            finish_contest(coordinator, contest);
        else
            coordinator->contests.items[kept++] = contest;
    }
    coordinator->contests.count = kept;
    int room =
        coordinator->pool.count < FEWEST_CONTESTS ? FEWEST_CONTESTS : coordinator->pool.count;
    room = room < MOST_CONTESTS ? room : MOST_CONTESTS;
    while (coordinator->contests.count < room &&
           coordinator->next_entry < coordinator->entries.count) {
        Contest *contest = contest_create(coordinator, coordinator->next_entry++);
        if (coordinator->site.target)
            contest_begin(contest);
        LIST_PUSH(&coordinator->arena, &coordinator->contests, contest);
    }
    return kept != before || coordinator->contests.count != kept;
}

// Sets `*moved` if there was an event.
static bool hear_runner(Coordinator *coordinator, bool *moved, Error *error) {
    RunnerEvent event;
    while (coordinator->runner && runner_next(coordinator->runner, &event)) {
        *moved = true;
        if (event.kind == RUNNER_FAILED) {
            *error = *event.error;
            return false;
        }
        if (event.kind == RUNNER_STARTED)
            take_site(coordinator, event.target, event.device);
        for (int i = 0; event.kind != RUNNER_STARTED && i < coordinator->contests.count; i++)
            if (coordinator->contests.items[i]->runner_case == event.case_id)
                verdicts_take_event(coordinator->contests.items[i], &event);
    }
    return true;
}

// Where kernels run on the compilers' cores, the two take turns: timing waits until there is
// nothing left to compile, and compiling until no batch is out.
static bool advance(Coordinator *coordinator, bool *moved, Error *error) {
    bool shares_cores = coordinator->site.target->kind != TARGET_CUDA;
    if (!shares_cores || !coordinator->batches_out)
        TRY(builds_dispatch(coordinator, error));
    bool may_launch = !shares_cores || !pool_busy_count(&coordinator->pool);
    for (int i = 0; i < coordinator->contests.count; i++) {
        Contest *contest = coordinator->contests.items[i];
        if (contest->failure || coordinator->options.depth != TUNE_TIME)
            continue;
        int unobserved = contest->unobserved.count, variants = contest->variants.count;
        timing_advance(contest, may_launch);
        proposals_observe(contest);
        *moved |= contest->unobserved.count != unobserved || contest->variants.count != variants;
    }
    return true;
}

// Does all that can be done without waiting.
static bool settle(Coordinator *coordinator, Error *error) {
    for (bool moved = true; moved;) {
        moved = false;
        TRY(!coordinator->site.target || advance(coordinator, &moved, error));
        moved |= rotate_contests(coordinator);
        TRY(hear_runner(coordinator, &moved, error));
    }
    return true;
}

static bool run(Coordinator *coordinator, bool *stopped, Error *error) {
    const TuneObserver *observer = &coordinator->options.observer;
    size_t watched = (size_t)coordinator->pool.count * POOL_DESCRIPTORS_PER_WORKER;
    struct pollfd *descriptors = ARENA_ARRAY(&coordinator->arena, struct pollfd, watched + 2);
    struct pollfd *stop = &descriptors[watched + 1];
    int stop_descriptor = coordinator->options.stop_descriptor;
    descriptors[watched] = (struct pollfd){
        coordinator->runner ? runner_descriptor(coordinator->runner) : -1, POLLIN, 0};
    *stop = (struct pollfd){stop_descriptor ? stop_descriptor : -1, POLLIN, 0};
    double next_report = 0;
    while (!*stopped) {
        TRY(settle(coordinator, error));
        if (!coordinator->contests.count)
            return true;
        if (clock_now() >= next_report) {
            next_report = clock_now() + PROGRESS_SECONDS;
            coordinator->progress.elapsed = clock_now() - coordinator->start;
            if (observer->progressed)
                observer->progressed(observer->context, &coordinator->progress);
        }
        double deadline = pool_watch(&coordinator->pool, descriptors);
        deadline = deadline > 0 && deadline < next_report ? deadline : next_report;
        if (poll(descriptors, watched + 2, clock_milliseconds_until(deadline)) < 0 &&
            errno != EINTR)
            return fail(error, ERROR_SYSTEM, "cannot wait for the workers: %s", strerror(errno));
        builds_collect(coordinator, descriptors);
        *stopped = stop->revents != 0;
    }
    return true;
}

static void stop(Coordinator *coordinator, TuneOutcome *outcome) {
    const TuneObserver *observer = &coordinator->options.observer;
    pool_stop(&coordinator->pool);
    for (int i = 0; i < coordinator->contests.count; i++)
        contest_destroy(coordinator->contests.items[i]);
    runner_stop(coordinator->runner);
    cache_trim(&coordinator->cache);
    if (coordinator->cache.trouble.kind != ERROR_NONE && observer->warned)
        observer->warned(observer->context,
                         arena_format(&coordinator->arena,
                                      "not all of this work could be cached for next time: %s",
                                      coordinator->cache.trouble.message));
    outcome->runs = json_array();
    for (int i = 0; i < coordinator->entries.count; i++)
        if (coordinator->entries.items[i].run)
            json_array_append_new(outcome->runs, coordinator->entries.items[i].run);
    outcome->progress = coordinator->progress;
    outcome->progress.elapsed = clock_now() - coordinator->start;
    arena_release(&coordinator->arena);
}

bool tune(Spec *const *specs, int spec_count, const TuneOptions *options, TuneOutcome *outcome,
          Error *error) {
    Coordinator coordinator = {.options = *options, .start = clock_now()};
    *outcome = (TuneOutcome){0};
    bool ok = start(&coordinator, specs, spec_count, error) &&
              run(&coordinator, &outcome->stopped, error);
    if (ok && coordinator.failure.kind != ERROR_NONE) {
        *error = coordinator.failure;
        ok = false;
    }
    stop(&coordinator, outcome);
    return ok;
}
