// Reference data for a kernel that strop's front end cannot read, which only another compiler
// builds.
#pragma once

#include "checker/reference/task.h"

// There are no bounds. The spec's reference config is built, to be launched on the device; with a
// reference from outside nothing more is needed, and with none this is ERROR_INPUT. `why` completes
// "since ...".
MUST_CHECK bool reference_data_for_unread(const Case *tuned, const Task *task, const char *why,
                                          TaskReply *done, Error *error);
