// Rewrites of the whole kernel, before it is planned, whose worth depends on the launch's data: how
// many programs it has, how long its loops run, and what its strides are.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/target.h"

// Applies those that `options` and the parameters call for, and leaves in `options` what the
// rewritten kernel is to be built with. Adds to `image` how it is launched, and the schedules that
// would rewrite it differently.
MUST_CHECK bool nvidia_rewrite(IrFunction *function, BuildOptions *options, KernelImage *image,
                               Error *error);

// unit_strides.c
// Puts a copy of the body, for the case that hidden strides are 1, beside the general one. False
// if no access would become more contiguous.
bool rewrite_unit_strides(IrFunction *function);

// pack.c
// How many programs a block of that many warps should run side by side; 1 if they cannot be packed.
int programs_to_pack(const IrFunction *function, int warps);
// Makes `program_id(0)` the number of a group of `programs`.
void rewrite_pack(IrFunction *function, int programs);

// prefetch.c
// Whether a loop has loads outside its pipeline that could be issued an iteration early.
bool may_prefetch(const IrFunction *function);
void rewrite_prefetch(IrFunction *function);
