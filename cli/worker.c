// The hidden command that the coordinator starts for each compile worker.
#include "builder/pool.h"
#include "cli/commands.h"

static int run(Invocation *invocation) {
    if (!flags_parse(invocation, NULL, 0))
        return invocation->status;
    Error error;
    return worker_serve(&error) ? EXIT_OK : command_fail(&error);
}

const Command worker_command = {.name = "_worker", .run = run};
