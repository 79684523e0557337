#include "cli/commands.h"
#include "cli/shared/bench_flags.h"
#include "cli/shared/output.h"
#include "cli/shared/specs.h"
#include "reports/escape.h"
#include "reports/summary.h"
#include "results/results.h"
#include "results/spec_names.h"

#include <string.h>

typedef struct {
    BenchFlags settings;
    const char *winners_path;
    Outputs outputs;
    Specs specs;
    RunStore store;
    Runs winners;
    Bench *bench;
} BenchCommand;

static void explain_run(const Run *run, Text *out) {
    Arena *arena = out->arena;
    const char *title = escape_terminal(arena, format_case(arena, run));
    const RunCandidate *first = run->candidates.count ? &run->candidates.items[0] : NULL;
    if (!run->winner && first)
        text_format(out, "%s: %s: %s\n", title, first->status_name,
                    first->verdict.reason ? first->verdict.reason : "");
    for (int i = 0; i < run->bench.stale.count; i++)
        text_format(out, "%s: stale: the winner was tuned with another %s\n", title,
                    escape_terminal(arena, run->bench.stale.items[i]));
}

static bool all_have_note(Runs runs, const char *note) {
    for (int i = 0; i < runs.count; i++) {
        bool found = false;
        for (int j = 0; j < runs.items[i]->notes.count; j++)
            found |= strcmp(runs.items[i]->notes.items[j], note) == 0;
        if (!found)
            return false;
    }
    return true;
}

// A note on every case is written once; any other names its case.
static void write_notes(Runs runs, Text *out) {
    Arena *arena = out->arena;
    for (int i = 0; i < runs.count; i++) {
        const Run *run = runs.items[i];
        for (int j = 0; j < run->notes.count; j++) {
            const char *note = run->notes.items[j];
            if (!all_have_note(runs, note))
                text_format(out, "%s: %s\n", escape_terminal(arena, format_case(arena, run)),
                            escape_terminal(arena, note));
            else if (i == 0)
                text_format(out, "%s\n", escape_terminal(arena, note));
        }
    }
}

static void print_runs(Arena *arena, Runs runs, const Outputs *outputs) {
    Summary summary = summary_make(arena, runs);
    Text text = {.arena = arena};
    summary_write_text(&summary, &text);
    text_append(&text, "\n");
    for (int i = 0; i < runs.count; i++)
        explain_run(runs.items[i], &text);
    write_notes(runs, &text);
    text_format(&text, "results are in %s\n", outputs->paths[OUTPUT_JSON]);
    outputs_print_summary(outputs, &text);
}

static bool load_inputs(Invocation *invocation, BenchCommand *command, Error *error) {
    Arena *arena = invocation->arena;
    TRY(specs_load(arena, invocation->operands.items, invocation->operands.count,
                   command->settings.overrides, &command->settings.target, &command->specs, error));
    TRY(bench_flags_settle(&command->settings, error));
    command->settings.options.tunes = command->settings.overrides.config != NULL;
    if (!command->settings.options.tunes &&
        !results_read_checked(&command->store, command->winners_path, &command->winners, error))
        return fail_within(error, "--winners");
    spec_names_look_up(arena, command->winners, command->specs.items, command->specs.count);
    for (int i = 0; i < command->specs.count; i++)
        TRY(outputs_check(arena, &command->outputs, &command->specs.items[i]->path, 1, error));
    return outputs_check(arena, &command->outputs, &command->winners_path, 1, error);
}

static bool measure(Invocation *invocation, BenchCommand *command, Runs *runs, Error *error) {
    TRY(load_inputs(invocation, command, error));
    command->bench = bench_create(&command->settings.options, error);
    BenchSide side = {.specs = command->specs.items,
                      .spec_count = command->specs.count,
                      .winners = command->winners};
    TRY(command->bench && bench_run(command->bench, NULL, &side, error));
    *runs = bench_head_runs(command->bench);
    TRY(runs_check(*runs, error));
    if (runs->count == 0)
        return fail(error, ERROR_INPUT,
                    "%s has no winner for these specs, shapes and target; 'strop tune' finds them",
                    command->winners_path);
    Text text = {.arena = invocation->arena};
    results_write(*runs, 5, &text);
    return output_write(command->outputs.paths[OUTPUT_JSON], &text, error);
}

static int run(Invocation *invocation) {
    BenchCommand command = {
        .settings = bench_flags_defaults(),

        .outputs = {.paths[OUTPUT_JSON] = "strop-bench.json", .is_benchmark = true}};
    const Flag flags[] = {
        {"winners", "RESULTS", "where the winners are recorded (default: strop-results.json)",
         .text = &command.winners_path},
        {"out", "FILE", "write the measurements here (default: strop-bench.json)",
         .text = &command.outputs.paths[OUTPUT_JSON]},
        {"counters", NULL, "also read DRAM traffic, L2 hits, tensor-core use and occupancy",
         .on = &command.settings.options.counters},
        BENCH_FLAGS(&command.settings),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (command.winners_path && command.settings.overrides.config)
        return command_usage_error(invocation,
                                   "--winners and --config both name configs: give one");
    if (!command.winners_path)
        command.winners_path = "strop-results.json";
    Error error;
    Runs runs = {0};
    int status = measure(invocation, &command, &runs, &error) ? EXIT_OK : command_fail(&error);
    if (status == EXIT_OK)
        print_runs(invocation->arena, runs, &command.outputs);
    for (int i = 0; i < runs.count && status == EXIT_OK; i++)
        status = runs.items[i]->winner ? EXIT_OK : EXIT_VERDICT;
    bench_destroy(command.bench);
    run_store_release(&command.store);
    specs_destroy(command.specs);
    return status;
}

const Command bench_command = {
    .name = "bench",
    .operands = "SPEC...",
    .summary = "verify and measure recorded winners, without searching",
    .description =
        "Times each case's winner in a series of fresh processes, and stores the samples, clocks,\n"
        "versions and git commit for 'strop compare' and 'strop report'. A winner tuned with "
        "another\n"
        "source, compiler or device is flagged stale. Exits with 1 if a winner is no longer "
        "correct.",
    .example = "strop bench configs --winners strop-results.json --out today.json",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
