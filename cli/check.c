#include "cli/commands.h"
#include "cli/shared/tune_session.h"

#include <stdio.h>

// A check that could launch nothing has shown nothing.
static bool passes(const Run *run) {
    for (int i = 0; i < run->candidates.count; i++)
        if (run->candidates.items[i].verdict.status != STATUS_PRUNED)
            return session_all_sound(run);
    Arena arena = {0};
    fprintf(stderr, "strop: %s: nothing was verified, since %s\n", run_name(&arena, run),
            run->candidates.count ? "every config was pruned" : "there is no config");
    arena_release(&arena);
    return false;
}

static int run(Invocation *invocation) {
    TuneSession session = {.target = TARGET_UNSET, .options.depth = TUNE_VERIFY};
    const Flag flags[] = {
        {"out", "FILE", "add the verdicts to this results file", .text = &session.out},
        SESSION_RUNNER_FLAGS(&session),
        SESSION_COMPILER_FLAGS(&session),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    return session_run(invocation, &session, passes);
}

const Command check_command = {
    .name = "check",
    .operands = "SPEC...",
    .summary = "verify every config, and time nothing",
    .description =
        "Compiles and verifies every config of each spec. A folder stands for the specs in\n"
        "and below it. Exits with 1 if any config is neither ok nor pruned, or if none is ok.",
    .example = "strop check configs/softmax.json --shape R=7,C=100",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
