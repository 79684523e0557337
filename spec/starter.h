// A first spec for a kernel, guessed from its signature, body and decorators.
#pragma once

#include "base/error.h"
#include "base/text.h"

// Appends a spec that loads, with comments on what to check. It names the kernel's file as `shown`.
MUST_CHECK bool starter_write(const char *path, const char *shown, const char *name, Text *out,
                              Error *error);
