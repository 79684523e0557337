// Whether a config's bits can depend on the order in which its programs run.
#pragma once

#include "spec/case.h"

// NULL if they cannot, or if strop cannot interpret the config. Otherwise a few words on why.
const char *order_why_varies(const Case *tuned, Compiler *compiler, const Target *target,
                             Arguments config);
