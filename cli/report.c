#include "base/file.h"
#include "cli/commands.h"
#include "cli/shared/output.h"
#include "reports/summary.h"
#include "results/results.h"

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

// The forms only read the summary, so each gets a thread. The last is the terminal's.
static void write_forms(const Summary *summary, const Outputs *outputs, Text *texts) {
    static void (*const writers[OUTPUT_COUNT + 1])(const Summary *, Text *) = {
        summary_write_html, summary_write_markdown, summary_write_csv, summary_write_json,
        [OUTPUT_COUNT] = summary_write_text};
#pragma omp parallel for num_threads(OUTPUT_COUNT + 1)
    for (int kind = 0; kind <= OUTPUT_COUNT; kind++) {
        Text text = texts[kind];
        if (kind == OUTPUT_COUNT || outputs->paths[kind])
            writers[kind](summary, &text);
        texts[kind] = text;
    }
}

static bool report(Invocation *invocation, const Outputs *outputs, RunStore *store, Error *error) {
    Arena *arena = invocation->arena;
    TRY(outputs_check(arena, outputs, invocation->operands.items, invocation->operands.count,
                      error));
    Runs runs = {0};
    for (int i = 0; i < invocation->operands.count; i++)
        TRY(load_operand(store, invocation->operands.items[i], &runs, error));
    Summary summary = summary_make(arena, runs);
    Arena arenas[OUTPUT_COUNT + 1] = {0};
    Text texts[OUTPUT_COUNT + 1];
    for (int kind = 0; kind <= OUTPUT_COUNT; kind++)
        texts[kind] = (Text){.arena = &arenas[kind]};
    write_forms(&summary, outputs, texts);
    bool written = true;
    for (int kind = 0; written && kind < OUTPUT_COUNT; kind++)
        written = !outputs->paths[kind] || output_write(outputs->paths[kind], &texts[kind], error);
    if (written)
        outputs_print_summary(outputs, &texts[OUTPUT_COUNT]);
    for (int kind = 0; kind <= OUTPUT_COUNT; kind++)
        arena_release(&arenas[kind]);
    return written;
}

static int run(Invocation *invocation) {
    Outputs outputs = {0};
    const Flag flags[] = {FLAGS_OUTPUT(&outputs)};
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    Error error;
    // It lives as long as the process: freeing a long history would add a fifth to the time.
    static RunStore store;
    return report(invocation, &outputs, &store, &error) ? EXIT_OK : command_fail(&error);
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
