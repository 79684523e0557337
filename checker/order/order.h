// Recognises outputs that depend on the order in which atomics take effect.
#pragma once

#include "checker/interpreted.h"
#include "checker/reference/data.h"
#include "compiler/interpreter/counters.h"

// For reference data that `interpreted` gave whole: sets the `groups` and `records` of such
// outputs, and appends a line to `notes` for each. Fails with ERROR_INPUT if that leaves nothing to
// compare.
MUST_CHECK bool order_find_groups(InterpretedConfig *interpreted, double timeout,
                                  ReferenceData *reference_data, Text *notes, Error *error);
