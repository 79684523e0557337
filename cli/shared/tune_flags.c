#include "cli/shared/tune_flags.h"

#include "tuner/search/race.h"

#include <stdlib.h>
#include <string.h>

TuneFlags tune_flags_defaults(void) {
    return (TuneFlags){.session.target = TARGET_UNSET, .search = -1};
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

int tune_flags_settle(const Invocation *invocation, TuneFlags *tuning) {
    TuneSession *session = &tuning->session;
    TuneOptions *options = &session->options;
    if (tuning->budget && !parse_budget(tuning->budget, &options->search))
        return command_usage_error(
            invocation,
            "--budget: expected a number of candidates, or a time such as 30s, found '%s'",
            tuning->budget);
    if (options->rounds > RACE_MAX_ROUNDS)
        return command_usage_error(invocation, "--rounds: expected at most %d, found %d",
                                   RACE_MAX_ROUNDS, options->rounds);
    if (options->max_variants && session->shard)
        return command_usage_error(
            invocation,
            "--max-variants needs all the shapes of a spec, so it cannot go with --shard");
    if (!session->out && (!session->out_dir || session->shard))
        session->out = "strop-results.json";
    Error error;
    if (!timing_flags_settle(tuning->timing, &session->target, &options->runner, &error))
        return command_fail(&error);
    options->search_given = tuning->search >= 0;
    options->search.kind = options->search_given ? (SearchKind)tuning->search : SEARCH_EXHAUSTIVE;
    return EXIT_OK;
}
