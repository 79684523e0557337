// The client's reference processes: one for each piece of reference data.
#include "base/file.h"
#include "runner/client/client.h"
#include "runner/site.h"

// A second failure points at the compiler or the device, not at the config.
enum { MAX_PLAIN_FAILURES = 2 };

static void append(Runner *runner, ReferenceProcess process) {
    ReferenceProcess **link = &runner->tasks;
    while (*link)
        link = &(*link)->next;
    *link = arena_copy(&process.owner->arena, &process, sizeof process);
}

void tasks_add(Runner *runner, ClientCase *owner, TaskKind kind, Verification *diagnosis) {
    append(runner, (ReferenceProcess){.owner = owner, .kind = kind, .diagnosis = diagnosis});
    owner->pending_tasks += !diagnosis;
}

void tasks_add_thorough(Runner *runner, ClientCase *owner, SourceTask *source) {
    append(runner, (ReferenceProcess){.owner = owner, .kind = TASK_THOROUGH, .thorough = source});
}

static void remove_process(Runner *runner, ReferenceProcess *process) {
    child_stop(&process->child);
    ReferenceProcess **link = &runner->tasks;
    while (*link != process)
        link = &(*link)->next;
    *link = process->next;
}

void tasks_cancel(Runner *runner, const ClientCase *owner) {
    for (ReferenceProcess *process = runner->tasks; process; process = process->next)
        if (process->owner == owner)
            remove_process(runner, process);
}

static int configs_left(const ClientCase *owner) {
    int count = 0;
    for (int i = 0; i < owner->config_count; i++)
        count += !owner->configs[i].excluded;
    return count;
}

void tasks_replace_plain(Runner *runner, ClientCase *owner, const Error *why) {
    owner->summary.note =
        arena_format(&owner->arena, "the reference was made again, after %s", why->message);
    if (++owner->plain_failures < MAX_PLAIN_FAILURES && configs_left(owner) > 1)
        owner->configs[owner->chosen].excluded = true;
    else
        owner->plain_failures = MAX_PLAIN_FAILURES;
    for (int i = 0; i < owner->reference_data.count; i++)
        shared_file_close(&owner->reference_data.items[i]);
    owner->reference_data.count = 0;
    tasks_add(runner, owner, TASK_CONFIGS, NULL);
}

// ---- Starting

static SharedFile *output_of(ReferenceProcess *process) {
    ClientCase *owner = process->owner;
    if (process->diagnosis)
        return &process->diagnosis->reference_data;
    if (process->kind == TASK_EXTERNAL)
        return &owner->external;
    if (!owner->reference_data.count)
        LIST_PUSH(&owner->arena, &owner->reference_data, (SharedFile){0});
    return &owner->reference_data.items[0];
}

static void list_configs(const ReferenceProcess *process, Arena *arena, Task *task) {
    ClientCase *owner = process->owner;
    if (process->diagnosis) {
        task->configs = &owner->candidates.items[process->diagnosis->candidate].encoded.config;
        task->config_count = 1;
        return;
    }
    task->configs = ARENA_ARRAY(arena, const char *, owner->config_count);
    task->config_count = owner->config_count;
    for (int i = 0; i < owner->config_count; i++)
        if (!owner->configs[i].excluded || process->kind == TASK_EXTERNAL)
            task->configs[i] = owner->configs[i].config;
}

static bool describe_reference(ReferenceProcess *process, Arena *arena, Task *task, Error *error) {
    ClientCase *owner = process->owner;
    SharedFile *output = output_of(process);
    shared_file_close(output);
    TRY(shared_file_create(output, 0, error));
    if (process->kind == TASK_EXTERNAL && !owner->folder) {
        owner->folder = folder_create_temporary(&owner->arena, error);
        TRY(owner->folder);
    }
    task->interpret_all = owner->plain_failures >= MAX_PLAIN_FAILURES;
    task->output = output->path;
    task->folder = owner->folder;
    list_configs(process, arena, task);
    return true;
}

static void describe_thorough(const ReferenceProcess *process, Task *task) {
    ClientCase *owner = process->owner;
    SourceTask *source = process->thorough;
    task->spec = source->spec;
    task->configs = &source->config;
    task->config_count = 1;
    task->source_differs = source->spec != owner->spec;
    task->exhaustive = source->exhaustive;
    task->reference_spec = owner->spec;
    task->reference_config = source->reference_config;
    if (task->source_differs || !owner->external.path[0])
        return;
    task->external = owner->external.path;
    for (int i = 0; i < owner->config_count; i++)
        if (!owner->configs[i].excluded && owner->configs[i].config != owner->reference_config)
            task->other_config = owner->configs[i].config;
}

static bool start_child(Child *child, Error *error) {
    // Threads that spin would take cores from the compilers.
    ChildOptions options = {.arguments = (const char *[]){"_reference", NULL},
                            .environment = (const char *[]){"OMP_WAIT_POLICY=passive", NULL},
                            .reports_progress = true};
    return child_start(child, &options, error);
}

// A failure is left for a task to meet.
void tasks_start_spares(Runner *runner) {
    for (int i = 0; i < COUNT_OF(runner->spares) && start_child(&runner->spares[i], &(Error){0});)
        i++;
}

static bool provide_child(Runner *runner, Child *child, Error *error) {
    for (int i = 0; i < COUNT_OF(runner->spares) && !child_is_running(child); i++) {
        *child = runner->spares[i];
        runner->spares[i] = (Child){0};
    }
    return start_child(child, error) && client_watch_child(runner, child, error);
}

static bool start_process(Runner *runner, ReferenceProcess *process, Arena *arena, Error *error) {
    Task task = {.kind = process->kind,
                 .target = runner->target,
                 .timeout = site_timeout(&runner->options),
                 .spec = process->owner->spec,
                 .redraw = process->owner->redraw};
    if (process->thorough)
        describe_thorough(process, &task);
    else
        TRY(describe_reference(process, arena, &task, error));
    TRY(provide_child(runner, &process->child, error));
    child_send(&process->child, task_transfer, &task, 0);
    return true;
}

// ---- Ending. Each of these removes the task, and may close its case.

static void fail_process(Runner *runner, ReferenceProcess *process, const Error *error) {
    remove_process(runner, process);
    if (process->thorough)
        thorough_take_source(process->owner, process->thorough, (Verdict){0},
                             arena_format(&process->owner->arena,
                                          "the source was not checked thoroughly: %s\n",
                                          error->cause));
    else if (process->diagnosis)
        client_end_diagnosis(runner, process->owner, process->diagnosis, error);
    else
        client_fail_case(runner, process->owner, error);
}

static void finish_process(Runner *runner, ReferenceProcess *process, const TaskReply *task_reply) {
    ClientCase *owner = process->owner;
    const Spec *spec = owner->tuned->spec;
    bool none = process->kind == TASK_CONFIGS && task_reply->config < 0;
    if (none && (process->diagnosis || spec->reference.kind == REFERENCE_CONFIG)) {
        Error error = process->last_failure;
        if (!error.kind)
            fail(&error, ERROR_COMPILE, "it holds code that only a GPU can run");
        if (!process->diagnosis) {
            error.kind = ERROR_INPUT;
            fail_within(&error, "reference: the config cannot be interpreted");
            spec_fail_within(spec, &error);
        }
        fail_process(runner, process, &error);
        return;
    }
    remove_process(runner, process);
    if (process->thorough) {
        thorough_take_source(owner, process->thorough, task_reply->verdict, task_reply->notes);
        return;
    }
    if (process->diagnosis) {
        process->diagnosis->diagnosis = DIAGNOSIS_READY;
        process->diagnosis->task_reply = *task_reply;
        return;
    }
    owner->pending_tasks--;
    if (process->kind == TASK_EXTERNAL) {
        owner->external_outputs = task_reply->outputs;
        folder_remove(owner->folder);
        owner->folder = NULL;
        return;
    }
    owner->chosen = task_reply->config;
    client_summarise(owner, none ? NULL : owner->configs[task_reply->config].config, task_reply);
}

static void note_failure(ReferenceProcess *process, int config, const Error *error) {
    process->last_failure = *error;
    if (process->diagnosis)
        return;
    process->owner->configs[config].excluded = error->kind != ERROR_TIMEOUT;
    if (error->kind == ERROR_FAULT)
        process->owner->configs[config].fault =
            arena_copy(&process->owner->arena, error, sizeof *error);
}

// A config that kills the process is excluded, and the others get a new process.
static void take_death(Runner *runner, ReferenceProcess *process, const ChildDeath *death) {
    if (death->from_outside && ++process->deaths < MAX_DEATHS)
        return;
    const Spec *spec = process->owner->tuned->spec;
    Error error;
    if (death->timeout > 0)
        fail(&error, ERROR_COMPILE, "it took more than %g s", death->timeout);
    else
        fail(&error, ERROR_COMPILE, "its process %s", death->how);
    if (process->kind == TASK_CONFIGS && !process->diagnosis && death->running >= 0) {
        note_failure(process, death->running, &error);
        return;
    }
    if (!process->diagnosis && !process->thorough) {
        error.kind = process->kind == TASK_EXTERNAL ? ERROR_INPUT : ERROR_SYSTEM;
        fail_within(&error, "reference");
        spec_fail_within(spec, &error);
    }
    fail_process(runner, process, &error);
}

// Returns false if the list of tasks may have changed.
static bool take_replies(Runner *runner, ReferenceProcess *process, Arena *arena) {
    for (;;) {
        TaskReply task_reply;
        ChildDeath death;
        ChildState state =
            child_check(&process->child, arena, task_reply_transfer, &task_reply, &death);
        if (state == CHILD_WORKING)
            return true;
        if (state == CHILD_DIED) {
            take_death(runner, process, &death);
            return false;
        }
        if (task_reply.kind == TASK_CONFIG_FAILED) {
            note_failure(process, task_reply.config, &task_reply.error);
            continue;
        }
        if (task_reply.kind == TASK_DONE)
            finish_process(runner, process, &task_reply);
        else
            fail_process(runner, process, &task_reply.error);
        return false;
    }
}

static bool advance_all(Runner *runner, Arena *arena) {
    int running = 0;
    for (ReferenceProcess *process = runner->tasks; process; process = process->next) {
        if (child_is_running(&process->child))
            TRY(take_replies(runner, process, arena));
        running += child_is_running(&process->child);
    }
    // On the CPU, a new process would disturb the times being taken.
    if (runner->activity == RUNNER_TIMING && runner->target.kind != TARGET_CUDA)
        return true;
    for (ReferenceProcess *process = runner->tasks; process && running < runner->options.jobs;
         process = process->next) {
        if (child_is_running(&process->child))
            continue;
        Error error;
        if (!start_process(runner, process, arena, &error)) {
            fail_process(runner, process, &error);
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
