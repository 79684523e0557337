// Outputs that may be in any order, but only in the same one.
//
// A *record* is what one slot of a counter holds, across columns and outputs: a row, or a value and
// its index. groups.h judges each column by itself, and this judges that records stay together.
#pragma once

#include "checker/order/groups.h"

typedef struct {
    GroupedOutput grouped;
    const uint32_t *records; // for each element: its record's number, from 1; or 0
    // Its values are slots, such as the one that each token got. A group's k-th element then stands
    // for the place of its k-th least value.
    bool holds_slots;
    const void *actual;
} TiedOutput;

typedef struct {
    int output;
    size_t index;
} RecordField;

// Whether each actual record is among the expected ones. If not, `stray` begins one that is not.
// An external reference's order is not that of the bounds, so each output's widest is used.
bool records_agree(const TiedOutput *outputs, int count, RecordField *stray);
