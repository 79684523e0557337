#include "results/results.h"

#include "base/decode.h"
#include "base/file.h"
#include "results/lock.h"
#include "results/record.h"
#include "results/replace.h"
#include "results/spec_names.h"
#include "results/stored.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_RESULTS_BYTES = 1 << 30 };

static const size_t MAX_CHECKED_BYTES = (size_t)4 << 30; // reports take long histories

// The caller owns the result.
static json_t *read_document(const char *path, Error *error) {
    json_t *root = json_read_sharing(path, MAX_RESULTS_BYTES, error);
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

static void read_runs(RunStore *store, const json_t *document, Runs *runs) {
    const json_t *list = json_object_get(document, "runs");
    for (size_t i = 0; i < json_array_size(list); i++)
        LIST_PUSH(&store->arena, runs, run_read(store, json_array_get(list, i)));
}

// A winners file's paths start from its folder. Another's `spec_path` is as it was typed, in a
// folder that is not known, so `spec_file` gives it again from the file's own.
static const char *find_spec_file(Arena *arena, const char *folder, const Run *run) {
    const char *own = json_get_string(run->stored, "spec_file");
    const char *beside = path_join(arena, folder, run->spec_path);
    const char *places[] = {*own ? path_join(arena, folder, own) : run->spec_path, beside};
    if (!*own && json_object_get(run->stored, "verdicts"))
        places[0] = beside;
    for (int i = 0; *run->spec_path && i < (*own ? 1 : COUNT_OF(places)); i++)
        if (file_exists(places[i]))
            return path_absolute(arena, places[i]);
    return NULL;
}

// Of the runs from `first` on, which were read from `path`.
static void locate_specs(RunStore *store, const char *path, Runs runs, int first) {
    Arena *arena = &store->arena;
    const char *folder = path_folder(arena, path_absolute(arena, path));
    HashMap located = {0};
    for (int i = first; i < runs.count; i++) {
        Run *run = runs.items[i];
        Hash key = hash_string(hash_string((Hash){0}, run->spec_path),
                               json_get_string(run->stored, "spec_file"));
        const Run *like = hash_map_find(&located, key);
        run->spec_file = like ? like->spec_file : find_spec_file(arena, folder, run);
        run->from_file = true;
        hash_map_put(arena, &located, key, run);
    }
}

// Takes over `document`, and fails if it is NULL.
static bool take_runs(RunStore *store, const char *path, json_t *document, Runs *runs) {
    TRY(document);
    int first = runs->count;
    read_runs(store, document, runs);
    locate_specs(store, path, *runs, first);
    json_decref(document);
    return true;
}

bool results_read(RunStore *store, const char *path, Runs *runs, Error *error) {
    return take_runs(store, path, read_document(path, error), runs);
}

bool results_parse_checked(RunStore *store, const json_t *document, Runs *runs, Error *error) {
    if (!json_is_array(json_object_get(document, "runs")))
        return fail(error, ERROR_INPUT,
                    "runs: expected a list, as `strop tune` and `strop bench` write");
    const json_t *format = json_object_get(document, "format");
    const char *text = json_string_value(format);
    if (json_number_value(format) != RESULTS_FORMAT)
        return fail(error, ERROR_INPUT, "format: expected the number %d, found %s%s",
                    RESULTS_FORMAT, text ? "the string " : "",
                    text     ? text
                    : format ? json_line(&store->arena, format)
                             : "None");
    Runs read = {0};
    read_runs(store, document, &read);
    TRY(runs_check(read, error));
    for (int i = 0; i < read.count; i++)
        LIST_PUSH(&store->arena, runs, read.items[i]);
    return true;
}

bool results_read_checked(RunStore *store, const char *path, Runs *runs, Error *error) {
    json_t *document = json_read_sharing(path, MAX_CHECKED_BYTES, error);
    TRY(document);
    int first = runs->count;
    bool read = results_parse_checked(store, document, runs, error);
    locate_specs(store, path, *runs, first);
    json_decref(document);
    return read || fail_within(error, "%s", path);
}

// By its words rather than by parsing, so that damaged results are reported as such.
bool results_are_in(const char *path) {
    Arena scratch = {0};
    Error ignored;
    size_t bytes = 0;
    const char *text = file_read(&scratch, path, MAX_CHECKED_BYTES, &bytes, &ignored);
    if (text && memchr(text, 0, bytes)) // as in UTF-16
        text = decode_text(&scratch, path, text, bytes, NULL).text;
    bool found = text && strstr(text, "\"runs\"") && strstr(text, "\"format\"");
    arena_release(&scratch);
    return found;
}

bool results_is_kept(const char *path) {
    struct stat status;
    return stat(path, &status) != 0 || S_ISREG(status.st_mode);
}

static json_t *empty_document(void) {
    return json_pack("{s:i, s:[]}", "format", RESULTS_FORMAT, "runs");
}

static json_t *read_if_present(const char *path, Error *error) {
    FileStamp stamp;
    if (!results_is_kept(path) || !file_stamp(path, &stamp) || stamp.bytes == 0)
        return empty_document();
    json_t *root = read_document(path, error);
    if (!root)
        fail_within(error, "--out names a file that strop will not overwrite");
    return root;
}

bool results_prepare(RunStore *store, const char *path, Runs *runs, Error *error) {
    Arena arena = {0};
    const char *folder = path_folder(&arena, path);
    bool writable = folder_create(folder, error);
    if (writable && (!*path || folder_exists(path)))
        writable = fail(error, ERROR_INPUT, "expected a file, found the folder '%s'", path);
    if (writable && access(file_exists(path) ? path : folder, W_OK) != 0)
        writable = fail(error, ERROR_INPUT, "cannot write %s: %s", path, strerror(errno));
    arena_release(&arena);
    if (writable)
        return take_runs(store, path, read_if_present(path, error), runs);
    error->kind = ERROR_INPUT;
    return fail_within(error, "--out");
}

static void write_document(json_t *document, Runs runs, int open_depth, Text *out) {
    json_t *list = json_array();
    for (int i = 0; i < runs.count; i++)
        json_array_append(list, runs.items[i]->stored);
    json_object_set_new(document, "runs", list);
    json_write(out, document, open_depth);
    text_append(out, "\n");
}

void results_write(Runs runs, int open_depth, Text *out) {
    json_t *document = empty_document();
    write_document(document, runs, open_depth, out);
    json_decref(document);
}

const char *results_lock_problem(Arena *arena, const char *path) {
    if (!results_is_kept(path))
        return NULL;
    ResultsLock lock = results_lock(arena, path);
    results_unlock(lock);
    return lock.problem ? strerror(lock.problem) : NULL;
}

bool results_edit(const char *path, ResultsEditor *edit, const void *context, int open_depth,
                  Error *error) {
    RunStore store = {0};
    Arena *arena = &store.arena;
    ResultsLock lock =
        results_is_kept(path) ? results_lock(arena, path) : (ResultsLock){.descriptor = -1};
    json_t *root = read_if_present(path, error);
    bool written = false;
    if (root) {
        Runs old = {0};
        Text text = {.arena = arena};
        read_runs(&store, root, &old);
        locate_specs(&store, path, old, 0);
        write_document(root, edit(&store, old, context), open_depth, &text);
        written = file_write_durably(path, text.data, text.length, error);
    }
    results_unlock(lock);
    json_decref(root);
    run_store_release(&store);
    return written;
}

// A run that was kept from a winners file lists only its winner, so the full run that it was made
// from stays.
static bool abridges(const Run *run, const Run *old) {
    return run->unchanged && run->winner && old->winner &&
           strcmp(run->fingerprint, old->fingerprint) == 0 &&
           stored_agree(run->stored, old->stored, "shard") &&
           stored_agree(run->stored, old->stored, "narrowed") &&
           stored_agree(run->stored, old->stored, "program") &&
           json_equal(run->winner->config, old->winner->config) &&
           stored_agree(run->winner->stored, old->winner->stored, "binary_hash");
}

typedef struct {
    const char *path;
    Runs runs;
} Addition;

static void place_specs(Arena *arena, const Addition *addition, Runs old) {
    SpecNames names = {.arena = arena};
    spec_names_settle(&names, old);
    spec_names_settle(&names, addition->runs);
    const char *folder = path_folder(arena, path_absolute(arena, addition->path));
    const char *file = NULL, *relative = NULL;
    for (int i = 0; i < addition->runs.count; i++) {
        Run *run = addition->runs.items[i];
        json_object_del(run->stored, "spec_file");
        if (!run->spec_file || !results_is_kept(addition->path))
            continue;
        if (!file || strcmp(file, run->spec_file) != 0)
            relative = path_relative(arena, folder, file = run->spec_file);
        json_object_set_new(run->stored, "spec_file", json_lossy_string(relative));
    }
}

// The run that the file is to have for their case.
static Run *reconcile(Run *newer, Run *old) {
    if (abridges(newer, old))
        return old;
    if (run_replaces(newer, old, json_object_get(old->stored, "verdicts") != NULL))
        return newer;
    run_take_verdicts(old, newer);
    if (newer->shard.count)
        run_set_shard(old, newer->shard);
    return old;
}

// The new runs take the places of those that they replace, in their own order: an interrupted tune
// saves its cases as they finish, and the file must still end up in the order of the specs.
static Runs merge_runs(RunStore *store, Runs old, const void *context) {
    const Addition *addition = context;
    const Runs *runs = &addition->runs;
    Arena *arena = &store->arena;
    place_specs(arena, addition, old);
    HashMap places = {0};
    LIST(Run **) incoming = {0};
    for (int i = 0; i < runs->count; i++) {
        Hash identity = runs->items[i]->keys[MATCH_IDENTITY];
        Run **place = hash_map_find(&places, identity);
        if (!place) {
            LIST_PUSH(arena, &incoming, place = ARENA_NEW(arena, Run *));
            hash_map_put(arena, &places, identity, (void *)place);
        }
        *place = runs->items[i];
    }
    for (int i = 0; i < old.count; i++) {
        Run **place = hash_map_find(&places, old.items[i]->keys[MATCH_IDENTITY]);
        if (place)
            *place = reconcile(*place, old.items[i]);
    }
    Runs merged = {0};
    int next = 0;
    for (int i = 0; i < old.count; i++) {
        if (!hash_map_find(&places, old.items[i]->keys[MATCH_IDENTITY]))
            LIST_PUSH(arena, &merged, old.items[i]);
        else if (next < incoming.count)
            LIST_PUSH(arena, &merged, *incoming.items[next++]);
    }
    while (next < incoming.count)
        LIST_PUSH(arena, &merged, *incoming.items[next++]);
    return merged;
}

bool results_merge(const char *path, Runs runs, Error *error) {
    return results_edit(path, merge_runs, &(Addition){path, runs}, RESULTS_OPEN_DEPTH, error);
}
