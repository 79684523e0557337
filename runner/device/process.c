// The runner process: holds the device and the open cases, and carries out one order at a time.
#include "base/clock.h"
#include "runner/device/verify.h"
#include "runner/site.h"

enum { TIMER_ATTEMPTS = 3, START_SECONDS = 120 };
// Above this, fetching a kernel's code takes too small a share of its time to matter.
static const double BRIEF_US = 60;

typedef struct {
    Executable executable;
    Error *failure; // from loading it
    bool verified;  // in this process, against the reference as it is now
} Candidate;

typedef struct OpenCase {
    Arena arena;
    int id;
    Spec *spec;
    Case *tuned;
    size_t footprint;
    Workspace workspace;
    Reference reference;
    LIST(Candidate *) candidates; // by number
    bool is_brief;                // a candidate has run in under BRIEF_US
    struct OpenCase *next;        // used less recently
} OpenCase;

typedef struct {
    Arena arena;
    Progress *progress;
    RunnerOptions options;
    Target target;
    Device *device;
    Compiler *compiler; // for the interpreter target
    OpenCase *cases;
} Server;

// ---- Cases

static void close_case(OpenCase **link) {
    OpenCase *open = *link;
    *link = open->next;
    for (int i = 0; i < open->candidates.count; i++)
        if (open->candidates.items[i])
            executable_close(&open->candidates.items[i]->executable);
    reference_close(&open->reference);
    workspace_close(&open->workspace);
    if (open->tuned)
        case_destroy(open->tuned);
    if (open->spec)
        spec_destroy(open->spec);
    Arena arena = open->arena;
    arena_release(&arena);
}

// Moves it to the front; NULL if it is not open.
static OpenCase *use_case(Server *server, int id) {
    for (OpenCase **link = &server->cases; *link; link = &(*link)->next) {
        OpenCase *open = *link;
        if (open->id == id) {
            *link = open->next;
            open->next = server->cases;
            return server->cases = open;
        }
    }
    return NULL;
}

static void forget_case(Server *server, int id) {
    if (use_case(server, id))
        close_case(&server->cases);
}

// Two copies of each storage, and for an output the expected values and the bounds. Until there is
// a reference, any storage may be an output.
static size_t footprint_of(const OpenCase *open) {
    const Output *outputs = open->reference.outputs;
    size_t bytes = 0;
    for (int i = 0; i < open->tuned->storage_count; i++) {
        const CaseStorage *storage = &open->tuned->storages[i];
        bytes += 2 * storage->bytes;
        if (!outputs || outputs[i].expected)
            bytes += storage->bytes + storage->bytes / (size_t)dtype_bytes(storage->dtype) * 4;
    }
    return bytes;
}

// Keeps the first case, and as many more as fit in `bytes`.
static void evict(Server *server, size_t bytes) {
    size_t held = server->cases->footprint;
    for (OpenCase **link = &server->cases->next; *link;) {
        held += (*link)->footprint;
        if (held > bytes)
            close_case(link);
        else
            link = &(*link)->next;
    }
}

static bool try_open(Server *server, const Order *order, size_t budget, Error *error) {
    forget_case(server, order->case_id);
    Arena arena = {0};
    OpenCase *open = ARENA_NEW(&arena, OpenCase);
    *open = (OpenCase){.arena = arena, .id = order->case_id, .next = server->cases};
    server->cases = open;
    open->spec = spec_decode(order->spec, error);
    open->tuned = open->spec ? case_create(open->spec, 0, error) : NULL;
    TRY(open->tuned);
    open->footprint = footprint_of(open);
    evict(server, budget);
    TRY(workspace_open(&open->workspace, server->device, open->tuned, error));
    TRY(order->only_to_time ||
        reference_open(&open->reference, &open->workspace, order->evidence, order->evidence_count,
                       order->external, server->progress, error));
    open->footprint = footprint_of(open);
    return true;
}

static bool open_case(Server *server, const Order *order, Error *error) {
    bool opened =
        try_open(server, order, device_properties(server->device)->memory_bytes / 2, error);
    if (!opened && error->kind == ERROR_MISSING && server->cases->next)
        opened = try_open(server, order, 0, error);
    if (!opened)
        forget_case(server, order->case_id);
    return opened;
}

// ---- Candidates

static bool load_candidate(Server *server, OpenCase *open, const Entrant *entrant,
                           Executable *executable, Error *error) {
    Arguments config;
    TRY(config_decode(&executable->arena, entrant->config, &config, error));
    TRY(executable_bind(executable, &open->workspace, config, error));
    if (!entrant->image) {
        if (!server->compiler)
            server->compiler = compiler_create();
        return executable_interpret(executable, server->compiler, error);
    }
    Arena arena = {0};
    KernelImage image;
    bool loaded = image_decode(&arena, entrant->image, entrant->image_bytes, &image, error) &&
                  executable_load(executable, &image, error);
    arena_release(&arena);
    return loaded;
}

static void admit(Server *server, OpenCase *open, const Entrant *entrant) {
    while (open->candidates.count <= entrant->number)
        LIST_PUSH(&open->arena, &open->candidates, NULL);
    Candidate **slot = &open->candidates.items[entrant->number];
    if (*slot)
        executable_close(&(*slot)->executable);
    *slot = ARENA_NEW(&open->arena, Candidate);
    Error error;
    progress_set(server->progress, entrant->number, 0);
    if (!load_candidate(server, open, entrant, &(*slot)->executable, &error))
        (*slot)->failure = arena_copy(&open->arena, &error, sizeof error);
}

// Makes the candidate the one to blame.
static Executable *take_up(Server *server, const OpenCase *open, int number, Watch *watch,
                           Error *error) {
    *watch = (Watch){server->progress, number, site_timeout(&server->options)};
    progress_set(server->progress, number, 0);
    Candidate *candidate = open->candidates.items[number];
    if (!candidate->failure)
        return &candidate->executable;
    *error = *candidate->failure;
    return NULL;
}

static bool verify(Server *server, OpenCase *open, const Order *order, Arena *arena,
                   Report *report) {
    Error *error = &report->error;
    Reference *reference = &open->reference;
    report->candidate = order->launches[0];
    report->finding = order->mismatch;
    if (!report->finding.reason) {
        Watch watch;
        Executable *executable = take_up(server, open, report->candidate, &watch, error);
        TRY(executable &&
            verify_candidate(reference, executable, &watch, arena, &report->finding, error));
    }
    if (!reference->basis.exists && !reference_is_external(reference))
        report->finding = (Finding){VERDICT_WRONG, "cannot be verified", "there is no reference"};
    open->candidates.items[report->candidate]->verified = !report->finding.reason;
    report->kind = report->finding.reason && !order->appeal ? REPORT_MISMATCH : REPORT_FINDING;
    if (!report->finding.reason || !order->appeal)
        return true;

    progress_set(server->progress, SUBJECT_NONE, 0);
    Basis own;
    bool adopted = false;
    bool judged = basis_open(&own, &open->workspace, order->appeal, server->progress, error) &&
                  judge_candidate(reference, &own, arena, &report->finding, &adopted, error);
    basis_close(&own);
    for (int i = 0; adopted && i < open->candidates.count; i++)
        if (open->candidates.items[i])
            open->candidates.items[i]->verified = false;
    if (adopted)
        report->kind = REPORT_ADOPTED;
    return judged;
}

// ---- Timing

// Brings the tensors to where the timed steps begin.
static bool set_up(const Watch *watch, Executable *executable, Error *error) {
    for (int i = 0; i < executable->workspace->tuned->storage_count; i++)
        if (executable_reads(executable, i))
            TRY(workspace_restore(executable->workspace, i, error));
    return watch_run(watch, executable, RUN_SETUP, error);
}

// A flush leaves a GPU's instruction caches alone, and they hold the code of a few candidates but
// not of many. Without a run beforehand, a candidate's time would depend on who else races.
static bool needs_rehearsal(const Server *server, const OpenCase *open) {
    return server->options.warm_cache || (server->target.kind == TARGET_CUDA && open->is_brief);
}

// Each launch is awaited, so that a fault or a hang has exactly one suspect.
static bool sample_batch(Server *server, const OpenCase *open, const Order *order, double *times_us,
                         Error *error) {
    bool interpreted = server->target.kind == TARGET_INTERPRETER;
    bool warm = server->options.warm_cache;
    for (int i = 0; i < order->launch_count; i++) {
        Watch watch;
        Executable *executable = take_up(server, open, order->launches[i], &watch, error);
        TRY(executable && set_up(&watch, executable, error));
        if (needs_rehearsal(server, open) &&
            (i == 0 || order->launches[i] != order->launches[i - 1]))
            TRY(watch_run(&watch, executable, RUN_TIMED, error) &&
                set_up(&watch, executable, error));
        if (!warm && !interpreted)
            TRY(device_flush_cache(server->device, error));
        double start = clock_now();
        TRY(watch_run(&watch, executable, RUN_TIMED | RUN_SAMPLED, error));
        times_us[i] = (clock_now() - start) * 1e6;
    }
    progress_set(server->progress, SUBJECT_NONE, 0);
    return interpreted || device_collect(server->device, times_us, order->launch_count, error);
}

static bool all_verified(const OpenCase *open, const Order *order) {
    for (int i = 0; i < order->launch_count; i++)
        if (!open->candidates.items[order->launches[i]]->verified)
            return false;
    return order->launch_count > 0;
}

static bool check_last_launch(const OpenCase *open, const Order *order, Arena *arena,
                              Report *report) {
    TRY(verify_timed(&open->reference, arena, &report->finding, &report->error));
    if (report->finding.reason) {
        report->kind = REPORT_FINDING;
        report->candidate = order->launches[order->launch_count - 1];
    }
    return true;
}

static bool time_batch(Server *server, OpenCase *open, const Order *order, Arena *arena,
                       Report *report) {
    Error *error = &report->error;
    report->times_us = ARENA_ARRAY(arena, double, order->launch_count);
    report->time_count = order->launch_count;
    report->timer =
        server->target.kind == TARGET_INTERPRETER ? "interpreter" : device_timer(server->device);
    TRY(workspace_place(&open->workspace, GUARD_START, error));
    bool checkable = all_verified(open, order);
    TRY(!checkable || verify_prepare_timing(&open->reference, error));
    for (int attempt = 1; !sample_batch(server, open, order, report->times_us, error); attempt++) {
        if (server->progress->subject != SUBJECT_NONE) {
            // The timer holds the samples of half a batch, and only a new process starts clean.
            report->device_lost = true;
            return false;
        }
        if (error->kind != ERROR_SYSTEM || attempt == TIMER_ATTEMPTS)
            return false;
    }
    for (int i = 0; i < order->launch_count; i++)
        open->is_brief |= report->times_us[i] < BRIEF_US;
    report->has_health = device_health(server->device, &report->health);
    return !checkable || check_last_launch(open, order, arena, report);
}

typedef struct {
    const Server *server;
    Executable *executable;
    Watch watch;
} Pass;

static bool launch_pass(void *context, Error *error) {
    Pass *pass = context;
    return watch_run(&pass->watch, pass->executable, RUN_TIMED, error);
}

static bool prepare_pass(void *context, Error *error) {
    Pass *pass = context;
    TRY(set_up(&pass->watch, pass->executable, error));
    if (pass->server->options.warm_cache)
        return launch_pass(pass, error) && set_up(&pass->watch, pass->executable, error);
    return device_flush_cache(pass->server->device, error);
}

// Having no counters is an answer too.
static bool count_events(Server *server, OpenCase *open, const Order *order, Report *report) {
    Error *error = &report->error;
    TRY(workspace_place(&open->workspace, GUARD_START, error));
    Pass pass = {.server = server};
    pass.executable = take_up(server, open, order->launches[0], &pass.watch, error);
    TRY(pass.executable);
    if (!device_count(server->device, &(Replay){prepare_pass, launch_pass, &pass}, report->counters,
                      error))
        return error->kind == ERROR_MISSING;
    error->kind = ERROR_NONE;
    return true;
}

// ---- Orders

static bool open_device(Server *server, Error *error) {
    if (server->device)
        return true;
    DeviceOptions options = site_device_options(&server->options, server->target.kind);
    progress_set(server->progress, SUBJECT_NONE, START_SECONDS);
    server->device = device_open(&options, error);
    progress_set(server->progress, SUBJECT_NONE, 0);
    return server->device;
}

static bool carry_out(Server *server, const Order *order, Arena *arena, Report *report) {
    if (order->kind == ORDER_START) {
        server->options = order->options;
        progress_set(server->progress, SUBJECT_NONE, START_SECONDS);
        TRY(site_probe(&server->arena, &server->options, &report->device, &server->target,
                       &report->error));
        report->target = server->target;
        return true;
    }
    TRY(open_device(server, &report->error));
    for (int i = 0; i < order->closed_count; i++)
        forget_case(server, order->closed[i]);
    if (order->kind == ORDER_OPEN)
        return open_case(server, order, &report->error);
    OpenCase *open = use_case(server, order->case_id);
    if (!open) {
        report->kind = REPORT_EVICTED;
        return true;
    }
    for (int i = 0; i < order->entrant_count; i++)
        admit(server, open, &order->entrants[i]);
    progress_set(server->progress, SUBJECT_NONE, 0);
    if (order->kind == ORDER_COUNT)
        return count_events(server, open, order, report);
    return order->kind == ORDER_VERIFY ? verify(server, open, order, arena, report)
                                       : time_batch(server, open, order, arena, report);
}

// Turns the report's error into a finding, if it is a candidate's fault.
static void assign_blame(int subject, Report *report) {
    static const Finding findings[ERROR_INTERNAL + 1] = {
        [ERROR_COMPILE] = {VERDICT_COMPILE_ERROR, "cannot be loaded", NULL},
        [ERROR_INTERNAL] = {VERDICT_COMPILE_ERROR, "cannot be loaded", NULL},
        [ERROR_PRUNED] = {VERDICT_PRUNED, "past a limit of the device", NULL},
        [ERROR_FAULT] = {VERDICT_FAULT, "stray access or trap", NULL},
        [ERROR_TIMEOUT] = {VERDICT_TIMEOUT, "launch too slow", NULL},
    };
    report->kind = REPORT_FAILED;
    report->plain_failed = subject == SUBJECT_PLAIN_BUILD;
    if (subject < 0 || !findings[report->error.kind].cause)
        return;
    report->kind = REPORT_FINDING;
    report->candidate = subject;
    report->finding = findings[report->error.kind];
    report->finding.reason = report->error.message;
}

static bool serve_order(Server *server, Arena *arena) {
    Wire in, out = {.arena = arena};
    Order order;
    Report report = {.kind = REPORT_DONE};
    Error error;
    TRY(wire_receive(arena, PROCESS_CHANNEL, &in, &error));
    order_transfer(&in, &order);
    if (!carry_out(server, &order, arena, &report))
        assign_blame(server->progress->subject, &report);
    report.device_lost |= server->device && device_is_lost(server->device);
    progress_set(server->progress, SUBJECT_NONE, 0);
    report_transfer(&out, &report);
    TRY(wire_send(&out, PROCESS_CHANNEL, &error));
    // Compilers can start on the target while this runs. The next order would report a failure.
    if (order.kind == ORDER_START && report.kind == REPORT_DONE && open_device(server, &error))
        device_timer(server->device);
    return true;
}

bool runner_serve(const char *progress_path, Error *error) {
    Mapping page;
    TRY(mapping_open(&page, progress_path, true, error));
    Server server = {.progress = page.data};
    for (bool serving = true; serving;) {
        Arena arena = {0};
        serving = serve_order(&server, &arena);
        arena_release(&arena);
    }
    while (server.cases)
        close_case(&server.cases);
    if (server.device)
        device_close(server.device);
    if (server.compiler)
        compiler_destroy(server.compiler);
    arena_release(&server.arena);
    mapping_close(&page);
    return true;
}
