// A config's footprint: which elements of its tensors it writes.
#pragma once

#include "runner/device/reference_buffers.h"

// Counts each storage's `whole_tensors`. A write between the elements of the tensors is never
// right: it is noted in `gap`, and undone, so that no reference asks it of other configs.
MUST_CHECK bool footprint_examine(ReferenceBuffers *buffers, Arguments config, Error *error);
