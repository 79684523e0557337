#include "tuner/journal.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Years of edits to one kernel could reach this; the journal then starts again.
enum { MAX_JOURNAL_BYTES = 64 << 20, CHECKSUM_DIGITS = 16 };

static const char *folder_of(Arena *arena, const Cache *cache, Hash case_key) {
    char name[HASH_TEXT_BYTES];
    hash_format(case_key, name);
    return arena_format(arena, "%s/journals/%s", cache->folder, name);
}

bool journal_exists(const Cache *cache, Hash case_key) {
    Arena arena = {0};
    bool exists = folder_exists(folder_of(&arena, cache, case_key));
    arena_release(&arena);
    return exists;
}

json_t *journal_hash(Hash hash) {
    char text[HASH_TEXT_BYTES];
    hash_format(hash, text);
    return json_string(text);
}

static bool read_line(Journal *journal, const char *line, size_t length, Error *error) {
    if (length <= CHECKSUM_DIGITS + 1 || line[CHECKSUM_DIGITS] != ' ')
        return true;
    const char *body = line + CHECKSUM_DIGITS + 1;
    length -= CHECKSUM_DIGITS + 1;
    json_t *record = json_loadb(body, length, 0, NULL);
    if (!record || strtoull(line, NULL, 16) != hash_bytes((Hash){0}, body, length).low) {
        json_decref(record);
        return true;
    }
    json_array_append_new(journal->records, record);
    long long format = json_get_integer(record, "format");
    if (format > JOURNAL_FORMAT)
        return fail(error, ERROR_INPUT,
                    "%s: a journal of format %lld, but this strop reads format %d; upgrade strop, "
                    "or pass --fresh",
                    journal->path, format, JOURNAL_FORMAT);
    Hash key;
    if (hash_parse(json_get_string(record, "key"), &key))
        hash_map_put(journal->arena, &journal->by_key, key, record);
    return true;
}

bool journal_open(Journal *journal, Arena *arena, Cache *cache, Hash case_key, Hash device_key,
                  bool forget, Error *error) {
    char name[HASH_TEXT_BYTES];
    hash_format(device_key, name);
    *journal = (Journal){.arena = arena,
                         .cache = cache,
                         .path = path_join(arena, folder_of(arena, cache, case_key), name),
                         .records = json_array()};
    FileStamp stamp;
    if (!file_stamp(journal->path, &stamp))
        return true;
    if (forget || stamp.bytes > MAX_JOURNAL_BYTES) {
        unlink(journal->path);
        return true;
    }
    Arena passing = {0};
    Error ignored;
    size_t bytes = 0;
    const char *text = file_read(&passing, journal->path, MAX_JOURNAL_BYTES, &bytes, &ignored);
    bool ok = true;
    for (size_t at = 0; text && ok && at < bytes;) {
        const char *end = memchr(text + at, '\n', bytes - at);
        size_t length = end ? (size_t)(end - text) - at : bytes - at;
        ok = read_line(journal, text + at, length, error);
        journal->torn = !end;
        at += length + 1;
    }
    utimensat(AT_FDCWD, journal->path, NULL, 0);
    arena_release(&passing);
    return ok;
}

void journal_close(Journal *journal) {
    json_decref(journal->records);
    journal->records = NULL;
}

const json_t *journal_find(const Journal *journal, Hash key) {
    return hash_map_find(&journal->by_key, key);
}

// The file is opened anew each time, since another tuner may have trimmed it away.
static bool append_line(Arena *arena, const char *path, const char *line, Error *error) {
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC;
    int descriptor = open(path, flags, 0666);
    if (descriptor < 0) {
        TRY(folder_create(path_folder(arena, path), error));
        descriptor = open(path, flags, 0666);
    }
    bool written = (descriptor >= 0 && descriptor_write(descriptor, line, strlen(line))) ||
                   fail(error, ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return written;
}

void journal_append(Journal *journal, const char *kind, Hash key, json_t *record) {
    Arena arena = {0};
    json_t *whole = json_pack("{s:i, s:s, s:o}", "format", JOURNAL_FORMAT, "kind", kind, "key",
                              journal_hash(key));
    json_object_update_new(whole, record);
    const char *body = json_line(&arena, whole);
    const char *line =
        arena_format(&arena, "%s%016llx %s\n", journal->torn ? "\n" : "",
                     (unsigned long long)hash_bytes((Hash){0}, body, strlen(body)).low, body);
    Error error;
    journal->torn = !append_line(&arena, journal->path, line, &error);
    cache_note_write(journal->cache, journal->torn ? &error : NULL);
    json_decref(whole);
    arena_release(&arena);
}
