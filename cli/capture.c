// Runs a program with python/strop/capture loaded into every Python that it starts.
#include "base/embed.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

EMBED_TEXT(capture_startup, "python/strop/capture/startup.py");
EMBED_TEXT(capture_formulas, "python/strop/capture/formulas.py");
EMBED_TEXT(capture_hooks, "python/strop/capture/hooks.py");
EMBED_TEXT(capture_launch, "python/strop/capture/launch.py");
EMBED_TEXT(capture_memory, "python/strop/capture/memory.py");
EMBED_TEXT(capture_recorder, "python/strop/capture/recorder.py");
EMBED_TEXT(capture_contents, "python/strop/capture/contents.py");
EMBED_TEXT(capture_portable, "python/strop/capture/portable.py");
EMBED_TEXT(capture_sizes, "python/strop/capture/sizes.py");
EMBED_TEXT(capture_usage, "python/strop/capture/usage.py");
EMBED_TEXT(capture_spec, "python/strop/capture/spec.py");

typedef struct {
    const char *out;
    int per_kernel;
    bool first_config, real_contents;
    const char *work; // a temporary folder
    int spec_count;
    int program_status; // as waitpid gives it
} Capture;

static bool unpack(Arena *arena, const char *folder, Error *error) {
    static const char *const files[][2] = {
        {"sitecustomize.py", capture_startup},
        {"_strop_capture/__init__.py", ""},
        {"_strop_capture/formulas.py", capture_formulas},
        {"_strop_capture/hooks.py", capture_hooks},
        {"_strop_capture/launch.py", capture_launch},
        {"_strop_capture/memory.py", capture_memory},
        {"_strop_capture/recorder.py", capture_recorder},
        {"_strop_capture/contents.py", capture_contents},
        {"_strop_capture/portable.py", capture_portable},
        {"_strop_capture/sizes.py", capture_sizes},
        {"_strop_capture/usage.py", capture_usage},
        {"_strop_capture/spec.py", capture_spec},
    };
    TRY(folder_create(path_join(arena, folder, "_strop_capture"), error));
    for (int i = 0; i < COUNT_OF(files); i++)
        TRY(file_write(path_join(arena, folder, files[i][0]), files[i][1], strlen(files[i][1]),
                       error));
    return true;
}

static void set_environment(Arena *arena, const Capture *capture, const char *tally) {
    const char *path = getenv("PYTHONPATH");
    setenv("PYTHONPATH",
           path && *path ? arena_format(arena, "%s:%s", capture->work, path) : capture->work, 1);
    setenv("STROP_CAPTURE_OUT", path_absolute(arena, capture->out), 1);
    setenv("STROP_CAPTURE_TALLY", tally, 1);
    setenv("STROP_CAPTURE_PER_KERNEL", arena_format(arena, "%d", capture->per_kernel), 1);
    setenv("STROP_CAPTURE_FIRST_CONFIG", capture->first_config ? "1" : "", 1);
    setenv("STROP_CAPTURE_REAL_CONTENTS", capture->real_contents ? "1" : "", 1);
}

static void outlive_signal(int number) {
    (void)number;
}

// Unlike strop's own children it keeps the terminal, and Ctrl-C is for it to handle.
static bool run_program(char **words, int *status, Error *error) {
    signal(SIGINT, outlive_signal);
    pid_t child = 0;
    int code = posix_spawnp(&child, words[0], NULL, NULL, words, environ);
    if (code)
        return fail(error, ERROR_INPUT, "cannot run '%s': %s%s", words[0], strerror(code),
                    path_has_suffix(words[0], ".py") ? "; put 'python' before it" : "");
    while (waitpid(child, status, 0) < 0)
        if (errno != EINTR)
            return fail(error, ERROR_SYSTEM, "cannot wait for '%s': %s", words[0], strerror(errno));
    return true;
}

static bool record(const Invocation *invocation, Capture *capture, Error *error) {
    Arena *arena = invocation->arena;
    const char *tally = path_join(arena, capture->work, "tally");
    TRY(folder_create(capture->out, error) && folder_create(tally, error));
    TRY(unpack(arena, capture->work, error));
    set_environment(arena, capture, tally);
    char **words = ARENA_ARRAY(arena, char *, invocation->operands.count + 1);
    for (int i = 0; i < invocation->operands.count; i++)
        words[i] = arena_string(arena, invocation->operands.items[i]);
    TRY(run_program(words, &capture->program_status, error));
    PathList specs = {0};
    TRY(folder_list(arena, tally, &specs, error));
    capture->spec_count = specs.count;
    return true;
}

static int conclude(Arena *arena, const Capture *capture) {
    int status = capture->program_status;
    if (WIFSIGNALED(status))
        fprintf(stderr, "strop: the program was killed by signal %d\n", WTERMSIG(status));
    else if (status)
        fprintf(stderr, "strop: the program exited with status %d\n", WEXITSTATUS(status));
    if (capture->spec_count)
        fprintf(stderr, "strop: wrote %d spec%s; next: strop tune %s\n", capture->spec_count,
                capture->spec_count == 1 ? "" : "s", shell_word(arena, capture->out));
    else
        fprintf(stderr, "strop: no Triton launch was captured (Python's -I, -E and -S flags also "
                        "switch capturing off)\n");
    return !status && capture->spec_count ? EXIT_OK : EXIT_VERDICT;
}

static int run(Invocation *invocation) {
    Capture capture = {.out = "strop-captured", .per_kernel = 8};
    const Flag flags[] = {
        {"out", "DIR", "where to write specs and tensors (default: strop-captured)",
         .text = &capture.out},
        {"per-kernel", "N", "most specs for one kernel, one for each shape (default: 8)",
         .count = &capture.per_kernel},
        {"first-config", NULL, "skip Triton's own tuning: launch the first config that works",
         .on = &capture.first_config},
        {"real-contents", NULL, "keep every tensor, and Triton's outputs as the reference",
         .on = &capture.real_contents},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    capture.work = folder_create_temporary(invocation->arena, &error);
    if (!capture.work)
        return command_fail(&error);
    bool done = record(invocation, &capture, &error);
    folder_remove(capture.work);
    return done ? conclude(invocation->arena, &capture) : command_fail(&error);
}

const Command capture_command = {
    .name = "capture",
    .operands = "-- PROGRAM [ARGUMENT...]",
    .summary = "run a program, and write a spec for each Triton kernel that it launches",
    .description =
        "A spec holds the launch's shapes, strides, aliasing, configs and grid, and is\n"
        "small enough to commit: of the tensors, only indices are kept. Exits with 1 if the\n"
        "program fails or launches nothing.",
    .example = "strop capture --out specs -- python train.py --steps 1",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
