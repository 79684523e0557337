#include "base/file.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_CHUNK_BYTES = 64 * 1024, OPEN_FOLDERS = 16 };

// Stops once past the limit. A pipe has no size, so the size is only a hint.
static bool read_all(int descriptor, size_t limit, Text *text) {
    struct stat status;
    TRY(fstat(descriptor, &status) == 0);
    if ((size_t)status.st_size > limit && S_ISREG(status.st_mode)) {
        text->length = (size_t)status.st_size;
        return true;
    }
    text->capacity = (size_t)status.st_size + 1;
    text->data = arena_allocate(text->arena, text->capacity);
    while (text->length <= limit) {
        char chunk[READ_CHUNK_BYTES];
        ssize_t bytes = TEMP_FAILURE_RETRY(read(descriptor, chunk, sizeof chunk));
        if (bytes <= 0)
            return bytes == 0;
        text_append_bytes(text, chunk, (size_t)bytes);
    }
    return true;
}

char *file_read(Arena *arena, const char *path, size_t limit, size_t *bytes, Error *error) {
    Text text = {.arena = arena};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = descriptor >= 0 && read_all(descriptor, limit, &text);
    if (!ok)
        fail(error, ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    else if (text.length > limit)
        ok = fail(error, ERROR_INPUT, "%s is larger than the limit of %zu bytes", path, limit);
    if (descriptor >= 0)
        close(descriptor);
    if (bytes)
        *bytes = text.length;
    return ok ? text.data : NULL;
}

bool descriptor_write(int descriptor, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written =
            TEMP_FAILURE_RETRY(write(descriptor, (const char *)data + done, bytes - done));
        TRY(written >= 0);
        done += (size_t)written;
    }
    return true;
}

static bool write_in_place(const char *path, const void *data, size_t bytes, bool durably) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    TRY(descriptor >= 0);
    bool ok = descriptor_write(descriptor, data, bytes) && (!durably || fsync(descriptor) == 0);
    return close(descriptor) == 0 && ok;
}

static const char *unfinished_prefix(Arena *arena, const char *path) {
    return arena_format(arena, "%s/.%.200s.", path_folder(arena, path), path_name(path));
}

static bool replace(Arena *arena, const char *path, const void *data, size_t bytes, bool durably) {
    struct stat old;
    bool existed = stat(path, &old) == 0;
    if (existed && (!S_ISREG(old.st_mode) || old.st_nlink == 0))
        return write_in_place(path, data, bytes, false);
    path = path_absolute(arena, path);
    unsigned long long unique = 0; // among all the machines that share the folder
    TRY(getrandom(&unique, sizeof unique, 0) == sizeof unique);
    const char *temporary =
        arena_format(arena, "%s%016llx.tmp", unfinished_prefix(arena, path), unique);
    if (write_in_place(temporary, data, bytes, durably) &&
        (!existed || chmod(temporary, old.st_mode & ACCESSPERMS) == 0) &&
        rename(temporary, path) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}

// A path that cannot be right is the user's mistake; a full disk is not.
static ErrorKind kind_of(int cause) {
    bool wrong_path = cause == ENOENT || cause == ENOTDIR || cause == EISDIR || cause == EEXIST ||
                      cause == ENAMETOOLONG;
    return wrong_path ? ERROR_INPUT : ERROR_SYSTEM;
}

static bool write_file(const char *path, const void *data, size_t bytes, bool durably,
                       Error *error) {
    Arena arena = {0};
    bool ok = replace(&arena, path, data, bytes, durably) ||
              fail(error, kind_of(errno), "cannot write %s: %s", path, strerror(errno));
    arena_release(&arena);
    return ok;
}

bool file_write(const char *path, const void *data, size_t bytes, Error *error) {
    return write_file(path, data, bytes, false, error);
}

bool file_write_durably(const char *path, const void *data, size_t bytes, Error *error) {
    return write_file(path, data, bytes, true, error);
}

void file_remove_unfinished(const char *path) {
    Arena arena = {0};
    PathList entries = {0};
    Error ignored;
    const char *prefix = path_name(unfinished_prefix(&arena, path));
    if (folder_list(&arena, path_folder(&arena, path), &entries, &ignored))
        for (int i = 0; i < entries.count; i++) {
            const char *name = path_name(entries.items[i]);
            if (strncmp(name, prefix, strlen(prefix)) != 0)
                continue;
            name += strlen(prefix);
            if (strcmp(name + strspn(name, "0123456789abcdef"), ".tmp") == 0)
                unlink(entries.items[i]);
        }
    arena_release(&arena);
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool file_stamp(const char *path, FileStamp *stamp) {
    struct stat status;
    TRY(stat(path, &status) == 0);
    *stamp =
        (FileStamp){status.st_size, status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec};
    return true;
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool create_with_parents(Arena *arena, const char *path) {
    if (mkdir(path, 0777) == 0)
        return true;
    const char *parent = path_folder(arena, path);
    if (errno == ENOENT && strcmp(parent, path) != 0 && create_with_parents(arena, parent) &&
        mkdir(path, 0777) == 0)
        return true;
    return errno == EEXIST && folder_exists(path);
}

bool folder_create(const char *path, Error *error) {
    Arena arena = {0};
    bool ok = create_with_parents(&arena, path) ||
              fail(error, kind_of(errno), "cannot create the folder %s: %s", path, strerror(errno));
    arena_release(&arena);
    return ok;
}

char *folder_create_temporary(Arena *arena, Error *error) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !folder_exists(parent))
        parent = "/tmp";
    char *path = path_join(arena, path_absolute(arena, parent), "strop-XXXXXX");
    if (mkdtemp(path))
        return path;
    fail(error, ERROR_SYSTEM, "cannot create a folder in %s: %s", parent, strerror(errno));
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

void folder_remove(const char *path) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

bool folder_list(Arena *arena, const char *path, PathList *entries, Error *error) {
    DIR *folder = opendir(path);
    if (!folder)
        return fail(error, ERROR_INPUT, "cannot list %s: %s", path, strerror(errno));
    int first = entries->count;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            LIST_PUSH(arena, entries, path_join(arena, path, entry->d_name));
    closedir(folder);
    if (entries->count > first)
        qsort((void *)(entries->items + first), (size_t)(entries->count - first), sizeof(char *),
              compare_paths);
    return true;
}

void path_match(Arena *arena, const char *pattern, PathList *matches) {
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            LIST_PUSH(arena, matches, arena_string(arena, found.gl_pathv[i]));
    globfree(&found);
}

char *path_join(Arena *arena, const char *folder, const char *path) {
    if (path[0] == '/' || !folder[0] || strcmp(folder, ".") == 0)
        return arena_string(arena, path);
    return arena_format(arena, "%s%s%s", folder, path_has_suffix(folder, "/") ? "" : "/", path);
}

char *path_folder(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return arena_string(arena, ".");
    return arena_substring(arena, path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_stem(Arena *arena, const char *path) {
    const char *name = path_name(path);
    const char *dot = strrchr(name, '.');
    return arena_substring(arena, name, dot && dot > name ? (size_t)(dot - name) : strlen(name));
}

bool path_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(path + length - suffix_length, suffix) == 0;
}

char *path_absolute(Arena *arena, const char *path) {
    char buffer[PATH_MAX];
    if (realpath(path, buffer))
        return arena_string(arena, buffer);
    return path_join(arena, getcwd(buffer, sizeof buffer) ? buffer : ".", path);
}

char *path_relative(Arena *arena, const char *folder, const char *path) {
    const char *target = path_absolute(arena, path);
    const char *climb = "";
    for (folder = path_absolute(arena, folder); strcmp(folder, "/") != 0;
         folder = path_folder(arena, folder)) {
        size_t length = strlen(folder);
        if (strncmp(target, folder, length) == 0 && target[length] == '/')
            return arena_format(arena, "%s%s", climb, target + length + 1);
        climb = arena_format(arena, "%s../", climb);
    }
    return arena_string(arena, target);
}

bool path_list_has(PathList list, const char *item) {
    for (int i = 0; i < list.count; i++)
        if (strcmp(list.items[i], item) == 0)
            return true;
    return false;
}
