// The bits that a verified candidate gives, and whether it gives them every time.
#pragma once

#include "runner/device/verify.h"

MUST_CHECK bool repeat_candidate(const Reference *reference, Executable *executable,
                                 const Watch *watch, OutputBits *bits, Error *error);
