#include "compiler/nvidia/layout/linear.h"

#include <assert.h>
#include <string.h>

void linear_push(LinearMap *map, uint32_t column) {
    assert(map->count < LINEAR_MAX_BITS);
    map->columns[map->count++] = column;
}

void linear_push_bits(LinearMap *map, uint32_t mask) {
    FOR_EACH_BIT (bit, mask)
        linear_push(map, bit);
}

LinearMap linear_from_bits(uint32_t mask) {
    LinearMap map = {0};
    linear_push_bits(&map, mask);
    return map;
}

LinearMap linear_slice(const LinearMap *map, int first, int count) {
    LinearMap slice = {0};
    for (int i = first; i < first + count && i < map->count; i++)
        linear_push(&slice, map->columns[i]);
    return slice;
}

uint32_t linear_apply(const LinearMap *map, uint32_t input) {
    uint32_t output = 0;
    FOR_EACH_BIT (bit, input & bits_below(map->count))
        output ^= map->columns[bits_log2(bit)];
    return output;
}

LinearMap linear_compose(const LinearMap *outer, const LinearMap *inner) {
    LinearMap map = {0};
    for (int i = 0; i < inner->count; i++)
        linear_push(&map, linear_apply(outer, inner->columns[i]));
    return map;
}

LinearMap linear_transpose(const LinearMap *map) {
    LinearMap transposed = {0};
    for (uint32_t bit = 1, support = linear_support(map); bit <= support; bit *= 2)
        linear_push(&transposed, linear_find(map, bit));
    return transposed;
}

uint32_t linear_support(const LinearMap *map) {
    uint32_t support = 0;
    for (int i = 0; i < map->count; i++)
        support |= map->columns[i];
    return support;
}

uint32_t linear_ignored(const LinearMap *map) {
    uint32_t ignored = 0;
    for (int i = 0; i < map->count; i++)
        ignored |= map->columns[i] ? 0 : 1U << i;
    return ignored;
}

uint32_t linear_find(const LinearMap *map, uint32_t column) {
    for (int i = 0; i < map->count; i++)
        if (map->columns[i] == column)
            return 1U << i;
    return 0;
}

int linear_rank(const LinearMap *map) {
    LinearMap reduced = *map;
    int rank = 0;
    for (int i = 0; i < reduced.count; i++) {
        uint32_t pivot = bits_lowest(reduced.columns[i], 1);
        rank += pivot != 0;
        for (int later = i + 1; later < reduced.count; later++)
            if (reduced.columns[later] & pivot)
                reduced.columns[later] ^= reduced.columns[i];
    }
    return rank;
}

bool linear_equal(const LinearMap *left, const LinearMap *right) {
    return left->count == right->count &&
           !memcmp(left->columns, right->columns, sizeof(uint32_t) * (size_t)left->count);
}

uint32_t bits_lowest(uint32_t mask, int count) {
    uint32_t rest = mask;
    for (; rest && count > 0; count--)
        rest &= rest - 1;
    return mask ^ rest;
}

uint32_t bits_highest(uint32_t mask, int count) {
    return mask ^ bits_lowest(mask, bits_count(mask) - count);
}

uint32_t bits_before(uint32_t mask, uint32_t stops) {
    return mask & stops ? mask & (bits_lowest(mask & stops, 1) - 1) : mask;
}

uint32_t bits_extract(uint32_t value, uint32_t mask) {
    uint32_t gathered = 0;
    uint32_t position = 1;
    FOR_EACH_BIT (bit, mask) {
        gathered |= value & bit ? position : 0;
        position *= 2;
    }
    return gathered;
}
