// The hidden commands that the runner's client starts.
#include "runner/runner.h"
#include "checker/reference/task.h"
#include "cli/commands.h"

static int serve(Invocation *invocation, bool (*body)(const char *progress_path, Error *error)) {
    if (!flags_parse(invocation, NULL, 0))
        return invocation->status;
    Error error;
    return body(invocation->operands.items[0], &error) ? EXIT_OK : command_fail(&error);
}

static int run_runner(Invocation *invocation) {
    return serve(invocation, runner_serve);
}

static int run_reference(Invocation *invocation) {
    return serve(invocation, reference_serve);
}

const Command runner_command = {
    .name = "_runner", .operands = "PAGE", .min_operands = 1, .max_operands = 1, .run = run_runner};

const Command reference_command = {.name = "_reference",
                                   .operands = "PAGE",
                                   .min_operands = 1,
                                   .max_operands = 1,
                                   .run = run_reference};
