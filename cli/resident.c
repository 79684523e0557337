// The hidden command that the Python package starts, and those that it starts in turn.
#include "tuner/resident/resident.h"
#include "cli/commands.h"
#include "runner/sparse.h"

static int run(Invocation *invocation) {
    ResidentOptions options = {0};
    const Flag flags[] = {
        {"channel", "N", "the descriptor of the program's socket", .count = &options.channel},
        {"arch", "90", "the GPU's (default: the CPU)", .count = &options.architecture},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    return resident_serve(&options, &error) ? EXIT_OK : command_fail(&error);
}

const Command resident_command = {.name = "_resident", .run = run};

static int run_sparse(Invocation *invocation) {
    int target = TARGET_CPU;
    const Flag flags[] = {FLAG_TARGET(&target)};
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    return sparse_serve(target == TARGET_CUDA, &error) ? EXIT_OK : command_fail(&error);
}

const Command sparse_command = {.name = "_sparse", .run = run_sparse};

static int run_prefetch(Invocation *invocation) {
    if (!flags_parse(invocation, NULL, 0))
        return invocation->status;
    Error error;
    return prefetch_serve(&error) ? EXIT_OK : command_fail(&error);
}

const Command prefetch_command = {.name = "_prefetch", .run = run_prefetch};
