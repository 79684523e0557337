// The T4 results format, version 1.0.0, which Kernel Tuner and other tuners share.
#include "export/formats.h"
#include "results/results.h"

#include <ctype.h>
#include <string.h>

enum { MAX_STEM = 200 };

// Each status, and its `invalidity`.
static const char *const verdicts[][2] = {
    {"ok", "correct"},        {"pruned", "constraints"},   {"compile_error", "compile"},
    {"crash", "compile"},     {"timeout", "timeout"},      {"fault", "runtime"},
    {"wrong", "correctness"}, {"disputed", "correctness"},
};

static const char *invalidity(const json_t *candidate) {
    for (int i = 0; i < COUNT_OF(verdicts); i++)
        if (strcmp(json_get_string(candidate, "status"), verdicts[i][0]) == 0)
            return verdicts[i][1];
    return "runtime";
}

// Results keep a candidate's time and not its samples, so `runtimes` has one entry.
static json_t *describe(const json_t *run, const json_t *candidate) {
    const char *verdict = invalidity(candidate);
    double milliseconds = json_get_number(candidate, "time_us") / 1000;
    json_t *runtimes = json_array(), *measurements = json_array();
    if (milliseconds > 0) {
        json_array_append_new(runtimes, json_real(milliseconds));
        json_array_append_new(measurements, json_pack("{s:s, s:f, s:s}", "name", "time", "value",
                                                      milliseconds, "unit", "ms"));
    }
    return json_pack("{s:O*, s:O*, s:{s:o}, s:s, s:i, s:[s], s:o}", "timestamp",
                     json_object_get(run, "date"), "configuration",
                     json_object_get(candidate, "config"), "times", "runtimes", runtimes,
                     "invalidity", verdict, "correctness", strcmp(verdict, "correct") == 0,
                     "objectives", "time", "measurements", measurements);
}

static const char *file_name(const FormatExport *export, const json_t *run) {
    Arena *arena = export->arena;
    char *stem = arena_format(arena, "%.*s", MAX_STEM, results_title(arena, run));
    for (char *at = stem; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("=,-_", *at))
            *at = '_';
    int earlier = 0;
    const char *prefix = arena_format(arena, "%s.", stem);
    for (int i = 0; i < export->files.count; i++)
        earlier += strncmp(export->files.items[i].name, prefix, strlen(prefix)) == 0;
    return earlier ? arena_format(arena, "%s%d.t4.json", prefix, earlier + 1)
                   : arena_format(arena, "%st4.json", prefix);
}

bool t4_export(FormatExport *export, Error *error) {
    for (size_t i = 0; i < json_array_size(export->runs); i++) {
        const json_t *run = json_array_get(export->runs, i);
        const json_t *candidates = json_object_get(run, "candidates");
        json_t *results = json_array();
        for (size_t k = 0; k < json_array_size(candidates); k++)
            json_array_append_new(results, describe(run, json_array_get(candidates, k)));
        json_t *file = json_pack(
            "{s:s, s:{s:s, s:O*, s:O*, s:O*, s:O*}, s:o}", "schema_version", "1.0.0", "metadata",
            "timeunit", "milliseconds", "spec", json_object_get(run, "spec"), "shape",
            json_object_get(run, "shape"), "device", json_object_get(run, "device"), "compiler",
            json_object_get(run, "compiler"), "results", results);
        format_add_json(export, file_name(export, run), file, 2);
        json_decref(file);
    }
    return export->files.count || fail(error, ERROR_INPUT, "there is no run to export");
}
