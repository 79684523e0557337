#include "cli/commands.h"
#include "cli/session.h"
#include "tuner/search/race.h"

#include <stdlib.h>
#include <string.h>

static bool has_winner(const json_t *run) {
    return json_is_object(json_object_get(run, "winner"));
}

static bool parse_budget(const char *text, SearchOptions *search) {
    static const struct {
        const char *unit;
        double seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
    char *unit = NULL;
    double amount = strtod(text, &unit);
    TRY(amount > 0 && amount < INT32_MAX);
    for (int i = 0; i < COUNT_OF(units); i++)
        if (strcmp(unit, units[i].unit) == 0)
            search->budget_seconds = amount * units[i].seconds;
    if (!*unit && amount == (int)amount)
        search->budget_points = (int)amount;
    return search->budget_seconds > 0 || search->budget_points;
}

static int run(Invocation *invocation) {
    Session session = {.target = TARGET_UNSET, .out = "strop-results.json"};
    int warm = 0, search = -1;
    const char *budget = NULL;
    const Flag flags[] = {
        {"out", "FILE", "add the results to this file (default: strop-results.json)",
         .text = &session.out},
        SESSION_RUNNER_FLAGS(&session),
        {"cache", NULL, "the state of the L2 cache at each timed launch (default: cold)",
         .choice = &warm, .choices = "cold|warm"},
        {"search", NULL, "default: exhaustive up to 1,000 configs, else model", .choice = &search,
         .choices = "exhaustive|random|model"},
        {"budget", "N|TIME", "for each case: candidates (200) or time (30s, 5m, 1h)",
         .text = &budget},
        {"rounds", "N", "time every candidate N times instead of racing them",
         .count = &session.options.rounds},
        SESSION_COMPILER_FLAGS(&session),
    };
    if (!flags_parse(invocation, flags, COUNT_OF(flags)))
        return invocation->status;
    if (budget && !parse_budget(budget, &session.options.search))
        return command_usage_error(
            invocation,
            "--budget: expected a number of candidates, or a time such as 30s, found '%s'", budget);
    if (session.options.rounds > RACE_MAX_ROUNDS)
        return command_usage_error(invocation, "--rounds: expected at most %d, found %d",
                                   RACE_MAX_ROUNDS, session.options.rounds);
    session.options.runner.warm_cache = warm;
    session.options.search_given = search >= 0;
    session.options.search.kind = search >= 0 ? (SearchKind)search : SEARCH_EXHAUSTIVE;
    return session_run(invocation, &session, has_winner);
}

const Command tune_command = {
    .name = "tune",
    .operands = "SPEC...",
    .summary = "find the fastest correct config for each shape",
    .description =
        "Compiles, verifies and times the configs of each spec, and names a winner for each "
        "shape.\n"
        "A folder stands for the specs in it. Work is cached in $STROP_CACHE (~/.cache/strop), so\n"
        "the same command resumes. Exits with 1 if any shape has no winner.",
    .example = "strop tune configs/matmul.json --shape M=256,N=256,K=256 --out results.json",
    .min_operands = 1,
    .max_operands = -1,
    .run = run,
};
