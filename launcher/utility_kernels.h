// The launcher's own kernels: filling, comparing, gathering, canaries and the cache flush.
//
// They are freestanding C, written once. The build compiles them to PTX for the cuda device, and
// the cpu device calls them directly, so tests without a GPU cover what a GPU runs. A utility
// kernel is a loop over independent *units*; a GPU thread takes every n-th, a core takes a run of
// them.
#pragma once

#include "base/fill_formula.h"
#include "launcher/device.h"

#define UTILITY_KERNELS(X) \
    X(FILL, fill) X(COMPARE, compare) X(GATHER, gather) X(CANARY, canary) X(READ, read)

typedef enum {
#define X(kind, name) UTILITY_##kind,
    UTILITY_KERNELS(X)
#undef X
        UTILITY_COUNT
} UtilityKernelKind;

// What a utility kernel reports: how many findings, and the highest of their keys.
typedef struct {
    uint64_t count;
    uint64_t key;
} Tally;

typedef struct {
    uint64_t low, high;
} __attribute__((aligned(16), may_alias)) Block;

typedef struct {
    DeviceAddress to;
    DType dtype;
    size_t count;
    Fill fill;
} FillKernel;

typedef struct {
    DeviceAddress to, from, indices;
    int element_bytes;
} GatherKernel;

// Covers the words from `start` that are not wholly inside the buffer.
typedef struct {
    DeviceAddress start;
    DeviceBuffer buffer;
    uint64_t rank; // between buffers, the highest is reported
} CanaryKernel;

typedef struct {
    UtilityKernelKind kind;
    uint64_t units;
    DeviceAddress tally;
    union {
        FillKernel fill;     // a unit is a Block's worth of elements
        Comparison compare;  // likewise
        GatherKernel gather; // an element
        CanaryKernel canary; // a word
        DeviceAddress read;  // a Block
    };
} UtilityKernel;

typedef struct {
    uint64_t first, end, step;
} Share;

// A key is a rank above a position, complemented so that the lowest position wins a tie.
enum { KEY_POSITION_BITS = 40 };

INLINE uint64_t key_make(uint64_t rank, uint64_t position) {
    return rank << KEY_POSITION_BITS | (~position & number_mask(KEY_POSITION_BITS));
}

INLINE uint64_t key_position(uint64_t key) {
    return ~key & number_mask(KEY_POSITION_BITS);
}

INLINE void tally_note(Tally *tally, uint64_t key) {
    tally->count++;
    tally->key = key > tally->key ? key : tally->key;
}

INLINE void *utility_pointer(DeviceAddress address) {
#ifdef __NVPTX__
    return (void *)(__attribute__((address_space(1))) void *)address;
#else
    return (void *)address;
#endif
}

INLINE uint64_t utility_load(DeviceAddress address, int bytes, uint64_t index) {
    return number_load(utility_pointer(address), bytes, index);
}

INLINE uint64_t utility_blocks(size_t count, DType dtype) {
    return (count * (size_t)number_bytes(dtype) + sizeof(Block) - 1) / sizeof(Block);
}

// ---- Filling

INLINE Tally utility_fill(const FillKernel *job, Share share) {
    int bytes = number_bytes(job->dtype);
    uint64_t per_block = sizeof(Block) / (unsigned)bytes;
    uint64_t repeated = job->fill.bits & number_mask(8 * bytes);
    for (int width = 8 * bytes; width < 64; width *= 2)
        repeated |= repeated << width;
    bool whole_blocks = job->fill.kind == FILL_CONSTANT && job->to % sizeof(Block) == 0;
    for (uint64_t unit = share.first; unit < share.end; unit += share.step) {
        uint64_t end = (unit + 1) * per_block;
        if (whole_blocks && end <= job->count) {
            ((Block *)utility_pointer(job->to))[unit] = (Block){repeated, repeated};
            continue;
        }
        for (uint64_t i = unit * per_block; i < end && i < job->count; i++)
            number_store(utility_pointer(job->to), bytes, i,
                         fill_formula(&job->fill, job->fill.kind, job->dtype, i));
    }
    return (Tally){0};
}

// ---- Comparing

// What the rule looks at, for one element.
typedef struct {
    uint64_t actual, expected;
    double stored_bound;
    bool exact;
} Pair;

INLINE double pair_bound(const Comparison *rule, DType dtype, Pair pair) {
    if (pair.exact)
        return 0;
    return rule->bound_scale * pair.stored_bound + rule->absolute +
           rule->relative * __builtin_fabs(number_to_double(dtype, pair.expected));
}

// Integers are subtracted as integers, since a double cannot tell all of them apart.
INLINE double pair_distance(DType dtype, Pair pair) {
    if (number_kind(dtype) == DTYPE_KIND_FLOAT) {
        double actual = number_to_double(dtype, pair.actual);
        double expected = number_to_double(dtype, pair.expected);
        return actual != actual && expected != expected ? 0 : __builtin_fabs(actual - expected);
    }
    uint64_t shift = number_kind(dtype) == DTYPE_KIND_SIGNED ? 1ULL << 63 : 0;
    uint64_t actual = (uint64_t)number_to_integer(dtype, pair.actual) + shift;
    uint64_t expected = (uint64_t)number_to_integer(dtype, pair.expected) + shift;
    return (double)(actual > expected ? actual - expected : expected - actual);
}

// For a pair whose bits differ: 0 if it passes, else how many bounds apart it is.
INLINE float pair_excess(const Comparison *rule, DType dtype, Pair pair) {
    if (pair.exact)
        return __builtin_inff();
    double distance = pair_distance(dtype, pair), bound = pair_bound(rule, dtype, pair);
    if (distance == 0 || pair.stored_bound == __builtin_inf())
        return 0;
    if (distance <= bound && distance < __builtin_inf())
        return 0;
    float ratio = (float)(distance / bound);
    return ratio >= 1 ? ratio : __builtin_inff();
}

INLINE void compare_element(const Comparison *rule, DType dtype, uint64_t index, Tally *tally) {
    Pair pair = {.actual = utility_load(rule->actual, number_bytes(dtype), index),
                 .expected = utility_load(rule->expected, number_bytes(dtype), index)};
    if (pair.actual == pair.expected)
        return;
    pair.exact = rule->bitwise || (rule->written && !utility_load(rule->written, 1, index));
    if (rule->bounds && rule->bound_dtype == DTYPE_FP32)
        pair.stored_bound = ((const float *)utility_pointer(rule->bounds))[index];
    else if (rule->bounds)
        pair.stored_bound = number_to_double(
            rule->bound_dtype, utility_load(rule->bounds, number_bytes(rule->bound_dtype), index));
    float excess = pair_excess(rule, dtype, pair);
    // Positive floats order as their bits do.
    if (excess != 0)
        tally_note(tally, key_make((FloatBits){.value = excess}.bits >> 7, index));
}

INLINE bool blocks_equal(DeviceAddress left, DeviceAddress right, uint64_t index) {
    Block one = ((const Block *)utility_pointer(left))[index];
    Block other = ((const Block *)utility_pointer(right))[index];
    return ((one.low ^ other.low) | (one.high ^ other.high)) == 0;
}

INLINE Tally compare_typed(const Comparison *rule, DType dtype, Share share) {
    Tally tally = {0};
    uint64_t per_block = sizeof(Block) / (unsigned)number_bytes(dtype);
    bool aligned = (rule->actual | rule->expected) % sizeof(Block) == 0;
    for (uint64_t unit = share.first; unit < share.end; unit += share.step) {
        uint64_t end = (unit + 1) * per_block;
        if (aligned && end <= rule->count && blocks_equal(rule->actual, rule->expected, unit))
            continue;
        for (uint64_t i = unit * per_block; i < end && i < rule->count; i++)
            compare_element(rule, dtype, i, &tally);
    }
    return tally;
}

// The common dtypes get loops of their own, in which the format is a constant. Not on a GPU,
// which has arithmetic to spare and compiles this code at each start.
INLINE Tally utility_compare(const Comparison *rule, Share share) {
#ifndef __NVPTX__
    if (rule->dtype == DTYPE_FP16)
        return compare_typed(rule, DTYPE_FP16, share);
    if (rule->dtype == DTYPE_FP32)
        return compare_typed(rule, DTYPE_FP32, share);
#endif
    return compare_typed(rule, rule->dtype, share);
}

// ---- Canaries

// A canary depends on its address, so one copied from beside another tensor is no disguise. No byte
// is 0 or 0xff.
INLINE uint64_t canary_word(DeviceAddress address) {
    return (fill_mix(address) | 0x0404040404040404ULL) & ~0x0808080808080808ULL;
}

// A position counts bytes away from the buffer, doubled, plus 1 before it.
INLINE void canary_check_bytes(const CanaryKernel *job, DeviceAddress word, Tally *tally) {
    DeviceAddress first = job->buffer.address, end = first + job->buffer.bytes;
    uint64_t canary = canary_word(word);
    for (DeviceAddress at = word; at < word + sizeof canary; at++, canary >>= 8) {
        uint8_t *byte = utility_pointer(at);
        if ((at >= first && at < end) || *byte == (uint8_t)canary)
            continue;
        *byte = (uint8_t)canary;
        tally_note(tally, key_make(job->rank, at < first ? 2 * (first - at) - 1 : 2 * (at - end)));
    }
}

// Reports and repairs. On fresh memory, that paints the canaries.
INLINE Tally utility_canary(const CanaryKernel *job, Share share) {
    Tally tally = {0};
    for (uint64_t unit = share.first; unit < share.end; unit += share.step) {
        DeviceAddress word = job->start + unit * sizeof(uint64_t);
        if (word >= job->buffer.address)
            word += job->buffer.bytes / sizeof(uint64_t) * sizeof(uint64_t);
        if (utility_load(word, sizeof(uint64_t), 0) != canary_word(word))
            canary_check_bytes(job, word, &tally);
    }
    return tally;
}

// ---- The rest

INLINE Tally utility_gather(const GatherKernel *job, Share share) {
    for (uint64_t unit = share.first; unit < share.end; unit += share.step) {
        uint64_t index = utility_load(job->indices, sizeof(uint64_t), unit);
        number_store(utility_pointer(job->to), job->element_bytes, unit,
                     utility_load(job->from, job->element_bytes, index));
    }
    return (Tally){0};
}

// The memory holds zeros, so nothing is ever reported; but no compiler can know that.
INLINE Tally utility_read(const DeviceAddress *from, Share share) {
    uint64_t seen = 0;
    for (uint64_t unit = share.first; unit < share.end; unit += share.step) {
        Block block = ((const Block *)utility_pointer(*from))[unit];
        seen |= block.low | block.high;
    }
    return (Tally){.count = seen != 0};
}

INLINE Tally utility_run(const UtilityKernel *utility, Share share) {
#define X(NAME, name)                    \
    if (utility->kind == UTILITY_##NAME) \
        return utility_##name(&utility->name, share);
    UTILITY_KERNELS(X)
#undef X
    return (Tally){0};
}
