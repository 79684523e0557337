#include "cli/commands.h"
#include "cli/shared/bench_flags.h"
#include "cli/shared/output.h"
#include "cli/shared/specs.h"
#include "reports/escape.h"
#include "reports/summary.h"
#include "results/results.h"

#include <string.h>

typedef struct {
    BenchFlags settings;
    const char *winners_path;
    Outputs outputs;
    Specs specs;
    json_t *winners;
    Bench *bench;
} BenchCommand;

static void explain_run(const Run *run, Text *out) {
    Arena *arena = out->arena;
    const char *title = escape_terminal(arena, run_title(arena, run));
    const json_t *candidate = json_array_get(run->candidates, 0);
    if (!run->winner)
        text_format(out, "%s: %s: %s\n", title, json_get_string(candidate, "status"),
                    json_get_string(candidate, "reason"));
    const json_t *stale = field(run->json, "bench.stale");
    for (size_t i = 0; i < json_array_size(stale); i++)
        text_format(out, "%s: stale: the winner was tuned with another %s\n", title,
                    escape_terminal(arena, format_value(arena, json_array_get(stale, i))));
}

static void print_runs(Arena *arena, Runs runs, const Outputs *outputs) {
    Summary summary = summary_make(arena, runs);
    Text text = {.arena = arena};
    summary_write_text(&summary, &text);
    text_append(&text, "\n");
    for (int i = 0; i < runs.count; i++) {
        explain_run(&runs.items[i], &text);
        const char *note = json_string_value(json_array_get(field(runs.items[i].json, "notes"), 0));
        if (note && !strstr(text.data, note))
            text_format(&text, "%s\n", note);
    }
    text_format(&text, "results are in %s\n", outputs->paths[OUTPUT_JSON]);
    outputs_print_summary(outputs, &text);
}

static bool load_inputs(Invocation *invocation, BenchCommand *command, Error *error) {
    Arena *arena = invocation->arena;
    TRY(specs_load(arena, invocation->operands.items, invocation->operands.count,
                   command->settings.overrides, &command->settings.target, &command->specs, error));
    TRY(bench_flags_settle(&command->settings, error));
    Runs checked = {0};
    command->winners = runs_load(arena, command->winners_path, &checked, error);
    if (!command->winners)
        return fail_within(error, "--winners");
    for (int i = 0; i < command->specs.count; i++)
        TRY(outputs_check(arena, &command->outputs, &command->specs.items[i]->path, 1, error));
    return outputs_check(arena, &command->outputs, &command->winners_path, 1, error);
}

static bool measure(Invocation *invocation, BenchCommand *command, Runs *runs, Error *error) {
    TRY(load_inputs(invocation, command, error));
    command->bench = bench_create(&command->settings.options, error);
    BenchSide side = {command->specs.items, command->specs.count, field(command->winners, "runs"),
                      NULL};
    TRY(command->bench && bench_run(command->bench, NULL, &side, error));
    json_t *results = bench_head_results(command->bench);
    TRY(runs_read(invocation->arena, results, runs, error));
    if (runs->count == 0)
        return fail(error, ERROR_INPUT,
                    "%s has no winner for these specs, shapes and target; 'strop tune' finds them",
                    command->winners_path);
    Text text = {.arena = invocation->arena};
    format_json(json_incref(results), 5, &text);
    return output_write(command->outputs.paths[OUTPUT_JSON], &text, error);
}

static int run(Invocation *invocation) {
    BenchCommand command = {.settings = bench_flags_defaults(),
                            .winners_path = "strop-results.json",
                            .outputs.paths[OUTPUT_JSON] = "strop-bench.json"};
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
    Error error;
    Runs runs = {0};
    int status = measure(invocation, &command, &runs, &error) ? EXIT_OK : command_fail(&error);
    if (status == EXIT_OK)
        print_runs(invocation->arena, runs, &command.outputs);
    for (int i = 0; i < runs.count && status == EXIT_OK; i++)
        status = runs.items[i].winner ? EXIT_OK : EXIT_VERDICT;
    bench_destroy(command.bench);
    json_decref(command.winners);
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
