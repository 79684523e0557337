#include "results/merge.h"
#include "cli/commands.h"
#include "results/results.h"
#include "results/winners_folder.h"

#include <stdio.h>

static bool write_runs(RunStore *store, const char *out, const char *out_dir, const Merged *merged,
                       PathList *written, Error *error) {
    if (out) {
        TRY(results_prepare(store, out, &(Runs){0}, error));
        TRY(results_merge(out, merged->runs, error));
        LIST_PUSH(&store->arena, written, out);
    }
    return !out_dir || winners_folder_update(&store->arena, out_dir, merged->runs, merged->whole,
                                             written, error);
}

static int write_merged(RunStore *store, const char *out, const char *out_dir,
                        const Merged *merged) {
    for (int i = 0; i < merged->problems.count; i++)
        fprintf(stderr, "strop: %s\n", merged->problems.items[i]);
    if (merged->problems.count) {
        fputs("strop: nothing was written\n", stderr);
        return EXIT_VERDICT;
    }
    Error error;
    PathList written = {0};
    if (!write_runs(store, out, out_dir, merged, &written, &error))
        return command_fail(&error);
    for (int i = 0; i < merged->runs.count; i++)
        if (merged->runs.items[i]->kept_winner)
            printf("%s: the recorded winner stays\n",
                   run_name(&store->arena, merged->runs.items[i]));
    printf("merged %d runs", merged->runs.count);
    for (int i = 0; i < written.count; i++)
        printf(" %s %s", i ? "and" : "into", written.items[i]);
    putchar('\n');
    return EXIT_OK;
}

static int run(Invocation *invocation) {
    const char *out = NULL, *out_dir = NULL;
    const Flag flags[] = {
        {"out", "FILE", "the results file to add the runs to", .text = &out},
        {"out-dir", "FOLDER", "the folder of winners files to add them to", .text = &out_dir},
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (!out && !out_dir)
        return command_usage_error(invocation, "expected --out FILE or --out-dir FOLDER");
    Error error;
    Merged merged;
    RunStore store = {0};
    int status = merge_results(&store, invocation->operands.items, invocation->operands.count,
                               &merged, &error)
                     ? write_merged(&store, out, out_dir, &merged)
                     : command_fail(&error);
    run_store_release(&store);
    return status;
}

const Command merge_command = {
    .name = "merge",
    .operands = "FILE...",
    .summary = "join results files, such as those of --shard",
    .description =
        "Joins the runs of results files. Writes nothing, and exits with 1, if a shard is\n"
        "missing or two tunes disagree about a case. A check or a trial adds its verdicts.",
    .example = "strop merge shard-0.json shard-1.json --out results.json",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
