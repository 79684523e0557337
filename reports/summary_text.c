// The forms of a report that people read: a terminal, Markdown and a page.
#include "reports/charts.h"
#include "reports/escape.h"
#include "reports/page.h"
#include "reports/summary.h"
#include "reports/table.h"

#include <string.h>

enum { FASTEST_LISTED = 8, REJECTIONS_LISTED = 12, CASES_UNFOLDED = 1 };

static const char *format_rate(Arena *arena, const CaseSummary *item) {
    if (item->flops_per_second >= 1e12)
        return arena_format(arena, "%.1f TFLOP/s", item->flops_per_second / 1e12);
    if (item->flops_per_second > 0)
        return arena_format(arena, "%.1f GFLOP/s", item->flops_per_second / 1e9);
    if (item->bytes_per_second > 0)
        return arena_format(arena, "%.1f GB/s", item->bytes_per_second / 1e9);
    return NULL;
}

static const char *format_count(Arena *arena, const json_t *object, const char *key) {
    double count = field_number(object, key);
    return count > 0 ? arena_format(arena, "%.0f", count) : NULL;
}

static const char *format_correct(Arena *arena, const CaseSummary *item) {
    int total = (int)json_array_size(item->searched->candidates);
    int correct = total, pruned = 0; // one that was pruned is neither right nor wrong
    for (int i = 0; i < item->rejections.count; i++) {
        const Rejection *rejection = &item->rejections.items[i];
        correct -= rejection->count;
        pruned += strcmp(rejection->status, "pruned") == 0 ? rejection->count : 0;
    }
    return total > 1 ? arena_format(arena, "%d of %d", correct, total - pruned) : NULL;
}

static const char *format_precision(Arena *arena, const Run *run) {
    double width = field_number(run->winner, "high_us") - field_number(run->winner, "low_us");
    return width > 0 && run->time_us > 0 ? arena_format(arena, "±%.1f%%", 50 * width / run->time_us)
                                         : NULL;
}

static Table tabulate_winners(Arena *arena, const CaseSummary *cases, int count) {
    static const Column columns[] = {{"No.", COLUMN_NUMBER},      {"Case", COLUMN_SETTINGS},
                                     {"Winner", COLUMN_SETTINGS}, {"Time", COLUMN_NUMBER},
                                     {"Interval", COLUMN_NUMBER}, {"Rate", COLUMN_NUMBER},
                                     {"Correct", COLUMN_NUMBER},  {"Note", COLUMN_LABEL}};
    Table table = TABLE(arena, columns);
    for (int i = 0; i < count; i++) {
        const Run *run = cases[i].latest;
        TABLE_ROW(&table, arena_format(arena, "%d", i + 1), run_title(arena, run),
                  run->winner ? run->config : "none", format_time(arena, run->time_us),
                  format_precision(arena, run), format_rate(arena, &cases[i]),
                  format_correct(arena, &cases[i]),
                  json_array_size(field(run->json, "bench.stale")) ? "stale" : NULL);
    }
    return table;
}

static Table tabulate_counters(Arena *arena, const CaseSummary *cases, int count) {
    static const Column columns[] = {{"Case", COLUMN_SETTINGS},       {"DRAM read", COLUMN_NUMBER},
                                     {"DRAM written", COLUMN_NUMBER}, {"L2 hits", COLUMN_NUMBER},
                                     {"Tensor cores", COLUMN_NUMBER}, {"Occupancy", COLUMN_NUMBER}};
    static const char *const keys[] = {"dram_read_bytes", "dram_written_bytes", "l2_hit_percent",
                                       "tensor_core_percent", "occupancy_percent"};
    Table table = TABLE(arena, columns);
    for (int i = 0; i < count; i++) {
        const json_t *counters = field(cases[i].latest->json, "bench.counters");
        const char *cells[COUNT_OF(columns)] = {run_title(arena, cases[i].latest)};
        for (int key = 0; key < COUNT_OF(keys); key++) {
            double value = field_number(counters, keys[key]);
            if (field(counters, keys[key]))
                cells[key + 1] = strstr(keys[key], "bytes")
                                     ? arena_format(arena, "%.1f MB", value / 1e6)
                                     : arena_format(arena, "%.1f%%", value);
        }
        if (counters)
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
            TABLE_ROW(&table, step.ratio > 1 ? "slower" : "faster", run_title(arena, run),
                      run->device, format_commit(arena, run->commit),
                      run->date ? arena_format(arena, "%.10s", run->date) : NULL,
                      format_time(arena, step.before_us), format_time(arena, run->time_us),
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
        const char *reason = field_text(rejection->example, "reason");
        if (i >= REJECTIONS_LISTED)
            others += rejection->count;
        else
            TABLE_ROW(table, title, rejection->status, arena_format(arena, "%d", rejection->count),
                      rejection->cause, format_settings(arena, field(rejection->example, "config")),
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

static void write_plain(const Summary *summary, PlainStyle style, Text *out) {
    Arena *arena = out->arena;
    for (int first = 0, end; first < summary->cases.count; first = end) {
        end = summary_device_end(summary, first);
        const CaseSummary *cases = &summary->cases.items[first];
        write_section(style, arena_format(arena, "Winners on %s", cases->latest->device),
                      tabulate_winners(arena, cases, end - first), out);
        write_section(style, "Counters", tabulate_counters(arena, cases, end - first), out);
    }
    write_section(style, "Step changes", tabulate_steps(arena, summary), out);
    Table rejections = TABLE(arena, rejection_columns);
    for (int i = 0; i < summary->cases.count; i++)
        add_rejections(&rejections, &summary->cases.items[i],
                       run_title(arena, summary->cases.items[i].latest));
    if (*style.heading_mark) // too wide for a terminal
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
        const json_t *candidate = item->timed.items[i].candidate;
        double time_us = item->timed.items[i].time_us;
        const char *standing = json_is_true(field(candidate, "tied")) ? "tied" : NULL;
        TABLE_ROW(&table, format_settings(arena, field(candidate, "config")),
                  format_time(arena, time_us),
                  i ? format_change(arena, time_us / item->timed.items[0].time_us) : NULL,
                  format_count(arena, candidate, "registers"),
                  format_count(arena, candidate, "spill_bytes"),
                  format_count(arena, candidate, "shared_bytes"),
                  candidate == item->searched->winning_candidate ? "winner" : standing);
    }
    return table;
}

static void write_case(const CaseSummary *item, bool unfolded, Text *out) {
    Arena *arena = out->arena;
    const Run *run = item->searched;
    text_format(out, "<details%s><summary><b>%s</b> <span class=\"note\">%s</span></summary>\n",
                unfolded ? " open" : "", escape_markup(arena, run_title(arena, run)),
                escape_markup(arena, run->device));
    const json_t *notes = field(run->json, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        text_format(out, "<p class=\"note\">%s</p>",
                    escape_markup(arena, format_value(arena, json_array_get(notes, i))));
    text_append(out, "<div class=\"grid\">");
    chart_spread(item, out);
    for (int i = 0; i < item->effects.count; i++)
        chart_effect(item, &item->effects.items[i], out);
    text_append(out, "</div>");
    write_table_between("<h3>Fastest</h3>", tabulate_fastest(arena, item), "", out);
    Table rejections = TABLE(arena, rejection_columns);
    add_rejections(&rejections, item, NULL);
    write_table_between("<h3>Rejections</h3>", rejections, "", out);
    text_append(out, "</details>\n");
}

static void write_device(const CaseSummary *cases, int count, Text *out) {
    Arena *arena = out->arena;
    text_format(out, "<h2>Winners on %s</h2>", escape_markup(arena, cases->latest->device));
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
        candidates += json_array_size(summary->runs.items[i].candidates);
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
    for (int i = 0; i < summary->cases.count; i++)
        write_case(&summary->cases.items[i], i < CASES_UNFOLDED, out);
    page_end(out);
}
