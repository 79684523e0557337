#include "reports/gains.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A candidate that takes this many times as long as the winner is worth a look.
static const double SLOW = 1.25;

static double default_time_us(const Run *run) {
    return run->by_default && run->by_default->verdict.status == STATUS_OK
               ? fmax(run->by_default->time.time_us, 0)
               : 0;
}

static bool default_won(const Run *run) {
    return json_equal(run->by_default->config, run->winner->config);
}

// The race cannot tell a tied config from the winner, so their difference is no gain.
static double speed_up_of(const Run *run) {
    return default_won(run) || run->by_default->time.tied ? 1
                                                          : default_time_us(run) / run_time_us(run);
}

static int by_saving(const void *left, const void *right) {
    const Gain *first = left, *second = right;
    if (first->saved_us != second->saved_us)
        return first->saved_us < second->saved_us ? 1 : -1;
    if (first->share != second->share)
        return first->share < second->share ? 1 : -1;
    return strcmp(first->run->spec, second->run->spec);
}

Gains gains_make(Arena *arena, Runs runs) {
    Gains gains = {0};
    double listed_us = 0, logarithms = 0;
    bool is_untuned = false;
    for (int i = 0; i < runs.count; i++) {
        const Run *run = runs.items[i];
        if (run_time_us(run) <= 0 || (!run->by_default && run->program.launches <= 0))
            continue;
        LIST_PUSH(arena, &gains.cases, (Gain){.run = run, .default_us = default_time_us(run)});
        gains.of_program |= run->program.launches > 0;
        gains.gpu_time_us = fmax(gains.gpu_time_us, run->program.gpu_time_us);
        is_untuned |= run->program.is_untuned;
        listed_us += fmax((double)run->program.launches, 0) * run_time_us(run);
    }
    for (int i = 0; i < gains.cases.count; i++) {
        Gain *gain = &gains.cases.items[i];
        const Run *run = gain->run;
        double launches = gains.of_program ? fmax((double)run->program.launches, 0) : 1;
        if (gain->default_us == 0 || launches == 0)
            continue;
        gain->saved_us = launches * run_time_us(run) * (speed_up_of(run) - 1);
        gains.counted++;
        gains.default_us += launches * run_time_us(run) + gain->saved_us;
        gains.saved_us += gain->saved_us;
        logarithms += log(speed_up_of(run));
    }
    // With the winners. Alone and from a cold cache, kernels may take longer than in the program.
    double total_us = fmax(gains.gpu_time_us - (is_untuned ? gains.saved_us : 0), listed_us);
    if (gains.gpu_time_us > 0)
        gains.gpu_time_us = total_us;
    for (Gain *gain = gains.cases.items;
         gains.of_program && gain < gains.cases.items + gains.cases.count; gain++)
        gain->share =
            fmax((double)gain->run->program.launches, 0) * run_time_us(gain->run) / total_us;
    gains.speed_up = exp(logarithms / fmax(gains.counted, 1));
    if (gains.cases.count)
        qsort(gains.cases.items, (size_t)gains.cases.count, sizeof(Gain), by_saving);
    return gains;
}

static const char *format_saving(Arena *arena, double saved_us) {
    if (saved_us == 0)
        return "0 µs";
    return arena_format(arena, "%s%s", saved_us < 0 ? "-" : "", format_time(arena, fabs(saved_us)));
}

const char *gains_headline(Arena *arena, const Gains *gains) {
    if (!gains->counted)
        return NULL;
    Text text = {.arena = arena};
    const char *plural = gains->counted == 1 ? "" : "s";
    text_format(&text, "Saved %s of %s (%.1f%%) against the default config%s, ",
                format_saving(arena, gains->saved_us), format_time(arena, gains->default_us),
                100 * gains->saved_us / gains->default_us, plural);
    if (gains->of_program)
        text_format(&text, "over the program's launches of %d case%s", gains->counted, plural);
    else if (gains->counted == 1)
        text_append(&text, "in each launch");
    else
        text_format(&text, "over one launch of each of %d cases; typically %.2f× as fast",
                    gains->counted, gains->speed_up);
    if (gains->gpu_time_us > 0)
        text_format(&text, ": %.1f%% of its GPU time (%s)",
                    100 * gains->saved_us / (gains->gpu_time_us + gains->saved_us),
                    format_time(arena, gains->gpu_time_us + gains->saved_us));
    text_append(&text, ".");
    if (gains->counted < gains->cases.count)
        text_format(&text, " Not counted, for want of a timed default%s: %d.",
                    gains->of_program ? " or of launches" : "",
                    gains->cases.count - gains->counted);
    return text.data;
}

const char *gain_describe(Arena *arena, const Run *run) {
    if (!run->by_default || run_time_us(run) <= 0)
        return NULL;
    if (default_won(run))
        return "the default";
    if (!*run->by_default->status_name)
        return "default not tried";
    if (default_time_us(run) == 0)
        return arena_format(arena, "default %s", run->by_default->status_name);
    return run->by_default->time.tied ? "tied"
                                      : arena_format(arena, "%.2f× as fast", speed_up_of(run));
}

Table gains_table(Arena *arena, const Gains *gains) {
#define GAIN_COLUMNS(share)                                                               \
    {                                                                                     \
        {"Case", COLUMN_SETTINGS}, {"Saved", COLUMN_NUMBER}, {"Launches", COLUMN_NUMBER}, \
            {share, COLUMN_NUMBER}, {"Default", COLUMN_NUMBER}, {"Tuned", COLUMN_NUMBER}, \
            {"Winner is", COLUMN_TEXT}, {                                                 \
            "Default config", COLUMN_SETTINGS                                             \
        }                                                                                 \
    }
    static const Column of_gpu[] = GAIN_COLUMNS("Of GPU time");
    static const Column of_these[] = GAIN_COLUMNS("Of these kernels");
#undef GAIN_COLUMNS
    Table table = gains->gpu_time_us > 0 ? TABLE(arena, of_gpu) : TABLE(arena, of_these);
    for (int i = 0; i < gains->cases.count; i++) {
        const Gain *gain = &gains->cases.items[i];
        const Run *run = gain->run;
        bool launched = run->program.launches > 0;
        bool counted = gain->default_us > 0 && launched == gains->of_program;
        TABLE_ROW(&table, format_case(arena, run),
                  counted ? format_saving(arena, gain->saved_us) : NULL,
                  launched ? arena_format(arena, "%lld", (long long)run->program.launches) : NULL,
                  launched ? arena_format(arena, "%.1f%%", 100 * gain->share) : NULL,
                  format_time(arena, gain->default_us), format_time(arena, run_time_us(run)),
                  gain_describe(arena, run),
                  run->by_default ? format_settings(arena, run->by_default->config) : NULL);
    }
    return table;
}

const RunCandidate *gain_find_slow(const Run *run) {
    double limit_us = SLOW * run_time_us(run);
    if (limit_us <= 0)
        return NULL;
    if (default_time_us(run) > limit_us)
        return run->by_default;
    const RunCandidate *slowest = NULL;
    for (int i = 0; i < run->candidates.count; i++) {
        const RunCandidate *candidate = &run->candidates.items[i];
        if (candidate->time.time_us > (slowest ? slowest->time.time_us : limit_us))
            slowest = candidate;
    }
    return slowest;
}

const char *format_explain_command(Arena *arena, const Run *run, json_t *config) {
    const char *compiler = json_get_string(config, COMPILER_TUNABLE);
    if (strcmp(*compiler ? compiler : run->compiler.name, "strop") != 0 || !*run->spec_path)
        return NULL;
    // A winners file's paths start from its folder.
    const char *path = run->spec_file && !file_exists(run->spec_path)
                           ? path_relative(arena, ".", run->spec_file)
                           : run->spec_path;
    Text text = {.arena = arena};
    text_format(&text, "strop explain %s%s", *path == '-' ? "./" : "", shell_word(arena, path));
    if (json_object_size(run->shape))
        text_format(&text, " --shape %s", shell_word(arena, run_literals(arena, run->shape)));
    if (json_object_size(config))
        text_format(&text, " --config %s", shell_word(arena, run_literals(arena, config)));
    if (run->compiler.architecture)
        text_format(&text, " --arch sm_%d", run->compiler.architecture);
    return text.data;
}
