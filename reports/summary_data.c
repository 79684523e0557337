// The forms of a report that programs read: CSV and JSON.
#include "reports/summary.h"
#include "reports/table.h"

enum { REPORT_FORMAT = 1 };

static const char *number_at(Arena *arena, const json_t *object, const char *key) {
    const json_t *value = field(object, key);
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
        {"reason", COLUMN_TEXT}};
    Arena *arena = out->arena;
    Table table = TABLE(arena, columns);
    for (int index = 0; index < summary->runs.count; index++) {
        const Run *run = &summary->runs.items[index];
        size_t listed = json_array_size(run->candidates);
        // A file of winners alone lists no candidates.
        for (size_t i = 0; i < listed + (run->winner && !run->winning_candidate); i++) {
            const json_t *entry = i < listed ? json_array_get(run->candidates, i) : run->winner;
            TABLE_ROW(&table, run->spec, run->shape, run->device, run->commit, run->date,
                      format_settings(arena, field(entry, "config")),
                      i < listed ? field_text(entry, "status") : "ok",
                      i == listed || entry == run->winning_candidate ? "1" : "0",
                      number_at(arena, entry, "time_us"), number_at(arena, entry, "low_us"),
                      number_at(arena, entry, "high_us"), number_at(arena, entry, "registers"),
                      number_at(arena, entry, "spill_bytes"),
                      number_at(arena, entry, "shared_bytes"), field_text(entry, "reason"));
        }
    }
    table_write_csv(&table, out);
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
        json_array_append_new(rejections,
                              json_pack("{s:s, s:s, s:i, s:O}", "status", rejection->status,
                                        "cause", rejection->cause, "count", rejection->count,
                                        "example", rejection->example));
    }
    return rejections;
}

static json_t *history_to_json(const CaseSummary *item) {
    json_t *history = json_array();
    for (int i = 0; i < item->history.count; i++) {
        const Run *run = item->history.items[i];
        json_array_append_new(history, json_pack("{s:s?, s:s?, s:f}", "commit", run->commit, "date",
                                                 run->date, "time_us", run->time_us));
    }
    for (int i = 0; i < item->steps.count; i++)
        json_object_set_new(json_array_get(history, (size_t)item->steps.items[i].index), "step",
                            json_real(item->steps.items[i].ratio));
    return history;
}

static json_t *rate_to_json(double rate) {
    return rate > 0 ? json_real(rate) : NULL;
}

void summary_write_json(const Summary *summary, Text *out) {
    json_t *cases = json_array();
    for (int i = 0; i < summary->cases.count; i++) {
        const CaseSummary *item = &summary->cases.items[i];
        const Run *run = item->latest;
        json_array_append_new(
            cases,
            json_pack("{s:s, s:O, s:s, s:O?, s:o*, s:o*, s:O*, s:o, s:o, s:o}", "spec", run->spec,
                      "shape", field(run->json, "shape"), "device", run->device, "winner",
                      run->winner, "flops_per_second", rate_to_json(item->flops_per_second),
                      "bytes_per_second", rate_to_json(item->bytes_per_second), "counters",
                      field(run->json, "bench.counters"), "effects", effects_to_json(item),
                      "rejections", rejections_to_json(item), "history", history_to_json(item)));
    }
    format_json(json_pack("{s:i, s:o}", "format", REPORT_FORMAT, "cases", cases), 4, out);
}
