#include "results/winners_folder.h"

#include "base/decode.h"
#include "results/replace.h"
#include "results/results.h"
#include "results/spec_names.h"
#include "results/stored.h"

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
                           ? decode_file(&arena, path, MAX_BYTES, &ignored)
                           : NULL;
    bool found = text && strstr(text, "\"runs\"");
    arena_release(&arena);
    return found;
}

static bool read_files(RunStore *store, const char *folder, Runs *runs, Error *error) {
    PathList paths = {0};
    TRY(folder_create(folder, error) && folder_list(&store->arena, folder, &paths, error));
    if (access(folder, W_OK) != 0)
        return fail(error, ERROR_INPUT, "cannot write to %s: %s", folder, strerror(errno));
    for (int i = 0; i < paths.count; i++)
        TRY(!holds_results(paths.items[i]) || results_read(store, paths.items[i], runs, error));
    return true;
}

bool winners_folder_read(RunStore *store, const char *folder, Runs *runs, Error *error) {
    if (read_files(store, folder, runs, error))
        return true;
    error->kind = ERROR_INPUT;
    return fail_within(error, "--out-dir");
}

// ---- What is kept of a run

static void copy_part(json_t *to, const json_t *from, const char *name, const char *members) {
    json_t *part = json_object_get(from, name);
    json_object_set_new(to, name, json_is_object(part) ? json_object() : json_incref(part));
    stored_copy_members(json_object_get(to, name), part, members);
}

// Readers look among the candidates for the winner's resources.
static json_t *list_winner(const Run *run) {
    if (!run->winner)
        return json_array();
    json_t *listed = json_object();
    stored_copy_members(listed, run->winner->stored, "config time_us ");
    json_object_set_new(listed, "status", json_string(run->winner->status_name));
    if (run->listed_winner)
        stored_copy_members(listed, run->listed_winner->stored,
                            "registers spill_bytes shared_bytes threads ");
    return json_pack("[o]", listed);
}

static json_t *count_verdicts(Arena *arena, const Run *run) {
    json_t *counts = json_object();
    StatusCounts tally = run_tally(arena, run);
    for (int i = 0; i < tally.count; i++)
        json_object_set_new(counts, tally.items[i].status_name, json_integer(tally.items[i].count));
    return counts;
}

static Run *abridge(RunStore *store, const Run *whole, const char *spec_path) {
    const json_t *run = whole->stored;
    json_t *kept = json_object();
    stored_copy_members(kept, run, "spec shape variant custom_shape narrowed ");
    copy_part(kept, run, "winner", "config time_us binary_hash ");
    stored_copy_members(kept, run, "default program variants ");
    if (whole->fallback)
        copy_part(kept, run, "fallback", "config binary_hash ");
    json_object_set_new(kept, "verdicts", count_verdicts(&store->arena, whole));
    stored_copy_members(kept, run, "fingerprint ");
    json_object_set_new(kept, "spec_path", json_lossy_string(spec_path));
    stored_copy_members(kept, run, "kernel target ");
    copy_part(kept, run, "device", "name processors architecture driver_version bytes_per_second ");
    stored_copy_members(kept, run, "compiler ");
    copy_part(kept, run, "reference", "kind resolution ");
    stored_copy_members(kept, run, "timing flops bytes tensor_bytes ");
    json_object_set_new(kept, "candidates", list_winner(whole));
    Run *abridged = run_read(store, kept);
    json_decref(kept);
    return abridged;
}

static void keep_earlier_time(Run *run, const Run *old) {
    if (!json_equal(run_winning_config(run), run_winning_config(old)) ||
        !runs_timed_alike(run, old))
        return;
    if (fabs(run_time_us(run) / run_time_us(old) - 1) <= TIME_SLACK) {
        stored_copy_members(run->winner->stored, old->winner->stored, "time_us ");
        stored_copy_members(run->listed_winner->stored, old->winner->stored, "time_us ");
        if (run->by_default && old->by_default && strcmp(run->fingerprint, old->fingerprint) == 0)
            stored_copy_members(run->stored, old->stored, "default ");
        run_refresh(run);
    }
}

// ---- One file

typedef struct {
    const char *folder;
    Runs runs; // of one device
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

static Run *take_run(RunStore *store, const Update *update, const Run *run, Coverage *coverage) {
    Arena *arena = &store->arena;
    const char *given = run->spec_file ? run->spec_file : run->spec_path;
    char *path = hash_map_find(&coverage->paths, key_of(given));
    if (!path) {
        path = path_relative(arena, update->folder, given);
        hash_map_put(arena, &coverage->paths, key_of(given), path);
    }
    Run *kept = abridge(store, run, path);
    hash_map_put(arena, &coverage->runs, kept->keys[MATCH_IDENTITY], kept);
    if (update->whole && !run->custom_shape && !run->narrowed && run->winner) {
        hash_map_put(arena, &coverage->specs, run->keys[MATCH_SPEC], kept);
        hash_map_put(arena, &coverage->folders, key_of(path_folder(arena, path)), kept);
    }
    return kept;
}

// Its spec no longer lists its shape, or has gone from a folder whose other specs were tuned.
static bool is_obsolete(Arena *arena, const Update *update, const Coverage *coverage,
                        const Run *run) {
    const char *path = run->spec_path;
    if (hash_map_find(&coverage->specs, run->keys[MATCH_SPEC]))
        return !run->custom_shape;
    return hash_map_find(&coverage->folders, key_of(path_folder(arena, path))) &&
           !file_exists(path_join(arena, update->folder, path));
}

typedef struct {
    const char *key;
    Run *run;
} Sorted;

static int by_key(const void *left, const void *right) {
    return strverscmp(((const Sorted *)left)->key, ((const Sorted *)right)->key);
}

// Of runs that sort alike, only the first stays.
static Runs sort_runs(Arena *arena, Runs runs) {
    Sorted *sorted = ARENA_ARRAY(arena, Sorted, runs.count);
    for (int i = 0; i < runs.count; i++) {
        Run *run = runs.items[i];
        sorted[i] = (Sorted){arena_format(arena, "%s %s %s %s %s %s", run->spec,
                                          json_line(arena, run->shape), run->own_arguments,
                                          run->kernel.function, run->target, run->device.name),
                             run};
    }
    qsort(sorted, (size_t)runs.count, sizeof *sorted, by_key);
    Runs ordered = {0};
    for (int i = 0; i < runs.count; i++)
        if (!i || by_key(&sorted[i - 1], &sorted[i]) != 0)
            LIST_PUSH(arena, &ordered, sorted[i].run);
    return ordered;
}

static Runs edit_runs(RunStore *store, Runs old, const void *context) {
    const Update *update = context;
    Arena *arena = &store->arena;
    Coverage coverage = {0};
    Runs runs = {0};
    SpecNames names = {.arena = arena};
    spec_names_settle(&names, old);
    spec_names_settle(&names, update->runs);
    RunIndex recorded = run_index_make(arena, old, MATCH_IDENTITY);
    for (int i = 0; i < update->runs.count; i++) {
        Run *newer = update->runs.items[i], *earlier = run_index_last(&recorded, newer);
        Run *kept = take_run(store, update, newer, &coverage);
        if (earlier && !run_replaces(newer, earlier, true))
            kept = earlier;
        else if (earlier)
            keep_earlier_time(kept, earlier);
        LIST_PUSH(arena, &runs, kept);
    }
    for (int i = 0; i < old.count; i++)
        if (!hash_map_find(&coverage.runs, old.items[i]->keys[MATCH_IDENTITY]) &&
            !is_obsolete(arena, update, &coverage, old.items[i]))
            LIST_PUSH(arena, &runs, old.items[i]);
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

bool winners_folder_update(Arena *arena, const char *folder, Runs runs, bool whole,
                           PathList *written, Error *error) {
    HashMap by_device = {0};
    LIST(Runs *) groups = {0};
    for (int i = 0; i < runs.count; i++) {
        Hash device = key_of(runs.items[i]->device.name);
        Runs *group = hash_map_find(&by_device, device);
        if (!group) {
            LIST_PUSH(arena, &groups, group = ARENA_NEW(arena, Runs));
            hash_map_put(arena, &by_device, device, group);
        }
        LIST_PUSH(arena, group, runs.items[i]);
    }
    TRY(folder_create(folder, error));
    for (int i = 0; i < groups.count; i++) {
        Update update = {folder, *groups.items[i], whole && groups.count == 1};
        const char *path =
            path_join(arena, folder, file_name(arena, update.runs.items[0]->device.name));
        TRY(results_edit(path, edit_runs, &update, OPEN_DEPTH, error));
        LIST_PUSH(arena, written, path);
    }
    return true;
}
