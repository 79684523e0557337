#include "compiler/nvidia/rewrite/rewrite.h"

#include "compiler/nvidia/plan/plan.h"
#include "compiler/passes/passes.h"

enum { FEWEST_PACKED_WARPS = 4 };

static const char *const REFUSALS[] = {
    [SCHEDULE_PACKED] = "not packed: its tiles are large, it has dots, its programs loop "
                        "differently, or they may wait for each other",
    [SCHEDULE_PREFETCHED] = "not prefetched: no inner loop has a load, outside its pipeline, that "
                            "could be issued early",
    [SCHEDULE_HOISTED] = "not hoisted: a thread has only one load"};

static bool tidy(const char *name, IrFunction *function, const BuildOptions *options,
                 Error *error) {
    return passes_finished(name, function, options, error) &&
           passes_optimise(function, options, error);
}

static bool rewrite_loops(IrFunction *function, const BuildOptions *options, bool may_have_producer,
                          Error *error) {
    while ((may_have_producer && rewrite_unfuse_loops(function)) ||
           rewrite_pipeline_forms(function, may_have_producer))
        TRY(tidy("loops", function, options, error));
    return true;
}

// Those that the tuner is not asked about.
static bool rewrite_always(IrFunction *function, const BuildOptions *options, const char **remark,
                           Error *error) {
    rewrite_relax_sums(function);
    if (rewrite_unit_strides(function)) {
        *remark = "compiled twice: for strides that are 1, as they are here, and for any";
        TRY(tidy("unit strides", function, options, error));
    }
    TRY(!rewrite_merge_loads(function) || tidy("merge loads", function, options, error));
    TRY(!rewrite_repeats(function) || tidy("repeats", function, options, error));
    TRY(!rewrite_narrow_decoding(function) || tidy("narrow decoding", function, options, error));
    return !rewrite_arranged_fields(function) || tidy("arranged fields", function, options, error);
}

bool nvidia_rewrite(IrFunction *function, BuildOptions *options, bool may_have_producer,
                    KernelImage *image, const char **remark, Error *error) {
    Schedule schedule = options->schedule;
    if (schedule >= SCHEDULE_PACKED)
        options->schedule = SCHEDULE_AUTOMATIC;
    // Bounds need many, and occupancy matters to a plain build only if its programs run together.
    options->spends_registers =
        options->plain && !function->options.is_cooperative && !first_wait(function->body);
    if (options->plain)
        return true;
    TRY(rewrite_loops(function, options, may_have_producer, error));
    TRY(rewrite_always(function, options, remark, error));
    int warps = options->num_warps > FEWEST_PACKED_WARPS ? options->num_warps : FEWEST_PACKED_WARPS;
    int programs = programs_to_pack(function, warps);
    unsigned possible = (unsigned)(programs > 1) << SCHEDULE_PACKED |
                        (unsigned)may_prefetch(function) << SCHEDULE_PREFETCHED |
                        (unsigned)may_hoist_loads(function, options->num_warps) << SCHEDULE_HOISTED;
    if (!(possible >> schedule & 1)) {
        image->schedules |= possible;
        *remark = schedule >= SCHEDULE_PACKED ? REFUSALS[schedule] : *remark;
        return !rewrite_unroll(function, options->num_warps) ||
               tidy("unroll", function, options, error);
    }
    if (schedule == SCHEDULE_PACKED) {
        rewrite_pack(function, programs);
        options->num_warps = warps;
        options->passes_grid = true;
        image->programs_per_block = programs;
        *remark = arena_format(function->arena, "a block runs %d programs side by side", programs);
    } else {
        (schedule == SCHEDULE_HOISTED ? rewrite_hoist_loads : rewrite_prefetch)(function);
        options->spends_registers = true;
    }
    return tidy(schedule_name(schedule), function, options, error);
}
