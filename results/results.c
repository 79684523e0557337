#include "results/results.h"

#include "base/file.h"
#include "base/hash_map.h"
#include "spec/spec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_RESULTS_BYTES = 1 << 30, OPEN_DEPTH = 4 }; // a candidate to a line

json_t *results_read(const char *path, Error *error) {
    json_t *root = json_read_relaxed(path, MAX_RESULTS_BYTES, error);
    if (!root)
        return NULL;
    long long format = json_get_integer(root, "format");
    if (format > RESULTS_FORMAT)
        fail(error, ERROR_INPUT,
             "%s: results of format %lld, but this strop reads format %d; upgrade strop", path,
             format, RESULTS_FORMAT);
    else if (format < 1 || !json_is_array(json_object_get(root, "runs")))
        fail(error, ERROR_INPUT, "%s: expected a results file, with `format` and `runs`", path);
    else
        return root;
    json_decref(root);
    return NULL;
}

bool results_is_kept(const char *path) {
    struct stat status;
    return stat(path, &status) != 0 || S_ISREG(status.st_mode);
}

static json_t *read_if_present(const char *path, Error *error) {
    FileStamp stamp;
    if (!results_is_kept(path) || !file_stamp(path, &stamp) || stamp.bytes == 0)
        return json_pack("{s:i, s:[]}", "format", RESULTS_FORMAT, "runs");
    json_t *root = results_read(path, error);
    if (!root)
        fail_within(error, "--out names a file that strop will not overwrite");
    return root;
}

json_t *results_prepare(const char *path, Error *error) {
    Arena arena = {0};
    const char *folder = path_folder(&arena, path);
    bool writable = folder_create(folder, error);
    if (writable && (!*path || folder_exists(path)))
        writable = fail(error, ERROR_INPUT, "expected a file, found the folder '%s'", path);
    if (writable && access(file_exists(path) ? path : folder, W_OK) != 0)
        writable = fail(error, ERROR_INPUT, "cannot write %s: %s", path, strerror(errno));
    arena_release(&arena);
    if (writable)
        return read_if_present(path, error);
    error->kind = ERROR_INPUT;
    fail_within(error, "--out");
    return NULL;
}

Hash results_hash(const json_t *value) {
    char *sorted = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    Hash hash = hash_string((Hash){0}, sorted ? sorted : "");
    free(sorted);
    return hash;
}

Hash results_identity(const json_t *run) {
    json_t *parts = json_pack("[s, s, O?, s, s, s]", json_get_string(run, "spec"),
                              json_get_string(json_object_get(run, "kernel"), "function"),
                              json_object_get(run, "shape"), json_get_string(run, "variant"),
                              json_get_string(run, "target"),
                              json_get_string(json_object_get(run, "device"), "name"));
    Hash identity = results_hash(parts);
    json_decref(parts);
    return identity;
}

bool results_agree(const json_t *left, const json_t *right, const char *key) {
    const json_t *first = json_object_get(left, key), *second = json_object_get(right, key);
    return first == second || json_equal(first, second);
}

const char *results_literals(Arena *arena, const json_t *object) {
    Arguments literals = {0};
    Error ignored;
    return literals_from_json(arena, object, &literals, &ignored) ? literals_format(arena, literals)
                                                                  : "";
}

const char *results_title(Arena *arena, const json_t *run) {
    const char *shape = results_literals(arena, json_object_get(run, "shape"));
    return arena_format(arena, "%s%s%s", json_get_string(run, "spec"), *shape ? " " : "", shape);
}

bool results_edit(const char *path, ResultsEditor *edit, const void *context, int open_depth,
                  Error *error) {
    Arena arena = {0};
    // The file itself is replaced, so the lock is on its folder. Not every file system has locks.
    int lock = open(path_folder(&arena, path_absolute(&arena, path)), O_RDONLY | O_CLOEXEC);
    while (lock >= 0 && flock(lock, LOCK_EX) != 0 && errno == EINTR)
        continue;
    json_t *root = read_if_present(path, error);
    bool written = false;
    if (root) {
        json_object_set_new(root, "runs", edit(&arena, json_object_get(root, "runs"), context));
        Text text = {.arena = &arena};
        json_write(&text, root, open_depth);
        text_append(&text, "\n");
        written = file_write_durably(path, text.data, text.length, error);
    }
    if (lock >= 0)
        close(lock);
    json_decref(root);
    arena_release(&arena);
    return written;
}

// A run that was kept from a winners file lists only its winner, so the run that it was made from
// stays.
static bool abridges(const json_t *run, const json_t *old) {
    const json_t *winner = json_object_get(run, "winner"), *before = json_object_get(old, "winner");
    return json_object_get(run, "unchanged") && results_agree(run, old, "fingerprint") &&
           results_agree(run, old, "shard") && results_agree(winner, before, "config") &&
           results_agree(winner, before, "binary_hash");
}

// The new runs take the places of those that they replace, in their own order: an interrupted tune
// saves its cases as they finish, and the file must still end up in the order of the specs.
static json_t *merge_runs(Arena *arena, const json_t *old, const void *runs) {
    HashMap places = {0};
    LIST(json_t **) incoming = {0};
    for (size_t i = 0; i < json_array_size(runs); i++) {
        Hash identity = results_identity(json_array_get(runs, i));
        json_t **place = hash_map_find(&places, identity);
        if (!place) {
            LIST_PUSH(arena, &incoming, place = ARENA_NEW(arena, json_t *));
            hash_map_put(arena, &places, identity, (void *)place);
        }
        *place = json_array_get(runs, i);
    }
    for (size_t i = 0; i < json_array_size(old); i++) {
        json_t **place = hash_map_find(&places, results_identity(json_array_get(old, i)));
        if (place && abridges(*place, json_array_get(old, i)))
            *place = json_array_get(old, i);
    }
    json_t *merged = json_array();
    int next = 0;
    for (size_t i = 0; i < json_array_size(old); i++) {
        if (!hash_map_find(&places, results_identity(json_array_get(old, i))))
            json_array_append(merged, json_array_get(old, i));
        else if (next < incoming.count)
            json_array_append(merged, *incoming.items[next++]);
    }
    while (next < incoming.count)
        json_array_append(merged, *incoming.items[next++]);
    return merged;
}

bool results_merge(const char *path, const json_t *runs, Error *error) {
    return results_edit(path, merge_runs, runs, OPEN_DEPTH, error);
}

json_t *results_tally(const json_t *run) {
    static const char *const statuses[] = {"ok",      "pruned", "compile_error", "crash",
                                           "timeout", "fault",  "wrong",         "disputed"};
    const json_t *candidates = json_object_get(run, "candidates");
    if (json_is_object(json_object_get(run, "verdicts")))
        return json_copy(json_object_get(run, "verdicts"));
    json_t *tally = json_object();
    for (int i = 0; i < COUNT_OF(statuses); i++) {
        int count = 0;
        for (size_t j = 0; j < json_array_size(candidates); j++)
            count += !strcmp(json_get_string(json_array_get(candidates, j), "status"), statuses[i]);
        if (count || i == 0)
            json_object_set_new(tally, statuses[i], json_integer(count));
    }
    return tally;
}
