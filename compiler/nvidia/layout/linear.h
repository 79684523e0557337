// Linear maps over GF(2): from bits to bits, with XOR as the sum.
//
// Every tile side is a power of two, so an element's row-major index is its coordinates' bits side
// by side. Which thread holds an element, where it lies in swizzled shared memory, and what a
// broadcast or a transpose does to it are then all maps of this one kind, and they compose.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LINEAR_MAX_BITS = 24 };

// Input bit i contributes columns[i].
typedef struct {
    int count;
    uint32_t columns[LINEAR_MAX_BITS];
} LinearMap;

void linear_push(LinearMap *map, uint32_t column);
// Pushes each bit of `mask`, lowest first.
void linear_push_bits(LinearMap *map, uint32_t mask);
LinearMap linear_from_bits(uint32_t mask);
LinearMap linear_slice(const LinearMap *map, int first, int count);

uint32_t linear_apply(const LinearMap *map, uint32_t input);
// `outer` after `inner`.
LinearMap linear_compose(const LinearMap *outer, const LinearMap *inner);
// Undoes a map whose columns are distinct bits or zero. Bits that it never gives map to zero.
LinearMap linear_transpose(const LinearMap *map);

// Every bit that the map can set.
uint32_t linear_support(const LinearMap *map);
// The input bits whose column is zero.
uint32_t linear_ignored(const LinearMap *map);
// The input bit, as a mask, whose column is exactly `column`; 0 if there is none.
uint32_t linear_find(const LinearMap *map, uint32_t column);
int linear_rank(const LinearMap *map);
bool linear_equal(const LinearMap *left, const LinearMap *right);

// Sets of bits

static inline int bits_count(uint32_t mask) {
    return __builtin_popcount(mask);
}

// The number of subsets of `mask`.
static inline int bits_span(uint32_t mask) {
    return 1 << bits_count(mask);
}

static inline int bits_log2(uint64_t power_of_two) {
    return __builtin_ctzll(power_of_two);
}

static inline uint32_t bits_below(int count) {
    return (1U << count) - 1;
}

// The lowest or highest `count` bits of `mask`, or all of them if it has fewer.
uint32_t bits_lowest(uint32_t mask, int count);
uint32_t bits_highest(uint32_t mask, int count);
// The bits of `mask` that lie below the first that `stops` has too.
uint32_t bits_before(uint32_t mask, uint32_t stops);
// Gathers the bits of `value` under `mask` into the low end.
uint32_t bits_extract(uint32_t value, uint32_t mask);

// Visits each subset of `mask` in increasing order.
#define FOR_EACH_SUBSET(subset, mask)                                                   \
    for (uint32_t subset##_mask = (mask), subset = 0, subset##_more = 1; subset##_more; \
         subset = (subset - subset##_mask) & subset##_mask, subset##_more = subset)

// Visits each bit of `mask`, lowest first.
#define FOR_EACH_BIT(bit, mask) \
    for (uint32_t bit##_rest = (mask), bit = 0; (bit = bit##_rest & -bit##_rest); bit##_rest ^= bit)
