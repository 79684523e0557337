#include "base/architecture.h"

#include "base/arena.h"

#include <string.h>

enum {
    ADA = FEATURE_FP8,
    // What every architecture after Hopper is sure to have.
    PORTABLE =
        ADA | FEATURE_STMATRIX | FEATURE_WIDE_ATOMICS | FEATURE_TMA | FEATURE_DEPENDENT_LAUNCH,
    GEFORCE_BLACKWELL = PORTABLE | FEATURE_SETMAXNREG | FEATURE_TENSOR_MAP_REPLACE,
    BLACKWELL = GEFORCE_BLACKWELL | FEATURE_MULTICAST,
    HOPPER = BLACKWELL | FEATURE_WGMMA,
};

static const Architecture ARCHITECTURES[] = {
    {80, "sm_80", 0, 74, 11040, 166912, 64, 32, NULL, false},
    {86, "sm_86", 0, 74, 11040, 101376, 48, 16, NULL, false},
    {87, "sm_87", 0, 74, 11040, 166912, 48, 16, NULL, false},
    {89, "sm_89", ADA, 84, 12040, 101376, 48, 24, NULL, false},
    {90, "sm_90a", HOPPER, 81, 12010, 232448, 64, 32, NULL, true},
    {100, "sm_100a", BLACKWELL, 87, 12080, 232448, 64, 32, "tcgen05.mma", false},
    {103, "sm_103a", BLACKWELL, 88, 12090, 232448, 64, 32, "tcgen05.mma", false},
    {110, "sm_110a", BLACKWELL, 90, 13000, 232448, 48, 24, "tcgen05.mma", false},
    {120, "sm_120a", GEFORCE_BLACKWELL, 87, 12080, 101376, 48, 24, NULL, false},
    {121, "sm_121a", GEFORCE_BLACKWELL, 88, 12090, 101376, 48, 24, NULL, false},
};

static const Architecture LATER = {.name = "sm_90",
                                   .features = PORTABLE,
                                   .ptx_version = 87,
                                   .cuda_version = 12080,
                                   .shared_limit = 101376,
                                   .unused_instructions = "whatever is new in it"};

static bool is_specific(const Architecture *architecture) {
    return architecture->name[strlen(architecture->name) - 1] == 'a';
}

const Architecture *architecture_find(int number) {
    const Architecture *found = NULL;
    for (int i = 0; i < COUNT_OF(ARCHITECTURES) && ARCHITECTURES[i].number <= number; i++)
        found = &ARCHITECTURES[i];
    return found && found->number != number && is_specific(found) ? &LATER : found;
}

bool architecture_runs_on(int number, int gpu) {
    const Architecture *architecture = architecture_find(number);
    return architecture && (is_specific(architecture) ? number == gpu : number <= gpu);
}
