// Choosing the config that gives a case's evidence, and the way that it gives it.
#pragma once

#include "base/child.h"
#include "checker/reference/task.h"

// Saves the evidence at the task's output, and completes `done`. Each config that turns out unfit
// is announced with a remark; if all are, the evidence is EVIDENCE_NONE.
MUST_CHECK bool evidence_from_configs(const Case *tuned, const Task *task, Progress *progress,
                                      Remark *done, Error *error);
