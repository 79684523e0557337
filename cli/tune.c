#include "cli/commands.h"
#include "cli/shared/tune_flags.h"

static bool has_winner(const Run *run) {
    return run->winner != NULL;
}

static int run(Invocation *invocation) {
    TuneFlags tuning = tune_flags_defaults();
    const Flag flags[] = {TUNE_FLAGS(&tuning)};
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    int status = tune_flags_settle(invocation, &tuning);
    return status ? status : session_run(invocation, &tuning.session, has_winner);
}

const Command tune_command = {
    .name = "tune",
    .operands = "SPEC...",
    .summary = "find the fastest correct config for each shape",
    .description =
        "Compiles, verifies and times the configs of each spec, and names a winner for each "
        "shape.\n"
        "A folder stands for the specs in and below it. Work is cached in $STROP_CACHE\n"
        "(~/.cache/strop), so the same command resumes. Exits with 1 if any shape has no winner.",
    .example = "strop tune configs/matmul.json --shape M=256,N=256,K=256 --out results.json",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
