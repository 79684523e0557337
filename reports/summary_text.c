// The forms of a report that people read: a terminal, Markdown and a page.
#include "reports/charts.h"
#include "reports/escape.h"
#include "reports/page.h"
#include "reports/summary.h"
#include "reports/table.h"
#include "results/resolution.h"

#include <string.h>

enum { FASTEST_LISTED = 8, REJECTIONS_LISTED = 12, CASES_UNFOLDED = 1, CASES_DETAILED = 2000 };

static const char *format_rate(Arena *arena, const CaseSummary *item) {
    if (item->flops_per_second >= 1e12)
        return arena_format(arena, "%.1f TFLOP/s", item->flops_per_second / 1e12);
    if (item->flops_per_second > 0)
        return arena_format(arena, "%.1f GFLOP/s", item->flops_per_second / 1e9);
    if (item->bytes_per_second > 0)
        return arena_format(arena, "%.1f GB/s", item->bytes_per_second / 1e9);
    return NULL;
}

static const char *format_count(Arena *arena, int count) {
    return count > 0 ? arena_format(arena, "%d", count) : NULL;
}

static const char *format_correct(Arena *arena, const CaseSummary *item) {
    int total = item->searched->candidates.count;
    int correct = total, pruned = 0; // one that was pruned is neither right nor wrong
    for (int i = 0; i < item->rejections.count; i++) {
        const Rejection *rejection = &item->rejections.items[i];
        correct -= rejection->count;
        pruned += rejection->example->verdict.status == STATUS_PRUNED ? rejection->count : 0;
    }
    return total > 1 ? arena_format(arena, "%d of %d", correct, total - pruned) : NULL;
}

static const char *format_precision(Arena *arena, const Run *run) {
    double width = run->winner ? run->winner->time.high_us - run->winner->time.low_us : 0;
    return width > 0 && run_time_us(run) > 0
               ? arena_format(arena, "±%.1f%%", 50 * width / run_time_us(run))
               : NULL;
}

static Table tabulate_winners(Arena *arena, const CaseSummary *cases, int count) {
    static const Column columns[] = {{"No.", COLUMN_NUMBER},        {"Case", COLUMN_SETTINGS},
                                     {"Winner", COLUMN_SETTINGS},   {"Time", COLUMN_NUMBER},
                                     {"Interval", COLUMN_NUMBER},   {"Rate", COLUMN_NUMBER},
                                     {"Correct", COLUMN_NUMBER},    {"Timed", COLUMN_LABEL},
                                     {"Resolution", COLUMN_NUMBER}, {"Note", COLUMN_LABEL}};
    Table table = TABLE(arena, columns);
    for (int i = 0; i < count; i++) {
        const Run *run = cases[i].latest;
        TABLE_ROW(&table, arena_format(arena, "%d", i + 1), format_case(arena, run),
                  run->winner ? format_winning_config(arena, run) : "none",
                  format_time(arena, run_time_us(run)), format_precision(arena, run),
                  format_rate(arena, &cases[i]), format_correct(arena, &cases[i]),
                  strcmp(run->timing.method, TIMING_GRAPH) == 0 ? TIMING_GRAPH : NULL,
                  run->winner ? resolution_format(arena, run->reference.resolution) : NULL,
                  run->bench.stale.count ? "stale" : NULL);
    }
    return table;
}

static Table tabulate_counters(Arena *arena, const CaseSummary *cases, int count) {
    static const Column columns[] = {{"Case", COLUMN_SETTINGS},       {"DRAM read", COLUMN_NUMBER},
                                     {"DRAM written", COLUMN_NUMBER}, {"L2 hits", COLUMN_NUMBER},
                                     {"Tensor cores", COLUMN_NUMBER}, {"Occupancy", COLUMN_NUMBER}};
    static const RunField fields[] = {RUN_DRAM_READ_BYTES, RUN_DRAM_WRITTEN_BYTES,
                                      RUN_L2_HIT_PERCENT, RUN_TENSOR_CORE_PERCENT,
                                      RUN_OCCUPANCY_PERCENT};
    Table table = TABLE(arena, columns);
    for (int i = 0; i < count; i++) {
        if (!run_field(cases[i].latest, RUN_COUNTERS))
            continue;
        const char *cells[COUNT_OF(columns)] = {format_case(arena, cases[i].latest)};
        for (int at = 0; at < COUNT_OF(fields); at++) {
            const json_t *value = run_field(cases[i].latest, fields[at]);
            bool bytes = fields[at] == RUN_DRAM_READ_BYTES || fields[at] == RUN_DRAM_WRITTEN_BYTES;
            if (value)
                cells[at + 1] = bytes
                                    ? arena_format(arena, "%.1f MB", json_number_value(value) / 1e6)
                                    : arena_format(arena, "%.1f%%", json_number_value(value));
        }
        table_add_row(&table, cells);
    }
    return table;
}

static Table tabulate_steps(Arena *arena, const Summary *summary) {
    static const Column columns[] = {{"Step", COLUMN_LABEL},   {"Case", COLUMN_SETTINGS},
                                     {"Device", COLUMN_TEXT},  {"Commit", COLUMN_SETTINGS},
                                     {"Date", COLUMN_TEXT},    {"Before", COLUMN_NUMBER},
                                     {"After", COLUMN_NUMBER}, {"Change", COLUMN_NUMBER}};
    Table table = TABLE(arena, columns);
    for (int i = 0; i < summary->cases.count; i++) {
        const CaseSummary *item = &summary->cases.items[i];
        for (int index = 0; index < item->steps.count; index++) {
            Step step = item->steps.items[index];
            const Run *run = item->history.items[step.index];
            TABLE_ROW(&table, step.ratio > 1 ? "slower" : "faster", format_case(arena, run),
                      run->device.name, format_commit(arena, run->commit),
                      run->date ? arena_format(arena, "%.10s", run->date) : NULL,
                      format_time(arena, step.before_us), format_time(arena, run_time_us(run)),
                      format_change(arena, step.ratio));
        }
    }
    return table;
}

static const Column rejection_columns[] = {{"Case", COLUMN_SETTINGS},    {"Status", COLUMN_LABEL},
                                           {"Count", COLUMN_NUMBER},     {"Cause", COLUMN_TEXT},
                                           {"Example", COLUMN_SETTINGS}, {"Reason", COLUMN_TEXT}};

static void add_rejections(Table *table, const CaseSummary *item, const char *title) {
    Arena *arena = table->arena;
    int others = 0;
    for (int i = 0; i < item->rejections.count; i++) {
        const Rejection *rejection = &item->rejections.items[i];
        const char *reason = rejection->example->verdict.reason;
        if (i >= REJECTIONS_LISTED)
            others += rejection->count;
        else
            TABLE_ROW(table, title, rejection->example->status_name,
                      arena_format(arena, "%d", rejection->count), rejection->cause,
                      format_settings(arena, rejection->example->config),
                      reason == rejection->cause ? NULL : reason);
    }
    if (others)
        TABLE_ROW(table, title, NULL, arena_format(arena, "%d", others), "other causes", NULL,
                  NULL);
}

// The text and Markdown forms differ only in these.
typedef struct {
    const char *heading_mark;
    const char *(*escape)(Arena *arena, const char *text);
    void (*write_table)(const Table *table, Text *out);
} PlainStyle;

static void write_section(PlainStyle style, const char *title, Table table, Text *out) {
    if (table.cells.count == 0)
        return;
    text_format(out, "%s%s%s\n\n", out->length ? "\n" : "", style.heading_mark,
                style.escape(out->arena, title));
    style.write_table(&table, out);
}

static void write_gains(PlainStyle style, const CaseSummary *cases, int count, Text *out) {
    Arena *arena = out->arena;
    Gains gains = summary_gains(arena, cases, count);
    const char *headline = gains_headline(arena, &gains);
    if (!gains.cases.count)
        return;
    text_format(out, "%s%sGains on %s\n\n", out->length ? "\n" : "", style.heading_mark,
                style.escape(arena, cases->latest->device.name));
    if (headline)
        text_format(out, "%s\n\n", headline);
    Table table = gains_table(arena, &gains);
    style.write_table(&table, out);
}

static void write_plain(const Summary *summary, PlainStyle style, Text *out) {
    Arena *arena = out->arena;
    for (int first = 0, end; first < summary->cases.count; first = end) {
        end = summary_device_end(summary, first);
        const CaseSummary *cases = &summary->cases.items[first];
        write_gains(style, cases, end - first, out);
        write_section(style, arena_format(arena, "Winners on %s", cases->latest->device.name),
                      tabulate_winners(arena, cases, end - first), out);
        write_section(style, "Counters", tabulate_counters(arena, cases, end - first), out);
    }
    write_section(style, "Step changes", tabulate_steps(arena, summary), out);
    Table rejections = TABLE(arena, rejection_columns);
    for (int i = 0; *style.heading_mark && i < summary->cases.count; i++) // too wide for a terminal
        add_rejections(&rejections, &summary->cases.items[i],
                       format_case(arena, summary->cases.items[i].latest));
    write_section(style, "Rejections", rejections, out);
    if (summary->cases.count == 0)
        text_append(out, "The results hold no runs.\n");
}

void summary_write_text(const Summary *summary, Text *out) {
    write_plain(summary, (PlainStyle){"", escape_terminal, table_write_text}, out);
}

void summary_write_markdown(const Summary *summary, Text *out) {
    write_plain(summary, (PlainStyle){"## ", escape_markdown, table_write_markdown}, out);
}

// The page

static void write_table_between(const char *before, Table table, const char *after, Text *out) {
    if (table.cells.count == 0)
        return;
    text_append(out, before);
    table_write_html(&table, out);
    text_append(out, after);
}

static Table tabulate_fastest(Arena *arena, const CaseSummary *item) {
    static const Column columns[] = {{"Config", COLUMN_SETTINGS}, {"Time", COLUMN_NUMBER},
                                     {"Behind", COLUMN_NUMBER},   {"Registers", COLUMN_NUMBER},
                                     {"Spilled", COLUMN_NUMBER},  {"Shared", COLUMN_NUMBER},
                                     {"Standing", COLUMN_LABEL}};
    Table table = TABLE(arena, columns);
    for (int i = 0; i < item->timed.count && i < FASTEST_LISTED; i++) {
        const RunCandidate *candidate = item->timed.items[i].candidate;
        double time_us = item->timed.items[i].time_us;
        const char *tied = candidate->time.tied ? "tied" : NULL;
        TABLE_ROW(&table, format_settings(arena, candidate->config), format_time(arena, time_us),
                  i ? format_change(arena, time_us / item->timed.items[0].time_us) : NULL,
                  format_count(arena, candidate->registers),
                  format_count(arena, candidate->spill_bytes),
                  format_count(arena, candidate->shared_bytes),
                  candidate == item->searched->listed_winner ? "winner" : tied);
    }
    return table;
}

static void write_case(const CaseSummary *item, bool unfolded, Text *out) {
    Arena *arena = out->arena;
    const Run *run = item->searched;
    text_format(out, "<details%s><summary><b>%s</b> <span class=\"note\">%s</span></summary>\n",
                unfolded ? " open" : "", escape_markup(arena, format_case(arena, run)),
                escape_markup(arena, run->device.name));
    for (int i = 0; i < run->notes.count; i++)
        text_format(out, "<p class=\"note\">%s</p>", escape_markup(arena, run->notes.items[i]));
    text_append(out, "<div class=\"grid\">");
    chart_spread(item, out);
    for (int i = 0; i < item->effects.count; i++)
        chart_effect(item, &item->effects.items[i], out);
    text_append(out, "</div>");
    write_table_between("<h3>Fastest</h3>", tabulate_fastest(arena, item), "", out);
    const RunCandidate *slow = gain_find_slow(run);
    const char *command = slow ? format_explain_command(arena, run, slow->config) : NULL;
    if (command)
        text_format(out,
                    "<p class=\"note\">To see why the %s config takes %s: <code>%s</code></p>\n",
                    slow == run->by_default ? "default" : "slowest",
                    format_time(arena, slow->time.time_us), escape_markup(arena, command));
    Table rejections = TABLE(arena, rejection_columns);
    add_rejections(&rejections, item, NULL);
    write_table_between("<h3>Rejections</h3>", rejections, "", out);
    text_append(out, "</details>\n");
}

static void write_device(const CaseSummary *cases, int count, Text *out) {
    Arena *arena = out->arena;
    Gains gains = summary_gains(arena, cases, count);
    const char *headline = gains_headline(arena, &gains);
    if (gains.cases.count)
        text_format(out, "<h2>Gains on %s</h2><p class=\"lead\">%s</p>",
                    escape_markup(arena, cases->latest->device.name), headline ? headline : "");
    write_table_between("<div class=\"card\">", gains_table(arena, &gains), "</div>", out);
    text_format(out, "<h2>Winners on %s</h2>", escape_markup(arena, cases->latest->device.name));
    write_table_between("<div class=\"card\">", tabulate_winners(arena, cases, count), "</div>",
                        out);
    write_table_between("<div class=\"card\"><h3>Counters</h3>",
                        tabulate_counters(arena, cases, count), "</div>", out);
    Text charts = {.arena = arena};
    chart_roofline(cases, count, &charts);
    chart_bandwidth(cases, count, &charts);
    if (charts.length)
        text_format(out, "<div class=\"card grid pair\">%s</div>\n", charts.data);
}

static void write_history(const Summary *summary, Text *out) {
    Text charts = {.arena = out->arena};
    for (int i = 0; i < summary->cases.count; i++)
        chart_history(&summary->cases.items[i], &charts);
    if (charts.length == 0)
        return;
    text_append(out, "<h2>History</h2>");
    write_table_between("<div class=\"card\">", tabulate_steps(out->arena, summary), "</div>", out);
    text_format(out, "<div class=\"card grid\">%s</div>\n", charts.data);
}

void summary_write_html(const Summary *summary, Text *out) {
    size_t candidates = 0;
    for (int i = 0; i < summary->runs.count; i++)
        candidates += (size_t)summary->runs.items[i]->candidates.count;
    page_begin(out, "Tuning report");
    text_format(out,
                "<h1>Tuning report</h1><p class=\"note\">Cases: %d. Runs: %d. Candidates: %zu.</p>",
                summary->cases.count, summary->runs.count, candidates);
    for (int first = 0, end; first < summary->cases.count; first = end) {
        end = summary_device_end(summary, first);
        write_device(&summary->cases.items[first], end - first, out);
    }
    write_history(summary, out);
    text_append(out, "<h2>Candidates</h2><p class=\"note\">In a tunable's chart, the dot is the "
                     "best time with that value, and the bar runs on to the median.</p>\n");
    if (summary->cases.count > CASES_DETAILED)
        text_format(out,
                    "<p class=\"note\">Only the first %d cases are shown here; --csv and --json "
                    "have them all.</p>\n",
                    CASES_DETAILED);
    for (int i = 0; i < summary->cases.count && i < CASES_DETAILED; i++)
        write_case(&summary->cases.items[i], i < CASES_UNFOLDED, out);
    page_end(out);
}
