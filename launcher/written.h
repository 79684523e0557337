// Work on an output whose bounds say which elements are written, done on the device: a padded or
// sparsely written tensor may have billions.
#pragma once

#include "base/argument.h"
#include "base/survey_formula.h"
#include "launcher/device.h"

typedef struct {
    DType dtype;
    size_t count;
    DeviceAddress values, bounds;
} DeviceOutput;

// Gives `start` bits that no bound lets pass for the values, `expected` the values where they are
// written and those bits elsewhere, and `written` a flag for each element.
typedef struct {
    DeviceAddress start, expected, written;
} PoisonedOutput;

MUST_CHECK bool device_poison(Device *device, DeviceOutput output, PoisonedOutput poisoned,
                              Error *error);

// Sets the flags in `inside` of the elements that the tensor covers.
MUST_CHECK bool device_mark_tensor(Device *device, DeviceOutput output, const Tensor *tensor,
                                   DeviceAddress inside, bool *is_all_written, Error *error);

typedef struct {
    uint64_t count, first;
} UndoneWrites;

// Makes the elements that are not `inside` unwritten, with their `initial` values.
MUST_CHECK bool device_undo_outside(Device *device, DeviceOutput output, DeviceAddress inside,
                                    DeviceAddress initial, UndoneWrites *undone, Error *error);

// The output's `bounds` may be 0 here.
MUST_CHECK bool device_survey(Device *device, DeviceOutput output, Tolerance tolerance, double mean,
                              SurveySums *sums, Error *error);

// Bits that no bound lets pass for `expected`.
INLINE uint64_t opposite_bits(DType dtype, uint64_t expected) {
    uint64_t ones = number_mask(8 * number_bytes(dtype)); // as a float, NaN
    if (number_kind(dtype) != DTYPE_KIND_FLOAT)
        return ~expected & ones;
    double value = number_to_double(dtype, expected);
    return value != value ? 0 : ones;
}
