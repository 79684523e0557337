// Finds the records of outputs that are in any order: see records.h.
#pragma once

#include "checker/order/records.h"
#include "checker/reference/data.h"

// An output whose groups are known, and what the runs in other orders left in it.
typedef struct {
    const char *name;
    ReferenceDataStorage *storage;
    GroupedOutput grouped;
    const uint32_t *counters; // by element; NULL if its groups are not by counter
    bool is_placed;           // counters decide where its values go, and not just what they are
    const void **runs;
} UnorderedOutput;

// Sets the `records` and `holds_slots` of each storage that stays with the others in every run, and
// appends a note for each that does not. Without `order_shows`, the runs are all alike.
void ties_find(const UnorderedOutput *outputs, int count, int run_count, bool order_shows,
               Text *notes);
