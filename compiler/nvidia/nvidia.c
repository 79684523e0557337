#include "compiler/nvidia/nvidia.h"

#include "base/clock.h"
#include "compiler/nvidia/assemble.h"
#include "compiler/nvidia/fragment_copies.h"
#include "compiler/nvidia/lower/lowering.h"
#include "compiler/nvidia/rewrite/rewrite.h"
#include "compiler/passes/passes.h"

#include <ctype.h>
#include <string.h>

enum { MAX_WARPS = 32, MAX_WARPS_WITH_PRODUCER = 16, MAX_ELEMENTS_PER_THREAD = 1 << 13 };

enum { FP8_MMA_PTX_VERSION = 84 };

typedef struct {
    EmitContext *context;
    IrFunction *function;
    const Target *target;
    const BuildOptions *options;
    const Architecture *architecture;
    KernelImage *image;
    Remarks given_up; // why more ambitious plans were not kept
    bool is_overlapped;
    bool may_be_capped; // nothing limits its registers yet
    int ptx_version;
    BuildTimes times;
    double lap_start;
} Build;

static void lap(Build *build, double *total) {
    double now = clock_now();
    *total += now - build->lap_start;
    build->lap_start = now;
}

// PTX names are ASCII, and some plain words are taken.
static const char *entry_name(Arena *arena, const char *name) {
    char *entry = arena_format(arena, "strop_%s", name);
    for (char *letter = entry; *letter; letter++)
        if (!isascii(*letter) || !isalnum(*letter))
            *letter = '_';
    return entry;
}

static bool check_tile_sizes(const Plan *plan, Error *error) {
    IR_WALK (op, plan->function->body) {
        for (int i = 0; i < op->result_count; i++) {
            int elements = ir_element_count(op->results[i]->type) >> plan->thread_bits;
            if (elements > MAX_ELEMENTS_PER_THREAD)
                return ir_fail_at(error, ERROR_PRUNED, op->location,
                                  "a tile is too large for the registers",
                                  "this tile gives each thread %d elements, and the limit is %d",
                                  elements, MAX_ELEMENTS_PER_THREAD);
        }
    }
    return true;
}

static Plan make_plan(const Build *build, IrFunction *function, PlanRequest request) {
    Arena *arena = function->arena;
    Plan plan = {
        .arena = arena,
        .function = function,
        .target = build->target,
        .options = build->options,
        .request = request,
        .remarks = ARENA_NEW(arena, Remarks),
        .facts = (build->options->plain ? axis_facts_prove : axis_facts_compute)(arena, function),
        .values = ARENA_ARRAY(arena, ValuePlan, function->value_count),
        .thread_bits = LANE_BITS + bits_log2(build->options->num_warps),
        .shared_limit = target_shared_limit(build->target)};
    plan_values(&plan);
    plan_dots(&plan);
    plan_pipelines(&plan);
    plan_roles(&plan);
    plan_stages(&plan);
    plan_dot_operands(&plan);
    plan_turns(&plan);
    plan_layouts(&plan);
    plan_idle_warpgroups(&plan);
    plan_occupancy(&plan);
    plan.order = plan_program_order(&plan);
    return plan;
}

static bool may_have_producer(const Build *build) {
    return target_has(build->target, FEATURE_TMA) && !build->options->max_registers &&
           build->options->num_warps <= MAX_WARPS_WITH_PRODUCER;
}

// Planning costs far less than building, so the tuner is spared the schedules that change nothing.
static unsigned other_schedules(const Build *build, const Plan *chosen) {
    if (!chosen->loops.count || !may_have_producer(build))
        return 0;
    Plan most = make_plan(
        build, build->function,
        (PlanRequest){.schedule = SCHEDULE_PAIRED, .only_operands = chosen->request.only_operands});
    if (!most.has_producer || most.lacks_registers)
        return 0;
    bool is_refined =
        chosen->function != build->function || chosen->order.is_sorted || chosen->has_odd_rows;
    return (unsigned)chosen->has_producer << SCHEDULE_COPIES |
           (unsigned)(!chosen->has_producer || is_refined) << SCHEDULE_PRODUCER |
           (unsigned)most.is_persistent << SCHEDULE_PERSISTENT |
           (unsigned)(most.is_paired && plan_prefers_producer(&most)) << SCHEDULE_PAIRED;
}

static int ptx_version_for(const Build *build, const Plan *plan) {
    const Architecture *other = architecture_find(build->target->features_of);
    bool has_acquire_fence =
        plan->has_wgmma && target_newest_ptx(build->target) >= ACQUIRE_FENCE_PTX_VERSION;
    const int needed[] = {other ? other->ptx_version : 0,
                          plan->has_fp8_mma ? FP8_MMA_PTX_VERSION : 0,
                          has_acquire_fence ? ACQUIRE_FENCE_PTX_VERSION : 0,
                          plan->tabled_count ? TENSOR_MAP_REPLACE_PTX_VERSION : 0};
    int version = build->architecture->ptx_version;
    for (int i = 0; i < COUNT_OF(needed); i++)
        version = needed[i] > version ? needed[i] : version;
    return version;
}

// The schedule's buffers alone rule most oversized configs out, before any code is emitted.
static bool emit_plan(Build *build, const Plan *plan, Emitter *emitter, Error *error) {
    KernelImage *image = build->image;
    ScheduledKernel kernel = schedule_build(plan);
    image->shared_bytes = kernel.shared_bytes;
    if (build->options->check_ir)
        TRY(schedule_check_protocol(&kernel, error) && schedule_check_buffers(&kernel, error));
    if (image->shared_bytes <= plan->shared_limit)
        TRY(gpu_lower_kernel(&kernel, emitter, image->entry, &image->shared_bytes, error));
    if (image->shared_bytes > plan->shared_limit)
        return fail_because(
            error, ERROR_PRUNED, "too much shared memory",
            "needs %d bytes of shared memory, and the limit is %d%s", image->shared_bytes,
            plan->shared_limit,
            build->options->explanation
                ? arena_format(plan->arena, " (%s)",
                               schedule_describe_memory(&kernel, image->shared_bytes))
                : "");
    if (build->options->stop_after == STAGE_SCHEDULE)
        schedule_print(&kernel, build->options->emitted);
    if (build->options->explanation)
        schedule_explain(&kernel, &build->given_up, build->options->explanation);
    build->is_overlapped = plan->function != build->function;
    image->threads = plan->threads;
    image->tensor_maps = plan->tensor_maps.items;
    image->tensor_map_count = plan->tensor_maps.count;
    image->is_persistent = plan->is_persistent;
    image->is_paired = plan->is_paired;
    IrOptions asked = build->function->options;
    if (asked.is_dependent && target_has(build->target, FEATURE_DEPENDENT_LAUNCH))
        image->launch_flags |= LAUNCH_DEPENDENT;
    if (asked.is_cooperative)
        image->launch_flags |= LAUNCH_COOPERATIVE;
    image->schedules |= other_schedules(build, plan);
    build->may_be_capped = !plan->entry_registers && !build->options->plain;
    if (plan->entry_registers) // ptxas then spends them anyway
        image->schedules &= ~(1U << SCHEDULE_HOISTED);
    build->ptx_version = ptx_version_for(build, plan);
    return true;
}

static void give_up(Build *build, const char *what, const char *why) {
    Arena *arena = build->function->arena;
    LIST_PUSH(arena, &build->given_up, ((Remark){NULL, arena_format(arena, "%s: %s", what, why)}));
}

// Asks for less than `plan` has. False if it has nothing to give up.
static bool ask_for_less(Build *build, const Plan *plan, bool for_registers, PlanRequest *request) {
    const char *why = for_registers ? "too few registers" : "too little shared memory";
    if (plan->has_extras) {
        give_up(build, "no vectors, outer loops or extra stages are prefetched", why);
        request->only_operands = true;
    } else if (plan->is_persistent && !for_registers) {
        give_up(build, "not persistent", why);
        request->schedule = SCHEDULE_PRODUCER;
    } else if (plan->has_producer) {
        give_up(build, "no producer", why);
        request->schedule = SCHEDULE_COPIES;
    }
    return plan->has_extras || plan->has_producer;
}

// Overlapping dots and having a producer both take registers, and are given up in that order.
static Plan choose_plan(Build *build, PlanRequest *request) {
    Plan plan = make_plan(build, build->function, *request);
    while (plan.lacks_registers && ask_for_less(build, &plan, true, request))
        plan = make_plan(build, build->function, *request);
    IrFunction *rewritten =
        request->schedule == SCHEDULE_PRODUCER || request->keeps_dots ? NULL : plan_overlap(&plan);
    if (!rewritten)
        return plan;
    Plan overlapped = make_plan(build, rewritten, *request);
    if (!overlapped.lacks_registers && overlapped.has_producer)
        return overlapped;
    plan_remark(&plan, NULL, "dots are not overlapped with each other: too few registers");
    return plan;
}

// Each simpler plan keeps less in shared memory at once, so it is tried before giving up.
static Emitter *emit_kernel(Build *build, bool keeps_dots, Error *error) {
    PlanRequest most = {.schedule =
                            may_have_producer(build) ? build->options->schedule : SCHEDULE_COPIES,
                        .keeps_dots = keeps_dots};
    PlanRequest request = most;
    if (!may_have_producer(build) && target_has(build->target, FEATURE_TMA))
        give_up(build, "no producer",
                build->options->max_registers ? "maxnreg is set" : "num_warps is over 16");
    int given_up = build->given_up.count;
    for (;;) {
        Plan plan = choose_plan(build, &request);
        if (!passes_finished("plan", plan.function, build->options, error) ||
            !check_tile_sizes(&plan, error))
            return NULL;
        Emitter *emitter = emitter_create(build->context, build->function->arena);
        emitter_set_unfused(emitter, build->function->options.is_unfused);
        if (emit_plan(build, &plan, emitter, error))
            return emitter;
        emitter_destroy(emitter);
        if (error->kind != ERROR_PRUNED)
            return NULL;
        if (ask_for_less(build, &plan, false, &request))
            continue;
        if (plan.may_shed_stage)
            most.shed_stages++;
        else if (!most.is_frugal && !plan.exceeds_triton && (plan.loops.count || plan.has_wgmma))
            most.is_frugal = true;
        else
            return NULL;
        request = most;
        build->given_up.count = given_up;
    }
}

static bool generate(Build *build, LLVMModuleRef module, Error *error) {
    Arena *arena = build->function->arena;
    const BuildOptions *options = build->options;
    MachineTarget description = {"nvptx64-nvidia-cuda", build->architecture->name,
                                 arena_format(arena, "+ptx%d", build->ptx_version),
                                 LLVMCodeGenLevelDefault};
    Machine *machine = emit_context_machine(build->context, &description, error);
    TRY(machine && nvidia_optimise(build->function, machine, module, build->target, error));
    if (options->stop_after == STAGE_LLVM) {
        machine_print_module(module, options->emitted);
        return true;
    }
    Text ptx = {.arena = arena};
    TRY(machine_emit(machine, module, LLVMAssemblyFile, &ptx, error));
    nvidia_allow_inline_ptx(build->function, build->target, &ptx);
    nvidia_shift_out_high_words(&ptx);
    drop_needless_fragment_copies(&ptx);
    lap(build, &build->times.llvm);
    if (options->stop_after == STAGE_ASSEMBLY) {
        text_append_bytes(options->emitted, ptx.data, ptx.length);
        return true;
    }
    build->image->binary_kind = BINARY_PTX;
    build->image->binary = ptx.data;
    build->image->binary_bytes = ptx.length;
    // ptxas may yet refuse overlapped dots, so their PTX does not decide the image.
    if (!build->target->ptxas || (options->wants_assembling && !build->is_overlapped &&
                                  !options->wants_assembling(build->image)))
        return true;
    TRY(nvidia_assemble(arena, &ptx, build->target, options, build->image, error));
    lap(build, &build->times.assembler);
    if (build->may_be_capped && registers_for_more_blocks(build->image, build->target))
        build->image->schedules |= 1U << SCHEDULE_CAPPED;
    return true;
}

static bool translate(Build *build, Emitter *emitter, Error *error) {
    if (build->options->stop_after == STAGE_SCHEDULE)
        return true;
    if (build->options->stop_after == STAGE_MLIR) {
        emitter_print(emitter, build->options->emitted);
        return true;
    }
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = emitter_translate(emitter, context, build->options->check_ir, error);
    lap(build, &build->times.mlir);
    bool done = module && generate(build, module, error);
    LLVMContextDispose(context);
    return done;
}

static bool build_once(Build *build, bool keeps_dots, Error *error) {
    Emitter *emitter = emit_kernel(build, keeps_dots, error);
    bool done = emitter && translate(build, emitter, error);
    if (emitter)
        emitter_destroy(emitter);
    return done;
}

// Only ptxas knows whether overlapped dots fit in the registers. If not, it serialises them all.
static bool build_overlapped_if_it_holds(Build *build, Error *error) {
    Text *texts[] = {build->options->explanation, build->options->assembler_log};
    size_t lengths[COUNT_OF(texts)];
    for (int i = 0; i < COUNT_OF(texts); i++)
        lengths[i] = texts[i] ? texts[i]->length : 0;
    TRY(build_once(build, false, error));
    const char *warning = build->image->assembler_warning;
    if (!build->is_overlapped || !warning || !strstr(warning, "serialized"))
        return true;
    for (int i = 0; i < COUNT_OF(texts); i++)
        if (texts[i])
            texts[i]->length = lengths[i];
    build->given_up.count = 0;
    give_up(build, "dots are not overlapped with each other", "ptxas found too few registers");
    return build_once(build, true, error);
}

// Only ptxas knows how many registers the kernel takes unasked, so it is built once to find out.
static bool choose_register_cap(Build *build, BuildOptions *options, Error *error) {
    BuildOptions uncapped = *options;
    uncapped.stop_after = STAGE_BINARY;
    uncapped.explanation = uncapped.assembler_log = NULL;
    uncapped.wants_assembling = NULL;
    KernelImage image = *build->image;
    Build trial = *build;
    trial.options = &uncapped;
    trial.image = &image;
    TRY(build_once(&trial, false, error));
    build->times = trial.times;
    build->lap_start = trial.lap_start;
    options->saves_registers = image.schedules >> SCHEDULE_CAPPED & 1;
    if (options->saves_registers)
        options->max_registers = registers_for_more_blocks(&image, build->target);
    else
        give_up(build, "not capped",
                "fewer registers would give an SM no more blocks, or ptxas is missing");
    return true;
}

static bool check_request(const Build *build, Error *error) {
    int warps = build->options->num_warps;
    if (!build->architecture)
        return fail(error, ERROR_MISSING, "sm_%d is too old: strop needs sm_80 or later",
                    build->target->architecture);
    if (warps < 1 || (warps & (warps - 1)))
        return fail_because(error, ERROR_COMPILE, "num_warps is not a power of two",
                            "num_warps is %d, but must be a power of two", warps);
    if (warps > MAX_WARPS)
        return fail_because(error, ERROR_PRUNED, "too many threads",
                            "needs %d threads, and the limit is %d", warps * WARP_THREADS,
                            MAX_WARPS * WARP_THREADS);
    return true;
}

bool nvidia_build(EmitContext *context, IrFunction *function, const Target *target,
                  const BuildOptions *options, KernelImage *image, Error *error) {
    Build build = {context,
                   function,
                   target,
                   options,
                   architecture_find(target->architecture),
                   image,
                   .lap_start = clock_now()};
    TRY(check_request(&build, error));
    image->entry = entry_name(function->arena, function->name);
    image->architecture = arena_format(function->arena, "sm_%d", target->architecture);
    BuildOptions rewritten = *options;
    bool is_capped = options->schedule == SCHEDULE_CAPPED;
    rewritten.schedule = is_capped ? SCHEDULE_COPIES : options->schedule;
    const char *remark = NULL;
    TRY(nvidia_rewrite(function, &rewritten, may_have_producer(&build) && !is_capped, image,
                       &remark, error));
    if (remark)
        LIST_PUSH(function->arena, &build.given_up, ((Remark){NULL, remark}));
    build.options = &rewritten;
    plan_legalise(function, target, options->plain);
    plan_merge_scales(function);
    TRY(passes_finished("legalise", function, options, error));
    bool done = (!is_capped || choose_register_cap(&build, &rewritten, error)) &&
                build_overlapped_if_it_holds(&build, error);
    if (options->times) {
        options->times->mlir += build.times.mlir;
        options->times->llvm += build.times.llvm;
        options->times->assembler += build.times.assembler;
    }
    return done;
}
