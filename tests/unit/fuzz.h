// Seeded mutation of a parser's input. STROP_FUZZ_SECONDS turns the short run into a long one, and
// STROP_FUZZ_SEED chooses another sequence.
#pragma once

#include "base/random.h"
#include "base/text.h"

#include <stdbool.h>

typedef struct {
    Random random;
    int rounds_left;
    double deadline;
} Fuzzer;

Fuzzer fuzz_start(int short_rounds);
bool fuzz_continues(Fuzzer *fuzzer);
// A few edits of `seed`, some of which put in one of the `words`, a list that ends with NULL.
Text fuzz_mutate(Fuzzer *fuzzer, Arena *arena, Text seed, const char *const *words);
