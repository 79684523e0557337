// The user's files that a reference in C or Python draws on, so that editing one is noticed.
#pragma once

#include "base/file.h"

// What the file includes, or imports from its own folder, at any depth; not the file itself.
// Whatever cannot be read is left out: running the reference reports it.
PathList reference_sources(Arena *arena, const char *path, bool is_python);
