#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

Hash hash_bytes(Hash hash, const void *data, size_t bytes) {
    XXH128_hash_t piece = XXH3_128bits(data, bytes);
    uint64_t chained[] = {hash.low, hash.high, piece.low64, piece.high64};
    XXH128_hash_t result = XXH3_128bits(chained, sizeof chained);
    return (Hash){result.low64, result.high64};
}

Hash hash_string(Hash hash, const char *text) {
    return hash_bytes(hash, text, text ? strlen(text) + 1 : 0);
}

Hash hash_integer(Hash hash, int64_t value) {
    return hash_bytes(hash, &value, sizeof value);
}

bool hash_equal(Hash left, Hash right) {
    return left.low == right.low && left.high == right.high;
}

void hash_format(Hash hash, char text[HASH_TEXT_BYTES]) {
    snprintf(text, HASH_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
}

bool hash_parse(const char *text, Hash *hash) {
    enum { DIGITS = HASH_TEXT_BYTES - 1 };
    if (strspn(text, "0123456789abcdef") != DIGITS || text[DIGITS])
        return false;
    char high[DIGITS / 2 + 1] = {0};
    memcpy(high, text, DIGITS / 2);
    *hash = (Hash){.low = strtoull(text + DIGITS / 2, NULL, 16), .high = strtoull(high, NULL, 16)};
    return true;
}

Hash hash_combine(Hash hash, Hash other) {
    return hash_bytes(hash, &other, sizeof other);
}

Hash hash_file(Hash hash, const char *path) {
    char piece[1 << 16];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return hash_string(hash, NULL);
    while (!feof(file) && !ferror(file))
        hash = hash_bytes(hash, piece, fread(piece, 1, sizeof piece, file));
    fclose(file);
    return hash;
}
