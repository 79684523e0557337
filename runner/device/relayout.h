// Copies a tensor between two cases that give it one shape and dtype, but other strides.
#pragma once

#include "runner/device/workspace.h"

// From one live storage to another, which becomes dirty. What lies between its elements stays.
MUST_CHECK bool relayout_storage(Workspace *to, int to_storage, const Workspace *from,
                                 int from_storage, Error *error);
