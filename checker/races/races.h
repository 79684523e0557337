// Looks for races between the programs of one config.
#pragma once

#include "checker/thorough/thorough.h"

// A race makes the config `wrong`. A check that does not reach every program leaves a note.
MUST_CHECK bool races_check(SourceCheck *check, Error *error);
