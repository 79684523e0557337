#include "tuner/resident/resident.h"

#include "base/clock.h"
#include "results/results.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

// The runner's context takes some of the GPU's memory, so it is given back once the program has
// stopped meeting new kernels.
static const double IDLE_SECONDS = 30;

typedef struct {
    ResidentOptions options;
    TuneChildren children;
    Compiler *compiler;
    Prefetchers prefetchers;
    bool has_copies;       // the runner, of the last request's tensors
    Error *runner_failure; // points to `failure` once the runner is unusable
    Error failure;
} Resident;

typedef struct {
    const char *name;
    TuneDepth depth;
    bool is_awaited, is_sparse;
} Action;

static const Action ACTIONS[] = {
    {.name = "build", .depth = TUNE_COMPILE},
    {.name = "sparse", .depth = TUNE_COMPILE, .is_sparse = true},
    {.name = "verify", .depth = TUNE_VERIFY, .is_awaited = true},
    {.name = "check", .depth = TUNE_VERIFY},
    {.name = "tune", .depth = TUNE_TIME, .is_awaited = true},
};

// One request that runs the coordinator.
typedef struct {
    Resident *resident;
    Arena arena;
    PassedCandidates passed;
    json_t *held; // what they point to
    json_t *reply;
    TuneTimeline timeline;
} Tuning;

// Takes the message. If the program has gone, the next read says so.
static void send_line(const Resident *resident, json_t *message) {
    Arena arena = {0};
    const char *line = arena_format(&arena, "%s\n", json_line(&arena, message));
    for (ssize_t sent = 0; *line && sent >= 0; line += sent > 0 ? sent : 0)
        sent =
            TEMP_FAILURE_RETRY(send(resident->options.channel, line, strlen(line), MSG_NOSIGNAL));
    arena_release(&arena);
    json_decref(message);
}

// ---- The children

static void stop_children(Resident *resident) {
    prefetch_stop(&resident->prefetchers);
    kept_service_close(&resident->children.builds);
    runner_stop(resident->children.runner);
    resident->children = (TuneChildren){0};
    resident->runner_failure = NULL;
}

static bool start_runner(Resident *resident, Error *error) {
    RunnerOptions options = {.target_given = true,
                             .target = resident->options.architecture ? TARGET_CUDA : TARGET_CPU};
    if (!resident->children.runner)
        resident->children.runner = runner_start(&options, error);
    return resident->children.runner;
}

// Between tunes, the only events are those of starting.
static void collect_events(Resident *resident) {
    TuneChildren *children = &resident->children;
    RunnerEvent event;
    while (children->runner && runner_next(children->runner, &event)) {
        if (event.kind == RUNNER_STARTED) {
            children->device = event.device;
            children->target = event.target;
            runner_prepare(children->runner);
        } else if (event.kind == RUNNER_FAILED) {
            resident->failure = *event.error;
            resident->runner_failure = &resident->failure;
        }
    }
}

// False if the program's channel has one of the `events`, or if the deadline has passed.
static bool await_runner(Resident *resident, short events, double deadline) {
    const Runner *runner = resident->runner_failure ? NULL : resident->children.runner;
    BuildService *builds = &resident->children.builds.service;
    enum { FIRST_PREFETCHER = 2, FIRST_WORKER = FIRST_PREFETCHER + MOST_PREFETCHERS };
    size_t count = FIRST_WORKER + (size_t)build_service_descriptor_count(builds);
    struct pollfd descriptors[count];
    descriptors[0] = (struct pollfd){resident->options.channel, events, 0};
    descriptors[1] = (struct pollfd){runner ? runner_descriptor(runner) : -1, POLLIN, 0};
    for (int i = 0; i < MOST_PREFETCHERS; i++)
        descriptors[FIRST_PREFETCHER + i] =
            (struct pollfd){child_descriptor(&resident->prefetchers.children[i]), POLLIN, 0};
    build_service_watch(builds, descriptors + FIRST_WORKER);
    int ready = poll(descriptors, count, clock_milliseconds_until(deadline));
    collect_events(resident);
    prefetch_advance(&resident->prefetchers, resident->children.target);
    build_service_collect(builds, descriptors + FIRST_WORKER);
    return ready && !descriptors[0].revents;
}

static bool await_start(Resident *resident, Error *error) {
    TRY(start_runner(resident, error));
    while (!resident->children.device && !resident->runner_failure)
        if (!await_runner(resident, POLLIN, 0))
            return fail(error, ERROR_SYSTEM, "the program has gone");
    if (resident->runner_failure)
        *error = *resident->runner_failure;
    return !resident->runner_failure;
}

static void await_idle_runner(Resident *resident) {
    while (!resident->runner_failure && !runner_is_idle(resident->children.runner) &&
           await_runner(resident, POLLRDHUP, 0))
        continue;
}

static void free_copies(Resident *resident) {
    if (!resident->has_copies)
        return;
    resident->has_copies = false;
    await_idle_runner(resident);
    runner_prepare(resident->children.runner);
    await_idle_runner(resident);
}

// ---- Tuning

static json_t *describe_parameters(const KernelImage *image) {
    json_t *list = json_array();
    for (int i = 0; i < image->parameter_count; i++) {
        const Parameter *parameter = &image->parameters[i];
        json_array_append_new(
            list,
            json_pack("{s:s, s:s, s:b, s:i, s:b}", "name", parameter->name, "type",
                      parameter->pointer ? "pointer" : dtype_name(parameter->dtype), "written",
                      (parameter->effects & ~(unsigned)EFFECT_READ) != 0, "divisor",
                      parameter->divisor, "non_negative", parameter->non_negative));
    }
    return list;
}

static void on_passed(void *context, Arguments config, const KernelImage *image) {
    Tuning *tuning = context;
    PassedCandidate passed = {
        literals_to_json(config), {.arena = &tuning->arena}, describe_parameters(image)};
    image_encode(image, &passed.image);
    json_array_append_new(tuning->held, json_pack("[o, o]", passed.config, passed.parameters));
    LIST_PUSH(&tuning->arena, &tuning->passed, passed);
}

static void on_progress(void *context, const TuneProgress *progress) {
    send_line(((Tuning *)context)->resident,
              json_pack("{s:[i, i]}", "progress", progress->candidates_done, progress->candidates));
}

static void on_doubted(void *context, const char *weaknesses) {
    json_object_set_new(((Tuning *)context)->reply, "weaknesses", json_lossy_string(weaknesses));
}

static void on_finished(void *context, Run *run, const TuneTimeline *timeline, const Error *error) {
    (void)run, (void)error;
    ((Tuning *)context)->timeline = *timeline;
}

// The winner if the candidates were timed, and otherwise the first that passed.
static bool deliver_image(const Tuning *tuning, const Run *run, bool timed, const char *path,
                          json_t *reply, Error *error) {
    for (int i = 0; i < tuning->passed.count; i++) {
        const PassedCandidate *passed = &tuning->passed.items[i];
        if (timed && !json_equal(passed->config, run_winning_config(run)))
            continue;
        json_object_set(reply, "config", passed->config);
        json_object_set(reply, "parameters", passed->parameters);
        return file_write(path, passed->image.data, passed->image.length, error);
    }
    return true;
}

static bool deliver(const Tuning *tuning, TuneDepth depth, Runs runs, const json_t *request,
                    json_t *reply, Error *error) {
    if (!runs.count)
        return fail(error, ERROR_SYSTEM, "the program has gone");
    const char *out = json_get_string(request, "out");
    json_object_set(reply, "run", runs.items[0]->stored);
    const TuneTimeline *ends = &tuning->timeline;
    json_object_set_new(reply, "stages",
                        json_pack("{s:f, s:f, s:f, s:f}", "compiled", ends->compiled, "reference",
                                  ends->reference, "verified", ends->verified, "finished",
                                  ends->finished));
    return (!*out || results_merge(out, runs, error)) &&
           deliver_image(tuning, runs.items[0], depth == TUNE_TIME,
                         json_get_string(request, "image"), reply, error);
}

static bool run_tune(Resident *resident, Spec *spec, const Action *action, Child *sparse,
                     const json_t *request, json_t *reply, Error *error) {
    Tuning tuning = {.resident = resident, .held = json_array(), .reply = reply};
    RunStore store = {0};
    const Target *target = resident->children.target;
    TuneOptions options = {.depth = action->depth,
                           .is_awaited = action->is_awaited,
                           .may_defer = json_is_true(json_object_get(request, "may_defer")),
                           .deterministic = json_is_true(json_object_get(request, "deterministic")),
                           .target = target,
                           .builds.claims = true,
                           .store = &store,
                           .stop_descriptor = resident->options.channel,
                           .children = &resident->children,
                           .observer = {.context = &tuning,
                                        .progressed = on_progress,
                                        .finished = on_finished,
                                        .passed = on_passed,
                                        .doubted = on_doubted}};
    TuneOutcome outcome;
    bool tuned = tune(&spec, 1, &options, &outcome, error);
    bool done = tuned &&
                (!action->is_sparse ||
                 sparse_check_first(sparse, target, spec, &tuning.passed, reply, error)) &&
                deliver(&tuning, action->depth, outcome.runs, request, reply, error);
    if (!tuned)
        stop_children(resident);
    resident->has_copies = tuned && action->depth != TUNE_COMPILE;
    json_decref(tuning.held);
    run_store_release(&store);
    arena_release(&tuning.arena);
    return done;
}

// ---- Requests

static bool perform(Resident *resident, Spec *spec, const Action *action, const json_t *request,
                    json_t *reply, Error *error) {
    Child sparse = {0};
    TRY(!action->is_sparse || sparse_check_start(&sparse, resident->options.architecture, error));
    bool started = await_start(resident, error);
    if (!started)
        stop_children(resident);
    bool done = started && run_tune(resident, spec, action, &sparse, request, reply, error);
    child_stop(&sparse);
    return done;
}

static bool act(Resident *resident, Spec *spec, const json_t *request, json_t *reply,
                Error *error) {
    const char *name = json_get_string(request, "action");
    for (int i = 0; i < COUNT_OF(ACTIONS); i++)
        if (strcmp(name, ACTIONS[i].name) == 0)
            return perform(resident, spec, &ACTIONS[i], request, reply, error);
    if (strcmp(name, "lower") != 0)
        return fail(error, ERROR_INPUT, "there is no action '%s'", name);
    int architecture = resident->options.architecture;
    Target target = {.kind = architecture ? TARGET_CUDA : TARGET_CPU, .architecture = architecture};
    bool every = json_is_true(json_object_get(request, "every"));
    // Unless this is all that is wanted, the runner starts meanwhile.
    return (every || start_runner(resident, error)) &&
           resident_lower(resident->compiler, &target, spec, every, reply, error);
}

static bool carry_out(Resident *resident, const json_t *request, json_t *reply, Error *error) {
    const json_t *ahead = json_object_get(request, "prefetch");
    if (ahead) {
        prefetch_add(&resident->prefetchers, ahead);
        json_object_set_new(reply, "building", prefetch_unfinished(&resident->prefetchers));
        return start_runner(resident, error);
    }
    Spec *spec = spec_load(json_get_string(request, "spec"), (SpecOverrides){0}, error);
    bool done = spec && act(resident, spec, request, reply, error);
    spec_destroy(spec);
    return done;
}

static void answer(Resident *resident, const char *line) {
    Error error;
    json_t *request = json_parse_relaxed("the request", line, strlen(line), &error);
    json_t *reply = json_object();
    if (!request || !carry_out(resident, request, reply, &error)) {
        json_object_clear(reply);
        json_object_set_new(reply, "error", json_lossy_string(error.message));
    }
    if (!json_is_true(json_object_get(request, "has_room")))
        free_copies(resident);
    send_line(resident, reply);
    free_copies(resident);
    prefetch_advance(&resident->prefetchers, resident->children.target);
    json_decref(request);
}

// The program sends one request at a time, so the stream's buffer hides none from `poll`.
static bool await_request(Resident *resident, FILE *requests, char **line, size_t *capacity) {
    double deadline = clock_now() + IDLE_SECONDS;
    while (await_runner(resident, POLLIN, deadline))
        continue;
    if (clock_now() >= deadline)
        stop_children(resident);
    return getline(line, capacity, requests) > 0;
}

bool resident_serve(const ResidentOptions *options, Error *error) {
    // A program may wait until it has no children left, so this must not be one of them.
    pid_t detached = fork();
    if (detached)
        return detached > 0 || fail(error, ERROR_SYSTEM, "cannot fork: %s", strerror(errno));
    FILE *requests = fdopen(options->channel, "r");
    if (!requests)
        return fail(error, ERROR_INPUT, "cannot read the requests: %s", strerror(errno));
    fcntl(options->channel, F_SETFD, FD_CLOEXEC);
    Resident resident = {.options = *options, .compiler = compiler_create()};
    char *line = NULL;
    size_t capacity = 0;
    while (await_request(&resident, requests, &line, &capacity))
        answer(&resident, line);
    free(line);
    stop_children(&resident);
    compiler_destroy(resident.compiler);
    fclose(requests);
    return true;
}
