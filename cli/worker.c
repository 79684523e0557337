// The hidden command that the coordinator starts for each compile worker.
#include "cli/commands.h"
#include "tuner/tune.h"

static int run(Invocation *invocation) {
    if (!flags_parse(invocation, NULL, 0))
        return invocation->status;
    Error error;
    return tune_serve_worker(&error) ? EXIT_OK : command_fail(&error);
}

const Command worker_command = {.name = "_worker", .run = run};
