// Memory that is freed all at once, when the thing it belongs to ends.
//
// Allocation never returns NULL: running out of memory aborts the process. Work on untrusted sizes
// checks its documented limit first, and runs in a worker whose death costs one candidate.
#pragma once

#include <stddef.h>

typedef struct ArenaChunk ArenaChunk;

// A zeroed Arena is empty and ready. One thread uses it at a time.
typedef struct {
    ArenaChunk *chunk;
    size_t allocated;
} Arena;

// Zeroed and aligned to 16 bytes.
void *arena_allocate(Arena *arena, size_t bytes) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *data, size_t bytes) __attribute__((returns_nonnull));
char *arena_string(Arena *arena, const char *text);
char *arena_substring(Arena *arena, const char *text, size_t length);
char *arena_format(Arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
void arena_release(Arena *arena);

#define ARENA_NEW(arena, Type) ((Type *)arena_allocate(arena, sizeof(Type)))
#define ARENA_ARRAY(arena, Type, count) \
    ((Type *)arena_allocate(arena, sizeof(Type) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// A growing array in an arena; zeroed means empty. Growing moves the items.
#define LIST(Type)    \
    struct {          \
        Type *items;  \
        int count;    \
        int capacity; \
    }

// Returns `items` with room for one more than `count`.
void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes);

// The item is evaluated first, so computing it may itself grow the list.
#define LIST_PUSH(arena, list, ...)                                                              \
    do {                                                                                         \
        __typeof__(*(list)->items) pushed_item = (__VA_ARGS__);                                  \
        (list)->items = (__typeof__((list)->items))arena_grow(                                   \
            arena, (void *)(list)->items, (list)->count, &(list)->capacity, sizeof pushed_item); \
        (list)->items[(list)->count++] = pushed_item;                                            \
    } while (0)
