// Outputs that are right in more than one order.
//
// Each element belongs to a *group*. The elements of a group may hold its values in any order.
#pragma once

#include "spec/case.h"

enum { GROUP_FIXED = 0 };         // its elements are compared in place
#define GROUP_UNJUDGED UINT32_MAX // its elements may hold anything

typedef struct {
    DType dtype;
    size_t count;
    const uint32_t *groups;
    const void *expected;
    const float *bounds; // may be NULL
    Tolerance tolerance; // added to them
} GroupedOutput;

// Moves the values of each group to the places where they are expected, as far as they can be
// matched; those that cannot take the places that are left. Unjudged elements get their expected
// values. An ordinary comparison then gives the verdict.
void groups_align(const GroupedOutput *output, void *actual);

// That comparison, on the host.
bool groups_element_agrees(const GroupedOutput *output, const void *actual, size_t index);
