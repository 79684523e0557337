// The guide of `--search model`: learns from the results so far which point most deserves a try.
#pragma once

#include "tuner/search/search.h"

typedef struct Model Model;

Model *model_create(Arena *arena, const SearchSpace *space, uint64_t seed);

// A point that is not yet `proposed`, or -1 while a random one is as good.
int model_choose(Model *model, const bool *proposed);
// Every proposed point, however it was chosen, is expected and later observed.
void model_expect(Model *model, int point);
void model_observe(Model *model, int point, double time_us);
