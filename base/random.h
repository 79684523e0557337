// A seeded stream of random numbers (SplitMix64), the same on every machine.
#pragma once

#include <stdint.h>

// Start with `Random random = {seed}`; any seed is good.
typedef struct {
    uint64_t state;
} Random;

uint64_t random_bits(Random *random);
int random_below(Random *random, int limit); // in [0, limit)
double random_uniform(Random *random);       // in [0, 1)
double random_normal(Random *random);
void random_shuffle(Random *random, int *items, int count);
