#include "runner/device/mismatch.h"

#include <inttypes.h>

static const char *value_describe(Arena *arena, DType dtype, uint64_t bits) {
    if (dtype_is_signed(dtype) && !dtype_is_float(dtype))
        return arena_format(arena, "%" PRId64, dtype_to_integer(dtype, bits));
    if (!dtype_is_float(dtype))
        return arena_format(arena, "%" PRIu64, bits);
    // Enough digits to tell neighbours apart.
    int digits = dtype_mantissa_bits(dtype) * 3 / 10 + 3;
    return arena_format(arena, "%.*g", digits, dtype_to_double(dtype, bits));
}

const char *mismatch_describe(Arena *arena, const Case *tuned, int storage, DType dtype,
                              const Mismatches *mismatches) {
    return arena_format(
        arena, "%s is %s, expected %s %s",
        element_describe(arena, tuned, storage, dtype, mismatches->worst_index),
        value_describe(arena, dtype, mismatches->actual_bits),
        value_describe(arena, dtype, mismatches->expected_bits),
        mismatches->bound > 0 ? arena_format(arena, "within %.3g", mismatches->bound) : "exactly");
}
