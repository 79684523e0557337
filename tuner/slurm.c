#include "tuner/slurm.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { COMMAND_SECONDS = 300, MAX_FAILED_LOOKS = 10 };
// Each look at the queue is work for a controller that many share.
static const double FIRST_PAUSE_SECONDS = 0.5, LONGEST_PAUSE_SECONDS = 30;

// ---- Scripts

static void append_words(Text *script, Words words) {
    for (int i = 0; i < words.count; i++) {
        text_append(script, " ");
        text_append_quoted(script, words.items[i]);
    }
}

// sbatch reads a directive's quotes as the shell would, and expands a percent sign in a log's path.
static void append_log(Text *script, const char *folder, const char *name) {
    Text path = {.arena = script->arena};
    for (const char *at = folder; *at; at++)
        text_format(&path, *at == '%' ? "%%%c" : "%c", *at);
    text_format(&path, "/%s", name);
    text_append(script, "#SBATCH --open-mode=append --output=");
    text_append_quoted(script, path.data);
    text_append(script, "\n");
}

static void append_setting(Text *script, const SlurmPlan *plan, Words options) {
    for (int i = 0; i < options.count; i++)
        text_format(script, "#SBATCH %s\n", options.items[i]);
    text_append(script, "\ncd ");
    text_append_quoted(script, path_absolute(script->arena, "."));
    text_append(script, " || exit 3\nstrop=");
    text_append_quoted(script, process_own_path(script->arena));
    text_append(script, "\nfolder=");
    text_append_quoted(script, plan->folder);
    text_append(script, "\n");
}

static void write_tasks(Text *script, const SlurmPlan *plan) {
    text_format(script, "#!/bin/sh\n#SBATCH --job-name=strop --array=0-%d --requeue\n",
                plan->task_count - 1);
    append_log(script, plan->folder, "task-%a.log");
    append_setting(script, plan, plan->task_options);
    text_append(script, "export STROP_CACHE=");
    text_append_quoted(script, plan->cache);
    text_format(script,
                "\nexec \"$strop\" tune --shard \"$SLURM_ARRAY_TASK_ID/%d\" "
                "--out \"$folder/shard-$SLURM_ARRAY_TASK_ID.json\"",
                plan->task_count);
    append_words(script, plan->tune);
    text_append(script, "\n");
}

static void write_merge(Text *script, const SlurmPlan *plan) {
    text_append(script, "#!/bin/sh\n#SBATCH --job-name=strop-merge --requeue\n");
    append_log(script, plan->folder, "merge.log");
    append_setting(script, plan, plan->merge_options);
    text_append(script, "\"$strop\" merge \"$folder\"/shard-*.json");
    append_words(script, plan->merge);
    text_append(script, "\nstatus=$?\necho $status >\"$folder/merge.status\"\nexit $status\n");
}

bool slurm_write(Arena *arena, const SlurmPlan *plan, SlurmScripts *scripts, Error *error) {
    Text tasks = {.arena = arena}, merge = {.arena = arena};
    write_tasks(&tasks, plan);
    write_merge(&merge, plan);
    *scripts = (SlurmScripts){path_join(arena, plan->folder, "tasks.sh"),
                              path_join(arena, plan->folder, "merge.sh")};
    return file_write(scripts->tasks, tasks.data, tasks.length, error) &&
           file_write(scripts->merge, merge.data, merge.length, error);
}

void slurm_list_shards(Arena *arena, const char *folder, PathList *paths) {
    PathList entries = {0};
    Error ignored;
    if (!folder_list(arena, folder, &entries, &ignored))
        return;
    for (int i = 0; i < entries.count; i++)
        if (strncmp(path_name(entries.items[i]), "shard-", 6) == 0 &&
            path_has_suffix(entries.items[i], ".json"))
            LIST_PUSH(arena, paths, entries.items[i]);
}

const char *slurm_merge_log(Arena *arena, const char *folder) {
    Error ignored;
    const char *log =
        file_read(arena, path_join(arena, folder, "merge.log"), 1 << 24, NULL, &ignored);
    return log ? log : "";
}

int slurm_merge_status(Arena *arena, const char *folder) {
    Error ignored;
    const char *text =
        file_read(arena, path_join(arena, folder, "merge.status"), 64, NULL, &ignored);
    return text && *text ? (int)strtol(text, NULL, 10) : -1;
}

// ---- Slurm's commands

static bool call(Arena *arena, const char *const *arguments, Outcome *outcome, Error *error) {
    if (!process_find_program(arena, arguments[0]))
        return fail(error, ERROR_MISSING,
                    "%s is not in PATH: run this on a node of a Slurm cluster", arguments[0]);
    TRY(process_run(arena, &(ProcessOptions){.arguments = arguments}, clock_now() + COMMAND_SECONDS,
                    outcome, error));
    int length = (int)strlen(outcome->err);
    return !outcome->status ||
           fail(error, ERROR_SYSTEM, "%s %s: %.*s", arguments[0], outcome_describe(arena, outcome),
                length - (length && outcome->err[length - 1] == '\n'), outcome->err);
}

// The last line that is "NUMBER" or "NUMBER;CLUSTER". A site's filter may say things before it, and
// squeue heads another cluster's jobs with its name.
static const SlurmJob *find_job(Arena *arena, const char *output) {
    SlurmJob *job = NULL;
    for (const char *line = output; *line; line += *line == '\n') {
        size_t digits = strspn(line, "0123456789"), length = strcspn(line, "\n");
        if (digits && strchr(";\n", line[digits])) {
            job = ARENA_NEW(arena, SlurmJob);
            job->number = arena_substring(arena, line, digits);
            if (length > digits + 1)
                job->cluster = arena_substring(arena, line + digits + 1, length - digits - 1);
        }
        line += length;
    }
    return job;
}

// NULL, which ends a list of arguments, for the local cluster.
static const char *cluster_option(Arena *arena, const SlurmJob *job) {
    return job->cluster ? arena_format(arena, "--clusters=%s", job->cluster) : NULL;
}

const SlurmJob *slurm_submit(Arena *arena, const char *script, const SlurmJob *after,
                             Error *error) {
    const char *arguments[6] = {"sbatch", "--parsable"};
    int count = 2;
    if (after)
        arguments[count++] = arena_format(arena, "--dependency=afterany:%s", after->number);
    if (after && after->cluster)
        arguments[count++] = cluster_option(arena, after);
    arguments[count] = script;
    Outcome outcome = {0};
    if (!call(arena, arguments, &outcome, error))
        return NULL;
    const SlurmJob *job = find_job(arena, outcome.out);
    if (!job)
        fail(error, ERROR_SYSTEM, "expected a job's number from sbatch, found '%s'", outcome.out);
    return job;
}

void slurm_cancel(Arena *arena, const SlurmJob *job) {
    Outcome outcome;
    Error ignored;
    call(arena, (const char *[]){"scancel", job->number, cluster_option(arena, job), NULL},
         &outcome, &ignored);
}

// A job that ended a while ago is unknown, which squeue calls an error.
static bool look(const SlurmJob *job, bool *queued, Error *error) {
    Arena arena = {0};
    Outcome outcome = {.out = "", .err = ""};
    const char *arguments[] = {"squeue", "--noheader", "--format=%i",
                               "--jobs", job->number,  cluster_option(&arena, job),
                               NULL};
    bool answered =
        call(&arena, arguments, &outcome, error) || strstr(outcome.err, "Invalid job id");
    *queued = !answered || find_job(&arena, outcome.out);
    arena_release(&arena);
    return answered;
}

bool slurm_wait(const SlurmJob *job, Error *error) {
    double pause = FIRST_PAUSE_SECONDS;
    int failures = 0;
    for (bool queued = true; queued;) {
        clock_sleep(pause);
        pause = fmin(pause * 1.1, LONGEST_PAUSE_SECONDS);
        failures = look(job, &queued, error) ? 0 : failures + 1;
        TRY(failures < MAX_FAILED_LOOKS);
    }
    return true;
}
