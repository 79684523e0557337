// The forms of a comparison that programs read: CSV, JSON and JUnit.
#include "base/json.h"
#include "reports/comparison_output.h"
#include "reports/escape.h"
#include "reports/table.h"

enum { COMPARISON_FORMAT = 1 };

void comparison_write_csv(const SuiteComparison *comparison, Text *out) {
    static const Column columns[] = {{"spec", COLUMN_TEXT},
                                     {"shape", COLUMN_TEXT},
                                     {"device", COLUMN_TEXT},
                                     {"verdict", COLUMN_TEXT},
                                     {"cause", COLUMN_TEXT},
                                     {"base_us", COLUMN_NUMBER},
                                     {"head_us", COLUMN_NUMBER},
                                     {"ratio", COLUMN_NUMBER},
                                     {"ratio_low", COLUMN_NUMBER},
                                     {"ratio_high", COLUMN_NUMBER},
                                     {"base_config", COLUMN_TEXT},
                                     {"head_config", COLUMN_TEXT},
                                     {"explanation", COLUMN_TEXT},
                                     {"changes", COLUMN_TEXT},
                                     {"output_compared", COLUMN_NUMBER}};
    Arena *arena = out->arena;
    Table table = TABLE(arena, columns);
    for (int i = 0; i < comparison->cases.count; i++) {
        const ComparedCase *pair = &comparison->cases.items[i];
        const Run *base = pair->base, *head = pair->head;
        TABLE_ROW(
            &table, pair->either->spec, format_settings(arena, pair->either->shape),
            pair->either->device.name, case_verdict_name(pair->verdict), pair->cause,
            table_number(arena, run_time_us(base)), table_number(arena, run_time_us(head)),
            table_number(arena, pair->ratio.ratio), table_number(arena, pair->ratio.interval.low),
            table_number(arena, pair->ratio.interval.high), format_winning_config(arena, base),
            format_winning_config(arena, head), pair->explanation,
            changes_format(arena, pair->changes), pair->output_compared ? "1" : "0");
    }
    table_write_csv(&table, out);
}

static json_t *side_to_json(const Run *run) {
    if (!run)
        return json_null();
    return json_pack("{s:s, s:s*, s:O?, s:O?, s:i}", "device", run->device.name, "commit",
                     run->commit, "config", run_winning_config(run), "time_us",
                     candidate_field(run->winner, CANDIDATE_TIME_US), "processes",
                     run->bench.processes.count);
}

static json_t *retuned_to_json(const Run *head) {
    if (!head || !head->bench.retuned)
        return NULL;
    return json_pack("{s:O?, s:f}", "config", head->bench.retuned_config, "ratio",
                     head->bench.retuned_ratio);
}

static json_t *case_to_json(const ComparedCase *pair) {
    json_t *changes = json_array();
    for (int i = 0; i < pair->changes.count; i++) {
        const Change *change = &pair->changes.items[i];
        json_array_append_new(changes, json_pack("{s:s, s:s, s:s}", "what", change->what, "base",
                                                 change->base, "head", change->head));
    }
    const Ratio *ratio = &pair->ratio;
    return json_pack(
        "{s:s, s:O, s:s, s:s?, s:s, s:o?, s:o?, s:b, s:b, s:s*, s:o?, s:o, s:o, s:o}", "spec",
        pair->either->spec, "shape", pair->either->shape, "verdict",
        case_verdict_name(pair->verdict), "cause", pair->cause, "explanation", pair->explanation,
        "ratio", pair->timed ? json_real(ratio->ratio) : NULL, "interval",
        pair->timed ? json_pack("[f, f]", ratio->interval.low, ratio->interval.high) : NULL,
        "identical", pair->identical, "output_compared", pair->output_compared, "output_reason",
        pair->output_reason, "retuned", retuned_to_json(pair->head), "base",
        side_to_json(pair->base), "head", side_to_json(pair->head), "changes", changes);
}

void comparison_write_json(const SuiteComparison *comparison, Text *out) {
    json_t *counts = json_object();
    for (CaseVerdict verdict = 0; verdict < CASE_VERDICT_COUNT; verdict++)
        json_object_set_new(counts, case_verdict_name(verdict),
                            json_integer(comparison->counts[verdict]));
    json_t *cases = json_array();
    for (int i = 0; i < comparison->cases.count; i++)
        json_array_append_new(cases, case_to_json(&comparison->cases.items[i]));
    json_t *notes = json_array();
    for (int i = 0; i < comparison->notes.count; i++)
        json_array_append_new(notes, json_lossy_string(comparison->notes.items[i]));
    const ComparisonOptions *options = &comparison->options;
    format_json(
        json_pack("{s:i, s:b, s:o, s:o, s:f, s:b, s:o, s:o, s:o}", "format", COMPARISON_FORMAT,
                  "passed", !comparison->failed, "base", json_lossy_string(options->base_name),
                  "head", json_lossy_string(options->head_name), "threshold", options->threshold,
                  "strict", options->strict, "counts", counts, "notes", notes, "cases", cases),
        4, out);
}

static void write_test_case(const SuiteComparison *comparison, const ComparedCase *pair,
                            Text *out) {
    Arena *arena = out->arena;
    const char *name = case_verdict_name(pair->verdict);
    Text message = {.arena = arena};
    text_append(&message, name);
    if (pair->timed)
        text_format(&message, " %s (%s to %s)", format_change(arena, pair->ratio.ratio),
                    format_change(arena, pair->ratio.interval.low),
                    format_change(arena, pair->ratio.interval.high));
    if (*pair->explanation || pair->output_reason)
        text_format(&message, ": %s", comparison_explain(arena, pair));
    const char *safe = escape_markup(arena, message.data);
    text_format(out, "    <testcase classname=\"%s\" name=\"%s on %s\" time=\"%.6f\">\n      ",
                escape_markup(arena, pair->either->spec),
                escape_markup(arena, format_case(arena, pair->either)),
                escape_markup(arena, pair->either->device.name), run_time_us(pair->either) / 1e6);
    if (comparison_fails_on(comparison, pair->verdict))
        text_format(out, "<failure type=\"%s\" message=\"%s\">%s</failure>", name, safe,
                    escape_markup(arena, changes_format(arena, pair->changes)));
    else if (pair->verdict == CASE_INCONCLUSIVE)
        text_format(out, "<skipped message=\"%s\"/>", safe);
    else
        text_format(out, "<system-out>%s</system-out>", safe);
    text_append(out, "\n    </testcase>\n");
}

void comparison_write_junit(const SuiteComparison *comparison, Text *out) {
    int failures = 0;
    for (CaseVerdict verdict = 0; verdict < CASE_VERDICT_COUNT; verdict++)
        failures += comparison_fails_on(comparison, verdict) ? comparison->counts[verdict] : 0;
    text_format(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite "
        "name=\"strop compare\" tests=\"%d\" failures=\"%d\" errors=\"0\" skipped=\"%d\">\n",
        comparison->cases.count, failures,
        comparison->options.strict ? 0 : comparison->counts[CASE_INCONCLUSIVE]);
    for (int i = 0; i < comparison->cases.count; i++)
        write_test_case(comparison, &comparison->cases.items[i], out);
    text_append(out, "  </testsuite>\n</testsuites>\n");
}
