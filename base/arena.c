#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 16, HUGE_PAGE_BYTES = 2 << 20 };

// Under the address sanitizer each allocation gets its own chunk, so that overruns are seen.
#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 64 * 1024 };
#endif

struct ArenaChunk {
    ArenaChunk *previous;
    size_t used;
    size_t capacity;
    alignas(ALIGNMENT) char data[];
};

static ArenaChunk *new_chunk(size_t capacity) {
    ArenaChunk *chunk = capacity < SIZE_MAX / 2 ? calloc(1, sizeof(ArenaChunk) + capacity) : NULL;
    if (!chunk) {
        fprintf(stderr, "strop: out of memory while allocating %zu bytes\n", capacity);
        abort();
    }
    chunk->capacity = capacity;
    // Faulting in a tensor's worth of small pages takes longer than filling them.
    size_t skipped = -(uintptr_t)chunk->data % HUGE_PAGE_BYTES;
    if (capacity > (size_t)16 * HUGE_PAGE_BYTES)
        madvise(chunk->data + skipped, capacity - skipped - HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return chunk;
}

// A large block goes behind the current chunk, whose free space stays in use.
static void *allocate_large(Arena *arena, size_t bytes) {
    ArenaChunk *chunk = new_chunk(bytes);
    ArenaChunk **link = arena->chunk ? &arena->chunk->previous : &arena->chunk;
    chunk->used = bytes;
    chunk->previous = *link;
    *link = chunk;
    return chunk->data;
}

void *arena_allocate(Arena *arena, size_t bytes) {
    arena->allocated += bytes;
    if (bytes + 1 > CHUNK_BYTES / 4)
        return allocate_large(arena, bytes);
    bytes = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (!arena->chunk || arena->chunk->capacity - arena->chunk->used < bytes) {
        ArenaChunk *chunk = new_chunk(CHUNK_BYTES);
        chunk->previous = arena->chunk;
        arena->chunk = chunk;
    }
    void *memory = arena->chunk->data + arena->chunk->used;
    arena->chunk->used += bytes;
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = arena_allocate(arena, bytes);
    if (bytes)
        memcpy(copy, data, bytes);
    return copy;
}

char *arena_substring(Arena *arena, const char *text, size_t length) {
    char *copy = arena_allocate(arena, length + 1);
    if (length)
        memcpy(copy, text, length);
    return copy;
}

char *arena_string(Arena *arena, const char *text) {
    return arena_substring(arena, text, strlen(text));
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char brief[256];
    size_t bytes = (size_t)vsnprintf(brief, sizeof brief, format, arguments) + 1;
    va_end(arguments);
    if (bytes <= sizeof brief)
        return arena_copy(arena, brief, bytes);
    char *text = arena_allocate(arena, bytes);
    va_start(arguments, format);
    vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_bytes) {
    if (count < *capacity)
        return items;
    *capacity = count < 4 ? 8 : 2 * count;
    void *grown = arena_allocate(arena, (size_t)*capacity * item_bytes);
    if (count)
        memcpy(grown, items, (size_t)count * item_bytes);
    return grown;
}

void arena_release(Arena *arena) {
    for (ArenaChunk *chunk = arena->chunk; chunk;) {
        ArenaChunk *previous = chunk->previous;
        free(chunk);
        chunk = previous;
    }
    *arena = (Arena){0};
}
