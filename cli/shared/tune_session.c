#include "cli/shared/tune_session.h"

#include "base/clock.h"
#include "base/file.h"
#include "builder/toolchain.h"
#include "cli/shared/display.h"
#include "results/record.h"
#include "results/results.h"
#include "results/spec_names.h"
#include "results/winners_folder.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

// Results are saved while the tune goes on, but saving gets no more than this share of the time.
static const double SAVING_SHARE = 0.02, SAVING_SECONDS = 10;

enum { MAX_DEVICES = 1024 };

typedef struct {
    const TuneSession *session;
    Display display;
    Runs unsaved;
    double next_save;
    bool reported_failure;
} Watcher;

static bool read_devices(Arena *arena, const char *text, TuneOptions *options, Error *error) {
    if (options->runner.target_given && options->runner.target != TARGET_CUDA)
        return fail(error, ERROR_INPUT, "--devices applies only to --target cuda");
    options->runner.target_given = true;
    options->runner.target = TARGET_CUDA;
    if ((options->all_devices = strcmp(text, "all") == 0))
        return true;
    LIST(int) devices = {0};
    char *end = NULL;
    for (const char *at = text; !end || *end; at = end + 1) {
        long index = strtol(at, &end, 10);
        if (!isdigit((unsigned char)*at) || index >= MAX_DEVICES || (*end && *end != ','))
            return fail(error, ERROR_INPUT,
                        "--devices: expected 'all', or numbers such as 0,1, found '%s'", text);
        for (int i = 0; i < devices.count; i++)
            if (devices.items[i] == index)
                return fail(error, ERROR_INPUT, "--devices: GPU %ld is named twice", index);
        LIST_PUSH(arena, &devices, (int)index);
    }
    options->devices = devices.items;
    options->device_count = devices.count;
    return true;
}

bool session_settle(Arena *arena, TuneSession *session, Error *error) {
    TuneOptions *options = &session->options;
    options->runner.target_given = session->target != TARGET_UNSET;
    options->runner.target =
        options->runner.target_given ? (TargetKind)session->target : TARGET_CPU;
    if (session->architecture)
        TRY(build_parse_architecture(session->architecture, &options->runner.architecture, error));
    TRY(!session->devices || read_devices(arena, session->devices, options, error));
    options->keeps_unchanged = session->out_dir != NULL;
    if (!session->shard)
        return true;
    char *end = NULL;
    long index = strtol(session->shard, &end, 10);
    long count = end > session->shard && *end == '/' ? strtol(end + 1, &end, 10) : 0;
    options->shard = (int)index;
    options->shard_count = (int)count;
    return (!*end && index >= 0 && index < count && count <= INT32_MAX) ||
           fail(error, ERROR_INPUT, "--shard: expected I/N with 0 <= I < N, found '%s'",
                session->shard);
}

// It is `strop merge` that takes a shard's runs to the winners files.
static bool save(Arena *arena, const TuneSession *session, Runs runs, bool whole, PathList *written,
                 Error *error) {
    bool saved = !session->out || results_merge(session->out, runs, error);
    if (saved && session->out)
        LIST_PUSH(arena, written, session->out);
    return saved && (!session->out_dir || session->shard ||
                     winners_folder_update(arena, session->out_dir, runs, whole, written, error));
}

static void on_started(void *context, const Target *target, const char *device_name) {
    Watcher *watcher = context;
    const TuneSession *session = watcher->session;
    bool by_default = session->target == TARGET_UNSET && target->kind == TARGET_CPU;
    display_say(&watcher->display, "target %s: %s%s", build_target_name(target->kind), device_name,
                by_default ? " (no GPU was found; 'strop doctor' says why)" : "");
}

static void on_progress(void *context, const TuneProgress *progress) {
    Watcher *watcher = context;
    double start = clock_now();
    display_progress(&watcher->display, progress);
    if (start < watcher->next_save || !watcher->unsaved.count)
        return;
    Error ignored; // the last save reports it
    Arena arena = {0};
    if (save(&arena, watcher->session, watcher->unsaved, false, &(PathList){0}, &ignored))
        watcher->unsaved.count = 0;
    arena_release(&arena);
    watcher->next_save = clock_now() + SAVING_SECONDS + (clock_now() - start) / SAVING_SHARE;
}

static void on_finished(void *context, Run *run, const TuneTimeline *timeline, const Error *error) {
    Watcher *watcher = context;
    // The first failure is the command's own, and is printed last.
    if (error && watcher->reported_failure)
        display_say(&watcher->display, "strop: %s", error->message);
    watcher->reported_failure |= error != NULL;
    if (run && (run->narrowed || watcher->session->overrides.config))
        run_set_narrowed(run,
                         watcher->session->replace ? NULL : watcher->session->overrides.config);
    if (run)
        display_case(&watcher->display, run, timeline);
    const char *out = watcher->session->out;
    if (run && (out ? results_is_kept(out) : watcher->session->out_dir != NULL))
        LIST_PUSH(watcher->display.arena, &watcher->unsaved, run);
}

static void on_warning(void *context, const char *warning) {
    display_say(&((Watcher *)context)->display, "strop: warning: %s", warning);
}

// From here on these signals end the tune in good order, through the descriptor. One that the
// caller ignores, as nohup does, stays ignored.
static int catch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, numbers[i]);
    }
    signal(SIGPIPE, SIG_IGN); // a reader that leaves must not cost the results
    int descriptor = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (descriptor > 0)
        sigprocmask(SIG_BLOCK, &signals, NULL);
    return descriptor > 0 ? descriptor : 0;
}

int session_stopped(const TuneSession *session) {
    struct signalfd_siginfo received = {.ssi_signo = SIGINT};
    ssize_t ignored = read(session->options.stop_descriptor, &received, sizeof received);
    (void)ignored;
    fputs("strop: interrupted; the same command resumes from here\n", stderr);
    return 128 + (int)received.ssi_signo;
}

int session_tune(Invocation *invocation, TuneSession *session, Specs specs,
                 bool (*passes)(const Run *run)) {
    TuneOptions *options = &session->options;
    Watcher watcher = {session,
                       display_create(invocation->arena, options->depth),
                       {0},
                       clock_now() + SAVING_SECONDS,
                       false};
    options->observer = (TuneObserver){.context = &watcher,
                                       .started = on_started,
                                       .progressed = on_progress,
                                       .finished = on_finished,
                                       .warned = on_warning};
    options->stop_descriptor = catch_signals();
    TuneOutcome outcome;
    Error error, saving;
    bool tuned = tune(specs.items, specs.count, options, &outcome, &error);
    bool worth_saving = tuned || outcome.runs.count;
    PathList written = {0};
    bool saved = worth_saving && save(invocation->arena, session, outcome.runs,
                                      tuned && !outcome.stopped, &written, &saving);
    if (worth_saving)
        display_close(&watcher.display, &outcome, written, session->profile);
    display_erase(&watcher.display);
    int status = EXIT_OK;
    for (int i = 0; i < outcome.runs.count; i++)
        status = passes(outcome.runs.items[i]) ? status : EXIT_VERDICT;
    if (worth_saving && !saved)
        status = command_fail(&saving);
    if (!tuned)
        status = command_fail(&error);
    return outcome.stopped ? session_stopped(session) : status;
}

bool session_read_earlier_runs(const TuneSession *session, RunStore *store, Runs *runs,
                               Error *error) {
    TRY(!session->out || results_prepare(store, session->out, runs, error));
    return !session->out_dir || winners_folder_read(store, session->out_dir, runs, error);
}

static void warn_without_locks(Arena *arena, const TuneSession *session) {
    const char *paths[] = {session->out,
                           session->out_dir ? path_join(arena, session->out_dir, "winners") : NULL};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        const char *problem = paths[i] ? results_lock_problem(arena, paths[i]) : NULL;
        if (problem)
            fprintf(stderr,
                    "strop: warning: cannot lock files in %s (%s), so tuners that write there at "
                    "once may lose each other's runs\n",
                    path_folder(arena, paths[i]), problem);
    }
}

int session_run(Invocation *invocation, TuneSession *session, bool (*passes)(const Run *run)) {
    Error error;
    Specs specs = {0};
    RunStore store = {0};
    bool ready =
        specs_load(invocation->arena, invocation->operands.items, invocation->operands.count,
                   session->overrides, &session->target, &specs, &error) &&
        session_settle(invocation->arena, session, &error) &&
        session_read_earlier_runs(session, &store, &session->options.earlier_runs, &error);
    session->options.store = &store;
    SpecNames names = {.arena = invocation->arena};
    spec_names_settle(&names, session->options.earlier_runs);
    spec_names_assign(&names, specs.items, specs.count);
    if (ready)
        warn_without_locks(invocation->arena, session);
    int status = !ready          ? command_fail(&error)
                 : session->body ? session->body(invocation, session, specs)
                                 : session_tune(invocation, session, specs, passes);
    run_store_release(&store);
    specs_destroy(specs);
    return status;
}

bool session_all_sound(const Run *run) {
    for (int i = 0; i < run->candidates.count; i++) {
        Status status = run->candidates.items[i].verdict.status;
        if (status != STATUS_OK && status != STATUS_PRUNED)
            return false;
    }
    return true;
}
