#include "cli/shared/bench_flags.h"

#include "builder/toolchain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void say(const char *progress) {
    fprintf(stderr, "%s\n", progress);
}

BenchFlags bench_flags_defaults(void) {
    return (BenchFlags){.target = TARGET_UNSET, .options = {.processes = 10, .say = say}};
}

// Both sides of a comparison, and every process of a benchmark, must be on one GPU.
static bool read_device(BenchFlags *settings, Error *error) {
    const char *text = settings->device;
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 3 || text[digits])
        return fail(error, ERROR_INPUT, "--devices: expected the number of one GPU, found '%s'",
                    text);
    settings->options.runner.device_index = (int)strtol(text, NULL, 10);
    settings->target = settings->target == TARGET_UNSET ? TARGET_CUDA : settings->target;
    return settings->target == TARGET_CUDA ||
           fail(error, ERROR_INPUT, "--devices applies only to --target cuda");
}

bool bench_flags_settle(BenchFlags *settings, Error *error) {
    RunnerOptions *runner = &settings->options.runner;
    TRY(timing_flags_settle(settings->timing, &settings->target, runner, error));
    TRY(!settings->device || read_device(settings, error));
    runner->target_given = settings->target != TARGET_UNSET;
    runner->target = runner->target_given ? (TargetKind)settings->target : TARGET_CPU;
    return !settings->architecture ||
           build_parse_architecture(settings->architecture, &runner->architecture, error);
}
