#include "builder/cache.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_LIMIT_MB = 2048, MAX_ENTRY_BYTES = 1 << 28 };

enum { ENTRY_IMAGE, ENTRY_PRUNED, ENTRY_LISTING };

// An entry is this, then an encoded image, a listing, or the Error that pruned the build, cut at
// the end of its message.
typedef struct {
    Hash checksum; // of the key, `kind` and the payload
    uint64_t kind;
} EntryHeader;

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *choose_folder(Arena *arena) {
    if (variable("STROP_CACHE"))
        return variable("STROP_CACHE");
    if (variable("XDG_CACHE_HOME"))
        return path_join(arena, variable("XDG_CACHE_HOME"), "strop");
    return variable("HOME") ? path_join(arena, variable("HOME"), ".cache/strop") : ".strop-cache";
}

bool cache_open(Arena *arena, Cache *cache, Error *error) {
    *cache = (Cache){.folder = path_absolute(arena, choose_folder(arena))};
    const char *limit = variable("STROP_CACHE_MB");
    char *end = NULL;
    double megabytes = limit ? strtod(limit, &end) : DEFAULT_LIMIT_MB;
    if (limit && (*end || !(megabytes >= 0 && megabytes < 1e12)))
        return fail(error, ERROR_INPUT,
                    "STROP_CACHE_MB: expected a number of megabytes, found '%s'", limit);
    cache->limit_bytes = (int64_t)(megabytes * (1 << 20));
    return true;
}

void cache_note_write(Cache *cache, const Error *error) {
    cache->grew = true;
    if (error && cache->trouble.kind == ERROR_NONE)
        cache->trouble = *error;
}

static const char *build_path(const Cache *cache, Arena *arena, Hash key) {
    char name[HASH_TEXT_BYTES];
    hash_format(key, name);
    return arena_format(arena, "%s/builds/%s", cache->folder, name);
}

static Hash checksum(Hash key, uint64_t kind, const char *payload, size_t bytes) {
    return hash_bytes(hash_integer(key, (int64_t)kind), payload, bytes);
}

static const Error *read_pruning(Arena *arena, const char *payload, size_t bytes) {
    Error *error = ARENA_NEW(arena, Error);
    memcpy(error, payload, bytes < sizeof *error ? bytes : sizeof *error - 1);
    return error;
}

bool cache_load_build(const Cache *cache, Arena *arena, Hash key, CachedBuild *build) {
    Arena passing = {0};
    Error ignored;
    EntryHeader header;
    size_t bytes = 0;
    const char *path = build_path(cache, &passing, key);
    const char *entry = file_read(&passing, path, MAX_ENTRY_BYTES, &bytes, &ignored);
    bool sound = entry && bytes >= sizeof header;
    if (sound) {
        const char *payload = entry + sizeof header;
        bytes -= sizeof header;
        memcpy(&header, entry, sizeof header);
        *build = (CachedBuild){
            .pruned = header.kind == ENTRY_PRUNED ? read_pruning(arena, payload, bytes) : NULL,
            .listing = header.kind == ENTRY_LISTING ? arena_string(arena, payload) : NULL};
        sound = hash_equal(header.checksum, checksum(key, header.kind, payload, bytes)) &&
                (header.kind != ENTRY_IMAGE ||
                 image_decode(arena, payload, bytes, &build->image, &ignored));
        utimensat(AT_FDCWD, path, NULL, 0);
    }
    arena_release(&passing);
    return sound;
}

void cache_store_build(Cache *cache, Hash key, const CachedBuild *build) {
    Arena arena = {0};
    Text payload = {.arena = &arena}, entry = {.arena = &arena};
    EntryHeader header = {.kind = build->pruned    ? ENTRY_PRUNED
                                  : build->listing ? ENTRY_LISTING
                                                   : ENTRY_IMAGE};
    if (header.kind == ENTRY_IMAGE)
        image_encode(&build->image, &payload);
    else if (build->pruned)
        text_append_bytes(&payload, build->pruned,
                          offsetof(Error, message) + strlen(build->pruned->message));
    else
        text_append(&payload, build->listing);
    header.checksum = checksum(key, header.kind, text_string(&payload), payload.length);
    text_append_bytes(&entry, &header, sizeof header);
    text_append_bytes(&entry, text_string(&payload), payload.length);
    Error error;
    const char *path = build_path(cache, &arena, key);
    bool written = folder_create(path_folder(&arena, path), &error) &&
                   file_write(path, entry.data, entry.length, &error);
    cache_note_write(cache, written ? NULL : &error);
    arena_release(&arena);
}

// Each build has one byte of the file, which stays empty.
int cache_claim_build(const Cache *cache, Hash key) {
    Arena arena = {0};
    Error ignored;
    int claim =
        folder_create(cache->folder, &ignored)
            ? open(path_join(&arena, cache->folder, "claims"), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)
            : -1;
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(key.low >> 2), .l_len = 1};
    if (claim >= 0)
        (void)TEMP_FAILURE_RETRY(fcntl(claim, F_OFD_SETLKW, &byte));
    arena_release(&arena);
    return claim;
}

void cache_end_claim(int claim) {
    if (claim >= 0)
        close(claim);
}

// A build, the journals of a case, or a reproducer: kept or removed whole.
typedef struct {
    const char *path;
    int64_t bytes;
    int64_t used;
} Item;

static void measure(Arena *arena, const char *path, Item *item) {
    struct stat status;
    PathList entries = {0};
    Error ignored;
    if (lstat(path, &status) != 0)
        return;
    int64_t modified = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    item->bytes += status.st_size;
    item->used = modified > item->used ? modified : item->used;
    if (S_ISDIR(status.st_mode) && folder_list(arena, path, &entries, &ignored))
        for (int i = 0; i < entries.count; i++)
            measure(arena, entries.items[i], item);
}

static int by_use(const void *left, const void *right) {
    int64_t first = ((const Item *)left)->used, second = ((const Item *)right)->used;
    return (first > second) - (first < second);
}

// STROP_CACHE may name a folder that holds other things, so only our own names are touched.
static bool is_ours(const char *path) {
    const char *name = path_name(path);
    return strspn(name + (*name == '.'), "0123456789abcdef") >= HASH_TEXT_BYTES - 1;
}

void cache_trim(const Cache *cache) {
    static const char *const subfolders[] = {"builds", "journals", "failures"};
    Arena arena = {0};
    LIST(Item) items = {0};
    int64_t total = 0;
    for (int sub = 0; cache->grew && sub < COUNT_OF(subfolders); sub++) {
        PathList entries = {0};
        Error ignored;
        if (!folder_list(&arena, path_join(&arena, cache->folder, subfolders[sub]), &entries,
                         &ignored))
            continue;
        for (int i = 0; i < entries.count; i++) {
            Item item = {.path = entries.items[i]};
            if (!is_ours(item.path))
                continue;
            measure(&arena, item.path, &item);
            total += item.bytes;
            LIST_PUSH(&arena, &items, item);
        }
    }
    if (items.count && total > cache->limit_bytes)
        qsort(items.items, (size_t)items.count, sizeof(Item), by_use);
    for (int i = 0; i < items.count && total > cache->limit_bytes; i++) {
        folder_remove(items.items[i].path);
        total -= items.items[i].bytes;
    }
    arena_release(&arena);
}
