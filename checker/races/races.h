// Looks for races between the programs of one config.
#pragma once

#include "checker/thorough/thorough.h"

#define CAUSE_RACE "programs race"

// The verdict for an ERROR_FAULT of the interpreter's, or of `races_refuse`. It points into
// `error`.
Verdict races_verdict_of(const Error *error);

// Fails with ERROR_FAULT if a brief check finds a race or a fault. What such a config computes in
// the interpreter is one outcome among several, and no reference.
MUST_CHECK bool races_refuse(const Case *tuned, const Task *task, Compiler *compiler,
                             const char *config, Error *error);

// A race makes the config `wrong`. A check that does not reach every program leaves a note.
MUST_CHECK bool races_check(SourceCheck *check, Error *error);
