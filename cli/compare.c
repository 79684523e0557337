#include "base/file.h"
#include "base/git.h"
#include "builder/toolchain.h"
#include "cli/commands.h"
#include "cli/shared/bench_flags.h"
#include "cli/shared/output.h"
#include "cli/shared/specs.h"
#include "reports/comparison_output.h"

#include <stdlib.h>
#include <string.h>

enum { BASE, HEAD };

typedef struct {
    const char *path;
    const char *winners_path; // or NULL
    const char *commit;       // if it was taken from one
    bool absent;              // from that commit
    Specs specs;
    json_t *results; // if `path` is a results file
    json_t *winners;
    Runs runs;
} Side;

typedef struct {
    Arena *arena;
    Measuring measuring;
    ComparisonOptions options;
    Outputs outputs;
    const char *revision;
    const char *scratch;
    Side sides[2];
    Target target;
    Bench *bench;
} Job;

// Loading

static bool take_base_from_git(Job *job, Error *error) {
    Arena *arena = job->arena;
    Side *base = &job->sides[BASE];
    const char *head = job->sides[HEAD].path;
    job->scratch = folder_create_temporary(arena, error);
    GitExport exported;
    TRY(job->scratch && git_export(arena, folder_exists(head) ? head : path_folder(arena, head),
                                   job->revision, job->scratch, &exported, error));
    const char *path = git_exported_path(arena, &exported, base->path);
    if (!path)
        return fail(error, ERROR_INPUT, "%s is outside the repository %s", base->path,
                    exported.root);
    base->absent = !file_exists(path);
    if (base->absent && strcmp(base->path, head) != 0)
        return fail(error, ERROR_INPUT, "%s does not have %s", job->revision, base->path);
    base->path = path;
    base->commit = exported.commit;
    const char *winners =
        base->winners_path ? git_exported_path(arena, &exported, base->winners_path) : NULL;
    if (winners && file_exists(winners))
        base->winners_path = winners;
    job->options.base_name =
        arena_format(arena, "%s (%s)", job->revision, format_commit(arena, exported.commit));
    return true;
}

static bool load_side(Job *job, Side *side, Error *error) {
    if (side->absent)
        return true;
    if (!folder_exists(side->path) && runs_are_in(side->path)) {
        side->results = runs_load(job->arena, side->path, &side->runs, error);
        return side->results != NULL;
    }
    if (side->winners_path) {
        Runs checked = {0};
        side->winners = runs_load(job->arena, side->winners_path, &checked, error);
        TRY(side->winners);
    }
    if (job->options.code_only && job->measuring.target == TARGET_UNSET)
        job->measuring.target = TARGET_CUDA;
    return specs_load(job->arena, &side->path, 1, job->measuring.overrides, &job->measuring.target,
                      &side->specs, error);
}

static bool load_sides(Job *job, Error *error) {
    Side *base = &job->sides[BASE];
    Side *head = &job->sides[HEAD];
    const char *inputs[] = {base->path, head->path, head->winners_path};
    TRY(outputs_check(job->arena, &job->outputs, inputs, head->winners_path ? 3 : 2, error));
    TRY(load_side(job, head, error));
    TRY(!job->revision || take_base_from_git(job, error));
    TRY(load_side(job, base, error));
    // Two spec files are two versions of one thing, whatever they are called.
    if (base->specs.count == 1 && head->specs.count == 1 && !folder_exists(base->path) &&
        !folder_exists(head->path))
        base->specs.items[0]->name = head->specs.items[0]->name;
    return true;
}

// Measuring

static BenchSide bench_side(const Job *job, int index) {
    const Side *side = &job->sides[index];
    // With nothing to tune on, the other side's file names the configs to build.
    const json_t *winners =
        side->winners || !job->options.code_only ? side->winners : job->sides[!index].results;
    return (BenchSide){side->specs.items, side->specs.count, field(winners, "runs"), side->commit};
}

static bool start_bench(Job *job, Error *error) {
    BenchOptions *options = &job->measuring.options;
    TRY(measuring_settle(&job->measuring, error));
    options->tunes = true;
    for (int index = BASE; index <= HEAD; index++)
        if (job->sides[index].results)
            options->incumbents = field(job->sides[index].results, "runs");
    if (job->options.code_only) {
        const RunnerOptions *runner = &options->runner;
        TRY(build_target(job->arena, runner->target_given ? runner->target : TARGET_CUDA,
                         runner->architecture ? runner->architecture : DEFAULT_ARCHITECTURE,
                         &job->target, error));
        options->target = &job->target;
    }
    job->bench = bench_create(options, error);
    return job->bench != NULL;
}

static bool measure(Job *job, Error *error) {
    Side *base = &job->sides[BASE];
    Side *head = &job->sides[HEAD];
    if (!base->specs.count && !head->specs.count)
        return true;
    TRY(start_bench(job, error));
    BenchSide sides[] = {bench_side(job, BASE), bench_side(job, HEAD)};
    job->options.paired = base->specs.count && head->specs.count;
    int last = head->specs.count ? HEAD : BASE;
    TRY(bench_run(job->bench, job->options.paired ? &sides[BASE] : NULL, &sides[last], error));
    TRY(runs_read(job->arena, bench_head_results(job->bench), &job->sides[last].runs, error));
    return runs_read(job->arena, bench_base_results(job->bench), &base->runs, error);
}

static SuiteComparison judge(const Job *job) {
    return comparison_make(job->arena, job->sides[BASE].runs, job->sides[HEAD].runs, job->options);
}

static bool retune_slower(Job *job, const SuiteComparison *comparison, Error *error) {
    LIST(json_t *) slower = {0};
    for (int i = 0; i < comparison->cases.count; i++)
        if (comparison->cases.items[i].finding == FINDING_SLOWER)
            LIST_PUSH(job->arena, &slower, comparison->cases.items[i].head->json);
    return bench_retune(job->bench, slower.items, slower.count, error);
}

static bool write_outputs(const Job *job, const SuiteComparison *comparison, Error *error) {
    static void (*const writers[OUTPUT_COUNT])(const SuiteComparison *, Text *) = {
        comparison_write_html, comparison_write_markdown, comparison_write_csv,
        comparison_write_json, comparison_write_junit};
    Text summary = {.arena = job->arena};
    comparison_write_text(comparison, &summary);
    outputs_print_summary(&job->outputs, &summary);
    for (int kind = 0; kind < OUTPUT_COUNT; kind++) {
        if (!job->outputs.paths[kind])
            continue;
        Text text = {.arena = job->arena};
        writers[kind](comparison, &text);
        TRY(output_write(job->outputs.paths[kind], &text, error));
    }
    return true;
}

static bool compare(Job *job, bool *failed, Error *error) {
    TRY(load_sides(job, error) && measure(job, error));
    if (job->sides[BASE].runs.count + job->sides[HEAD].runs.count == 0)
        return fail(error, ERROR_INPUT, "neither side holds a run");
    SuiteComparison comparison = judge(job);
    if (job->options.paired && comparison.counts[FINDING_SLOWER]) {
        TRY(retune_slower(job, &comparison, error));
        comparison = judge(job);
    }
    *failed = comparison.failed;
    return write_outputs(job, &comparison, error);
}

static void release(Job *job) {
    bench_destroy(job->bench);
    for (int index = BASE; index <= HEAD; index++) {
        specs_destroy(job->sides[index].specs);
        json_decref(job->sides[index].results);
        json_decref(job->sides[index].winners);
    }
    if (job->scratch)
        folder_remove(job->scratch);
}

static bool parse_threshold(const char *text, double *threshold) {
    char *end = NULL;
    *threshold = strtod(text, &end) / 100;
    return end > text && (!*end || strcmp(end, "%") == 0) && *threshold >= 0 && *threshold <= 100;
}

static int run(Invocation *invocation) {
    Job job = {.arena = invocation->arena, .measuring = measuring_defaults()};
    const char *threshold = "2";
    const char *winners = NULL;
    const Flag flags[] = {
        {"git", "REV", "take the base from this commit; one operand then names both sides",
         .text = &job.revision},
        {"winners", "RESULTS", "use these winners rather than tuning (with --git, each side's own)",
         .text = &winners},
        {"threshold", "PERCENT", "the smallest change that counts (default: 2)",
         .text = &threshold},
        {"strict", NULL, "fail on inconclusive cases too", .on = &job.options.strict},
        {"static", NULL, "compare only the generated code; needs no GPU (default --arch: sm_90)",
         .on = &job.options.code_only},
        {"allow-new-output", NULL, "let a spec without a reference compute something else",
         .on = &job.measuring.options.allow_new_output},
        FLAGS_OUTPUT(&job.outputs),
        {"junit", "FILE", "write JUnit XML", .text = &job.outputs.paths[OUTPUT_JUNIT]},
        MEASURING_FLAGS(&job.measuring),
        FLAG_CONFIG(&job.measuring.overrides),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (!parse_threshold(threshold, &job.options.threshold))
        return command_usage_error(
            invocation, "--threshold: expected a percentage such as 2 or 0.5%%, found '%s'",
            threshold);
    if (invocation->operands.count < 2 && !job.revision)
        return command_usage_error(invocation, "expected BASE and HEAD, or --git REV and one path");
    if (winners && job.measuring.overrides.config)
        return command_usage_error(invocation,
                                   "--winners and --config both name configs: give one");
    job.options.base_name = invocation->operands.items[0];
    job.options.head_name = invocation->operands.items[invocation->operands.count - 1];
    job.sides[BASE] = (Side){.path = job.options.base_name, .winners_path = winners};
    job.sides[HEAD] = (Side){.path = job.options.head_name, .winners_path = winners};
    Error error;
    bool failed = false;
    bool compared = compare(&job, &failed, &error);
    release(&job);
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
