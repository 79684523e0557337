// Compares outputs whose order depends on atomics: see checker/order/groups.h.
#pragma once

#include "runner/device/reference.h"

// As `device_compare`. If the buffer has groups, the actual values are first put in the expected
// order, on a copy.
MUST_CHECK bool unordered_compare(Device *device, const ReferenceBuffer *buffer,
                                  Comparison comparison, Mismatches *mismatches, Error *error);

// Whether the outputs at `actual`, by storage, are in one order: see checker/order/records.h.
// `*stray` is left alone if they are, and otherwise describes a record that has come apart.
MUST_CHECK bool unordered_find_stray(const Reference *reference, DeviceBuffer *const *actual,
                                     Arena *arena, const char **stray, Error *error);

// An external reference's values, in the order of the buffer's, whose bounds they will use. NULL on
// failure.
MUST_CHECK const void *unordered_follow(Device *device, Arena *arena, const ReferenceBuffer *buffer,
                                        const void *values, Error *error);
