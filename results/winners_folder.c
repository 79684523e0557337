#include "results/winners_folder.h"

#include "base/hash_map.h"
#include "results/results.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPEN_DEPTH = 3 }; // a line for each field of a run
// A winner that is timed again keeps its recorded time unless that is off by more than this.
static const double TIME_SLACK = 0.02;

// ---- Reading

// The folder may hold specs too, or anything else.
static bool holds_results(const char *path) {
    enum { MAX_BYTES = 1 << 30 };
    Arena arena = {0};
    Error ignored;
    const char *text = path_has_suffix(path, ".json") && *path_name(path) != '.'
                           ? file_read(&arena, path, MAX_BYTES, NULL, &ignored)
                           : NULL;
    bool found = text && strstr(text, "\"runs\"");
    arena_release(&arena);
    return found;
}

static bool read_files(Arena *arena, const char *folder, json_t *runs, Error *error) {
    PathList paths = {0};
    TRY(folder_create(folder, error) && folder_list(arena, folder, &paths, error));
    if (access(folder, W_OK) != 0)
        return fail(error, ERROR_INPUT, "cannot write to %s: %s", folder, strerror(errno));
    for (int i = 0; i < paths.count; i++) {
        if (!holds_results(paths.items[i]))
            continue;
        json_t *root = results_read(paths.items[i], error);
        TRY(root);
        json_array_extend(runs, json_object_get(root, "runs"));
        json_decref(root);
    }
    return true;
}

bool winners_folder_read(const char *folder, json_t *runs, Error *error) {
    Arena arena = {0};
    bool read = read_files(&arena, folder, runs, error);
    arena_release(&arena);
    if (!read)
        error->kind = ERROR_INPUT;
    return read || fail_within(error, "--out-dir");
}

// ---- What is kept of a run

// Copies the members that `names` lists, with a space after each.
static void copy_members(json_t *to, const json_t *from, const char *names) {
    for (size_t length; (length = strcspn(names, " ")); names += length + 1) {
        json_t *member = json_object_getn(from, names, length);
        if (member)
            json_object_setn(to, names, length, member);
    }
}

static void copy_part(json_t *to, const json_t *from, const char *name, const char *members) {
    json_t *part = json_object_get(from, name);
    json_object_set_new(to, name, json_is_object(part) ? json_object() : json_incref(part));
    copy_members(json_object_get(to, name), part, members);
}

// Readers look among the candidates for the winner's resources.
static json_t *list_winner(const json_t *run) {
    json_t *winner = json_object_get(run, "winner"), *candidate;
    if (!json_is_object(winner))
        return json_array();
    json_t *listed = json_object();
    copy_members(listed, winner, "config time_us ");
    json_object_set_new(listed, "status", json_string("ok"));
    size_t at;
    json_array_foreach (json_object_get(run, "candidates"), at, candidate)
        if (results_agree(candidate, winner, "config"))
            copy_members(listed, candidate, "registers spill_bytes shared_bytes threads ");
    return json_pack("[o]", listed);
}

static json_t *abridge(const json_t *run, const char *spec_path) {
    json_t *kept = json_object();
    copy_members(kept, run, "spec shape variant custom_shape ");
    copy_part(kept, run, "winner", "config time_us binary_hash ");
    copy_members(kept, run, "variants ");
    json_object_set_new(kept, "verdicts", results_tally(run));
    copy_members(kept, run, "fingerprint ");
    json_object_set_new(kept, "spec_path", json_lossy_string(spec_path));
    copy_members(kept, run, "kernel target ");
    copy_part(kept, run, "device", "name processors architecture driver_version bytes_per_second ");
    copy_members(kept, run, "compiler ");
    copy_part(kept, run, "reference", "kind ");
    copy_members(kept, run, "timing flops bytes tensor_bytes ");
    json_object_set_new(kept, "candidates", list_winner(run));
    return kept;
}

static void steady_time(json_t *run, const json_t *old) {
    json_t *winner = json_object_get(run, "winner");
    const json_t *before = json_object_get(old, "winner");
    double ratio = json_get_number(winner, "time_us") / json_get_number(before, "time_us");
    if (results_agree(winner, before, "config") && fabs(ratio - 1) <= TIME_SLACK) {
        copy_members(winner, before, "time_us ");
        copy_members(json_array_get(json_object_get(run, "candidates"), 0), before, "time_us ");
    }
}

// ---- One file

typedef struct {
    const char *folder;
    const json_t *runs; // of one device
    bool whole;
} Update;

// What an update covers.
typedef struct {
    HashMap runs;    // abridged, by identity
    HashMap paths;   // from the folder, by the path that was given
    HashMap specs;   // by name: those that were tuned at their own shapes
    HashMap folders; // that hold them
} Coverage;

static Hash key_of(const char *text) {
    return hash_string((Hash){0}, text);
}

static json_t *take_run(Arena *arena, const Update *update, const json_t *run, Coverage *coverage) {
    const char *given = json_get_string(run, "spec_path");
    char *path = hash_map_find(&coverage->paths, key_of(given));
    if (!path) {
        path = path_relative(arena, update->folder, given);
        hash_map_put(arena, &coverage->paths, key_of(given), path);
    }
    json_t *kept = abridge(run, path);
    hash_map_put(arena, &coverage->runs, results_identity(kept), kept);
    if (update->whole && !json_object_get(run, "custom_shape")) {
        hash_map_put(arena, &coverage->specs, key_of(json_get_string(run, "spec")), kept);
        hash_map_put(arena, &coverage->folders, key_of(path_folder(arena, path)), kept);
    }
    return kept;
}

// Its spec no longer lists its shape, or has gone from a folder whose other specs were tuned.
static bool is_obsolete(Arena *arena, const Update *update, const Coverage *coverage,
                        const json_t *run) {
    const char *path = json_get_string(run, "spec_path");
    if (hash_map_find(&coverage->specs, key_of(json_get_string(run, "spec"))))
        return !json_object_get(run, "custom_shape");
    return hash_map_find(&coverage->folders, key_of(path_folder(arena, path))) &&
           !file_exists(path_join(arena, update->folder, path));
}

typedef struct {
    const char *title;
    json_t *run;
} Sorted;

static int by_title(const void *left, const void *right) {
    return strverscmp(((const Sorted *)left)->title, ((const Sorted *)right)->title);
}

// Takes over `runs`.
static json_t *sort_runs(Arena *arena, json_t *runs) {
    size_t count = json_array_size(runs);
    Sorted *sorted = ARENA_ARRAY(arena, Sorted, count);
    for (size_t i = 0; i < count; i++) {
        json_t *run = json_array_get(runs, i);
        sorted[i] =
            (Sorted){arena_format(arena, "%s %s %s %s", json_get_string(run, "spec"),
                                  json_line(arena, json_object_get(run, "shape")),
                                  json_get_string(run, "variant"),
                                  json_get_string(json_object_get(run, "kernel"), "function")),
                     run};
    }
    qsort(sorted, count, sizeof *sorted, by_title);
    json_t *ordered = json_array();
    for (size_t i = 0; i < count; i++)
        if (!i || by_title(&sorted[i - 1], &sorted[i]) != 0)
            json_array_append(ordered, sorted[i].run);
    json_decref(runs);
    return ordered;
}

static json_t *edit_runs(Arena *arena, const json_t *old, const void *context) {
    const Update *update = context;
    Coverage coverage = {0};
    json_t *runs = json_array();
    for (size_t i = 0; i < json_array_size(update->runs); i++)
        json_array_append_new(runs,
                              take_run(arena, update, json_array_get(update->runs, i), &coverage));
    for (size_t i = 0; i < json_array_size(old); i++) {
        json_t *run = json_array_get(old, i);
        json_t *newer = hash_map_find(&coverage.runs, results_identity(run));
        if (newer)
            steady_time(newer, run);
        else if (!is_obsolete(arena, update, &coverage, run))
            json_array_append(runs, run);
    }
    return sort_runs(arena, runs);
}

// ---- The folder

// "NVIDIA_H100_80GB_HBM3.json"
static const char *file_name(Arena *arena, const char *device) {
    Text name = {.arena = arena};
    bool apart = false;
    for (const char *at = device; *at; at++) {
        bool plain = isalnum((unsigned char)*at) || *at == '-';
        if (plain)
            text_format(&name, "%s%c", apart && name.length ? "_" : "", *at);
        apart = !plain;
    }
    return arena_format(arena, "%s.json", name.length ? name.data : "device");
}

bool winners_folder_update(Arena *arena, const char *folder, const json_t *runs, bool whole,
                           PathList *written, Error *error) {
    json_t *by_device = json_object(), *own;
    const char *device;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *run = json_array_get(runs, i);
        device = json_get_string(json_object_get(run, "device"), "name");
        if (!json_object_get(by_device, device))
            json_object_set_new(by_device, device, json_array());
        json_array_append(json_object_get(by_device, device), run);
    }
    bool updated = folder_create(folder, error);
    json_object_foreach(by_device, device, own) {
        const char *path = path_join(arena, folder, file_name(arena, device));
        Update update = {folder, own, whole && json_object_size(by_device) == 1};
        updated = updated && results_edit(path, edit_runs, &update, OPEN_DEPTH, error);
        if (updated)
            LIST_PUSH(arena, written, path);
    }
    json_decref(by_device);
    return updated;
}
