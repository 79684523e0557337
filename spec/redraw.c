// A second distribution of a case's inputs: see Redraw.
#include "base/number.h"
#include "spec/details.h"

#include <math.h>

enum { SORTED_SAMPLE = 1 << 14, SHORTEST_SORTED_ROW = 7 };

// Its values mean something only in the dtype that it was declared with.
static bool is_reinterpreted(const Case *tuned, int storage) {
    for (int i = 0; i < tuned->tensor_count; i++)
        if (tuned->tensors[i].tensor.storage == storage &&
            tuned->tensors[i].tensor.dtype != tuned->storages[storage].dtype)
            return true;
    return false;
}

static bool may_have_both_signs(const CaseStorage *storage) {
    const Fill *fill = &storage->fill;
    return dtype_is_float(storage->dtype) &&
           (storage->file || fill->kind == FILL_NORMAL ||
            (fill->kind == FILL_UNIFORM && fill->low < 0 && fill->high > 0));
}

// The default integers leave the sign and the high bits of packed values at zero. An external
// reference need not wrap as a kernel does, so its sums must not overflow.
static bool takes_all_bits(const Case *tuned, int index, Redraw redraw) {
    const CaseStorage *storage = &tuned->storages[index];
    ReferenceKind kind = tuned->spec->reference.kind;
    bool wraps_alike = kind == REFERENCE_DEFAULT || kind == REFERENCE_CONFIG;
    return storage_set_has(redraw.data_integers, index) && storage->fill_is_default &&
           !dtype_is_float(storage->dtype) && storage->dtype != DTYPE_BOOL &&
           (wraps_alike || dtype_bits(storage->dtype) == 8);
}

static bool could_show_more(const Case *tuned, int index, Redraw redraw) {
    return redraw.first_sign &&
           (may_have_both_signs(&tuned->storages[index]) || takes_all_bits(tuned, index, redraw));
}

// A running program's tensors are what its kernel is for, and too large to copy.
static const char *why_kept(const Case *tuned, int index, Redraw redraw) {
    if (tuned->spec->reference.kind == REFERENCE_FILES)
        return "the reference's files hold for one set of inputs";
    if (tuned->storages[index].in_program)
        return "a running program's tensors are used as they are";
    if (redraw.keeps_fp8 && dtype_is_fp8(tuned->storages[index].dtype))
        return "an fp8 product of one sign loses too many bits";
    return is_reinterpreted(tuned, index) ? "a tensor is also viewed as another dtype" : NULL;
}

static bool changes(const Case *tuned, int index, Redraw redraw) {
    return could_show_more(tuned, index, redraw) && !why_kept(tuned, index, redraw);
}

static bool is_read(int index, Redraw redraw) {
    return !storage_set_has(redraw.unread, index);
}

bool case_can_redraw(const Case *tuned, Redraw redraw) {
    for (int i = 0; i < tuned->storage_count; i++)
        if (is_read(i, redraw) && changes(tuned, i, redraw))
            return true;
    return false;
}

const char *case_why_not_redrawn(const Case *tuned, Redraw redraw) {
    for (int i = 0; i < tuned->storage_count; i++)
        if (is_read(i, redraw) && could_show_more(tuned, i, redraw) && why_kept(tuned, i, redraw))
            return why_kept(tuned, i, redraw);
    return NULL;
}

static void give_sign(CaseStorage *storage, int sign) {
    Fill *fill = &storage->fill;
    if (storage->file) {
        storage->sign = sign;
        return;
    }
    if (fill->kind == FILL_NORMAL)
        *fill = (Fill){.kind = FILL_UNIFORM, .seed = fill->seed, .low = -1, .high = 1};
    *(sign < 0 ? &fill->high : &fill->low) = 0;
}

void case_redraw(Case *tuned, Redraw redraw) {
    tuned->redrawn = redraw.first_sign != 0;
    int sign = redraw.first_sign;
    for (int i = 0; i < tuned->storage_count; i++) {
        CaseStorage *storage = &tuned->storages[i];
        if (!changes(tuned, i, redraw))
            continue;
        if (dtype_is_float(storage->dtype)) {
            give_sign(storage, sign);
            sign = -sign;
        } else {
            int bits = dtype_bits(storage->dtype);
            storage->fill.span = bits < 64 ? (uint64_t)1 << bits : 0;
        }
    }
    for (int i = 0; i < tuned->tensor_count; i++) {
        CaseTensor *tensor = &tuned->tensors[i];
        if (tensor->tolerance.given && dtype_is_float(tensor->tensor.dtype))
            tensor->tolerance.relative = fmax(tensor->tolerance.relative, redraw.least_tolerance);
    }
}

// As a table for a binary search is, or each of its rows.
static bool is_sorted(DType dtype, const void *values, size_t count) {
    size_t rises = 0, falls = 0;
    for (size_t i = 1; i < count && i < SORTED_SAMPLE; i++) {
        double step = dtype_to_double(dtype, number_load(values, dtype_bytes(dtype), i)) -
                      dtype_to_double(dtype, number_load(values, dtype_bytes(dtype), i - 1));
        rises += step > 0;
        falls += step < 0;
    }
    return (rises < falls ? rises : falls) * SHORTEST_SORTED_ROW < rises + falls;
}

void redraw_file(const CaseStorage *storage, void *memory) {
    size_t size = (size_t)dtype_bytes(storage->dtype), negative = 0;
    if (!storage->sign || is_sorted(storage->dtype, memory, storage->bytes / size))
        return;
    // The sign is the top bit of the last byte.
    uint8_t *bytes = memory, wanted = storage->sign < 0 ? 0x80 : 0;
    for (size_t at = size - 1; at < storage->bytes; at += size)
        negative += bytes[at] >> 7;
    // Values that nearly all have one sign, such as logarithms of probabilities, may need it.
    size_t count = storage->bytes / size,
           rarer = negative < count / 2 ? negative : count - negative;
    for (size_t at = size - 1; rarer > count / 4 && at < storage->bytes; at += size)
        bytes[at] = (bytes[at] & 0x7f) | wanted;
}
