#include "cli/shared/timing_flags.h"

bool timing_flags_settle(TimingFlags timing, int *target, RunnerOptions *runner, Error *error) {
    runner->warm_cache = timing.warm;
    runner->graph = timing.graph;
    if (!timing.graph)
        return true;
    if (timing.warm)
        return fail(
            error, ERROR_INPUT,
            "--timing graph gives each launch fresh inputs, so it cannot go with --cache warm");
    *target = *target == TARGET_UNSET ? TARGET_CUDA : *target;
    return *target == TARGET_CUDA || fail(error, ERROR_INPUT, "--timing graph needs --target cuda");
}
