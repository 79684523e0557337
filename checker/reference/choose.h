// Choosing the config that gives a case's reference data, and the way that it gives it.
#pragma once

#include "base/child.h"
#include "checker/reference/task.h"

// Saves the reference data at the task's output, and completes `done`. Each config that turns out
// unfit is announced with a reply; if all are, the reference data is REFERENCE_DATA_NONE.
MUST_CHECK bool reference_data_from_configs(const Case *tuned, const Task *task, Progress *progress,
                                            TaskReply *done, Error *error);
