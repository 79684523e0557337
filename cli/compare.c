#include "base/file.h"
#include "base/process.h"
#include "builder/toolchain.h"
#include "cli/commands.h"
#include "cli/shared/bench_flags.h"
#include "cli/shared/output.h"
#include "cli/shared/specs.h"
#include "reports/comparison_output.h"
#include "results/record.h"
#include "results/results.h"
#include "results/spec_names.h"
#include "tuner/regression/base_tree.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BASE, HEAD };

typedef struct {
    const char *path;
    const char *winners_path; // or NULL
    const char *commit;       // if it was taken from one
    bool absent;              // from that commit
    PythonSetup python;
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
    BaseTree tree;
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
    const GitExport *exported = &command->tree.exported;
    TRY(base_tree_open(&command->tree, arena, folder_exists(head) ? head : path_folder(arena, head),
                       command->revision, error));
    const char *path = git_exported_path(arena, exported, base->path);
    if (!path)
        return fail(error, ERROR_INPUT, "%s is outside the repository %s", base->path,
                    exported->root);
    base->absent = !file_exists(path);
    if (base->absent && strcmp(base->path, head) != 0)
        return fail(error, ERROR_INPUT, "%s does not have %s", command->revision, base->path);
    base->path = path;
    base->commit = exported->commit;
    TRY(base_tree_redirect_specs(&command->tree, arena, path, error));
    base->python.path = base_tree_python_path(&command->tree, arena, python_program(base->python));
    const char *winners =
        base->winners_path ? git_exported_path(arena, exported, base->winners_path) : NULL;
    if (winners && file_exists(winners))
        base->winners_path = winners;
    command->options.base_name =
        arena_format(arena, "%s (%s)", command->revision, format_commit(arena, exported->commit));
    return true;
}

static bool load_side(CompareCommand *command, Side *side, Error *error) {
    if (side->absent)
        return true;
    side->is_results = !folder_exists(side->path) && results_are_in(side->path);
    if (side->is_results && side->python.program)
        return fail(error, ERROR_INPUT, "%s holds results, which no Python can change: name specs",
                    side->path);
    if (side->is_results)
        return results_read_checked(&command->store, side->path, &side->runs, error);
    if (side->winners_path)
        TRY(results_read_checked(&command->store, side->winners_path, &side->winners, error));
    if (command->options.code_only && command->settings.target == TARGET_UNSET)
        command->settings.target = TARGET_CUDA;
    SpecOverrides overrides = command->settings.overrides;
    overrides.python = side->python;
    return specs_load(command->arena, &side->path, 1, overrides, &command->settings.target,
                      &side->specs, error);
}

// Two spec files are two versions of one thing, whatever they are called.
static Hash place_of(Arena *arena, const Side *side, const Spec *spec) {
    return hash_string(
        (Hash){0}, folder_exists(side->path) ? path_relative(arena, side->path, spec->path) : "");
}

// A spec of the base takes the name of the head's in the same place, and so do its winners.
static void name_specs(Arena *arena, Side *base, Side *head) {
    spec_names_look_up(arena, base->is_results ? base->runs : head->winners, head->specs.items,
                       head->specs.count);
    spec_names_look_up(arena, head->is_results ? head->runs : base->winners, base->specs.items,
                       base->specs.count);
    HashMap heads = {0}, renamed = {0};
    for (int i = 0; i < head->specs.count; i++)
        hash_map_put(arena, &heads, place_of(arena, head, head->specs.items[i]),
                     head->specs.items[i]);
    for (int i = 0; i < base->specs.count; i++) {
        Spec *spec = base->specs.items[i],
             *peer = hash_map_find(&heads, place_of(arena, base, spec));
        if (!peer)
            continue;
        spec->name = peer->name;
        hash_map_put(arena, &renamed, hash_string((Hash){0}, path_absolute(arena, spec->path)),
                     spec);
    }
    for (int i = 0; i < base->winners.count; i++) {
        Run *run = base->winners.items[i];
        const Spec *spec =
            run->spec_file ? hash_map_find(&renamed, hash_string((Hash){0}, run->spec_file)) : NULL;
        if (spec)
            run_set_spec(run, spec->name);
    }
}

static void note_shared_kernels(CompareCommand *command) {
    Specs specs = command->sides[BASE].specs;
    const char *example = NULL;
    int count = 0;
    for (int i = 0; i < specs.count; i++) {
        if (base_tree_holds(&command->tree, specs.items[i]->kernel_file))
            continue;
        example = specs.items[i]->kernel_file;
        count++;
    }
    if (count)
        LIST_PUSH(command->arena, &command->options.notes,
                  arena_format(command->arena,
                               "Specs whose kernel is not in the commit, so that the "
                               "base reads it as it is now: %d, such as %s.",
                               count, example));
}

// An environment is named by its interpreter or by its folder.
static bool settle_python(CompareCommand *command, Side *side, const char **name, Error *error) {
    Arena *arena = command->arena;
    const char *given = side->python.program;
    if (!given)
        return true;
    const char *program = folder_exists(given) ? path_join(arena, given, "bin/python") : given;
    if (strchr(program, '/') ? access(program, X_OK) != 0 : !process_find_program(arena, program))
        return fail(error, ERROR_INPUT,
                    "expected a Python or the folder of an environment, but there is no program %s",
                    program);
    side->python.program = program;
    *name = arena_format(arena, "%s under %s", *name, given);
    return true;
}

static bool settle_pythons(CompareCommand *command, Error *error) {
    return (settle_python(command, &command->sides[BASE], &command->options.base_name, error) ||
            fail_within(error, "--base-python")) &&
           (settle_python(command, &command->sides[HEAD], &command->options.head_name, error) ||
            fail_within(error, "--head-python"));
}

static bool load_sides(CompareCommand *command, Error *error) {
    Side *base = &command->sides[BASE];
    Side *head = &command->sides[HEAD];
    const char *inputs[] = {base->path, head->path, head->winners_path};
    TRY(outputs_check(command->arena, &command->outputs, inputs, head->winners_path ? 3 : 2,
                      error));
    TRY(settle_pythons(command, error));
    TRY(load_side(command, head, error));
    TRY(!command->revision || take_base_from_git(command, error));
    TRY(load_side(command, base, error));
    name_specs(command->arena, base, head);
    if (command->revision)
        note_shared_kernels(command);
    return true;
}

// Measuring

static BenchSide bench_side(const CompareCommand *command, int index) {
    const Side *side = &command->sides[index];
    // With nothing to tune on, the other side's file names the configs to build.
    const Side *other = &command->sides[!index];
    bool borrows = !side->winners_path && command->options.code_only && other->is_results;
    Runs winners = borrows ? other->runs : side->winners;
    return (BenchSide){side->specs.items, side->specs.count, winners, side->commit, side->python};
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

static const RunCompiler *find_triton(Runs runs) {
    for (int i = 0; i < runs.count; i++)
        if (run_compiler_kind(runs.items[i]) == COMPILER_TRITON)
            return &runs.items[i]->compiler;
    return NULL;
}

static void note_tritons(CompareCommand *command) {
    const RunCompiler *base = find_triton(command->sides[BASE].runs);
    const RunCompiler *head = find_triton(command->sides[HEAD].runs);
    if (!base || !head)
        return;
    const char *note =
        strcmp(base->identity, head->identity) == 0
            ? arena_format(command->arena,
                           "Both sides have the same Triton, %s; one on PYTHONPATH would hide an "
                           "environment's own.",
                           head->version)
            : arena_format(command->arena,
                           "Triton %s against %s. A slower case is tuned again under the head's.",
                           head->version, base->version);
    LIST_PUSH(command->arena, &command->options.notes, note);
}

static bool compare(CompareCommand *command, bool *failed, Error *error) {
    TRY(load_sides(command, error) && measure(command, error));
    if (command->sides[BASE].runs.count + command->sides[HEAD].runs.count == 0)
        return fail(error, ERROR_INPUT, "neither side holds a run");
    if (command->settings.options.inherits)
        note_tritons(command);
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
    base_tree_close(&command->tree);
}

static bool parse_threshold(const char *text, double *threshold) {
    char *end = NULL;
    *threshold = strtod(text, &end) / 100;
    return end > text && (!*end || strcmp(end, "%") == 0) && *threshold >= 0 && *threshold <= 100;
}

static int run(Invocation *invocation) {
    CompareCommand command = {.arena = invocation->arena, .settings = bench_flags_defaults()};
    const char *threshold = "2";
    const char *winners = NULL, *pythons[2] = {0};
    const Flag flags[] = {
        {"git", "REV", "take the base from this commit; one operand then names both sides",
         .text = &command.revision},
        {"winners", "RESULTS", "use these winners rather than tuning (with --git, each side's own)",
         .text = &winners},
        {"base-python", "PYTHON", "build the base with the Triton and packages of this environment",
         .text = &pythons[BASE]},
        {"head-python", "PYTHON", "the same for the head; one operand may then name both sides",
         .text = &pythons[HEAD]},
        {"threshold", "PERCENT", "the smallest change that counts (default: 2)",
         .text = &threshold},
        {"strict", NULL, "fail on inconclusive cases too", .on = &command.options.strict},
        {"static", NULL, "compare only the generated code; needs no GPU (default --arch: sm_90)",
         .on = &command.options.code_only},
        {"allow-new-output", NULL, "let the head compute something else than the base",
         .on = &command.settings.options.allow_new_output},
        FLAGS_OUTPUT(&command.outputs),
        {"junit", "FILE", "write JUnit XML", .text = &command.outputs.paths[OUTPUT_JUNIT]},
        BENCH_FLAGS(&command.settings),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (!parse_threshold(threshold, &command.options.threshold))
        return command_usage_error(
            invocation, "--threshold: expected a percentage such as 2 or 0.5%%, found '%s'",
            threshold);
    bool upgrades = pythons[BASE] || pythons[HEAD];
    if (invocation->operands.count < 2 && !command.revision && !upgrades)
        return command_usage_error(
            invocation, "expected BASE and HEAD, or one path with --git or --head-python");
    if (upgrades && !command.settings.overrides.compiler)
        command.settings.overrides.compiler = compiler_kind_name(COMPILER_TRITON);
    command.settings.options.inherits = upgrades;
    if (winners && command.settings.overrides.config)
        return command_usage_error(invocation,
                                   "--winners and --config both name configs: give one");
    command.options.allow_new_output = command.settings.options.allow_new_output;
    command.options.base_name = invocation->operands.items[0];
    command.options.head_name = invocation->operands.items[invocation->operands.count - 1];
    command.sides[BASE] = (Side){.path = command.options.base_name,
                                 .winners_path = winners,
                                 .python.program = pythons[BASE]};
    command.sides[HEAD] = (Side){.path = command.options.head_name,
                                 .winners_path = winners,
                                 .python.program = pythons[HEAD]};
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
        "with 1 if a case is slower, wrong, uncompared or missing. A FILE of - is standard output.",
    .example = "strop compare --git origin/main configs --markdown comment.md",
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
