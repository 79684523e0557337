#pragma once

#include "launcher/bundle.h"
#include "spec/case.h"

// Works out how a winner is launched, and at which other shapes it may be: fills its formula, grid,
// sources and condition. Its shape and image are set already. Adds the case's tensors to `kernel`.
MUST_CHECK bool recipe_make(Arena *arena, const Case *tuned, Arguments config, BundleKernel *kernel,
                            Winner *winner, Error *error);
