// Reference data for a kernel that strop's front end cannot read, which only another compiler
// builds.
#pragma once

#include "checker/reference/task.h"

// There are no error bounds. If the spec names a reference config, that is built, to be launched on
// the device. A reference in C, Python or files needs nothing more, and having no reference is
// ERROR_INPUT. `why` says why the kernel cannot be interpreted, and follows "since" in messages.
MUST_CHECK bool reference_data_uninterpreted(const Case *tuned, const Task *task, const char *why,
                                             TaskReply *done, Error *error);
