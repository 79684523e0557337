#include "reports/program.h"

#include "base/file.h"
#include "base/text.h"
#include "results/resolution.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TALLY_BYTES = 64 << 20, MAX_NAME_WIDTH = 60, KEPT_NAME_END = 20 };

static bool is_same_outcome(const json_t *left, const json_t *right) {
    static const char *const keys[] = {"name", "source_hash", "compiler", "verified", "reason"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        TRY(json_equal(json_object_get(left, keys[i]), json_object_get(right, keys[i])));
    return true;
}

static void add_members(json_t *sums, json_t *more) {
    for (void *at = json_object_iter(more); at; at = json_object_iter_next(more, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        json_object_set_new(
            sums, key,
            json_is_integer(value)
                ? json_integer(json_get_integer(sums, key) + json_integer_value(value))
                : json_real(json_get_number(sums, key) + json_number_value(value)));
    }
}

static void add_new_items(json_t *list, const json_t *more) {
    for (size_t i = 0; i < json_array_size(more); i++) {
        size_t at = 0;
        while (at < json_array_size(list) &&
               !json_equal(json_array_get(list, at), json_array_get(more, i)))
            at++;
        if (at == json_array_size(list))
            json_array_append(list, json_array_get(more, i));
    }
}

static void merge(json_t *known, json_t *entry) {
    json_t *amounts = json_pack("{s:O, s:O}", "launches", json_object_get(entry, "launches"),
                                "wait_s", json_object_get(entry, "wait_s"));
    add_members(known, amounts);
    json_decref(amounts);
    add_members(json_object_get(known, "stages_s"), json_object_get(entry, "stages_s"));
    add_members(json_object_get(known, "specs"), json_object_get(entry, "specs"));
    add_new_items(json_object_get(known, "notes"), json_object_get(entry, "notes"));
    add_new_items(json_object_get(known, "faults"), json_object_get(entry, "faults"));
    if (json_get_number(entry, "resolution") > json_get_number(known, "resolution"))
        json_object_set(known, "resolution", json_object_get(entry, "resolution"));
    if (json_get_number(entry, "time_us") > 0)
        json_object_set(known, "time_us", json_object_get(entry, "time_us"));
}

static void join(json_t *kernels, json_t *entry) {
    size_t at = 0;
    while (at < json_array_size(kernels) && !is_same_outcome(json_array_get(kernels, at), entry))
        at++;
    if (at < json_array_size(kernels))
        merge(json_array_get(kernels, at), entry);
    else
        json_array_append(kernels, entry);
}

json_t *program_tallies_read(Arena *arena, const char *folder, Error *error) {
    PathList files = {0};
    json_t *kernels = folder_list(arena, folder, &files, error) ? json_array() : NULL;
    for (int i = 0; kernels && i < files.count; i++) {
        if (!path_has_suffix(files.items[i], ".json"))
            continue;
        json_t *tally = json_read_relaxed(files.items[i], MAX_TALLY_BYTES, error);
        for (size_t k = 0; k < json_array_size(tally); k++)
            join(kernels, json_array_get(tally, k));
        if (!tally) {
            json_decref(kernels);
            kernels = NULL;
        }
        json_decref(tally);
    }
    return kernels;
}

int64_t program_launches_of(const json_t *kernels, const char *spec) {
    int64_t launches = 0;
    for (size_t i = 0; i < json_array_size(kernels); i++)
        launches += json_get_integer(json_object_get(json_array_get(kernels, i), "specs"), spec);
    return launches;
}

double program_gpu_time_us(Arena *arena, const char *folder) {
    PathList files = {0};
    Error ignored;
    double total_us = 0;
    if (!folder_list(arena, folder, &files, &ignored))
        return 0;
    for (int i = 0; i < files.count; i++) {
        const char *text = path_has_suffix(files.items[i], ".gpu")
                               ? file_read(arena, files.items[i], 100, NULL, &ignored)
                               : NULL;
        total_us += text ? strtod(text, NULL) : 0;
    }
    return total_us;
}

int program_fault_count(const json_t *kernels) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(kernels); i++)
        count += json_array_size(json_object_get(json_array_get(kernels, i), "faults"));
    return (int)count;
}

static bool is_verified(const json_t *kernel) {
    return json_is_true(json_object_get(kernel, "verified"));
}

bool program_all_verified(const json_t *kernels) {
    for (size_t i = 0; i < json_array_size(kernels); i++)
        TRY(is_verified(json_array_get(kernels, i)));
    return true;
}

static void write_figure(const json_t *kernel, const char *key, const char *unit, Text *out) {
    const json_t *value = json_object_get(kernel, key);
    double number = json_number_value(value);
    const char *figure = number < 100 ? arena_format(out->arena, "%.3g%s", number, unit)
                                      : arena_format(out->arena, "%.0f%s", number, unit);
    text_format(out, "  %10s", json_is_number(value) ? figure : "-");
}

// Inductor's long names differ at their ends.
static const char *short_name(Arena *arena, const json_t *kernel) {
    const char *name = json_get_string(kernel, "name");
    size_t length = strlen(name);
    if (length <= MAX_NAME_WIDTH)
        return name;
    int kept = MAX_NAME_WIDTH - KEPT_NAME_END - (int)strlen("...");
    const char *end = name + length - KEPT_NAME_END;
    while (continues_character(name[kept]))
        kept--;
    while (continues_character(*end))
        end++;
    return arena_format(arena, "%.*s...%s", kept, name, end);
}

static void write_row(const json_t *kernel, int width, Text *out) {
    const json_t *faults = json_object_get(kernel, "faults");
    const char *reason = json_get_string(kernel, "reason");
    const char *verified = json_array_size(faults) ? "FAULT" : is_verified(kernel) ? "yes" : "no";
    text_format(out, "%-*s  %8lld  %-8s  %-8s", width, short_name(out->arena, kernel),
                (long long)json_get_integer(kernel, "launches"),
                json_get_string(kernel, "compiler"), verified);
    const json_t *resolution = json_object_get(kernel, "resolution");
    text_format(out, "  %13s",
                json_is_number(resolution)
                    ? resolution_format(out->arena, json_number_value(resolution))
                    : "-");
    write_figure(kernel, "time_us", " us", out);
    write_figure(kernel, "wait_s", " s", out);
    text_format(out, "\n");
    if (*reason)
        text_format(out, "    %s\n", reason);
    for (size_t i = 0; i < json_array_size(faults); i++)
        text_format(out, "    %s\n", json_string_value(json_array_get(faults, i)));
}

static const char *without_digits(Arena *arena, const char *text) {
    Text rest = {.arena = arena};
    for (; *text; text++)
        if (!isdigit((unsigned char)*text))
            text_format(&rest, "%c", *text);
    return text_string(&rest);
}

// Each note once, for the first kernel that has it. Those that differ in their figures are alike.
static void write_notes(const json_t *kernels, Text *out) {
    json_t *groups = json_object();
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i),
                     *notes = json_object_get(kernel, "notes");
        for (size_t k = 0; k < json_array_size(notes); k++) {
            const char *note = json_string_value(json_array_get(notes, k));
            const char *key = without_digits(out->arena, note);
            if (!json_object_get(groups, key))
                json_object_set_new(groups, key,
                                    json_pack("{s:s, s:s, s:{}}", "name",
                                              short_name(out->arena, kernel), "note", note,
                                              "rows"));
            json_object_set_new(json_object_get(json_object_get(groups, key), "rows"),
                                arena_format(out->arena, "%zu", i), json_true());
        }
    }
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *group = json_object_iter_value(at);
        size_t others = json_object_size(json_object_get(group, "rows")) - 1;
        text_format(out, "note: %s", json_get_string(group, "name"));
        if (others)
            text_format(out, ", and likewise %zu more", others);
        text_format(out, ": %s\n", json_get_string(group, "note"));
    }
    json_decref(groups);
}

static void write_totals(const json_t *kernels, Text *out) {
    size_t on_strop = 0, verified = 0;
    double waited = 0;
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        on_strop += strcmp(json_get_string(kernel, "compiler"), "strop") == 0;
        verified += is_verified(kernel);
        waited += json_get_number(kernel, "wait_s");
    }
    text_format(out, "total: %zu of %zu compiled by strop, %zu verified, %.1f s waited\n", on_strop,
                json_array_size(kernels), verified, waited);
}

void program_write_table(const json_t *kernels, Text *out) {
    size_t width = strlen("kernel");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        size_t length = strlen(json_get_string(json_array_get(kernels, i), "name"));
        width = length > width ? length : width;
    }
    width = width < MAX_NAME_WIDTH ? width : MAX_NAME_WIDTH;
    text_format(out, "%-*s  launches  compiler  verified     resolution  %10s  %10s\n", (int)width,
                "kernel", "time", "waited");
    for (size_t i = 0; i < json_array_size(kernels); i++)
        write_row(json_array_get(kernels, i), (int)width, out);
    write_notes(kernels, out);
    write_totals(kernels, out);
}

void program_write_summary(const json_t *kernels, Text *out) {
    json_t *summary = json_pack("{s:O}", "kernels", kernels);
    json_write(out, summary, 2);
    text_format(out, "\n");
    json_decref(summary);
}
