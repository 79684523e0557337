// The built-in compiler: Triton source and arguments in, a kernel image out.
//
// It works in two steps so that a caller can hash the tile IR between them, and build equal IR
// only once.
#pragma once

#include "base/python.h"
#include "compiler/host/releases.h"
#include "compiler/ir/ir.h"
#include "compiler/target.h"

// Holds parsed source files and the MLIR context across candidates. One thread uses it at a time.
typedef struct Compiler Compiler;

typedef struct {
    const char *file;
    const char *function;
    Arguments arguments; // by parameter name; other entries are options of the launch, or ignored
    Arguments globals;   // override module-level names
    TritonRelease triton;
    PythonSetup python;
} KernelCall;

Compiler *compiler_create(void);
void compiler_destroy(Compiler *compiler);

// Source to unoptimised tile IR, which is what the interpreter runs.
MUST_CHECK IrFunction *compiler_lower(Compiler *compiler, Arena *arena, const KernelCall *call,
                                      const Target *target, Error *error);
// The first note of the functions lowered so far, or NULL.
const char *compiler_note(const Compiler *compiler);

// Tile IR to an image, in the function's arena. Rewrites `function`.
MUST_CHECK bool compiler_build(Compiler *compiler, IrFunction *function, const Target *target,
                               const BuildOptions *options, KernelImage *image, Error *error);
