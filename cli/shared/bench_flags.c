#include "cli/shared/bench_flags.h"

#include "builder/toolchain.h"

#include <stdio.h>

static void say(const char *progress) {
    fprintf(stderr, "%s\n", progress);
}

Measuring measuring_defaults(void) {
    return (Measuring){.target = TARGET_UNSET, .options = {.processes = 10, .say = say}};
}

bool measuring_settle(Measuring *measuring, Error *error) {
    RunnerOptions *runner = &measuring->options.runner;
    runner->target_given = measuring->target != TARGET_UNSET;
    runner->target = runner->target_given ? (TargetKind)measuring->target : TARGET_CPU;
    runner->warm_cache = measuring->warm;
    return !measuring->architecture ||
           build_parse_architecture(measuring->architecture, &runner->architecture, error);
}
