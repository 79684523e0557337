// The T4 results format, version 1.0.0, which Kernel Tuner and other tuners share.
#include "export/formats.h"
#include "results/fields.h"

#include <ctype.h>
#include <string.h>

enum { MAX_STEM = 200 };

static const char *invalidity(Status status) {
    switch (status) {
    case STATUS_OK:
        return "correct";
    case STATUS_PRUNED:
        return "constraints";
    case STATUS_COMPILE_ERROR:
    case STATUS_CRASH:
        return "compile";
    case STATUS_TIMEOUT:
        return "timeout";
    case STATUS_WRONG:
    case STATUS_DISPUTED:
        return "correctness";
    case STATUS_FAULT:
    case STATUS_UNKNOWN:
        break;
    }
    return "runtime";
}

// Results keep a candidate's time and not its samples, so `runtimes` has one entry.
static json_t *describe(const Run *run, const RunCandidate *candidate) {
    Status status = candidate->verdict.status;
    double milliseconds = candidate->time.time_us / 1000;
    json_t *runtimes = json_array(), *measurements = json_array();
    if (milliseconds > 0) {
        json_array_append_new(runtimes, json_real(milliseconds));
        json_array_append_new(measurements, json_pack("{s:s, s:f, s:s}", "name", "time", "value",
                                                      milliseconds, "unit", "ms"));
    }
    return json_pack("{s:O*, s:O*, s:{s:o}, s:s, s:i, s:[s], s:o}", "timestamp",
                     run_field(run, RUN_DATE), "configuration", candidate->config, "times",
                     "runtimes", runtimes, "invalidity", invalidity(status), "correctness",
                     status == STATUS_OK, "objectives", "time", "measurements", measurements);
}

// `uses` counts the files of each stem.
static const char *file_name(Arena *arena, const Run *run, HashMap *uses) {
    char *stem = arena_format(arena, "%.*s", MAX_STEM, run_name(arena, run));
    for (char *at = stem; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("=,-_", *at))
            *at = '_';
    Hash key = hash_string((Hash){0}, stem);
    int *count = hash_map_find(uses, key);
    if (!count)
        hash_map_put(arena, uses, key, count = ARENA_NEW(arena, int));
    return ++*count > 1 ? arena_format(arena, "%s.%d.t4.json", stem, *count)
                        : arena_format(arena, "%s.t4.json", stem);
}

bool t4_export(FormatExport *export, Error *error) {
    HashMap uses = {0};
    for (int i = 0; i < export->runs.count; i++) {
        const Run *run = export->runs.items[i];
        json_t *results = json_array();
        for (int k = 0; k < run->candidates.count; k++)
            json_array_append_new(results, describe(run, &run->candidates.items[k]));
        json_t *file =
            json_pack("{s:s, s:{s:s, s:O*, s:O*, s:O*, s:O*}, s:o}", "schema_version", "1.0.0",
                      "metadata", "timeunit", "milliseconds", "spec", run_field(run, RUN_SPEC),
                      "shape", run->shape, "device", run_field(run, RUN_DEVICE), "compiler",
                      run->compiler.stored, "results", results);
        format_add_json(export, file_name(export->arena, run, &uses), file, 2);
        json_decref(file);
    }
    return export->files.count || fail(error, ERROR_INPUT, "there is no run to export");
}
