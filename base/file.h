// Files, folders and paths. Every error message names the path.
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <stdint.h>

typedef LIST(const char *) PathList;
bool path_list_has(PathList list, const char *item); // spelt exactly so

// Returns the contents followed by a NUL; `bytes` may be NULL. Fails with ERROR_INPUT, also when
// the file is longer than `limit`.
MUST_CHECK char *file_read(Arena *arena, const char *path, size_t limit, size_t *bytes,
                           Error *error);
// Replaces the file atomically: readers see the old contents or the new. A link is followed, and a
// device or a pipe is written in place.
MUST_CHECK bool file_write(const char *path, const void *data, size_t bytes, Error *error);
// Also waits for the disk, so that the file survives a power cut.
MUST_CHECK bool file_write_durably(const char *path, const void *data, size_t bytes, Error *error);
// Removes what writers of this file left beside it when they were killed. None may be at work.
void file_remove_unfinished(const char *path);
bool file_exists(const char *path); // of any kind

typedef struct {
    int64_t bytes;
    int64_t modified; // nanoseconds since the epoch
} FileStamp;
bool file_stamp(const char *path, FileStamp *stamp);

// Retries short and interrupted writes. On failure errno says why.
MUST_CHECK bool descriptor_write(int descriptor, const void *data, size_t bytes);

bool folder_exists(const char *path);
MUST_CHECK bool folder_create(const char *path, Error *error); // with its parents; it may exist
// A new private folder under TMPDIR.
MUST_CHECK char *folder_create_temporary(Arena *arena, Error *error);
// Removes a file or a whole folder as far as it can, following no link.
void folder_remove(const char *path);
// Appends the paths of the folder's entries, sorted.
MUST_CHECK bool folder_list(Arena *arena, const char *path, PathList *entries, Error *error);
// Appends the paths that match a shell pattern, sorted.
void path_match(Arena *arena, const char *pattern, PathList *matches);

char *path_join(Arena *arena, const char *folder, const char *path); // `path`, if that is absolute
char *path_folder(Arena *arena, const char *path);                   // "." if it names none
const char *path_name(const char *path);
char *path_stem(Arena *arena, const char *path); // the name without its last extension
bool path_has_suffix(const char *path, const char *suffix);
// Resolves links and dots if the path exists.
char *path_absolute(Arena *arena, const char *path);
// The way from `folder` to `path`. Both should exist.
char *path_relative(Arena *arena, const char *folder, const char *path);
