// Running a user's program with strop's Python package loaded into every Python that it starts.
#pragma once

#include "cli/shared/command.h"

// Runs the command's operands, and gives the status as waitpid does. `folder` is an empty one that
// lasts as long as the program. Unlike strop's own children the program keeps the terminal, and
// signals are for it to handle.
MUST_CHECK bool program_run(const Invocation *invocation, const char *folder, int *status,
                            Error *error);
