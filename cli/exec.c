// Runs a program with python/strop/exec behind its Triton kernels.
#include "cli/commands.h"
#include "cli/shared/overwrite.h"
#include "cli/shared/program.h"
#include "reports/program.h"
#include "results/record.h"
#include "results/results.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MODE_TUNE, MODE_CHECK };
enum { LOCK_FORMAT = 1, MAX_LOCK_BYTES = 64 << 20 };

typedef struct {
    int mode;
    SpecOverrides overrides;
    const char *out, *lock, *summary;
    bool frozen, strict, deterministic, gpu_time;
} Exec;

// The program may change its folder.
static const char *anchored(Arena *arena, const char *path) {
    return path ? path_join(arena, path_absolute(arena, "."), path) : NULL;
}

// These are the fields of Settings in python/strop/settings.py.
static void export_settings(Arena *arena, const Exec *exec, const char *tallies) {
    json_t *settings = json_pack(
        "{s:s?, s:s?, s:s?, s:b, s:b, s:b, s:s}", "compiler", exec->overrides.compiler, "out",
        anchored(arena, exec->out), "lock", anchored(arena, exec->lock), "frozen", exec->frozen,
        "strict", exec->strict, "deterministic", exec->deterministic, "tallies", tallies);
    json_object_set_new(settings, "gpu_time", json_boolean(exec->gpu_time));
    setenv("STROP_EXEC", exec->mode == MODE_CHECK ? "check" : "tune", 1);
    setenv("STROP_EXEC_SETTINGS", json_line(arena, settings), 1);
    json_decref(settings);
}

// python/strop/live/lock_file.py reads it, but only once the program has reached a kernel.
static bool check_lock_file(const char *path, Error *error) {
    FileStamp stamp = {0};
    if (!path || !file_stamp(path, &stamp) || !stamp.bytes)
        return true;
    json_t *contents = json_read_relaxed(path, MAX_LOCK_BYTES, error);
    TRY(contents);
    bool is_ours = json_get_integer(contents, "format") == LOCK_FORMAT &&
                   json_is_object(json_object_get(contents, "winners"));
    json_decref(contents);
    return is_ours || fail(error, ERROR_INPUT, "--lock: %s is not a lock file of format %d", path,
                           LOCK_FORMAT);
}

// Finds now what would otherwise fail after the program has run.
static bool check_flags(Arena *arena, const Exec *exec, Error *error) {
    const char *compiler = exec->overrides.compiler;
    if (compiler && strcmp(compiler, "strop") != 0 && strcmp(compiler, "triton") != 0 &&
        strcmp(compiler, "strop,triton") != 0 && strcmp(compiler, "triton,strop") != 0)
        return fail(error, ERROR_INPUT,
                    "--compiler: expected strop, triton or strop,triton, found '%s'", compiler);
    if (exec->frozen && !exec->lock)
        return fail(error, ERROR_INPUT, "--frozen needs --lock");
    if (exec->frozen && !file_exists(exec->lock))
        return fail(error, ERROR_INPUT, "--frozen: there is no lock file %s", exec->lock);
    TRY(check_lock_file(exec->lock, error));
    TRY(!exec->summary || overwrite_check(exec->summary, FILE_SUMMARY, error));
    const char *written[] = {exec->summary, exec->frozen ? NULL : exec->lock};
    for (int i = 0; i < COUNT_OF(written); i++)
        if (written[i] && access(path_folder(arena, written[i]), W_OK) != 0)
            return fail(error, ERROR_INPUT, "cannot write %s: its folder is missing or read-only",
                        written[i]);
    RunStore store = {0};
    bool writable = !exec->out || results_prepare(&store, exec->out, &(Runs){0}, error);
    run_store_release(&store);
    return writable;
}

typedef struct {
    const json_t *kernels;
    double gpu_time_us;
} Usage;

static Runs count_launches(RunStore *store, Runs runs, const void *context) {
    (void)store;
    const Usage *usage = context;
    for (int i = 0; i < runs.count; i++) {
        int64_t launches = program_launches_of(usage->kernels, runs.items[i]->spec);
        if (launches)
            run_set_program(runs.items[i], (RunProgram){launches, usage->gpu_time_us, false});
    }
    return runs;
}

// Prints the table and writes the summary. Returns the exit status that strop's findings call for.
static int conclude(Arena *arena, const Exec *exec, const char *tallies) {
    Error error;
    json_t *kernels = program_tallies_read(arena, tallies, &error);
    if (!kernels)
        return command_fail(&error);
    Text table = {.arena = arena}, summary = {.arena = arena};
    program_write_table(kernels, &table);
    program_write_summary(kernels, &summary);
    int faults = program_fault_count(kernels);
    bool refused = exec->strict && !program_all_verified(kernels);
    if (json_array_size(kernels))
        fprintf(stderr, "\n%s", text_string(&table));
    else
        fputs("strop: no Triton kernel ran (Python's -I, -E and -S flags also switch strop "
              "off)\n",
              stderr);
    Usage usage = {kernels, program_gpu_time_us(arena, tallies)};
    if (usage.gpu_time_us > 0)
        fprintf(stderr, "strop: all kernels took %.1f ms on the GPU\n", usage.gpu_time_us / 1e3);
    bool counted = !exec->out || !file_exists(exec->out) || !results_is_kept(exec->out) ||
                   results_edit(exec->out, count_launches, &usage, RESULTS_OPEN_DEPTH, &error);
    json_decref(kernels);
    if (faults)
        fprintf(stderr, "strop: found %d fault%s\n", faults, faults == 1 ? "" : "s");
    else if (refused)
        fputs("strop: --strict: not every kernel was verified\n", stderr);
    if (exec->summary && !file_write(exec->summary, summary.data, summary.length, &error))
        return command_fail(&error);
    if (!counted)
        return command_fail(&error);
    return faults || refused ? EXIT_VERDICT : EXIT_OK;
}

static int exit_as_program(int status) {
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    fprintf(stderr, "strop: the program was killed by signal %d\n", WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

#define FLAGS_CONCLUSION(exec)                                                                  \
    {"out", "FILE", "add what is tuned or checked to this results file", .text = &(exec)->out}, \
        {"strict", NULL, "a kernel that falls back to Triton, or runs unverified, is an error", \
         .on = &(exec)->strict},                                                                \
    {                                                                                           \
        "summary", "FILE", "write the closing table as JSON", .text = &(exec)->summary          \
    }

static int run(Invocation *invocation) {
    Exec exec = {0};
    const Flag flags[] = {
        {"mode", NULL,
         "tune: strop runs the kernels (default); check: Triton does, and strop checks",
         .choice = &exec.mode, .choices = "tune|check"},
        FLAG_COMPILER(&exec.overrides),
        {"lock", "FILE", "take winners from this file, and add new ones", .text = &exec.lock},
        {"frozen", NULL, "with --lock: time nothing, and leave the file alone", .on = &exec.frozen},
        {"deterministic", NULL, "let only configs win that give the same bits on every run",
         .on = &exec.deterministic},
        {"gpu-time", NULL, "profile a short run, for each kernel's share of the GPU's time",
         .on = &exec.gpu_time},
        FLAGS_CONCLUSION(&exec),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Arena *arena = invocation->arena;
    Error error;
    const char *work =
        check_flags(arena, &exec, &error) ? folder_create_temporary(arena, &error) : NULL;
    if (!work)
        return command_fail(&error);
    const char *tallies = path_join(arena, work, "tallies");
    export_settings(arena, &exec, tallies);
    int ended = 0;
    bool ran = folder_create(tallies, &error) && program_run(invocation, work, &ended, &error);
    int status = ran ? conclude(arena, &exec, tallies) : command_fail(&error);
    folder_remove(work);
    return ended ? exit_as_program(ended) : status;
}

const Command exec_command = {
    .name = "exec",
    .operands = "-- PROGRAM [ARGUMENT...]",
    .summary = "run a program, unchanged, with strop behind its Triton kernels",
    .description =
        "strop compiles, verifies, tunes and launches each kernel, torch.compile's too,\n"
        "and leaves to Triton what it cannot. Exits as the program does, or with 1 if\n"
        "--mode check finds a fault.",
    .example = "strop exec --lock strop.lock -- python train.py",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};

static int run_conclude(Invocation *invocation) {
    Exec exec = {0};
    const Flag flags[] = {FLAGS_CONCLUSION(&exec)};
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    return conclude(invocation->arena, &exec, invocation->operands.items[0]);
}

// The end of a program that called `strop.install` itself.
const Command conclude_command = {.name = "_conclude",
                                  .operands = "TALLIES",
                                  .min_operands = 1,
                                  .max_operands = 1,
                                  .run = run_conclude};
