// The forms of a comparison that people read: a terminal, a pull request and a page.
#include "reports/comparison_output.h"
#include "reports/escape.h"
#include "reports/gains.h"
#include "reports/page.h"
#include "reports/table.h"

#include <math.h>
#include <string.h>

static const Column columns[] = {
    {"Verdict", COLUMN_LABEL},   {"Case", COLUMN_SETTINGS}, {"Device", COLUMN_TEXT},
    {"Base", COLUMN_NUMBER},     {"Head", COLUMN_NUMBER},   {"Change", COLUMN_NUMBER},
    {"Interval", COLUMN_NUMBER}, {"", COLUMN_DRAWING},
};

// Of the logarithm of the ratio: what every interval is drawn against.
static double drawing_reach(const SuiteComparison *comparison) {
    double reach = 3 * log1p(comparison->options.threshold) + 0.01;
    for (int i = 0; i < comparison->cases.count; i++)
        if (comparison->cases.items[i].timed)
            reach = fmax(reach, 1.2 * fabs(log(comparison->cases.items[i].ratio.ratio)));
    return fmin(reach, 0.4);
}

static double drawing_place(double ratio, double reach) {
    return 75 + 70 * fmax(-1, fmin(1, log(ratio) / reach));
}

static const char *draw_interval(Arena *arena, const ComparedCase *pair, double threshold,
                                 double reach) {
    double band = drawing_place(1 + threshold, reach) - 75;
    return arena_format(
        arena,
        "<svg viewBox=\"0 0 150 20\" class=\"%s\" aria-hidden=\"true\">"
        "<rect class=\"band\" x=\"%.1f\" width=\"%.1f\" height=\"20\"/>"
        "<path class=\"axis\" d=\"M75 0V20\"/><path class=\"stroke\" d=\"M%.1f 10H%.1f\"/>"
        "<circle class=\"dot\" cx=\"%.1f\" cy=\"10\" r=\"3.5\"/></svg>",
        case_verdict_name(pair->verdict), 75 - band, 2 * band,
        drawing_place(pair->ratio.interval.low, reach),
        drawing_place(pair->ratio.interval.high, reach), drawing_place(pair->ratio.ratio, reach));
}

// The device that all cases share, or NULL.
static const char *only_device(const SuiteComparison *comparison) {
    const char *device =
        comparison->cases.count ? comparison->cases.items[0].either->device.name : NULL;
    for (int i = 1; i < comparison->cases.count; i++)
        if (strcmp(comparison->cases.items[i].either->device.name, device) != 0)
            return NULL;
    return device;
}

// Of the cases whose verdict lies from `first` to `last`.
static Table tabulate(Arena *arena, const SuiteComparison *comparison, CaseVerdict first,
                      CaseVerdict last) {
    Table table = TABLE(arena, columns);
    double reach = drawing_reach(comparison);
    bool several_devices = !only_device(comparison);
    bool times = !comparison->options.code_only;
    for (int i = 0; i < comparison->cases.count; i++) {
        const ComparedCase *pair = &comparison->cases.items[i];
        if (pair->verdict < first || pair->verdict > last)
            continue;
        Interval interval = pair->ratio.interval;
        TABLE_ROW(&table, case_verdict_name(pair->verdict), format_case(arena, pair->either),
                  several_devices ? pair->either->device.name : NULL,
                  times && pair->base ? format_time(arena, run_time_us(pair->base)) : NULL,
                  times && pair->head ? format_time(arena, run_time_us(pair->head)) : NULL,
                  pair->timed ? format_change(arena, pair->ratio.ratio) : NULL,
                  pair->timed ? arena_format(arena, "%s to %s", format_change(arena, interval.low),
                                             format_change(arena, interval.high))
                              : NULL,
                  pair->timed ? draw_interval(arena, pair, comparison->options.threshold, reach)
                              : NULL);
    }
    return table;
}

static bool needs_words(const ComparedCase *pair) {
    if (pair->output_reason)
        return true;
    if (pair->verdict == CASE_UNCHANGED)
        return !pair->identical && changes_include(pair->changes, CHANGE_CODE);
    return *pair->explanation || pair->changes.count;
}

static const char *explain(Arena *arena, const ComparedCase *pair) {
    const char *lead = comparison_explain(arena, pair);
    if (pair->changes.count == 0)
        return lead;
    return arena_format(arena, "%s (%s)", lead, changes_format(arena, pair->changes));
}

// NULL unless the case is slower.
static const char *explain_command(Arena *arena, const ComparedCase *pair) {
    return pair->verdict == CASE_SLOWER
               ? format_explain_command(arena, pair->head, run_winning_config(pair->head))
               : NULL;
}

static const char *describe_setting(Arena *arena, const SuiteComparison *comparison) {
    const ComparisonOptions *options = &comparison->options;
    const char *device = only_device(comparison);
    int identical = 0;
    for (int i = 0; i < comparison->cases.count; i++)
        identical += comparison->cases.items[i].identical;
    Text text = {.arena = arena};
    text_format(&text, "Head %s against base %s%s%s. ", options->head_name, options->base_name,
                device ? ", on " : "", device ? device : "");
    if (options->code_only)
        text_append(&text, "Only the code is compared.");
    else
        text_format(&text, "Threshold %g%%; all intervals hold together at %g%%.",
                    100 * options->threshold, 100 - 200 * COMPARISON_FALSE_ALARMS);
    if (comparison->cases.count && !options->code_only &&
        strcmp(comparison->cases.items[0].either->timing.method, TIMING_GRAPH) == 0)
        text_append(&text, " Timed in CUDA graphs.");
    if (identical)
        text_format(&text, " Identical binary and launch: %d of %d.", identical,
                    comparison->cases.count);
    return text.data;
}

static const char *outcome_word(const SuiteComparison *comparison) {
    return comparison->failed ? "failed" : "passed";
}

void comparison_write_text(const SuiteComparison *comparison, Text *out) {
    Arena *arena = out->arena;
    Table table = tabulate(arena, comparison, CASE_WRONG, CASE_UNCHANGED);
    table_write_text(&table, out);
    const char *gap = "\n";
    for (int i = 0; i < comparison->cases.count; i++) {
        const ComparedCase *pair = &comparison->cases.items[i];
        if (!needs_words(pair))
            continue;
        text_format(out, "%s%s: %s\n", gap,
                    escape_terminal(arena, format_case(arena, pair->either)),
                    escape_terminal(arena, explain(arena, pair)));
        if (explain_command(arena, pair))
            text_format(out, "  to see how it is compiled: %s\n",
                        escape_terminal(arena, explain_command(arena, pair)));
        gap = "";
    }
    text_format(out, "\n%s\n", escape_terminal(arena, describe_setting(arena, comparison)));
    for (int i = 0; i < comparison->notes.count; i++)
        text_format(out, "%s\n", escape_terminal(arena, comparison->notes.items[i]));
    text_format(out, "%s: %s\n", outcome_word(comparison), comparison_summary(arena, comparison));
}

void comparison_write_markdown(const SuiteComparison *comparison, Text *out) {
    Arena *arena = out->arena;
    text_format(out, "## Kernel performance %s: %s\n\n", outcome_word(comparison),
                comparison_summary(arena, comparison));
    Table changed = tabulate(arena, comparison, CASE_WRONG, CASE_NEW);
    table_write_markdown(&changed, out);
    text_append(out, "\n");
    for (int i = 0; i < comparison->cases.count; i++) {
        const ComparedCase *pair = &comparison->cases.items[i];
        if (needs_words(pair))
            text_format(out, "- **%s**: %s\n",
                        escape_markdown(arena, format_case(arena, pair->either)),
                        escape_markdown(arena, explain(arena, pair)));
    }
    if (comparison->counts[CASE_UNCHANGED]) {
        Table unchanged = tabulate(arena, comparison, CASE_UNCHANGED, CASE_UNCHANGED);
        text_format(out, "\n<details><summary>%d unchanged</summary>\n\n",
                    comparison->counts[CASE_UNCHANGED]);
        table_write_markdown(&unchanged, out);
        text_append(out, "\n</details>\n");
    }
    text_format(out, "\n%s\n", escape_markdown(arena, describe_setting(arena, comparison)));
    for (int i = 0; i < comparison->notes.count; i++)
        text_format(out, "\n%s\n", escape_markdown(arena, comparison->notes.items[i]));
}

static void write_case_card(const ComparedCase *pair, Text *out) {
    static const Column change_columns[] = {
        {"Changed", COLUMN_TEXT}, {"Base", COLUMN_SETTINGS}, {"Head", COLUMN_SETTINGS}};
    Arena *arena = out->arena;
    const char *name = case_verdict_name(pair->verdict);
    text_format(out, "<div class=\"card\"><h3><span class=\"badge %s\">%s</span> %s</h3><p>%s</p>",
                name, name, escape_markup(arena, format_case(arena, pair->either)),
                escape_markup(arena, comparison_explain(arena, pair)));
    Table table = TABLE(arena, change_columns);
    for (int i = 0; i < pair->changes.count; i++)
        TABLE_ROW(&table, pair->changes.items[i].what, pair->changes.items[i].base,
                  pair->changes.items[i].head);
    if (pair->changes.count)
        table_write_html(&table, out);
    if (explain_command(arena, pair))
        text_format(out, "<p class=\"note\">To see how it is compiled: <code>%s</code></p>",
                    escape_markup(arena, explain_command(arena, pair)));
    text_append(out, "</div>\n");
}

void comparison_write_html(const SuiteComparison *comparison, Text *out) {
    Arena *arena = out->arena;
    const char *summary = comparison_summary(arena, comparison);
    page_begin(out, arena_format(arena, "Kernel performance: %s", summary));
    text_format(out,
                "<h1>Kernel performance <span class=\"%s\">%s</span>: %s</h1>\n"
                "<p class=\"note\">%s</p>\n",
                outcome_word(comparison), outcome_word(comparison), summary,
                escape_markup(arena, describe_setting(arena, comparison)));
    for (int i = 0; i < comparison->notes.count; i++)
        text_format(out, "<p class=\"note\">%s</p>\n",
                    escape_markup(arena, comparison->notes.items[i]));
    text_append(out, "<h2>Cases</h2><div class=\"card\">");
    Table table = tabulate(arena, comparison, CASE_WRONG, CASE_UNCHANGED);
    table_write_html(&table, out);
    text_append(out, "</div>\n");
    Text cards = {.arena = arena};
    for (int i = 0; i < comparison->cases.count; i++)
        if (needs_words(&comparison->cases.items[i]))
            write_case_card(&comparison->cases.items[i], &cards);
    if (cards.length)
        text_format(out, "<h2>Why</h2><div class=\"grid cards\">%s</div>\n", cards.data);
    page_end(out);
}
