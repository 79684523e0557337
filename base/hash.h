// 128-bit content hashes, for cache keys.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Start from `(Hash){0}`. Each piece is delimited, so "ab","c" and "a","bc" differ.
typedef struct {
    uint64_t low;
    uint64_t high;
} Hash;

enum { HASH_TEXT_BYTES = 33 };

Hash hash_bytes(Hash hash, const void *data, size_t bytes);
Hash hash_string(Hash hash, const char *text);
Hash hash_integer(Hash hash, int64_t value);
bool hash_equal(Hash left, Hash right);
void hash_format(Hash hash, char text[HASH_TEXT_BYTES]);
bool hash_parse(const char *text, Hash *hash); // the inverse of `hash_format`
Hash hash_combine(Hash hash, Hash other);
// Of a file's contents; one that cannot be read counts as absent.
Hash hash_file(Hash hash, const char *path);
