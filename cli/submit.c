#include "base/text.h"
#include "builder/cache.h"
#include "cli/commands.h"
#include "cli/shared/specs.h"
#include "cli/shared/tune_flags.h"
#include "results/results.h"
#include "tuner/slurm.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { DEFAULT_TASKS = 8, DEFAULT_GPU_CORES = 8, MAX_SUBMISSIONS = 1 << 20 };

typedef struct {
    TuneFlags tuning;
    int tasks;
    const char *work, *sbatch, *merge_sbatch;
    bool wait, dry_run;
    SlurmPlan plan;
} Submission;

// The tasks get every flag but these, which come first in the table.
enum { OWN_FLAGS = 7 };

// ---- Planning

static void forward_words(const Invocation *invocation, const Flag *flags, Words *words) {
    bool only_operands = false;
    for (int at = 0; at < invocation->word_count; at++) {
        const char *word = invocation->words[at];
        bool is_flag = !only_operands && strncmp(word, "--", 2) == 0 && word[2];
        only_operands |= strcmp(word, "--") == 0;
        size_t length = strcspn(word, "=");
        const Flag *flag = flags;
        while (is_flag &&
               (strlen(flag->name) != length - 2 || strncmp(flag->name, word + 2, length - 2) != 0))
            flag++;
        int last = at + (is_flag && !flag->on && !word[length]);
        for (int i = at; i <= last && (!is_flag || flag >= flags + OWN_FLAGS); i++)
            LIST_PUSH(invocation->arena, words, invocation->words[i]);
        at = last;
    }
}

// The list after --gres, without an opening quote; NULL for another option.
static const char *resources_of(const char *option) {
    size_t length = strlen("--gres");
    bool is_list = starts_with(option, "--gres=") || starts_with(option, "--gres ");
    return is_list ? option + length + strspn(option + length, "= '\"") : NULL;
}

// Shards and MPS shares are parts of a GPU, and "none" is the user's own decision.
static bool lists_gpus(const char *resources) {
    static const char *const names[] = {"gpu", "shard", "mps", "none"};
    for (const char *item = resources; item;
         item = strchr(item, ',') ? strchr(item, ',') + 1 : NULL) {
        const char *name = starts_with(item, "gres/") || starts_with(item, "gres:")
                               ? item + strlen("gres/")
                               : item;
        for (int i = 0; i < COUNT_OF(names); i++)
            if (starts_with(name, names[i]) && strchr(":=, '\"", name[strlen(names[i])]))
                return true;
    }
    return false;
}

static bool counts_gpus(const char *option) {
    return starts_with(option, "--gpus") || starts_with(option, "-G") ||
           (starts_with(option, "--tres-per-task") && strstr(option, "gpu"));
}

// Slurm refuses --cpus-per-task beside these.
static bool counts_cores(const char *option) {
    return starts_with(option, "--cpus-per-gpu") ||
           (starts_with(option, "--tres-per-task") && strstr(option, "cpu"));
}

// A job without GPUs cannot have these.
static bool concerns_gpus(const char *option) {
    static const char *const starts[] = {
        "--gres", "--gpu", "--cpus-per-gpu", "--mem-per-gpu", "--ntasks-per-gpu", "--tres-bind"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(option, starts[i]))
            return true;
    return counts_gpus(option);
}

// sbatch keeps only the last --gres, so the GPUs join the user's own list if there is one.
static void request_gpus(Arena *arena, int count, Words given, Words *own) {
    const char **list = NULL;
    for (int i = 0; i < given.count; i++) {
        if (counts_gpus(given.items[i]))
            return;
        list = resources_of(given.items[i]) ? &given.items[i] : list;
    }
    const char *resources = list ? resources_of(*list) : NULL;
    if (!list)
        LIST_PUSH(arena, own, arena_format(arena, "--gres=gpu:%d", count));
    else if (!lists_gpus(resources))
        *list =
            arena_format(arena, "%.*sgpu:%d,%s", (int)(resources - *list), *list, count, resources);
}

// An option ends where the next begins, so each keeps its value.
static Words split_options(Arena *arena, const char *text) {
    Words options = {0};
    for (text += strspn(text, " "); *text; text += strspn(text, " ")) {
        const char *end = text;
        for (char quote = 0; *end && (quote || strncmp(end, " -", 2) != 0); end++)
            quote = (char)(*end == quote ? 0 : !quote && strchr("'\"", *end) ? *end : quote);
        LIST_PUSH(arena, &options, arena_substring(arena, text, (size_t)(end - text)));
        text = end;
    }
    return options;
}

static void plan_options(Arena *arena, Submission *submission) {
    const TuneOptions *options = &submission->tuning.session.options;
    SlurmPlan *plan = &submission->plan;
    Words given = split_options(arena, submission->sbatch);
    bool on_gpu = options->runner.target == TARGET_CUDA;
    bool has_cores = false;
    for (int i = 0; i < given.count; i++) {
        has_cores |= counts_cores(given.items[i]);
        if (!concerns_gpus(given.items[i]) && !counts_cores(given.items[i]))
            LIST_PUSH(arena, &plan->merge_options, given.items[i]);
    }
    // Slurm gives a task one core unless asked, and compiling would then starve the GPU.
    int gpus = options->device_count ? options->device_count : 1;
    int cores = options->builds.jobs ? options->builds.jobs : on_gpu ? DEFAULT_GPU_CORES * gpus : 0;
    if (cores && !has_cores)
        LIST_PUSH(arena, &plan->task_options, arena_format(arena, "--cpus-per-task=%d", cores));
    if (on_gpu)
        request_gpus(arena, gpus, given, &plan->task_options);
    for (int i = 0; i < given.count; i++)
        LIST_PUSH(arena, &plan->task_options, given.items[i]);
    LIST_PUSH(arena, &plan->merge_options, "--cpus-per-task=1");
    if (submission->merge_sbatch)
        plan->merge_options = split_options(arena, submission->merge_sbatch);
}

// A mistake should show here, and not after hours in the queue.
static bool check_specs(Invocation *invocation, const TuneSession *session, int *count,
                        Error *error) {
    Specs specs = {0};
    int target = session->target;
    bool sound = specs_load(invocation->arena, invocation->operands.items,
                            invocation->operands.count, session->overrides, &target, &specs, error);
    for (int i = 0; sound && i < specs.count; i++) {
        for (int shape = 0; sound && shape < specs.items[i]->shape_count; shape++) {
            Case *tuned = case_create(specs.items[i], shape, error);
            sound = tuned != NULL;
            case_destroy(tuned);
            ++*count;
        }
    }
    specs_destroy(specs);
    return sound;
}

static bool plan_outputs(Arena *arena, const TuneSession *session, Words *merge, Error *error) {
    if (session->out)
        LIST_PUSH(arena, merge, arena_format(arena, "--out=%s", session->out));
    if (session->out_dir)
        LIST_PUSH(arena, merge, arena_format(arena, "--out-dir=%s", session->out_dir));
    RunStore store = {0};
    bool usable = session_read_earlier_runs(session, &store, &(Runs){0}, error);
    run_store_release(&store);
    return usable;
}

// Each submission gets a folder of its own, so that it never merges another's shards.
static const char *create_folder(Arena *arena, const char *parent, Error *error) {
    if (!folder_create(parent, error))
        return NULL;
    parent = path_absolute(arena, parent);
    for (int number = 1; number < MAX_SUBMISSIONS; number++) {
        const char *folder = arena_format(arena, "%s/%d", parent, number);
        if (mkdir(folder, 0777) == 0)
            return folder;
        if (errno != EEXIST)
            break;
    }
    fail(error, ERROR_SYSTEM, "cannot create a folder in %s: %s", parent, strerror(errno));
    return NULL;
}

static bool plan(Invocation *invocation, Submission *submission, const Flag *flags, Error *error) {
    Arena *arena = invocation->arena;
    TuneSession *session = &submission->tuning.session;
    SlurmPlan *plan = &submission->plan;
    // A node whose GPU is broken must fail, rather than tune for its CPU.
    if (session->target == TARGET_UNSET) {
        session->target = TARGET_CUDA;
        LIST_PUSH(arena, &plan->tune, "--target=cuda");
    }
    Cache cache;
    int cases = 0;
    TRY(session_settle(arena, session, error) && cache_open(arena, &cache, error));
    TRY(check_specs(invocation, session, &cases, error));
    TRY(plan_outputs(arena, session, &plan->merge, error));
    forward_words(invocation, flags, &plan->tune);
    plan_options(arena, submission);
    plan->task_count = submission->tasks < cases ? submission->tasks : cases;
    plan->cache = cache.folder;
    return (plan->folder = create_folder(arena, submission->work, error));
}

// ---- Sending, and waiting

static int count_without_winner(Arena *arena, const char *folder) {
    PathList shards = {0};
    slurm_list_shards(arena, folder, &shards);
    RunStore store = {0};
    Runs runs = {0};
    Error ignored; // the merge has just read them all
    bool readable = true;
    for (int i = 0; readable && i < shards.count; i++)
        readable = results_read(&store, shards.items[i], &runs, &ignored);
    int count = 0;
    for (int i = 0; i < runs.count; i++) {
        if (runs.items[i]->winner)
            continue;
        printf("%s: no winner\n", run_name(arena, runs.items[i]));
        count++;
    }
    run_store_release(&store);
    return count;
}

static int await_merge(Arena *arena, const char *folder, const SlurmJob *job) {
    Error error;
    fflush(stdout);
    if (!slurm_wait(job, &error))
        return command_fail(&error);
    int status = slurm_merge_status(arena, folder);
    fputs(slurm_merge_log(arena, folder), status ? stderr : stdout);
    if (!status)
        return count_without_winner(arena, folder) ? EXIT_VERDICT : EXIT_OK;
    fprintf(stderr, "strop: the merge %s; the logs are in %s\n",
            status < 0 ? "did not finish" : "failed", folder);
    return status < 0 ? EXIT_MISSING : EXIT_VERDICT;
}

static int send(Arena *arena, const Submission *submission) {
    const SlurmPlan *plan = &submission->plan;
    SlurmScripts scripts;
    Error error;
    if (!slurm_write(arena, plan, &scripts, &error))
        return command_fail(&error);
    if (submission->dry_run) {
        printf("wrote %s\nwrote %s\n", scripts.tasks, scripts.merge);
        return EXIT_OK;
    }
    const SlurmJob *array = slurm_submit(arena, scripts.tasks, NULL, &error);
    const SlurmJob *merge = array ? slurm_submit(arena, scripts.merge, array, &error) : NULL;
    if (array && !merge) {
        slurm_cancel(arena, array);
        fail_within(&error, "the merge was refused (see --merge-sbatch), so job %s is cancelled",
                    array->number);
    }
    if (!merge)
        return command_fail(&error);
    printf("job %s tunes in %d %s, and job %s merges; the logs are in %s\n", array->number,
           plan->task_count, plan->task_count == 1 ? "task" : "tasks", merge->number, plan->folder);
    if (array->cluster)
        printf("they are on the cluster %s\n", array->cluster);
    return submission->wait ? await_merge(arena, plan->folder, merge) : EXIT_OK;
}

static const char *find_usage_error(const Submission *submission) {
    const TuneSession *session = &submission->tuning.session;
    if (session->shard)
        return "each task is given its --shard; say how many with --tasks";
    if (session->options.max_variants)
        return "--max-variants needs all the shapes of a spec in one command: use it with 'strop "
               "tune' afterwards";
    if (session->options.fresh)
        return "--fresh would make a requeued task start again; set STROP_CACHE to an empty folder "
               "instead";
    bool broken = strchr(submission->sbatch, '\n') ||
                  (submission->merge_sbatch && strchr(submission->merge_sbatch, '\n'));
    return broken ? "expected sbatch's options on one line" : NULL;
}

// They are still parsed, so that `find_usage_error` can say what to do instead.
static void hide_refused_flags(Flag *flags, int count) {
    static const char *const refused[] = {"shard", "max-variants", "fresh"};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < COUNT_OF(refused); k++)
            if (strcmp(flags[i].name, refused[k]) == 0)
                flags[i].help = NULL;
}

static int run(Invocation *invocation) {
    Submission submission = {.tuning = tune_flags_defaults(),
                             .tasks = DEFAULT_TASKS,
                             .work = "strop-jobs",
                             .sbatch = ""};
    Flag flags[] = {
        {"tasks", "N", "how many tasks share the cases (default: 8)", .count = &submission.tasks},
        {"sbatch", "OPTIONS", "for sbatch, such as '--partition=gpu --time=30'",
         .text = &submission.sbatch},
        {"merge-sbatch", "OPTIONS", "for the merge (default: those of --sbatch, without GPUs)",
         .text = &submission.merge_sbatch},
        {"work", "FOLDER", "for scripts, logs and shards (default: strop-jobs)",
         .text = &submission.work},
        {"wait", NULL, "wait for the merge, and exit as 'strop tune' would",
         .on = &submission.wait},
        {"dry-run", NULL, "write the scripts, and submit nothing", .on = &submission.dry_run},
        TUNE_FLAGS(&submission.tuning), // of which --out is the merge's
    };
    hide_refused_flags(flags, COUNT_OF(flags));
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (find_usage_error(&submission))
        return command_usage_error(invocation, "%s", find_usage_error(&submission));
    Error error;
    int status = tune_flags_settle(invocation, &submission.tuning);
    if (status)
        return status;
    return plan(invocation, &submission, flags, &error) ? send(invocation->arena, &submission)
                                                        : command_fail(&error);
}

const Command submit_command = {
    .name = "submit",
    .operands = "SPEC...",
    .summary = "tune on a Slurm cluster",
    .description =
        "Submits a job array that tunes a shard in each task, and a job that then merges them.\n"
        "The nodes must share this folder, strop and $STROP_CACHE, from which a task that is\n"
        "preempted resumes. Takes most flags of 'strop tune'. Without --target, the tasks use\n"
        "GPUs even if this machine has none.",
    .example = "strop submit configs --tasks 4 --sbatch '--partition=gpu' --out-dir configs/tuned",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
