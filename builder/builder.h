// Builds a config's launches in this process, each with the compiler that its binding names.
#pragma once

#include "builder/compilers/foreign.h"

// Starts each compiler when it is first needed, and keeps it. One thread uses it at a time.
typedef struct Builder Builder;

Builder *builder_create(void);
// Whose Triton `builder_release` describes. Drafting a launch sets it to the launch's.
void builder_use_python(Builder *builder, PythonSetup python);
void builder_destroy(Builder *builder); // accepts NULL
Compiler *builder_own_compiler(Builder *builder);

// Of a compiler other than strop's own. It lasts as long as the builder.
MUST_CHECK bool builder_release(Builder *builder, CompilerKind kind, const Target *target,
                                CompilerRelease *release, Error *error);

// One launch, taken just far enough to say what would be built.
typedef struct {
    const Binding *binding;
    IrFunction *function; // NULL for another compiler
    Hash key;             // with the toolchain's hash, it names the image
} Draft;

// Appends strop's IR to `ir`, unless that is NULL.
MUST_CHECK bool builder_draft(Builder *builder, Arena *arena, const Binding *binding,
                              const Target *target, Draft *draft, Text *ir, Error *error);
// In the draft's arena. `options` may be NULL; the config overrides its warps, stages and
// registers.
MUST_CHECK bool builder_finish(Builder *builder, Arena *arena, const Draft *draft,
                               const Target *target, const BuildOptions *options,
                               KernelImage *image, Error *error);

// Both, for every step.
MUST_CHECK bool build_config(Builder *builder, Arena *arena, const Case *tuned, Arguments config,
                             const Target *target, const BuildOptions *options, KernelImage *image,
                             Error *error);

// Makes the first of `count` images, which lie side by side, stand for all.
KernelImage build_join(KernelImage *images, int count);
