#include "base/random.h"

#include <math.h>

uint64_t random_bits(Random *random) {
    random->state += 0x9e3779b97f4a7c15U;
    uint64_t bits = random->state;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

int random_below(Random *random, int limit) {
    return (int)(((random_bits(random) >> 32) * (uint64_t)limit) >> 32);
}

double random_uniform(Random *random) {
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}

void random_shuffle(Random *random, int *items, int count) {
    for (int last = count - 1; last > 0; last--) {
        int other = random_below(random, last + 1);
        int item = items[last];
        items[last] = items[other];
        items[other] = item;
    }
}
