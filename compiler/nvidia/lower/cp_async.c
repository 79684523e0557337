// Fills pipeline stages with cp.async, several iterations ahead of the loop.
//
// The prefetch is a second pass over the loop: it has its own index and its own copies of the
// carried scalars that addresses depend on, and emits the body's address computations again for
// them.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

typedef struct CpAsyncLoop {
    const LoopPlan *loop;
    MlirValue stage;      // variables: the next to be filled,
    MlirValue read_stage; // and the next to be read
    MlirValue *variables; // the index, then each of `prefetch_carried`
} CpAsyncLoop;

static MlirValue stage_address(Lowering *lowering, const LoadGroup *group, MlirValue stage) {
    return int_add(lowering,
                   shared_address(lowering, lowering->kernel->stages[group->index]->span.begin),
                   int_op_constant(lowering, "llvm.mul", stage, group->buffer->stage_bytes));
}

static IrValue *copied_argument(const LoopPlan *loop, int i) {
    return loop->op->blocks[0]->arguments[i ? 1 + loop->prefetch_carried.items[i - 1] : 0];
}

// How many bytes a copy reads, or whether it reads none; null if it reads all. Only targets with a
// producer are sure to have PTX's second form.
static MlirValue source_size(Lowering *lowering, const Accessor *accessor, uint32_t index) {
    if (accessor->measure.rows.end_count || !lowering->is_producer)
        return accessor_wanted_bytes(lowering, accessor, index, false);
    MlirValue wanted = accessor_guard(lowering, accessor, index, false);
    return wanted.ptr ? int_op_constant(lowering, "llvm.xor", wanted, 1) : wanted;
}

void cp_async_tile(Lowering *lowering, const PipelinedLoad *load, const Layout *layout,
                   MlirValue stage_address) {
    Accessor accessor = accessor_create(lowering, load->op, layout);
    int bytes = accessor.bytes;
    Layout owners = *layout;
    for (int bit = 0; load->is_batched && bit < BATCH_BITS; bit++)
        owners.threads.columns[bit] = 1; // any: they hold no copies of each other's
    SharedTile shared = {&load->shared, int_add_constant(lowering, stage_address, load->offset)};
    FOR_EACH_SUBSET (index, accessor.repeats) {
        MlirValue size = source_size(lowering, &accessor, index);
        Ptx ptx = {.lowering = lowering};
        const char *guard = ptx_guard(&ptx, thread_is_owner(lowering, &owners));
        const char *target = shared_operand(&ptx, shared, &layout->threads, index);
        const char *source = ptx_input(&ptx, accessor_address(lowering, &accessor, index));
        ptx_finish(&ptx, NULL, "%scp.async.%s.shared.global %s, [%s], %d%s%s;", guard,
                   bytes == CHUNK_BYTES ? "cg" : "ca", target, source, bytes, size.ptr ? ", " : "",
                   size.ptr ? ptx_input(&ptx, size) : "");
    }
}

// A full proxy fence first drains all of the warp's own accesses, which is slow enough to starve
// the tensor cores. Copies that have landed need only its acquiring half, which costs nothing
// unless the thread has later copies of its own under way: it then seems to wait for those too.
void cp_async_fence(Lowering *lowering) {
    if (!lowering->plan->has_wgmma)
        return;
    if (target_newest_ptx(lowering->plan->target) < ACQUIRE_FENCE_PTX_VERSION)
        proxy_fence(lowering);
    else
        ptx_statement(lowering,
                      "fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster;");
}

static void copy_iteration(Lowering *lowering, const CpAsyncLoop *cp_async, MlirValue stage) {
    const LoopPlan *loop = cp_async->loop;
    for (int i = 0; i < loop->prefetch_ops.count; i++)
        gpu_lower_op(lowering, loop->prefetch_ops.items[i]);
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        for (int j = 0; j < group->loads.count; j++) {
            const PipelinedLoad *load = group->loads.items[j];
            Layout layout = copy_layout(lowering->plan, load, lowering->plan->thread_bits);
            cp_async_tile(lowering, load, &layout, stage_address(lowering, group, stage));
        }
    }
    for (int i = 0; i <= loop->prefetch_carried.count; i++) {
        MlirValue next =
            i ? scalar_of(lowering,
                          loop->op->blocks[0]->last->operands[loop->prefetch_carried.items[i - 1]])
              : int_add(lowering, scalar_of(lowering, copied_argument(loop, 0)),
                        scalar_of(lowering, loop->op->operands[2]));
        emit_store(lowering->emitter, next, cp_async->variables[i], 8);
    }
}

// Past the end of the loop a group is still committed, empty, so that counting them stays simple.
static void issue(Lowering *lowering, const CpAsyncLoop *cp_async) {
    Emitter *emitter = lowering->emitter;
    const LoopPlan *loop = cp_async->loop;
    Binding *outer = lowering->bindings;
    lowering->bindings = bindings_copy(lowering);
    for (int i = 0; i <= loop->prefetch_carried.count; i++) {
        const IrValue *argument = copied_argument(loop, i);
        value_define_scalar(lowering, argument,
                            emit_load(emitter, elementwise_type(emitter, argument->type, 1),
                                      cp_async->variables[i], 8));
    }
    MlirValue stage = variable_get(lowering, cp_async->stage);
    variable_set(lowering, cp_async->stage, pipeline_next_stage(lowering, stage, loop->stages));
    EmitBranch *branch = emit_if(emitter, loop_continues(lowering, loop->op));
    hazards_enter_branch(lowering);
    scope_open(lowering);
    copy_iteration(lowering, cp_async, stage);
    hazards_leave(lowering);
    scope_close(lowering);
    emit_end_if(emitter, branch, NULL, 0, NULL);
    ptx_statement(lowering, "cp.async.commit_group;");
    lowering->bindings = outer;
}

void cp_async_fill(Lowering *lowering, const Step *step) {
    Emitter *emitter = lowering->emitter;
    const LoopPlan *loop = step->loop;
    hoist_copies(lowering, loop);
    for (int i = 0; i < step->buffers.count; i++)
        buffer_take(lowering, step->buffers.items[i]);
    CpAsyncLoop *cp_async = lowering->cp_async[loop->index] =
        ARENA_NEW(lowering->arena, CpAsyncLoop);
    *cp_async =
        (CpAsyncLoop){loop, variable_create(lowering, int_constant(lowering, 0)),
                      variable_create(lowering, int_constant(lowering, 0)),
                      ARENA_ARRAY(lowering->arena, MlirValue, 1 + loop->prefetch_carried.count)};
    for (int i = 0; i <= loop->prefetch_carried.count; i++) {
        const IrValue *initial =
            loop->op->operands[i ? 3 + loop->prefetch_carried.items[i - 1] : 0];
        cp_async->variables[i] = emit_stack_bytes(emitter, 8, 8);
        emit_store(emitter, scalar_of(lowering, initial), cp_async->variables[i], 8);
    }
    for (int i = 0; i < loop->load_groups.count; i++)
        for (int j = 0; j < loop->load_groups.items[i]->loads.count; j++)
            order_global_access(lowering, loop->load_groups.items[i]->loads.items[j]->op, NULL);
    hazards_enter_loop(lowering, loop->op);
    EmitLoop *prologue = emit_loop_begin(emitter, NULL, 0, NULL);
    emit_loop_test(emitter, prologue,
                   int_compare_constant(lowering, LLVMIntULT,
                                        variable_get(lowering, cp_async->stage), loop->stages - 1));
    hazards_next_part(lowering);
    issue(lowering, cp_async);
    emit_loop_end(emitter, prologue, NULL);
    hazards_leave(lowering);
}

void cp_async_wait(Lowering *lowering, const Step *step) {
    const LoopPlan *loop = step->loop;
    MlirValue variable = lowering->cp_async[loop->index]->read_stage;
    ptx_statement(lowering,
                  arena_format(lowering->arena, "cp.async.wait_group %d;", loop->stages - 2));
    if (lowering->plan->has_wgmma)
        proxy_fence(lowering);
    consumer_barrier(lowering);
    MlirValue stage = variable_get(lowering, variable);
    variable_set(lowering, variable, pipeline_next_stage(lowering, stage, loop->stages));
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        lowering->load_groups[group->index].stage.address = stage_address(lowering, group, stage);
    }
}

// After a wgmma that stays in flight, all threads must first have waited for the one before.
void cp_async_refill(Lowering *lowering, const Step *step) {
    if (step->loop->in_flight_dot)
        consumer_barrier(lowering);
    issue(lowering, lowering->cp_async[step->loop->index]);
}

void cp_async_drain(Lowering *lowering, const Step *step) {
    ptx_statement(lowering, "cp.async.wait_group 0;");
    buffers_free(lowering, step);
}

void cp_async_copy_tile(Lowering *lowering, const Step *step) {
    const SharedLayout *shared = &step->load->shared;
    Layout layout = copy_layout(lowering->plan, step->load, lowering->plan->thread_bits);
    MlirValue address = buffer_take(lowering, step->buffers.items[0]);
    cp_async_tile(lowering, step->load, &layout, address);
    lowering->bindings[step->op->results[0]->id] = (Binding){.shared = {shared, address}};
}

void cp_async_wait_tiles(Lowering *lowering, const Step *step) {
    (void)step;
    ptx_statement(lowering, "cp.async.wait_all;");
    consumer_barrier(lowering);
    cp_async_fence(lowering);
}
