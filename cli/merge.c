#include "tuner/merge.h"
#include "cli/commands.h"
#include "tuner/results.h"

#include <stdio.h>

static int write_merged(const char *out, const Merged *merged) {
    Error error;
    for (int i = 0; i < merged->objections.count; i++)
        fprintf(stderr, "strop: %s\n", merged->objections.items[i]);
    if (merged->objections.count) {
        fputs("strop: nothing was written\n", stderr);
        return EXIT_VERDICT;
    }
    json_t *earlier = results_prepare(out, &error);
    bool written = earlier && results_merge(out, merged->runs, &error);
    json_decref(earlier);
    if (!written)
        return command_fail(&error);
    printf("merged %zu runs into %s\n", json_array_size(merged->runs), out);
    return EXIT_OK;
}

static int run(Invocation *invocation) {
    const char *out = NULL;
    const Flag flags[] = {{"out", "FILE", "the results file to add the runs to", .text = &out}};
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (!out)
        return command_usage_error(invocation, "expected --out FILE");
    Error error;
    Merged merged;
    int status = merge_results(invocation->arena, invocation->operands.items,
                               invocation->operands.count, &merged, &error)
                     ? write_merged(out, &merged)
                     : command_fail(&error);
    json_decref(merged.runs);
    return status;
}

const Command merge_command = {
    .name = "merge",
    .operands = "FILE...",
    .summary = "join results files, such as those of --shard",
    .description =
        "Joins the runs of results files. Writes nothing, and exits with 1, if a shard is\n"
        "missing or two files disagree about a case.",
    .example = "strop merge shard-0.json shard-1.json --out results.json",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
