#include "base/file.h"
#include "cli/commands.h"
#include "cli/shared/output.h"
#include "reports/summary.h"
#include "results/results.h"

#include <malloc.h>

static bool load_operand(RunStore *store, const char *path, Runs *runs, Error *error) {
    if (!folder_exists(path))
        return results_read_checked(store, path, runs, error);
    PathList entries = {0};
    TRY(folder_list(&store->arena, path, &entries, error));
    bool found = false;
    for (int i = 0; i < entries.count; i++) {
        if (!path_has_suffix(entries.items[i], ".json") || !results_are_in(entries.items[i]))
            continue;
        TRY(results_read_checked(store, entries.items[i], runs, error));
        found = true;
    }
    return found || fail(error, ERROR_INPUT, "%s holds no results files", path);
}

static bool report(Invocation *invocation, const Outputs *outputs, RunStore *store, Error *error) {
    static void (*const writers[OUTPUT_COUNT])(const Summary *, Text *) = {
        summary_write_html, summary_write_markdown, summary_write_csv, summary_write_json};
    Arena *arena = invocation->arena;
    TRY(outputs_check(arena, outputs, invocation->operands.items, invocation->operands.count,
                      error));
    Runs runs = {0};
    for (int i = 0; i < invocation->operands.count; i++)
        TRY(load_operand(store, invocation->operands.items[i], &runs, error));
    Summary summary = summary_make(arena, runs);
    for (int kind = 0; kind < OUTPUT_COUNT; kind++) {
        if (!outputs->paths[kind])
            continue;
        Text text = {.arena = arena};
        writers[kind](&summary, &text);
        TRY(output_write(outputs->paths[kind], &text, error));
    }
    Text text = {.arena = arena};
    summary_write_text(&summary, &text);
    outputs_print_summary(outputs, &text);
    return true;
}

static int run(Invocation *invocation) {
    Outputs outputs = {0};
    const Flag flags[] = {FLAGS_OUTPUT(&outputs)};
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    mallopt(M_MXFAST, 0); // else freeing a long history takes as long as reading it
    Error error;
    RunStore store = {0};
    bool done = report(invocation, &outputs, &store, &error);
    run_store_release(&store);
    return done ? EXIT_OK : command_fail(&error);
}

const Command report_command = {
    .name = "report",
    .operands = "RESULTS...",
    .summary = "turn results into a page, Markdown, CSV or JSON",
    .description =
        "Shows the winners, the spread of candidates, each tunable's effect, a roofline\n"
        "and rejections. Several runs of one case make a history, with its step changes.\n"
        "A folder stands for the results in it. A FILE of - is standard output.",
    .example = "strop report strop-results.json --html report.html",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
