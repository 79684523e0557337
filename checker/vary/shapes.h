// The shapes that `check --vary` tries. The spec can have each of them, with some config.
#pragma once

#include "checker/vary/sizes.h"

// Where kernels go wrong: a side of 1, primes, one past a block, and sides that are all unequal.
ArgumentsList shapes_to_try(const Sizes *sizes);

// One step from a shape that fails towards a smaller one; the smallest come first.
ArgumentsList shapes_below(const Sizes *sizes, Arguments failing);
