#include "launcher/backend.h"

static bool download_element(Device *device, DeviceAddress array, DType dtype, uint64_t index,
                             uint64_t *bits, Error *error) {
    size_t bytes = (size_t)dtype_bytes(dtype);
    return !array || device_download(device, bits, array + index * bytes, bytes, error);
}

static bool describe_worst(Device *device, const Comparison *rule, Mismatches *mismatches,
                           Error *error) {
    uint64_t index = mismatches->worst_index, bound_bits = 0, written = 1;
    Pair pair = {0};
    TRY(download_element(device, rule->actual, rule->dtype, index, &pair.actual, error));
    TRY(download_element(device, rule->expected, rule->dtype, index, &pair.expected, error));
    TRY(download_element(device, rule->bounds, rule->bound_dtype, index, &bound_bits, error));
    TRY(download_element(device, rule->written, DTYPE_UINT8, index, &written, error));
    pair.stored_bound = dtype_to_double(rule->bound_dtype, bound_bits);
    pair.exact = rule->bitwise || !written;
    mismatches->actual_bits = pair.actual;
    mismatches->expected_bits = pair.expected;
    mismatches->bound = pair_bound(rule, rule->dtype, pair);
    return true;
}

bool device_compare(Device *device, const Comparison *comparison, Mismatches *mismatches,
                    Error *error) {
    *mismatches = (Mismatches){0};
    UtilityKernel utility = {.kind = UTILITY_COMPARE,
                             .units = utility_vectors(comparison->count, comparison->dtype),
                             .compare = *comparison};
    Tally tally;
    TRY(device_tally_utility(device, utility, &tally, error));
    if (!tally.count)
        return true;
    *mismatches = (Mismatches){.count = tally.count, .worst_index = key_position(tally.key)};
    return describe_worst(device, comparison, mismatches, error);
}
