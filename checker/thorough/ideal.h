// Compares a config's source with the reference config's, with all rounding switched off.
#pragma once

#include "checker/thorough/thorough.h"

// Beside C, Python or files, that config only gave the bounds, and they say which of the two is
// right. An error's cause says why it could not be done.
MUST_CHECK bool ideal_check(SourceCheck *check, Error *error);
