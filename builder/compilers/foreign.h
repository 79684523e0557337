// What the compilers other than strop's own have in common.
//
// Like it, each works in two steps: it first names what it would build, so that equal code is built
// once and cached, and then builds it.
#pragma once

#include "spec/case.h"

typedef struct {
    const char *version;  // "3.6.0"
    const char *identity; // names this very build of it
} CompilerRelease;

typedef struct {
    // NULL with ERROR_MISSING if the machine lacks it. The release lasts until it is closed.
    void *(*open)(const Target *target, PythonSetup python, CompilerRelease *release, Error *error);
    void (*close)(void *compiler);
    // Of all that decides the image, besides the release and the target.
    bool (*name)(void *compiler, const Binding *binding, const Target *target, Hash *key,
                 Error *error);
    // Honours `stop_after` and `emitted`. A pointer that may be written has both effects.
    bool (*build)(void *compiler, Arena *arena, const Binding *binding, const Target *target,
                  const BuildOptions *options, KernelImage *image, Error *error);
} ForeignCompiler;

extern const ForeignCompiler triton_compiler, nvrtc_compiler;
