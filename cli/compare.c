#include "base/file.h"
#include "base/git.h"
#include "builder/toolchain.h"
#include "cli/commands.h"
#include "cli/shared/bench_flags.h"
#include "cli/shared/output.h"
#include "cli/shared/specs.h"
#include "reports/comparison_output.h"
#include "results/results.h"

#include <stdlib.h>
#include <string.h>

enum { BASE, HEAD };

typedef struct {
    const char *path;
    const char *winners_path; // or NULL
    const char *commit;       // if it was taken from one
    bool absent;              // from that commit
    Specs specs;
    bool is_results; // `path` is a results file
    Runs winners;
    Runs runs;
} Side;

typedef struct {
    Arena *arena;
    BenchFlags settings;
    ComparisonOptions options;
    Outputs outputs;
    const char *revision;
    const char *scratch;
    Side sides[2];
    RunStore store;
    Target target;
    Bench *bench;
} CompareCommand;

// Loading

static bool take_base_from_git(CompareCommand *command, Error *error) {
    Arena *arena = command->arena;
    Side *base = &command->sides[BASE];
    const char *head = command->sides[HEAD].path;
    command->scratch = folder_create_temporary(arena, error);
    GitExport exported;
    TRY(command->scratch && git_export(arena, folder_exists(head) ? head : path_folder(arena, head),
                                       command->revision, command->scratch, &exported, error));
    const char *path = git_exported_path(arena, &exported, base->path);
    if (!path)
        return fail(error, ERROR_INPUT, "%s is outside the repository %s", base->path,
                    exported.root);
    base->absent = !file_exists(path);
    if (base->absent && strcmp(base->path, head) != 0)
        return fail(error, ERROR_INPUT, "%s does not have %s", command->revision, base->path);
    base->path = path;
    base->commit = exported.commit;
    const char *winners =
        base->winners_path ? git_exported_path(arena, &exported, base->winners_path) : NULL;
    if (winners && file_exists(winners))
        base->winners_path = winners;
    command->options.base_name =
        arena_format(arena, "%s (%s)", command->revision, format_commit(arena, exported.commit));
    return true;
}

static bool load_side(CompareCommand *command, Side *side, Error *error) {
    if (side->absent)
        return true;
    side->is_results = !folder_exists(side->path) && results_are_in(side->path);
    if (side->is_results)
        return results_read_checked(&command->store, side->path, &side->runs, error);
    if (side->winners_path)
        TRY(results_read_checked(&command->store, side->winners_path, &side->winners, error));
    if (command->options.code_only && command->settings.target == TARGET_UNSET)
        command->settings.target = TARGET_CUDA;
    return specs_load(command->arena, &side->path, 1, command->settings.overrides,
                      &command->settings.target, &side->specs, error);
}

static bool load_sides(CompareCommand *command, Error *error) {
    Side *base = &command->sides[BASE];
    Side *head = &command->sides[HEAD];
    const char *inputs[] = {base->path, head->path, head->winners_path};
    TRY(outputs_check(command->arena, &command->outputs, inputs, head->winners_path ? 3 : 2,
                      error));
    TRY(load_side(command, head, error));
    TRY(!command->revision || take_base_from_git(command, error));
    TRY(load_side(command, base, error));
    // Two spec files are two versions of one thing, whatever they are called.
    if (base->specs.count == 1 && head->specs.count == 1 && !folder_exists(base->path) &&
        !folder_exists(head->path))
        base->specs.items[0]->name = head->specs.items[0]->name;
    return true;
}

// Measuring

static BenchSide bench_side(const CompareCommand *command, int index) {
    const Side *side = &command->sides[index];
    // With nothing to tune on, the other side's file names the configs to build.
    const Side *other = &command->sides[!index];
    bool borrows = !side->winners_path && command->options.code_only && other->is_results;
    Runs winners = borrows ? other->runs : side->winners;
    return (BenchSide){side->specs.items, side->specs.count, winners, side->commit};
}

static bool start_bench(CompareCommand *command, Error *error) {
    BenchOptions *options = &command->settings.options;
    TRY(bench_flags_settle(&command->settings, error));
    options->tunes = true;
    for (int index = BASE; index <= HEAD; index++)
        if (command->sides[index].is_results)
            options->incumbents = command->sides[index].runs;
    if (command->options.code_only) {
        const RunnerOptions *runner = &options->runner;
        TRY(build_target(command->arena, runner->target_given ? runner->target : TARGET_CUDA,
                         runner->architecture ? runner->architecture : DEFAULT_ARCHITECTURE,
                         &command->target, error));
        options->target = &command->target;
    }
    command->bench = bench_create(options, error);
    return command->bench != NULL;
}

static bool measure(CompareCommand *command, Error *error) {
    Side *base = &command->sides[BASE];
    Side *head = &command->sides[HEAD];
    if (!base->specs.count && !head->specs.count)
        return true;
    TRY(start_bench(command, error));
    BenchSide sides[] = {bench_side(command, BASE), bench_side(command, HEAD)};
    command->options.paired = base->specs.count && head->specs.count;
    int last = head->specs.count ? HEAD : BASE;
    TRY(bench_run(command->bench, command->options.paired ? &sides[BASE] : NULL, &sides[last],
                  error));
    command->sides[last].runs = bench_head_runs(command->bench);
    if (command->options.paired)
        base->runs = bench_base_runs(command->bench);
    return runs_check(head->runs, error) && runs_check(base->runs, error);
}

static SuiteComparison compare_runs(const CompareCommand *command) {
    return comparison_make(command->arena, command->sides[BASE].runs, command->sides[HEAD].runs,
                           command->options);
}

static bool retune_slower(CompareCommand *command, const SuiteComparison *comparison,
                          Error *error) {
    LIST(const Run *) slower = {0};
    for (int i = 0; i < comparison->cases.count; i++)
        if (comparison->cases.items[i].verdict == CASE_SLOWER)
            LIST_PUSH(command->arena, &slower, comparison->cases.items[i].head);
    return bench_retune(command->bench, slower.items, slower.count, error);
}

static bool write_outputs(const CompareCommand *command, const SuiteComparison *comparison,
                          Error *error) {
    static void (*const writers[OUTPUT_COUNT])(const SuiteComparison *, Text *) = {
        comparison_write_html, comparison_write_markdown, comparison_write_csv,
        comparison_write_json, comparison_write_junit};
    Text summary = {.arena = command->arena};
    comparison_write_text(comparison, &summary);
    outputs_print_summary(&command->outputs, &summary);
    for (int kind = 0; kind < OUTPUT_COUNT; kind++) {
        if (!command->outputs.paths[kind])
            continue;
        Text text = {.arena = command->arena};
        writers[kind](comparison, &text);
        TRY(output_write(command->outputs.paths[kind], &text, error));
    }
    return true;
}

static bool compare(CompareCommand *command, bool *failed, Error *error) {
    TRY(load_sides(command, error) && measure(command, error));
    if (command->sides[BASE].runs.count + command->sides[HEAD].runs.count == 0)
        return fail(error, ERROR_INPUT, "neither side holds a run");
    SuiteComparison comparison = compare_runs(command);
    if (command->options.paired && comparison.counts[CASE_SLOWER]) {
        TRY(retune_slower(command, &comparison, error));
        comparison = compare_runs(command);
    }
    *failed = comparison.failed;
    return write_outputs(command, &comparison, error);
}

static void release(CompareCommand *command) {
    bench_destroy(command->bench);
    for (int index = BASE; index <= HEAD; index++)
        specs_destroy(command->sides[index].specs);
    run_store_release(&command->store);
    if (command->scratch)
        folder_remove(command->scratch);
}

static bool parse_threshold(const char *text, double *threshold) {
    char *end = NULL;
    *threshold = strtod(text, &end) / 100;
    return end > text && (!*end || strcmp(end, "%") == 0) && *threshold >= 0 && *threshold <= 100;
}

static int run(Invocation *invocation) {
    CompareCommand command = {.arena = invocation->arena, .settings = bench_flags_defaults()};
    const char *threshold = "2";
    const char *winners = NULL;
    const Flag flags[] = {
        {"git", "REV", "take the base from this commit; one operand then names both sides",
         .text = &command.revision},
        {"winners", "RESULTS", "use these winners rather than tuning (with --git, each side's own)",
         .text = &winners},
        {"threshold", "PERCENT", "the smallest change that counts (default: 2)",
         .text = &threshold},
        {"strict", NULL, "fail on inconclusive cases too", .on = &command.options.strict},
        {"static", NULL, "compare only the generated code; needs no GPU (default --arch: sm_90)",
         .on = &command.options.code_only},
        {"allow-new-output", NULL, "let a spec without a reference compute something else",
         .on = &command.settings.options.allow_new_output},
        FLAGS_OUTPUT(&command.outputs),
        {"junit", "FILE", "write JUnit XML", .text = &command.outputs.paths[OUTPUT_JUNIT]},
        BENCH_FLAGS(&command.settings),
        FLAG_CONFIG(&command.settings.overrides),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (!parse_threshold(threshold, &command.options.threshold))
        return command_usage_error(
            invocation, "--threshold: expected a percentage such as 2 or 0.5%%, found '%s'",
            threshold);
    if (invocation->operands.count < 2 && !command.revision)
        return command_usage_error(invocation, "expected BASE and HEAD, or --git REV and one path");
    if (winners && command.settings.overrides.config)
        return command_usage_error(invocation,
                                   "--winners and --config both name configs: give one");
    command.options.base_name = invocation->operands.items[0];
    command.options.head_name = invocation->operands.items[invocation->operands.count - 1];
    command.sides[BASE] = (Side){.path = command.options.base_name, .winners_path = winners};
    command.sides[HEAD] = (Side){.path = command.options.head_name, .winners_path = winners};
    Error error;
    bool failed = false;
    bool compared = compare(&command, &failed, &error);
    release(&command);
    if (!compared)
        return command_fail(&error);
    return failed ? EXIT_VERDICT : EXIT_OK;
}

const Command compare_command = {
    .name = "compare",
    .operands = "BASE HEAD",
    .summary = "find the kernels that got slower or wrong, and why",
    .description =
        "Each side is a results file, a spec or a folder of specs. Specs are tuned, or take their\n"
        "winners from --winners; both sides are then timed in turns across fresh processes. Exits\n"
        "with 1 if a case is slower, wrong or missing. A FILE of - is standard output.",
    .example = "strop compare --git origin/main configs --markdown comment.md",
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
