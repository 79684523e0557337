// The launcher's own kernels: filling, comparing, measuring bounds, following what is written,
// gathering, canaries and the cache flush.
//
// They are freestanding C, written once. The build compiles them to PTX for the cuda device, and
// the cpu device calls them directly, so tests without a GPU cover what a GPU runs. A utility
// kernel is a loop over independent *units*; a GPU thread takes every n-th, a core takes a run of
// them.
#pragma once

#include "base/fill_formula.h"
#include "launcher/spread.h"
#include "launcher/written.h"

#define UTILITY_KERNELS(X) \
    X(FILL, fill)          \
    X(COMPARE, compare)    \
    X(GATHER, gather)      \
    X(CANARY, canary)      \
    X(READ, read)          \
    X(SPREAD, spread)      \
    X(TIGHTEN, tighten)    \
    X(POISON, poison)      \
    X(MARK, mark)          \
    X(UNDO, undo)          \
    X(SURVEY, survey)

typedef enum {
#define X(kind, name) UTILITY_##kind,
    UTILITY_KERNELS(X)
#undef X
        UTILITY_COUNT
} UtilityKernelKind;

// A utility kernel's result: how many mismatches or damaged canary bytes it found, and the highest
// of their keys.
typedef struct {
    uint64_t count;
    uint64_t key;
} Tally;

// One 128-bit load or store.
typedef struct {
    uint64_t low, high;
} __attribute__((aligned(16), may_alias)) Vector;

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

typedef struct {
    DeviceSpread spread;
    DeviceAddress operand; // a perturbed output, or the bounds
} SpreadKernel;

typedef struct {
    DeviceOutput output;
    PoisonedOutput poisoned;
} PoisonKernel;

typedef struct {
    DeviceOutput output;
    Tensor tensor;
    DeviceAddress inside;
} MarkKernel;

typedef struct {
    DeviceOutput output;
    DeviceAddress inside, initial;
} UndoKernel;

typedef struct {
    DeviceOutput output;
    Tolerance tolerance;
    double mean;
    size_t run;
    DeviceAddress sums; // of each run
} SurveyKernel;

// Covers the words from `start` that are not wholly inside the buffer.
typedef struct {
    DeviceAddress start;
    DeviceBuffer buffer;
    uint64_t rank; // if several buffers are damaged, the highest rank is reported
} CanaryKernel;

typedef struct {
    UtilityKernelKind kind;
    uint64_t units;
    DeviceAddress tally;
    union {
        FillKernel fill;      // a unit is a Vector's worth of elements
        Comparison compare;   // likewise
        GatherKernel gather;  // an element
        CanaryKernel canary;  // a word
        DeviceAddress read;   // a Vector
        SpreadKernel spread;  // an element
        SpreadKernel tighten; // a neighbourhood
        PoisonKernel poison;  // an element
        MarkKernel mark;      // an element of the tensor
        UndoKernel undo;      // an element
        SurveyKernel survey;  // a run of elements
    };
} UtilityKernel;

// The units of one thread: a grid-stride loop on a GPU.
typedef struct {
    uint64_t first, end, step;
} UnitRange;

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

INLINE uint64_t utility_vectors(size_t count, DType dtype) {
    return (count * (size_t)number_bytes(dtype) + sizeof(Vector) - 1) / sizeof(Vector);
}

// ---- Filling

INLINE Tally utility_fill(const FillKernel *args, UnitRange range) {
    int bytes = number_bytes(args->dtype);
    uint64_t per_vector = sizeof(Vector) / (unsigned)bytes;
    uint64_t repeated = args->fill.bits & number_mask(8 * bytes);
    for (int width = 8 * bytes; width < 64; width *= 2)
        repeated |= repeated << width;
    bool whole_vectors = args->fill.kind == FILL_CONSTANT && args->to % sizeof(Vector) == 0;
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        uint64_t end = (unit + 1) * per_vector;
        if (whole_vectors && end <= args->count) {
            ((Vector *)utility_pointer(args->to))[unit] = (Vector){repeated, repeated};
            continue;
        }
        for (uint64_t i = unit * per_vector; i < end && i < args->count; i++)
            number_store(utility_pointer(args->to), bytes, i,
                         fill_formula(&args->fill, args->fill.kind, args->dtype, i));
    }
    return (Tally){0};
}

// ---- Comparing

// The two values of one element, and what decides its bound.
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

INLINE bool vectors_equal(DeviceAddress left, DeviceAddress right, uint64_t index) {
    Vector one = ((const Vector *)utility_pointer(left))[index];
    Vector other = ((const Vector *)utility_pointer(right))[index];
    return ((one.low ^ other.low) | (one.high ^ other.high)) == 0;
}

INLINE Tally compare_typed(const Comparison *rule, DType dtype, UnitRange range) {
    Tally tally = {0};
    uint64_t per_vector = sizeof(Vector) / (unsigned)number_bytes(dtype);
    bool aligned = (rule->actual | rule->expected) % sizeof(Vector) == 0;
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        uint64_t end = (unit + 1) * per_vector;
        if (aligned && end <= rule->count && vectors_equal(rule->actual, rule->expected, unit))
            continue;
        for (uint64_t i = unit * per_vector; i < end && i < rule->count; i++)
            compare_element(rule, dtype, i, &tally);
    }
    return tally;
}

// The common dtypes get loops of their own, in which the format is a constant. Not on a GPU,
// which has arithmetic to spare and compiles this code at each start.
INLINE Tally utility_compare(const Comparison *rule, UnitRange range) {
#ifndef __NVPTX__
    if (rule->dtype == DTYPE_FP16)
        return compare_typed(rule, DTYPE_FP16, range);
    if (rule->dtype == DTYPE_FP32)
        return compare_typed(rule, DTYPE_FP32, range);
#endif
    return compare_typed(rule, rule->dtype, range);
}

// ---- Canaries

// A canary depends on its address, so a kernel that copies one from beside another tensor is still
// caught. No byte is 0 or 0xff.
INLINE uint64_t canary_word(DeviceAddress address) {
    return (fill_mix(address) | 0x0404040404040404ULL) & ~0x0808080808080808ULL;
}

// A position counts bytes away from the buffer, doubled, plus 1 before it.
INLINE void canary_check_bytes(const CanaryKernel *args, DeviceAddress word, Tally *tally) {
    DeviceAddress first = args->buffer.address, end = first + args->buffer.bytes;
    uint64_t canary = canary_word(word);
    for (DeviceAddress at = word; at < word + sizeof canary; at++, canary >>= 8) {
        uint8_t *byte = utility_pointer(at);
        if ((at >= first && at < end) || *byte == (uint8_t)canary)
            continue;
        *byte = (uint8_t)canary;
        tally_note(tally, key_make(args->rank, at < first ? 2 * (first - at) - 1 : 2 * (at - end)));
    }
}

// Counts damaged bytes and rewrites them, so on fresh memory it writes the canaries.
INLINE Tally utility_canary(const CanaryKernel *args, UnitRange range) {
    Tally tally = {0};
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        DeviceAddress word = args->start + unit * sizeof(uint64_t);
        if (word >= args->buffer.address)
            word += args->buffer.bytes / sizeof(uint64_t) * sizeof(uint64_t);
        if (utility_load(word, sizeof(uint64_t), 0) != canary_word(word))
            canary_check_bytes(args, word, &tally);
    }
    return tally;
}

// ---- Measuring bounds

INLINE Spread spread_of(DeviceSpread spread) {
    return (Spread){spread.dtype, spread.count, utility_pointer(spread.values),
                    utility_pointer(spread.deviations)};
}

INLINE Tally utility_spread(const SpreadKernel *args, UnitRange range) {
    for (uint64_t unit = range.first; unit < range.end; unit += range.step)
        spread_add_element(spread_of(args->spread), utility_pointer(args->operand), unit);
    return (Tally){0};
}

INLINE Tally utility_tighten(const SpreadKernel *args, UnitRange range) {
    for (uint64_t unit = range.first; unit < range.end; unit += range.step)
        spread_tighten_neighbourhood(spread_of(args->spread), utility_pointer(args->operand), unit);
    return (Tally){0};
}

// ---- What is written

INLINE bool output_is_written(const DeviceOutput *output, uint64_t index) {
    return utility_load(output->bounds, sizeof(float), index) != BOUND_UNWRITTEN;
}

INLINE Tally utility_poison(const PoisonKernel *args, UnitRange range) {
    int bytes = number_bytes(args->output.dtype);
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        bool written = output_is_written(&args->output, unit);
        uint64_t value = utility_load(args->output.values, bytes, unit);
        uint64_t poison = opposite_bits(args->output.dtype, value);
        number_store(utility_pointer(args->poisoned.start), bytes, unit, poison);
        number_store(utility_pointer(args->poisoned.expected), bytes, unit,
                     written ? value : poison);
        number_store(utility_pointer(args->poisoned.written), 1, unit, written);
    }
    return (Tally){0};
}

// Counts the elements that are not written. The tensor may have another dtype than the output.
INLINE Tally utility_mark(const MarkKernel *args, UnitRange range) {
    Tally tally = {0};
    const Tensor *tensor = &args->tensor;
    uint64_t own_bytes = (uint64_t)number_bytes(tensor->dtype);
    uint64_t bytes = (uint64_t)number_bytes(args->output.dtype);
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        uint64_t rest = unit, byte = (uint64_t)tensor->offset;
        for (int axis = tensor->rank; axis-- > 0; rest /= (uint64_t)tensor->shape[axis])
            byte +=
                rest % (uint64_t)tensor->shape[axis] * (uint64_t)tensor->strides[axis] * own_bytes;
        for (uint64_t at = byte / bytes; at * bytes < byte + own_bytes && at < args->output.count;
             at++) {
            number_store(utility_pointer(args->inside), 1, at, true);
            tally.count += !output_is_written(&args->output, at);
        }
    }
    return tally;
}

INLINE Tally utility_undo(const UndoKernel *args, UnitRange range) {
    Tally tally = {0};
    int bytes = number_bytes(args->output.dtype);
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        if (utility_load(args->inside, 1, unit) || !output_is_written(&args->output, unit))
            continue;
        number_store(utility_pointer(args->output.bounds), sizeof(float), unit, BOUND_UNWRITTEN);
        number_store(utility_pointer(args->output.values), bytes, unit,
                     utility_load(args->initial, bytes, unit));
        tally_note(&tally, key_make(0, unit));
    }
    return tally;
}

INLINE Tally utility_survey(const SurveyKernel *args, UnitRange range) {
    const DeviceOutput *output = &args->output;
    Surveyed elements = {.dtype = output->dtype,
                         .values = utility_pointer(output->values),
                         .bounds = output->bounds ? utility_pointer(output->bounds) : NULL,
                         .tolerance = args->tolerance};
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        SurveySums sums = {0};
        for (size_t i = unit * args->run; i < (unit + 1) * args->run && i < output->count; i++)
            survey_add_element(&sums, &elements, i, args->mean);
        ((SurveySums *)utility_pointer(args->sums))[unit] = sums;
    }
    return (Tally){0};
}

// ---- The rest

INLINE Tally utility_gather(const GatherKernel *args, UnitRange range) {
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        uint64_t index = utility_load(args->indices, sizeof(uint64_t), unit);
        number_store(utility_pointer(args->to), args->element_bytes, unit,
                     utility_load(args->from, args->element_bytes, index));
    }
    return (Tally){0};
}

// The cache flush. The memory holds zeros; the result is only there to keep the loads from being
// optimised away.
INLINE Tally utility_read(const DeviceAddress *from, UnitRange range) {
    uint64_t seen = 0;
    for (uint64_t unit = range.first; unit < range.end; unit += range.step) {
        Vector vector = ((const Vector *)utility_pointer(*from))[unit];
        seen |= vector.low | vector.high;
    }
    return (Tally){.count = seen != 0};
}

INLINE Tally utility_run(const UtilityKernel *utility, UnitRange range) {
#define X(NAME, name)                    \
    if (utility->kind == UTILITY_##NAME) \
        return utility_##name(&utility->name, range);
    UTILITY_KERNELS(X)
#undef X
    return (Tally){0};
}
