// Which of a spec's winners runs a launch. libstrop includes this, and `strop export` copies it
// into the C that it writes, so the rules of launcher/cuda/launch.h hold here too.
//
// Each first defines its own `Winner`, with the fields `device`, `architecture`, `shape` and
// `is_fallback` of launcher/bundle.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Sets `serves` for the winners tuned on this model of GPU, else for those tuned on its
// architecture. False if there are none.
static inline bool choose_for_gpu(const Winner *winners, int count, const char *device,
                                  int architecture, bool maps_all_memory, bool *serves) {
    bool found = false;
    for (int pass = 0; pass < 2 && !found; pass++)
        for (int i = 0; i < count; i++) {
            bool has_fallback = i + 1 < count && winners[i + 1].is_fallback;
            serves[i] = !(maps_all_memory ? winners[i].is_fallback : has_fallback) &&
                        winners[i].architecture == architecture &&
                        (pass > 0 || strcmp(winners[i].device, device) == 0);
            found |= serves[i];
        }
    return found;
}

// The index of the winner that was tuned at `shape`, or -1.
static inline int choose_exact(const Winner *winners, const bool *serves, int count,
                               const int64_t *shape, int variable_count) {
    for (int i = 0; i < count; i++) {
        int same = 0;
        while (same < variable_count && shape[same] == winners[i].shape[same])
            same++;
        if (serves[i] && same == variable_count)
            return i;
    }
    return -1;
}

// 1 for equal shapes; otherwise the product of each variable's ratio, the larger over the smaller.
static inline double distance_between(const int64_t *tuned, const int64_t *shape,
                                      int variable_count) {
    double distance = 1;
    for (int i = 0; i < variable_count; i++) {
        double own = __builtin_fabs((double)tuned[i]) + 1;
        double asked = __builtin_fabs((double)shape[i]) + 1;
        distance *= own > asked ? own / asked : asked / own;
    }
    return distance;
}

// Fills the scalars and the grid, or returns false and leaves them as they were.
typedef bool PrepareWinner(const Winner *winner, const int64_t *shape, uint64_t *values,
                           int64_t *grid);

// The index of the nearest winner that can run at `shape`, which it has prepared; or -1.
static inline int choose_nearest(const Winner *winners, const bool *serves, int count,
                                 const int64_t *shape, int variable_count, PrepareWinner *prepare,
                                 uint64_t *values, int64_t *grid) {
    int chosen = -1;
    double least = 0;
    for (int i = 0; i < count; i++) {
        double distance = distance_between(winners[i].shape, shape, variable_count);
        if (serves[i] && (chosen < 0 || distance < least) &&
            prepare(&winners[i], shape, values, grid)) {
            chosen = i;
            least = distance;
        }
    }
    return chosen;
}
