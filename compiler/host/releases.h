// The releases of Triton, and the one table of how their languages differ.
//
// A change gives code another meaning, or decides which configs are valid. Syntax and arguments
// that a release merely added are accepted under every release.
#pragma once

#include "base/arena.h"

#include <stdbool.h>

// 100 times the major number plus the minor one. One outside the known range has the meanings of
// the nearest known release.
typedef int TritonRelease;

enum {
    TRITON_UNNAMED = 0, // the oldest release's meanings, and every release's names
    TRITON_OLDEST = 306,
    TRITON_NEWEST = 309,
};

// name, the first release that has it, what holds from then on
#define TRITON_CHANGES(X)                                                                       \
    X(CONSTANT_RESULTS, 307, "a number that a helper returns stays a constant")                 \
    X(DECLARED_CONSTANTS, 308, "`name: tl.constexpr` makes the next assignment a constant")     \
    X(SIGNED_NEGATION, 308, "negating 0.0 gives -0.0")                                          \
    X(PLAIN_BLOCK_POINTERS, 308, "a block pointer has its base's dtype, and a store converts")  \
    X(SHORT_DOTS, 308, "a dot of fp32 may have an inner side of 8, and one of fp64 of 4")       \
    X(NEGATIVE_ZERO, 309, "the literal -0.0 keeps its sign")                                    \
    X(WEAK_NUMBERS, 309,                                                                        \
      "a number takes the tensor's type in comparisons, minimum, maximum, clamp, fma and fdiv") \
    X(BFLOAT_STAYS, 309,                                                                        \
      "minimum, maximum, clamp, scans and reductions with indices do not widen bf16")           \
    X(WIDE_DIVISION, 309, "fp8 divides in fp32, as does every small float in tl.fdiv")          \
    X(WIDE_PRODUCTS, 309, "tl.cumprod widens small integers")                                   \
    X(SOFTMAX_KEEPS_AXIS, 309, "tl.softmax normalises along `dim`, whatever `keep_dims` says")  \
    X(WIDE_SINGLE_SORTS, 309, "sorting one element widens it as tl.max does")                   \
    X(BOOL_STORES, 309, "a value stored as a bool is tested for zero, not first cut to 8 bits")

typedef enum {
#define X(name, release, meaning) CHANGE_##name,
    TRITON_CHANGES(X)
#undef X
} TritonChange;

TritonRelease triton_change_release(TritonChange change);
const char *triton_change_meaning(TritonChange change);

// For a name of triton.language: the release that added it, or TRITON_OLDEST; and the release that
// dropped it, or 0.
TritonRelease triton_name_added(const char *name);
TritonRelease triton_name_dropped(const char *name);

// Takes "3.9", "3.9.0" and "3.9.0+git1a2b3c".
bool triton_release_parse(const char *version, TritonRelease *release);
const char *triton_release_name(Arena *arena, TritonRelease release); // "3.9"
// What to tell of a release outside the known range; NULL for one within it.
const char *triton_release_warning(Arena *arena, TritonRelease release);
