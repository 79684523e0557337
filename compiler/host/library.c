// Parsed files, which outlive the evaluators that read them.
#include "compiler/host/runtime.h"

#include "base/embed.h"
#include "base/file.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *key;  // a path, or the name of a module that was added
    const char *text; // of an added module
    FileStamp stamp;
    const PyFile *file;
} Entry;

struct PyLibrary {
    Arena arena;
    LIST(Entry) entries;
};

PyLibrary *py_library_create(void) {
    Arena arena = {0};
    PyLibrary *library = ARENA_NEW(&arena, PyLibrary);
    library->arena = arena;
    return library;
}

void py_library_destroy(PyLibrary *library) {
    if (!library)
        return;
    Arena arena = library->arena;
    arena_release(&arena);
}

void py_library_add_module(PyLibrary *library, const char *name, const char *text) {
    LIST_PUSH(&library->arena, &library->entries, (Entry){.key = name, .text = text});
}

static const PyFile *parse_file(Arena *arena, const char *path, const char *text, size_t length,
                                Error *error) {
    PyFile *file = ARENA_NEW(arena, PyFile);
    file->tree = py_parse_module(arena, path, text, length, error);
    NEED(file->tree);
    file->hash = hash_bytes((Hash){0}, text, length);
    py_index_file(arena, file);
    return file;
}

static Entry *find_entry(PyLibrary *library, const char *key, bool is_added) {
    for (int i = 0; library && i < library->entries.count; i++) {
        Entry *entry = &library->entries.items[i];
        if (py_is(entry->key, key) && (entry->text != NULL) == is_added)
            return entry;
    }
    return NULL;
}

bool py_library_module(PyLibrary *library, const char *name, const PyFile **file, Error *error) {
    Entry *entry = find_entry(library, name, true);
    if (entry && !entry->file)
        entry->file = parse_file(&library->arena, arena_format(&library->arena, "<%s>", name),
                                 entry->text, strlen(entry->text), error);
    *file = entry ? entry->file : NULL;
    return !entry || entry->file;
}

const PyFile *py_library_file(PyLibrary *library, const char *path, Error *error) {
    Arena *arena = &library->arena;
    if (!find_entry(library, path, false))
        LIST_PUSH(arena, &library->entries, (Entry){.key = arena_string(arena, path)});
    Entry *entry = find_entry(library, path, false);
    FileStamp stamp = {0};
    if (file_stamp(path, &stamp) && entry->file && stamp.bytes == entry->stamp.bytes &&
        stamp.modified == entry->stamp.modified)
        return entry->file;
    Arena scratch = {0};
    size_t length;
    const char *text = file_read(&scratch, path, PY_MAX_SOURCE_BYTES, &length, error);
    entry->file = text ? parse_file(arena, path, text, length, error) : NULL;
    entry->stamp = stamp;
    arena_release(&scratch);
    return entry->file;
}

void py_library_warnings(const PyLibrary *library, Arena *arena, PyStrings *warnings) {
    for (int i = 0; i < library->entries.count; i++) {
        const PyFile *file = library->entries.items[i].file;
        if (file && file->tree->source->warning)
            LIST_PUSH(arena, warnings, arena_string(arena, file->tree->source->warning));
    }
}

EMBED_TEXT(py_builtins_text, "compiler/host/stand_ins/builtins.py");
EMBED_TEXT(py_triton_text, "compiler/host/stand_ins/triton.py");
EMBED_TEXT(py_packages_text, "compiler/host/stand_ins/packages.py");
EMBED_TEXT(py_tuning_text, "compiler/host/stand_ins/tuning.py");

// Written once, on first use, and shared by every thread.
static const PyFile *stand_ins[STAND_IN_COUNT];

static void parse_stand_ins(void) {
    static Arena arena;
    const char *texts[STAND_IN_COUNT] = {py_builtins_text, py_triton_text, py_packages_text,
                                         py_tuning_text};
    for (int i = 0; i < STAND_IN_COUNT; i++) {
        Error error;
        stand_ins[i] = parse_file(&arena, "<stand-in>", texts[i], strlen(texts[i]), &error);
        if (!stand_ins[i]) {
            fprintf(stderr, "strop: this build is broken: %s\n", error.message);
            abort();
        }
    }
}

const PyFile *py_stand_in_file(PyStandIn which) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, parse_stand_ins);
    return stand_ins[which];
}
