// Every command, in the order of `strop --help`. Each X(name) is `name_command` in cli/name.c.
#pragma once

#include "cli/shared/command.h"

// clang-format off
#define COMMANDS(X) \
    X(tune) \
    X(check) \
    X(run) \
    X(compile) \
    X(explain) \
    X(scan) \
    X(init) \
    X(bench) \
    X(compare) \
    X(merge) \
    X(submit) \
    X(exec) \
    X(capture) \
    X(report) \
    X(export) \
    X(doctor) \
    X(conclude) \
    X(origins) \
    X(resident) \
    X(sparse) \
    X(prefetch) \
    X(worker) \
    X(runner) \
    X(reference) \
    X(selftest) \
    X(selftest_worker) \
    /* the end of the list */
// clang-format on

#define X(name) extern const Command name##_command;
COMMANDS(X)
#undef X
