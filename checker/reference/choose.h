// Chooses the config that computes a case's reference data, and whether it is interpreted or built.
#pragma once

#include "base/child.h"
#include "checker/reference/task.h"

// Saves the reference data at the task's output, and completes `done`. Each config that fails is
// reported in a reply; if all do, the reference data is REFERENCE_DATA_NONE.
MUST_CHECK bool reference_data_from_configs(const Case *tuned, const Task *task, Progress *progress,
                                            TaskReply *done, Error *error);
