// Runs a program with python/strop/capture loaded into every Python that it starts.
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/shared/program.h"
#include "spec/origins.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

typedef struct {
    const char *out;
    int per_kernel;
    bool first_config, real_contents;
    const char *work; // a temporary folder
    int spec_count;
    int program_status; // as waitpid gives it
} Capture;

static void set_environment(Arena *arena, const Capture *capture, const char *tally) {
    setenv("STROP_CAPTURE_OUT", path_absolute(arena, capture->out), 1);
    setenv("STROP_CAPTURE_TALLY", tally, 1);
    setenv("STROP_CAPTURE_PER_KERNEL", arena_format(arena, "%d", capture->per_kernel), 1);
    setenv("STROP_CAPTURE_FIRST_CONFIG", capture->first_config ? "1" : "", 1);
    setenv("STROP_CAPTURE_REAL_CONTENTS", capture->real_contents ? "1" : "", 1);
}

static bool record(const Invocation *invocation, Capture *capture, Error *error) {
    Arena *arena = invocation->arena;
    const char *tally = path_join(arena, capture->work, "tally");
    TRY(folder_create(capture->out, error) && folder_create(tally, error));
    set_environment(arena, capture, tally);
    TRY(program_run(invocation, capture->work, &capture->program_status, error));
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

static int print_digests(Invocation *invocation) {
    if (!flags_parse(invocation, NULL, 0))
        return invocation->status;
    Error error;
    const char *const *words = invocation->operands.items;
    json_t *digests = origins_digest(words[0], words + 1, invocation->operands.count - 1, &error);
    if (!digests)
        return command_fail(&error);
    puts(json_line(invocation->arena, digests));
    json_decref(digests);
    return EXIT_OK;
}

// Hidden: gives python/strop/capture the entry of `captured_from` for one file.
const Command origins_command = {.name = "_origins",
                                 .operands = "FILE.py NAME...",
                                 .min_operands = 2,
                                 .max_operands = -1,
                                 .run = print_digests};
