#include "reports/runs.h"

#include "base/file.h"
#include "base/json.h"

#include <math.h>
#include <string.h>

enum { RESULTS_FORMAT_READ = 1 };
static const size_t largest_file = (size_t)4 << 30;

json_t *field(const json_t *object, const char *path) {
    size_t length = strcspn(path, ".");
    json_t *value = json_object_getn(object, path, length);
    return path[length] ? field(value, path + length + 1) : value;
}

const char *field_text(const json_t *object, const char *path) {
    return json_string_value(field(object, path));
}

double field_number(const json_t *object, const char *path) {
    return json_number_value(field(object, path));
}

const char *format_value(Arena *arena, const json_t *value) {
    if (json_is_string(value))
        return json_string_value(value);
    if (!value || json_is_null(value))
        return "None";
    if (json_is_boolean(value))
        return json_is_true(value) ? "True" : "False";
    return json_line(arena, value);
}

const char *format_settings(Arena *arena, json_t *object) {
    Text text = {.arena = arena};
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        text_format(&text, "%s%s=%s", text.length ? "," : "", name, format_value(arena, value));
    }
    return text_string(&text);
}

const char *format_time(Arena *arena, double time_us) {
    if (time_us <= 0)
        return "";
    if (time_us >= 1e4)
        return arena_format(arena, "%.*f ms", time_us < 1e5 ? 2 : 1, time_us / 1e3);
    return arena_format(arena, "%.*f µs", (time_us < 100) + (time_us < 1000), time_us);
}

const char *format_change(Arena *arena, double ratio) {
    if (ratio >= 10)
        return arena_format(arena, "×%.3g", ratio);
    return arena_format(arena, "%+.1f%%", round((ratio - 1) * 1000) / 10 + 0.0); // never -0.0
}

const char *format_commit(Arena *arena, const char *full) {
    if (!full)
        return "";
    int digits = (int)strspn(full, "0123456789abcdef");
    return digits > 8 ? arena_format(arena, "%.8s%s", full, full + digits) : full;
}

void format_json(json_t *document, int depth, Text *out) {
    json_write(out, document, depth);
    text_append(out, "\n");
    json_decref(document);
}

static bool expected(Error *error, const char *key, const char *what) {
    return fail(error, ERROR_INPUT, "%s: expected %s", key, what);
}

// Within these, no ratio of two times overflows.
static bool is_time(double time_us) {
    return time_us >= 1e-9 && time_us <= 1e15;
}

static bool check_timed(const json_t *entry, Error *error) {
    if (!json_is_object(field(entry, "config")))
        return expected(error, "config", "an object");
    const json_t *time = field(entry, "time_us");
    bool usable =
        json_is_number(time) && (json_number_value(time) == 0 || is_time(json_number_value(time)));
    if (time && !json_is_null(time) && !usable)
        return expected(error, "time_us", "a time in microseconds");
    return true;
}

static bool check_candidates(const json_t *candidates, Error *error) {
    if (candidates && !json_is_array(candidates))
        return expected(error, "candidates", "a list");
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        const json_t *candidate = json_array_get(candidates, i);
        if (!check_timed(candidate, error) ||
            (!field_text(candidate, "status") && !expected(error, "status", "a string")))
            return fail_within(error, "candidates[%zu]", i);
    }
    return true;
}

static bool read_winner(Arena *arena, Run *run, Error *error) {
    if (!check_timed(run->winner, error))
        return fail_within(error, "winner");
    json_t *config = field(run->winner, "config");
    run->config = format_settings(arena, config);
    run->time_us = field_number(run->winner, "time_us");
    for (size_t i = 0; i < json_array_size(run->candidates) && !run->winning_candidate; i++)
        if (json_equal(field(json_array_get(run->candidates, i), "config"), config))
            run->winning_candidate = json_array_get(run->candidates, i);
    const json_t *processes = field(run->json, "bench.processes");
    double *times = ARENA_ARRAY(arena, double, json_array_size(processes));
    for (size_t i = 0; i < json_array_size(processes); i++) {
        times[i] = field_number(json_array_get(processes, i), "time_us");
        if (!is_time(times[i]))
            return fail(error, ERROR_INPUT,
                        "bench.processes[%zu]: time_us: expected a time in microseconds", i);
    }
    run->process_us = times;
    run->process_count = (int)json_array_size(processes);
    return true;
}

static bool read_run(Arena *arena, json_t *json, Run *run, Error *error) {
    *run = (Run){.json = json,
                 .spec = field_text(json, "spec"),
                 .device = field_text(json, "device.name"),
                 .commit = field_text(json, "commit"),
                 .date = field_text(json, "date"),
                 .candidates = field(json, "candidates")};
    if (!run->spec)
        return expected(error, "spec", "a string");
    if (!json_is_object(field(json, "shape")))
        return expected(error, "shape", "an object");
    if (!run->device)
        return expected(error, "device.name", "a string");
    run->shape = format_settings(arena, field(json, "shape"));
    TRY(check_candidates(run->candidates, error));
    json_t *winner = field(json, "winner");
    if (!winner || json_is_null(winner))
        return true;
    run->winner = winner;
    return read_winner(arena, run, error);
}

bool runs_read(Arena *arena, json_t *document, Runs *runs, Error *error) {
    const json_t *list = field(document, "runs");
    if (!json_is_array(list))
        return expected(error, "runs", "a list, as `strop tune` and `strop bench` write");
    if (field_number(document, "format") != RESULTS_FORMAT_READ)
        return fail(error, ERROR_INPUT, "format: expected the number %d, found %s%s",
                    RESULTS_FORMAT_READ,
                    json_is_string(field(document, "format")) ? "the string " : "",
                    format_value(arena, field(document, "format")));
    for (size_t i = 0; i < json_array_size(list); i++) {
        Run run;
        if (!read_run(arena, json_array_get(list, i), &run, error))
            return fail_within(error, "runs[%zu]", i);
        LIST_PUSH(arena, runs, run);
    }
    return true;
}

json_t *runs_load(Arena *arena, const char *path, Runs *runs, Error *error) {
    json_t *document = json_read_relaxed(path, largest_file, error);
    if (document && !runs_read(arena, document, runs, error)) {
        fail_within(error, "%s", path);
        json_decref(document);
        return NULL;
    }
    return document;
}

// By its words rather than by parsing, so that damaged results are reported as such.
bool runs_are_in(const char *path) {
    Arena scratch = {0};
    Error ignored;
    const char *text = file_read(&scratch, path, largest_file, NULL, &ignored);
    bool found = text && strstr(text, "\"runs\"") && strstr(text, "\"format\"");
    arena_release(&scratch);
    return found;
}

bool run_same_case(const Run *left, const Run *right) {
    return strcmp(left->spec, right->spec) == 0 &&
           json_equal(field(left->json, "shape"), field(right->json, "shape")) &&
           strcmp(json_get_string(left->json, "variant"),
                  json_get_string(right->json, "variant")) == 0;
}

const char *run_title(Arena *arena, const Run *run) {
    const char *variant = field_text(run->json, "variant");
    return arena_format(arena, "%s%s%s%s", run->spec, *run->shape ? " " : "", run->shape,
                        variant ? arena_format(arena, " (%s)", format_commit(arena, variant)) : "");
}
