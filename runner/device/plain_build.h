// Runs a reference's plain build, which computes its outputs and their bounds on the device.
#pragma once

#include "runner/device/reference_buffers.h"

// Fills the buffers, measures the bounds that are coarse, and checks both against the sample. It
// runs as RUNNING_PLAIN_BUILD; if it fails, `progress` still says so.
MUST_CHECK bool plain_build_run(ReferenceBuffers *buffers, const ReferenceData *reference_data,
                                Progress *progress, Error *error);
