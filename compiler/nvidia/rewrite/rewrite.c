#include "compiler/nvidia/rewrite/rewrite.h"

#include "compiler/passes/passes.h"

enum { FEWEST_PACKED_WARPS = 4 };

static bool tidy(const char *name, IrFunction *function, const BuildOptions *options,
                 Error *error) {
    return passes_finished(name, function, options, error) &&
           passes_optimise(function, options, error);
}

bool nvidia_rewrite(IrFunction *function, BuildOptions *options, KernelImage *image, Error *error) {
    Schedule schedule = options->schedule;
    if (schedule >= SCHEDULE_PACKED)
        options->schedule = SCHEDULE_AUTOMATIC;
    if (options->plain)
        return true;
    rewrite_relax_sums(function);
    TRY(!rewrite_unit_strides(function) || tidy("unit strides", function, options, error));
    TRY(!rewrite_repeats(function) || tidy("repeats", function, options, error));
    TRY(!rewrite_narrow_decoding(function) || tidy("narrow decoding", function, options, error));
    if (schedule == SCHEDULE_HOISTED) {
        rewrite_hoist_loads(function);
        options->spends_registers = true;
        return passes_finished("hoist loads", function, options, error);
    }

    int warps = options->num_warps > FEWEST_PACKED_WARPS ? options->num_warps : FEWEST_PACKED_WARPS;
    int programs = programs_to_pack(function, warps);
    if (programs > 1 && schedule == SCHEDULE_PACKED) {
        rewrite_pack(function, programs);
        options->num_warps = warps;
        options->passes_grid = true;
        image->programs_per_block = programs;
        return tidy("pack", function, options, error);
    }
    bool prefetches = may_prefetch(function);
    if (prefetches && schedule == SCHEDULE_PREFETCHED) {
        rewrite_prefetch(function);
        options->spends_registers = true;
        return tidy("prefetch", function, options, error);
    }
    image->schedules |= (unsigned)(programs > 1) << SCHEDULE_PACKED;
    image->schedules |= (unsigned)prefetches << SCHEDULE_PREFETCHED;
    return true;
}
