// The runner process: holds the device and the open cases, and carries out one request at a time.
#include "base/clock.h"
#include "checker/order/repeats.h"
#include "runner/device/power.h"
#include "runner/device/repeat.h"
#include "runner/device/rotation.h"
#include "runner/site.h"

#include <stdio.h>

enum { TIMER_ATTEMPTS = 3, START_SECONDS = 120 };
// Above this, fetching a kernel's code takes too small a share of its time to matter.
static const double BRIEF_US = 60;

typedef struct {
    Arguments config;
    Executable executable;
    Error *failure;  // from loading it
    double graph_us; // its first time in a graph, which decides how many launches it gets there
    bool verified;   // in this process, against the reference as it is now
} Candidate;

static const double HEALTH_SECONDS = 0.05;

typedef struct OpenCase {
    Arena arena;
    int id;
    Spec *spec;
    Case *tuned;
    size_t footprint;
    Workspace workspace;
    Reference reference;
    Rotation rotation;
    LIST(Candidate *) candidates; // by number
    bool computes;                // see KernelUses
    bool is_untouched;            // it has its tensors, and neither a reference nor a candidate
    bool is_brief;                // a candidate has run in under BRIEF_US
    struct OpenCase *next;        // used less recently
} OpenCase;

typedef struct {
    Arena arena;
    Progress *progress;
    RunnerOptions options;
    Target target;
    Device *device;
    Compiler *compiler; // for the interpreter
    OpenCase *cases;
    DeviceHealth health;
    double health_time; // when it was read; 0 if it never was
} Server;

// ---- Cases

static void close_case(OpenCase **link) {
    OpenCase *open = *link;
    *link = open->next;
    for (int i = 0; i < open->candidates.count; i++)
        if (open->candidates.items[i])
            executable_close(&open->candidates.items[i]->executable);
    rotation_close(&open->rotation);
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

static bool add_reference(Server *server, OpenCase *open, const Request *request, Error *error) {
    open->computes = request->computes;
    TRY(request->only_to_time ||
        reference_open(&open->reference, &open->workspace, request->reference_data,
                       request->reference_data_count, request->external, server->progress, error));
    open->is_untouched = request->only_to_time;
    open->footprint = footprint_of(open);
    return true;
}

static bool try_open(Server *server, const Request *request, size_t budget, Error *error) {
    OpenCase *open = use_case(server, request->case_id);
    if (open && open->is_untouched) {
        open->is_untouched = false;
        return add_reference(server, open, request, error);
    }
    forget_case(server, request->case_id);
    Arena arena = {0};
    open = ARENA_NEW(&arena, OpenCase);
    *open = (OpenCase){.arena = arena, .id = request->case_id, .next = server->cases};
    server->cases = open;
    open->spec = spec_decode(request->spec, error);
    open->tuned = open->spec ? case_create(open->spec, 0, error) : NULL;
    TRY(open->tuned);
    case_redraw(open->tuned, request->redraw);
    open->footprint = footprint_of(open);
    evict(server, budget);
    return workspace_open(&open->workspace, server->device, open->tuned, error) &&
           add_reference(server, open, request, error);
}

static bool open_case(Server *server, const Request *request, Error *error) {
    bool opened =
        try_open(server, request, device_properties(server->device)->memory_bytes / 2, error);
    if (!opened && error->kind == ERROR_MISSING && server->cases->next)
        opened = try_open(server, request, 0, error);
    if (!opened)
        forget_case(server, request->case_id);
    return opened;
}

// ---- Candidates

static bool load_candidate(Server *server, OpenCase *open, const EncodedCandidate *encoded,
                           Candidate *candidate, Error *error) {
    Executable *executable = &candidate->executable;
    TRY(config_decode(&executable->arena, encoded->config, &candidate->config, error));
    TRY(encoded->own_case
            ? executable_bind_guest(executable, &open->workspace, encoded->own_case,
                                    candidate->config, error)
            : executable_bind(executable, &open->workspace, candidate->config, error));
    if (!encoded->image) {
        if (!server->compiler)
            server->compiler = compiler_create();
        return executable_interpret(executable, server->compiler, error);
    }
    Arena arena = {0};
    KernelImage image;
    bool loaded = image_decode(&arena, encoded->image, encoded->image_bytes, &image, error) &&
                  executable_load(executable, &image, error);
    arena_release(&arena);
    return loaded;
}

static void admit(Server *server, OpenCase *open, const EncodedCandidate *encoded) {
    while (open->candidates.count <= encoded->number)
        LIST_PUSH(&open->arena, &open->candidates, NULL);
    Candidate **slot = &open->candidates.items[encoded->number];
    if (*slot)
        executable_close(&(*slot)->executable);
    *slot = ARENA_NEW(&open->arena, Candidate);
    Error error;
    progress_set(server->progress, encoded->number, 0);
    if (!load_candidate(server, open, encoded, *slot, &error))
        (*slot)->failure = arena_copy(&open->arena, &error, sizeof error);
}

// From here on, a crash or a hang is put down to this candidate. NULL if it failed to load.
static Executable *select_candidate(Server *server, const OpenCase *open, int number, Watch *watch,
                                    Error *error) {
    *watch = (Watch){server->progress, number, site_timeout(&server->options)};
    progress_set(server->progress, number, 0);
    Candidate *candidate = open->candidates.items[number];
    if (!candidate->failure)
        return &candidate->executable;
    *error = *candidate->failure;
    return NULL;
}

static bool find_bits(Server *server, const OpenCase *open, const Watch *watch, OutputBits *bits,
                      Error *error) {
    Candidate *candidate = open->candidates.items[watch->candidate];
    TRY(repeat_candidate(&open->reference, &candidate->executable, watch, bits, error));
    if (!server->compiler)
        server->compiler = compiler_create();
    const char *why =
        order_why_varies(open->tuned, server->compiler, &server->target, candidate->config);
    if (why)
        snprintf(bits->why_varies, sizeof bits->why_varies, "%s", why);
    return true;
}

// How precise a config must be is judged on the spec's own inputs. Others may cancel where those do
// not, so there it need only be as precise as its own arithmetic allows.
static bool excuse_imprecision(Server *server, OpenCase *open, const ReferenceBuffers *own,
                               Arena *arena, Reply *reply) {
    if (!open->tuned->redrawn)
        return true;
    Watch watch;
    Verdict verdict;
    Executable *executable =
        select_candidate(server, open, reply->candidate, &watch, &reply->error);
    TRY(executable && verify_within_own_bounds(&open->reference, own, executable, &watch, arena,
                                               &verdict, &reply->error));
    progress_set(server->progress, RUNNING_NONE, 0);
    if (!verdict.reason)
        reply->verdict = verdict;
    return true;
}

static bool verify(Server *server, OpenCase *open, const Request *request, Arena *arena,
                   Reply *reply) {
    Error *error = &reply->error;
    Reference *reference = &open->reference;
    reply->candidate = request->launches[0];
    reply->verdict = request->mismatch;
    if (!reply->verdict.reason) {
        Watch watch;
        Executable *executable = select_candidate(server, open, reply->candidate, &watch, error);
        TRY(executable &&
            verify_candidate(reference, executable, &watch, arena, &reply->verdict, error));
        if (request->wants_bits && !reply->verdict.reason)
            TRY(find_bits(server, open, &watch, &reply->bits, error));
    }
    if (!reference->buffers.exists && !reference_is_external(reference))
        reply->verdict = (Verdict){STATUS_WRONG, "cannot be verified", "there is no reference"};
    open->candidates.items[reply->candidate]->verified = !reply->verdict.reason;
    reply->kind = reply->verdict.reason && !request->diagnosis ? REPLY_MISMATCH : REPLY_VERDICT;
    if (!reply->verdict.reason || !request->diagnosis)
        return true;

    progress_set(server->progress, RUNNING_NONE, 0);
    ReferenceBuffers own;
    bool adopted = false;
    bool diagnosed = reference_buffers_open(&own, &open->workspace, request->diagnosis,
                                            server->progress, error) &&
                     excuse_imprecision(server, open, &own, arena, reply) &&
                     (!reply->verdict.reason ||
                      diagnose_mismatch(reference, &own, arena, &reply->verdict, &adopted, error));
    reference_buffers_close(&own);
    for (int i = 0; adopted && i < open->candidates.count; i++)
        if (open->candidates.items[i])
            open->candidates.items[i]->verified = false;
    if (adopted)
        reply->kind = REPLY_ADOPTED;
    return diagnosed &&
           (!adopted || power_measure(reference, open->computes, &reply->power, error));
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
static bool needs_warm_up(const Server *server, const OpenCase *open) {
    return server->options.warm_cache || (server->target.kind == TARGET_CUDA && open->is_brief);
}

static bool open_rotation(Server *server, OpenCase *open, Error *error) {
    if (open->rotation.workspace)
        return true;
    bool opened = rotation_open(&open->rotation, &open->workspace, error);
    if (!opened && error->kind == ERROR_MISSING) {
        rotation_close(&open->rotation);
        evict(server, 0);
        opened = rotation_open(&open->rotation, &open->workspace, error);
    }
    if (!opened)
        rotation_close(&open->rotation);
    open->footprint += open->rotation.bytes;
    evict(server, device_properties(server->device)->memory_bytes / 2);
    return opened;
}

static bool sample_graphs(Server *server, OpenCase *open, const Request *request, double *times_us,
                          Error *error) {
    TRY(open_rotation(server, open, error));
    for (int i = 0; i < request->launch_count; i++) {
        Watch watch;
        Executable *executable =
            select_candidate(server, open, request->launches[i], &watch, error);
        double *estimate = &open->candidates.items[request->launches[i]]->graph_us;
        TRY(executable && set_up(&watch, executable, error));
        // The launch outside a graph loads its code, and finds the limits of the device.
        if (*estimate == 0)
            TRY(watch_run(&watch, executable, RUN_TIMED, error) &&
                set_up(&watch, executable, error) &&
                rotation_sample(&open->rotation, &watch, executable, estimate, error) &&
                set_up(&watch, executable, error));
        times_us[i] = *estimate;
        TRY(rotation_sample(&open->rotation, &watch, executable, &times_us[i], error));
    }
    progress_set(server->progress, RUNNING_NONE, 0);
    return true;
}

// Each launch is awaited, so that a fault or a hang can only be that candidate's.
static bool sample_batch(Server *server, OpenCase *open, const Request *request, double *times_us,
                         Error *error) {
    if (server->options.graph)
        return sample_graphs(server, open, request, times_us, error);
    bool interpreted = server->target.kind == TARGET_INTERPRETER;
    bool warm = server->options.warm_cache;
    for (int i = 0; i < request->launch_count; i++) {
        Watch watch;
        Executable *executable =
            select_candidate(server, open, request->launches[i], &watch, error);
        TRY(executable && set_up(&watch, executable, error));
        if (needs_warm_up(server, open) &&
            (i == 0 || request->launches[i] != request->launches[i - 1]))
            TRY(watch_run(&watch, executable, RUN_TIMED, error) &&
                set_up(&watch, executable, error));
        if (!warm && !interpreted)
            TRY(device_flush_cache(server->device, error));
        double start = clock_now();
        TRY(watch_run(&watch, executable, RUN_TIMED | RUN_SAMPLED, error));
        times_us[i] = (clock_now() - start) * 1e6;
    }
    progress_set(server->progress, RUNNING_NONE, 0);
    return interpreted || device_collect(server->device, times_us, request->launch_count, error);
}

static bool all_verified(const OpenCase *open, const Request *request) {
    for (int i = 0; i < request->launch_count; i++)
        if (!open->candidates.items[request->launches[i]]->verified)
            return false;
    return request->launch_count > 0;
}

static bool check_last_launch(const OpenCase *open, const Request *request, Arena *arena,
                              Reply *reply) {
    TRY(verify_timed(&open->reference, arena, &reply->verdict, &reply->error));
    if (reply->verdict.reason) {
        reply->kind = REPLY_VERDICT;
        reply->candidate = request->launches[request->launch_count - 1];
    }
    return true;
}

static bool time_batch(Server *server, OpenCase *open, const Request *request, Arena *arena,
                       Reply *reply) {
    Error *error = &reply->error;
    reply->times_us = ARENA_ARRAY(arena, double, request->launch_count);
    reply->time_count = request->launch_count;
    reply->timer = server->target.kind == TARGET_INTERPRETER ? "interpreter"
                   : server->options.graph                   ? "events"
                                                             : device_timer(server->device);
    TRY(workspace_place(&open->workspace, GUARD_START, error));
    bool checkable = all_verified(open, request);
    TRY(!checkable || verify_prepare_timing(&open->reference, error));
    for (int attempt = 1; !sample_batch(server, open, request, reply->times_us, error); attempt++) {
        if (server->progress->running != RUNNING_NONE) {
            // The timer holds the samples of half a batch, and only a new process starts clean.
            reply->device_lost = true;
            return false;
        }
        if (error->kind != ERROR_SYSTEM || attempt == TIMER_ATTEMPTS)
            return false;
    }
    for (int i = 0; i < request->launch_count; i++)
        open->is_brief |= reply->times_us[i] < BRIEF_US;
    // Asking takes as long as a small batch does, and the driver's answer changes more slowly.
    if (clock_now() > server->health_time + HEALTH_SECONDS &&
        device_health(server->device, &server->health))
        server->health_time = clock_now();
    reply->has_health = server->health_time > 0;
    reply->health = server->health;
    return !checkable || check_last_launch(open, request, arena, reply);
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

// A device without counters is no failure: the reply's error says why there are none.
static bool count_events(Server *server, OpenCase *open, const Request *request, Reply *reply) {
    Error *error = &reply->error;
    TRY(workspace_place(&open->workspace, GUARD_START, error));
    Pass pass = {.server = server};
    pass.executable = select_candidate(server, open, request->launches[0], &pass.watch, error);
    TRY(pass.executable);
    if (!device_count(server->device, &(Replay){prepare_pass, launch_pass, &pass}, reply->counters,
                      error))
        return error->kind == ERROR_MISSING;
    error->kind = ERROR_NONE;
    return true;
}

// ---- Requests

static bool open_device(Server *server, Error *error) {
    if (server->device)
        return true;
    DeviceOptions options = site_device_options(&server->options, server->target.kind);
    progress_set(server->progress, RUNNING_NONE, START_SECONDS);
    server->device = device_open(&options, error);
    progress_set(server->progress, RUNNING_NONE, 0);
    return server->device;
}

static bool handle_request(Server *server, const Request *request, Arena *arena, Reply *reply) {
    if (request->kind == REQUEST_START) {
        server->options = request->options;
        progress_set(server->progress, RUNNING_NONE, START_SECONDS);
        TRY(site_probe(&server->arena, &server->options, &reply->device, &server->target,
                       &reply->error));
        reply->target = server->target;
        return true;
    }
    TRY(open_device(server, &reply->error));
    for (int i = 0; i < request->closed_count; i++)
        forget_case(server, request->closed[i]);
    if (request->kind == REQUEST_PREPARE)
        return true;
    if (request->kind == REQUEST_OPEN)
        return open_case(server, request, &reply->error) &&
               (request->only_to_time || power_measure(&server->cases->reference, request->computes,
                                                       &reply->power, &reply->error));
    OpenCase *open = use_case(server, request->case_id);
    if (!open) {
        reply->kind = REPLY_EVICTED;
        return true;
    }
    open->is_untouched = false;
    for (int i = 0; i < request->new_candidate_count; i++)
        admit(server, open, &request->new_candidates[i]);
    progress_set(server->progress, RUNNING_NONE, 0);
    if (request->kind == REQUEST_COUNT)
        return count_events(server, open, request, reply);
    return request->kind == REQUEST_VERIFY ? verify(server, open, request, arena, reply)
                                           : time_batch(server, open, request, arena, reply);
}

// Turns the reply's error into a verdict, if it is a candidate's fault.
static void classify_failure(int running, Reply *reply) {
    static const Verdict verdicts[ERROR_INTERNAL + 1] = {
        [ERROR_COMPILE] = {STATUS_COMPILE_ERROR, "cannot be loaded", NULL},
        [ERROR_INTERNAL] = {STATUS_COMPILE_ERROR, "cannot be loaded", NULL},
        [ERROR_PRUNED] = {STATUS_PRUNED, "past a limit of the device", NULL},
        [ERROR_FAULT] = {STATUS_FAULT, "stray access or trap", NULL},
        [ERROR_TIMEOUT] = {STATUS_TIMEOUT, "launch too slow", NULL},
    };
    reply->kind = REPLY_FAILED;
    reply->plain_failed = running == RUNNING_PLAIN_BUILD;
    if (running < 0 || !verdicts[reply->error.kind].cause)
        return;
    reply->kind = REPLY_VERDICT;
    reply->candidate = running;
    reply->verdict = verdicts[reply->error.kind];
    reply->verdict.reason = reply->error.message;
}

static bool serve_request(Server *server, Arena *arena) {
    Request request;
    Reply reply = {.kind = REPLY_DONE};
    Error error;
    TRY(wire_receive(arena, PROCESS_CHANNEL, 0, request_transfer, &request, &error));
    if (!handle_request(server, &request, arena, &reply))
        classify_failure(server->progress->running, &reply);
    reply.device_lost |= server->device && device_is_lost(server->device);
    progress_set(server->progress, RUNNING_NONE, 0);
    TRY(wire_send(PROCESS_CHANNEL, reply_transfer, &reply, &error));
    // Compilers can start on the target while this runs. If it fails, the next request says so.
    if (request.kind == REQUEST_START && reply.kind == REPLY_DONE && open_device(server, &error))
        device_timer(server->device);
    return true;
}

bool runner_serve(const char *progress_path, Error *error) {
    Mapping page;
    TRY(mapping_open(&page, progress_path, true, error));
    Server server = {.progress = page.data};
    for (bool serving = true; serving;) {
        Arena arena = {0};
        serving = serve_request(&server, &arena);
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
