// The hidden command that the Python package starts.
#include "tuner/resident/resident.h"
#include "cli/commands.h"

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
