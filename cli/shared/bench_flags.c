#include "cli/shared/bench_flags.h"

#include "builder/toolchain.h"

#include <stdio.h>

static void say(const char *progress) {
    fprintf(stderr, "%s\n", progress);
}

BenchFlags bench_flags_defaults(void) {
    return (BenchFlags){.target = TARGET_UNSET, .options = {.processes = 10, .say = say}};
}

bool bench_flags_settle(BenchFlags *settings, Error *error) {
    RunnerOptions *runner = &settings->options.runner;
    TRY(timing_flags_settle(settings->timing, &settings->target, runner, error));
    runner->target_given = settings->target != TARGET_UNSET;
    runner->target = runner->target_given ? (TargetKind)settings->target : TARGET_CPU;
    return !settings->architecture ||
           build_parse_architecture(settings->architecture, &runner->architecture, error);
}
