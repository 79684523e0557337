// From results to a bundle.
//
// Results hold no binaries, so each winner is built again from its spec, through the cache. It is
// accepted only if it is, bit for bit, the binary that was verified.
#pragma once

#include "launcher/bundle.h"
#include "results/run.h"

typedef LIST(const char *) Warnings;

// Adds the winners among the runs of a results file. Runs without one, or not on a GPU, get a
// warning. A spec is looked for from the current folder, then from the file's.
MUST_CHECK bool winners_collect(Arena *arena, const char *results_path, Runs runs, Bundle *bundle,
                                Warnings *warnings, Error *error);
