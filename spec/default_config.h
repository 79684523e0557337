// The config that a kernel would run under if nobody tuned it, against which gains are told.
#pragma once

#include "spec/case.h"

// The first point that has the values of the spec's `default`; -1 if none has. Without that key,
// it is the first of a list of configs, or in a product the first that is nearest to the defaults
// of the kernel's parameters and of Triton's options.
int points_find_default(const Case *tuned, const Points *points);
