// Kernels of tests/data/interpreter/kernels.py, or of any spec, ready for the interpreter.
#pragma once

#include "checker/selftest/differential.h"
#include "tests/unit/unit.h"

// All of these last until the test ends.
Compiler *fixture_compiler(void);
Differential *fixture_of_spec(const char *path, SpecOverrides overrides);
// `arguments` and `grid` are the insides of a spec's "args" and "grid", with ' for ".
Differential *fixture_differential(const char *kernel, const char *arguments, const char *grid);

// A launch on fresh inputs, whose storages all have `written` flags.
InterpreterLaunch fixture_launch(Differential *differential);

int fixture_storage(const Differential *differential, const char *tensor);
size_t fixture_count(const Differential *differential, int storage);
double fixture_get(const Differential *differential, const InterpreterStorage *storages,
                   int storage, size_t index);
