// The client's reference processes: one for each piece of evidence.
#include "base/file.h"
#include "runner/client/client.h"
#include "runner/site.h"

// A second failure points at the compiler or the device, not at the config.
enum { MAX_PLAIN_FAILURES = 2 };

void tasks_add(Runner *runner, ClientCase *owner, TaskKind kind, Request *appeal) {
    Job **link = &runner->jobs;
    while (*link)
        link = &(*link)->next;
    *link = ARENA_NEW(&owner->arena, Job);
    **link = (Job){.owner = owner, .kind = kind, .appeal = appeal};
    owner->awaited += !appeal;
}

static void remove_job(Runner *runner, Job *job) {
    child_stop(&job->child);
    Job **link = &runner->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
}

void tasks_cancel(Runner *runner, const ClientCase *owner) {
    for (Job *job = runner->jobs; job; job = job->next)
        if (job->owner == owner)
            remove_job(runner, job);
}

static int configs_left(const ClientCase *owner) {
    int count = 0;
    for (int i = 0; i < owner->config_count; i++)
        count += !owner->configs[i].out;
    return count;
}

void tasks_replace_plain(Runner *runner, ClientCase *owner, const Error *why) {
    owner->summary.note =
        arena_format(&owner->arena, "the reference was made again, after %s", why->message);
    if (++owner->plain_failures < MAX_PLAIN_FAILURES && configs_left(owner) > 1)
        owner->configs[owner->chosen].out = true;
    else
        owner->plain_failures = MAX_PLAIN_FAILURES;
    for (int i = 0; i < owner->evidence.count; i++)
        shared_file_close(&owner->evidence.items[i]);
    owner->evidence.count = 0;
    tasks_add(runner, owner, TASK_CONFIGS, NULL);
}

// ---- Starting

static SharedFile *output_of(Job *job) {
    ClientCase *owner = job->owner;
    if (job->appeal)
        return &job->appeal->evidence;
    if (job->kind == TASK_EXTERNAL)
        return &owner->external;
    if (!owner->evidence.count)
        LIST_PUSH(&owner->arena, &owner->evidence, (SharedFile){0});
    return &owner->evidence.items[0];
}

static void list_configs(const Job *job, Arena *arena, Task *task) {
    ClientCase *owner = job->owner;
    if (job->appeal) {
        task->configs = &owner->candidates.items[job->appeal->candidate].entrant.config;
        task->config_count = 1;
        return;
    }
    task->configs = ARENA_ARRAY(arena, const char *, owner->config_count);
    task->config_count = owner->config_count;
    for (int i = 0; i < owner->config_count; i++)
        if (!owner->configs[i].out || job->kind == TASK_EXTERNAL)
            task->configs[i] = owner->configs[i].config;
}

static bool start_job(Runner *runner, Job *job, Arena *arena, Error *error) {
    // Threads that spin would take cores from the compilers.
    static const char *const environment[] = {"OMP_WAIT_POLICY=passive", NULL};
    ClientCase *owner = job->owner;
    SharedFile *output = output_of(job);
    shared_file_close(output);
    TRY(shared_file_create(output, 0, error));
    if (job->kind == TASK_EXTERNAL && !owner->folder) {
        owner->folder = folder_create_temporary(&owner->arena, error);
        TRY(owner->folder);
    }
    Task task = {.kind = job->kind,
                 .target = runner->target,
                 .timeout = site_timeout(&runner->options),
                 .spec = owner->spec,
                 .interpret_all = owner->plain_failures >= MAX_PLAIN_FAILURES,
                 .output = output->path,
                 .folder = owner->folder};
    list_configs(job, arena, &task);
    TRY(child_start(&job->child, "_reference", environment, runner->events, error));
    Wire wire = {.arena = arena};
    task_transfer(&wire, &task);
    child_ask(&job->child, &wire);
    return true;
}

// ---- Ending. Each of these removes the job, and may close its case.

static void fail_job(Runner *runner, Job *job, const Error *error) {
    remove_job(runner, job);
    if (job->appeal)
        client_dismiss_appeal(runner, job->owner, job->appeal, error);
    else
        client_fail_case(runner, job->owner, error);
}

static void finish_job(Runner *runner, Job *job, const Remark *remark) {
    ClientCase *owner = job->owner;
    const Spec *spec = owner->tuned->spec;
    bool none = job->kind == TASK_CONFIGS && remark->config < 0;
    if (none && (job->appeal || spec->reference.kind == REFERENCE_CONFIG)) {
        Error error = job->last_failure;
        if (!error.kind)
            fail(&error, ERROR_COMPILE, "it holds code that only a GPU can run");
        if (!job->appeal) {
            error.kind = ERROR_INPUT;
            fail_within(&error, "%s: reference: the config cannot be interpreted", spec->path);
        }
        fail_job(runner, job, &error);
        return;
    }
    remove_job(runner, job);
    if (job->appeal) {
        job->appeal->appeal = APPEAL_READY;
        job->appeal->remark = *remark;
        return;
    }
    owner->awaited--;
    if (job->kind == TASK_EXTERNAL) {
        folder_remove(owner->folder);
        owner->folder = NULL;
        return;
    }
    owner->chosen = remark->config;
    client_summarise(owner, none ? NULL : owner->configs[remark->config].config, remark);
}

static void note_failure(Job *job, int config, const Error *error) {
    job->last_failure = *error;
    if (job->appeal)
        return;
    job->owner->configs[config].out = error->kind != ERROR_TIMEOUT;
    if (error->kind == ERROR_FAULT)
        job->owner->configs[config].fault = arena_string(&job->owner->arena, error->message);
}

// A config that takes the process down is out, and the others get a new process.
static void handle_loss(Runner *runner, Job *job, const Loss *loss) {
    if (loss->from_outside && ++job->losses < MAX_LOSSES)
        return;
    const Spec *spec = job->owner->tuned->spec;
    Error error;
    if (loss->passed_seconds > 0)
        fail(&error, ERROR_COMPILE, "it took more than %g s", loss->passed_seconds);
    else
        fail(&error, ERROR_COMPILE, "its process %s", loss->how);
    if (job->kind == TASK_CONFIGS && !job->appeal && loss->subject >= 0) {
        note_failure(job, loss->subject, &error);
        return;
    }
    if (!job->appeal) {
        error.kind = job->kind == TASK_EXTERNAL ? ERROR_INPUT : ERROR_SYSTEM;
        fail_within(&error, "%s: reference", spec->path);
    }
    fail_job(runner, job, &error);
}

// Returns false if the list of jobs may have changed.
static bool listen_to(Runner *runner, Job *job, Arena *arena) {
    for (;;) {
        Wire wire;
        Loss loss;
        ChildState state = child_check(&job->child, arena, &wire, &loss);
        if (state == CHILD_WORKING)
            return true;
        if (state == CHILD_LOST) {
            handle_loss(runner, job, &loss);
            return false;
        }
        Remark remark;
        wire_value(&wire, &remark, sizeof remark);
        if (remark.kind == REMARK_CONFIG_FAILED) {
            note_failure(job, remark.config, &remark.error);
            continue;
        }
        if (remark.kind == REMARK_DONE)
            finish_job(runner, job, &remark);
        else
            fail_job(runner, job, &remark.error);
        return false;
    }
}

static bool advance_all(Runner *runner, Arena *arena) {
    int running = 0;
    for (Job *job = runner->jobs; job; job = job->next) {
        if (child_is_running(&job->child))
            TRY(listen_to(runner, job, arena));
        running += child_is_running(&job->child);
    }
    // On the CPU, a new process would disturb the times being taken.
    if (runner->activity == RUNNER_TIMING && runner->target.kind != TARGET_CUDA)
        return true;
    for (Job *job = runner->jobs; job && running < runner->options.jobs; job = job->next) {
        if (child_is_running(&job->child))
            continue;
        Error error;
        if (!start_job(runner, job, arena, &error)) {
            fail_job(runner, job, &error);
            return false;
        }
        running++;
    }
    return true;
}

void tasks_advance(Runner *runner) {
    Arena arena = {0};
    while (runner->started && !runner->failed && !advance_all(runner, &arena))
        arena_release(&arena);
    arena_release(&arena);
}
