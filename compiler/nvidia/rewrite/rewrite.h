// Rewrites of the tile IR before it is planned. Some always pay. The worth of others depends on the
// launch: how many programs it has, and how long its loops run. Those are schedules for the tuner.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/target.h"

// Applies those that `options` and the parameters call for, and leaves in `options` what the
// rewritten kernel is to be built with. Adds to `image` how it is launched, and the schedules that
// would rewrite it differently. `remark` says what `strop explain` should know of that, or is NULL.
MUST_CHECK bool nvidia_rewrite(IrFunction *function, BuildOptions *options, bool may_have_producer,
                               KernelImage *image, const char **remark, Error *error);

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

// hoist_loads.c
bool may_hoist_loads(const IrFunction *function, int warps); // a thread has several
void rewrite_hoist_loads(IrFunction *function);
void rewrite_hoist_loads_in(IrFunction *function, IrBlock *block);

// unroll.c
bool rewrite_unroll(IrFunction *function, int warps); // false if nothing changed

// repeats.c, narrow.c and fields.c: the unpacking of quantised weights. False if nothing changed.
bool rewrite_repeats(IrFunction *function);
bool rewrite_narrow_decoding(IrFunction *function);
bool rewrite_arranged_fields(IrFunction *function);

// unfuse.c and pipeline_forms.c: each rewrites one loop or load, or returns false.
bool rewrite_unfuse_loops(IrFunction *function);
bool rewrite_pipeline_forms(IrFunction *function, bool may_have_producer);

// relax.c
void rewrite_relax_sums(IrFunction *function);

// merge_loads.c
bool rewrite_merge_loads(IrFunction *function);
