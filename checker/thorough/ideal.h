// Compares a config's source with the reference config's, with all rounding switched off.
#pragma once

#include "checker/thorough/thorough.h"

// Does nothing where the reference is no config. An error's cause says why it could not be done.
MUST_CHECK bool ideal_check(SourceCheck *check, Error *error);
