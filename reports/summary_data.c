// The forms of a report that programs read: CSV and JSON.
#include "reports/summary.h"
#include "reports/table.h"

#include <math.h>

enum { REPORT_FORMAT = 1, CELLS_AT_ONCE = 1000 };

static const char *number_at(Arena *arena, const RunCandidate *candidate, CandidateField field) {
    const json_t *value = candidate_field(candidate, field);
    return json_is_number(value) ? format_value(arena, value) : NULL;
}

void summary_write_csv(const Summary *summary, Text *out) {
    static const Column columns[] = {
        {"spec", COLUMN_TEXT},          {"shape", COLUMN_TEXT},
        {"device", COLUMN_TEXT},        {"commit", COLUMN_TEXT},
        {"date", COLUMN_TEXT},          {"config", COLUMN_TEXT},
        {"status", COLUMN_TEXT},        {"winner", COLUMN_NUMBER},
        {"time_us", COLUMN_NUMBER},     {"low_us", COLUMN_NUMBER},
        {"high_us", COLUMN_NUMBER},     {"registers", COLUMN_NUMBER},
        {"spill_bytes", COLUMN_NUMBER}, {"shared_bytes", COLUMN_NUMBER},
        {"reason", COLUMN_TEXT},        {"default", COLUMN_NUMBER},
        {"timing", COLUMN_TEXT}};
    Arena scratch = {0}, *arena = &scratch;
    Table table = TABLE(arena, columns);
    for (int index = 0; index < summary->runs.count; index++) {
        const Run *run = summary->runs.items[index];
        const char *shape = format_settings(arena, run->shape);
        int listed = run->candidates.count;
        // A file of winners alone lists no candidates.
        for (int i = 0; i < listed + (run->winner && !run->listed_winner); i++) {
            const RunCandidate *entry = i < listed ? &run->candidates.items[i] : run->winner;
            TABLE_ROW(&table, run->spec, shape, run->device.name, run->commit, run->date,
                      format_settings(arena, entry->config), entry->status_name,
                      i == listed || entry == run->listed_winner ? "1" : "0",
                      number_at(arena, entry, CANDIDATE_TIME_US),
                      number_at(arena, entry, CANDIDATE_LOW_US),
                      number_at(arena, entry, CANDIDATE_HIGH_US),
                      number_at(arena, entry, CANDIDATE_REGISTERS),
                      number_at(arena, entry, CANDIDATE_SPILL_BYTES),
                      number_at(arena, entry, CANDIDATE_SHARED_BYTES), entry->verdict.reason,
                      run->by_default && json_equal(entry->config, run->by_default->config) ? "1"
                                                                                            : "0",
                      entry->timed ? run->timing.method : NULL);
        }
        if (table.cells.count > CELLS_AT_ONCE) {
            table_write_csv(&table, out);
            arena_release(arena);
            table = TABLE(arena, columns);
        }
    }
    table_write_csv(&table, out);
    arena_release(arena);
}

static json_t *effects_to_json(const CaseSummary *item) {
    json_t *effects = json_object();
    for (int i = 0; i < item->effects.count; i++) {
        const Effect *effect = &item->effects.items[i];
        json_t *levels = json_array();
        for (int index = 0; index < effect->levels.count; index++) {
            const EffectLevel *level = &effect->levels.items[index];
            json_array_append_new(levels, json_pack("{s:s, s:i, s:f, s:f}", "value", level->value,
                                                    "count", level->count, "best_us",
                                                    level->best_us, "median_us", level->median_us));
        }
        json_object_set_new(effects, effect->tunable, levels);
    }
    return effects;
}

static json_t *rejections_to_json(const CaseSummary *item) {
    json_t *rejections = json_array();
    for (int i = 0; i < item->rejections.count; i++) {
        const Rejection *rejection = &item->rejections.items[i];
        json_array_append_new(rejections, json_pack("{s:s, s:s, s:i, s:O}", "status",
                                                    rejection->example->status_name, "cause",
                                                    rejection->cause, "count", rejection->count,
                                                    "example", rejection->example->stored));
    }
    return rejections;
}

static json_t *history_to_json(const CaseSummary *item) {
    json_t *history = json_array();
    for (int i = 0; i < item->history.count; i++) {
        const Run *run = item->history.items[i];
        json_array_append_new(history, json_pack("{s:s?, s:s?, s:f}", "commit", run->commit, "date",
                                                 run->date, "time_us", run_time_us(run)));
    }
    for (int i = 0; i < item->steps.count; i++)
        json_object_set_new(json_array_get(history, (size_t)item->steps.items[i].index), "step",
                            json_real(item->steps.items[i].ratio));
    return history;
}

static json_t *rate_to_json(double rate) {
    return rate > 0 ? json_real(rate) : NULL;
}

static json_t *gains_to_json(Arena *arena, const Summary *summary) {
    json_t *list = json_array();
    for (int first = 0, end; first < summary->cases.count; first = end) {
        end = summary_device_end(summary, first);
        const CaseSummary *cases = &summary->cases.items[first];
        Gains gains = summary_gains(arena, cases, end - first);
        if (gains.counted)
            json_array_append_new(list, json_pack("{s:s, s:f, s:f, s:f, s:i, s:b}", "device",
                                                  cases->latest->device.name, "saved_us",
                                                  gains.saved_us, "default_us", gains.default_us,
                                                  "speed_up", gains.speed_up, "cases",
                                                  gains.counted, "of_program", gains.of_program));
    }
    return list;
}

static json_t *case_to_json(const CaseSummary *item) {
    const Run *run = item->latest;
    return json_pack(
        "{s:s, s:O, s:s, s:s, s:O?, s:O*, s:O*, s:o*, s:o*, s:o*, s:O*, s:o, s:o, s:o}", "spec",
        run->spec, "shape", run->shape, "device", run->device.name, "timing", run->timing.method,
        "winner", run->winner ? run->winner->stored : NULL, "default",
        item->tuned ? run_field(item->tuned, RUN_DEFAULT) : NULL, "program",
        item->tuned ? run_field(item->tuned, RUN_PROGRAM) : NULL, "resolution",
        isnan(run->reference.resolution) ? NULL : json_real(run->reference.resolution),
        "flops_per_second", rate_to_json(item->flops_per_second), "bytes_per_second",
        rate_to_json(item->bytes_per_second), "counters", run_field(run, RUN_COUNTERS), "effects",
        effects_to_json(item), "rejections", rejections_to_json(item), "history",
        history_to_json(item));
}

// A case at a time, so that a long history is never held twice.
void summary_write_json(const Summary *summary, Text *out) {
    enum { OPEN_DEPTH = 4 };
    json_t *gains = gains_to_json(out->arena, summary);
    text_format(out, "{\n  \"format\": %d,\n  \"gains\": %s,\n  \"cases\": [", REPORT_FORMAT,
                json_line(out->arena, gains));
    json_decref(gains);
    for (int i = 0; i < summary->cases.count; i++) {
        json_t *item = case_to_json(&summary->cases.items[i]);
        text_append(out, i ? "," : "");
        json_write_item(out, item, 2, OPEN_DEPTH);
        json_decref(item);
    }
    text_append(out, "\n  ]\n}\n");
}
