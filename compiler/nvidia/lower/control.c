// Walks blocks, and lowers loops and branches. Conditions are scalars, so all threads of a program
// take the same path, and a barrier may stand anywhere.
#include "compiler/nvidia/lower/instructions.h"

void lowering_refuse(Lowering *lowering, const IrOp *op, ErrorKind kind, const char *why) {
    if (!lowering->failed)
        ir_fail_at(lowering->error, kind, op->location, NULL, "%s", why);
    lowering->failed = true;
}

void scope_open(Lowering *lowering) {
    Scope *scope = ARENA_NEW(lowering->arena, Scope);
    *scope = (Scope){.parent = lowering->scope, .open = true};
    lowering->scope = scope;
}

void scope_close(Lowering *lowering) {
    lowering->scope->open = false;
    lowering->scope = lowering->scope->parent;
}

static bool is_wanted(const Lowering *lowering, const IrValue *value) {
    return !lowering->is_producer || plan_of(lowering->plan, value)->in_producer;
}

typedef LIST(MlirValue) Flat;

// A loop or branch carries 16-bit elements packed two to a register, as they are held.
static uint32_t carried_pair(IrType type, const Layout *layout) {
    return stored_bytes(type) == 2 ? layout->pair & layout->registers : 0;
}

// The elements of `values` in the layouts of `op`'s results. Those of `running` are taken as they
// are, without waiting.
static Flat flatten(Lowering *lowering, const IrOp *op, IrValue *const *values,
                    const IrValue *running) {
    Flat flat = {0};
    for (int i = 0; i < op->result_count && !lowering->failed; i++) {
        if (!is_wanted(lowering, op->results[i]))
            continue;
        const Layout *layout = &plan_of(lowering->plan, op->results[i])->layout;
        Tile *tile = tile_of(lowering, values[i], layout);
        uint32_t pair = carried_pair(tile->type, layout);
        FOR_EACH_SUBSET (index, layout->registers & ~pair) {
            MlirValue lanes[2];
            for (int lane = 0; lane < bits_span(pair); lane++)
                lanes[lane] = values[i] == running
                                  ? *tile_slot(tile, index)
                                  : tile_get(lowering, tile, lane ? index | pair : index);
            LIST_PUSH(lowering->arena, &flat, emit_pack(lowering->emitter, lanes, bits_span(pair)));
        }
    }
    return flat;
}

// Returns the tile of value number `wanted`.
static Tile *bind_values(Lowering *lowering, const IrOp *op, IrValue *const *values,
                         const MlirValue *flat, int wanted) {
    Tile *found = NULL;
    for (int i = 0; i < op->result_count; i++) {
        if (!is_wanted(lowering, op->results[i]))
            continue;
        Tile *tile = tile_create(lowering, values[i]->type,
                                 &plan_of(lowering->plan, op->results[i])->layout);
        uint32_t pair = carried_pair(tile->type, &tile->layout);
        FOR_EACH_SUBSET (index, tile->layout.registers & ~pair) {
            for (int lane = 0; lane < bits_span(pair); lane++)
                *tile_slot(tile, lane ? index | pair : index) =
                    emit_lane(lowering->emitter, *flat, lane);
            flat++;
        }
        if (i == wanted)
            found = tile;
        else
            value_define(lowering, values[i], tile);
    }
    return found;
}

// Binds a loop's carried values, one of which may still be in flight.
static void bind_carried(Lowering *lowering, const IrOp *op, IrValue *const *values,
                         const MlirValue *flat, const LoopPlan *loop, Pipeline *pipeline) {
    int running = pipeline && loop->in_flight_dot ? loop->in_flight_index : -1;
    Tile *tile = bind_values(lowering, op, values, flat, running);
    if (tile) {
        pipeline_resume_wgmma(lowering, pipeline, tile);
        value_define(lowering, values[running], tile);
    }
}

static void finish_op(Lowering *lowering, const IrOp *op) {
    if (lowering->is_producer)
        return;
    pipeline_after_op(lowering, op);
    for (int i = lowering->staged.count - 1; i >= 0; i--) {
        Staged *staged = &lowering->staged.items[i];
        if (plan_of(lowering->plan, staged->value)->last_use != op)
            continue;
        wgmma_wait_groups(lowering, 0);
        shared_free(lowering, staged->span);
        *staged = lowering->staged.items[--lowering->staged.count];
    }
    tma_pipeline_after_op(lowering, op);
}

// Lowers one of `op`'s blocks in a scope of its own, and returns what it yields.
static Flat lower_region(Lowering *lowering, const IrOp *op, const IrBlock *block,
                         const IrOp *in_flight_dot) {
    gpu_lower_block(lowering, block);
    if (lowering->wgmma_groups.count && !in_flight_dot)
        scheduling_fence(lowering);
    wgmma_wait_groups(lowering, in_flight_dot ? 1 : 0);
    Flat yielded = flatten(lowering, op, block->last->operands,
                           in_flight_dot ? in_flight_dot->results[0] : NULL);
    finish_op(lowering, block->last);
    // The next iteration, or the code after the loop, waits for a wgmma that is still in flight.
    for (int i = 0;
         lowering->wgmma_groups.count && i < lowering->wgmma_groups.items[0].releases.count; i++)
        lowering_refuse(lowering, op, ERROR_INTERNAL,
                        "a slot is still in use when its iteration ends");
    lowering->wgmma_groups.count = 0;
    return yielded;
}

MlirValue loop_continues(const Lowering *lowering, const IrOp *loop) {
    const IrValue *index = loop->blocks[0]->arguments[0];
    return emit_compare_integers(
        lowering->emitter, dtype_is_signed(index->type.dtype) ? LLVMIntSLT : LLVMIntULT,
        scalar_of(lowering, index), scalar_of(lowering, loop->operands[1]));
}

static void lower_for(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    const IrBlock *body = op->blocks[0];
    const LoopPlan *plan =
        lowering->is_producer ? NULL : plan_of(lowering->plan, body->arguments[0])->loop;
    Flat initial = flatten(lowering, op, op->operands + 3, NULL);
    int index = initial.count;
    LIST_PUSH(lowering->arena, &initial, scalar_of(lowering, op->operands[0]));
    if (!lowering->is_producer)
        hoist_conversions(lowering, op);
    Pipeline *pipeline = plan ? pipeline_begin(lowering, plan) : NULL;
    LastBarrier last_barrier = lowering->last_barrier;
    hazards_enter_loop(lowering, op);

    MlirValue *carried = ARENA_ARRAY(lowering->arena, MlirValue, initial.count);
    EmitLoop *loop = emit_loop_begin(emitter, initial.items, initial.count, carried);
    value_define_scalar(lowering, body->arguments[0], carried[index]);
    emit_loop_test(emitter, loop, loop_continues(lowering, op));
    scope_open(lowering);
    if (pipeline)
        pipeline_begin_iteration(lowering, pipeline);
    bind_carried(lowering, op, body->arguments + 1, carried, plan, pipeline);
    Flat next = lower_region(lowering, op, body, plan ? plan->in_flight_dot : NULL);
    if (lowering->failed)
        return;
    if (pipeline)
        pipeline_end_iteration(lowering, pipeline);
    LIST_PUSH(lowering->arena, &next,
              int_add(lowering, carried[index], scalar_of(lowering, op->operands[2])));
    scope_close(lowering);
    emit_loop_end(emitter, loop, next.items);

    lowering->last_barrier = last_barrier;
    bind_carried(lowering, op, op->results, carried, plan, pipeline);
    wgmma_wait_groups(lowering, 0);
    if (pipeline)
        pipeline_end(lowering, pipeline);
}

static void lower_while(Lowering *lowering, const IrOp *op) {
    Emitter *emitter = lowering->emitter;
    Flat initial = flatten(lowering, op, op->operands, NULL);
    LastBarrier last_barrier = lowering->last_barrier;
    hazards_enter_loop(lowering, op);
    MlirValue *carried = ARENA_ARRAY(lowering->arena, MlirValue, initial.count);
    EmitLoop *loop = emit_loop_begin(emitter, initial.items, initial.count, carried);
    scope_open(lowering);
    bind_values(lowering, op, op->blocks[0]->arguments, carried, -1);
    gpu_lower_block(lowering, op->blocks[0]);
    if (lowering->failed)
        return;
    finish_op(lowering, op->blocks[0]->last);
    wgmma_wait_groups(lowering, 0);
    emit_loop_test(emitter, loop, scalar_of(lowering, op->blocks[0]->last->operands[0]));
    bind_values(lowering, op, op->blocks[1]->arguments, carried, -1);
    Flat next = lower_region(lowering, op, op->blocks[1], NULL);
    if (lowering->failed)
        return;
    scope_close(lowering);
    emit_loop_end(emitter, loop, next.items);
    lowering->last_barrier = last_barrier;
    bind_values(lowering, op, op->results, carried, -1);
}

static void lower_if(Lowering *lowering, const IrOp *op) {
    LastBarrier last_barrier = lowering->last_barrier;
    EmitBranch *branch = emit_if(lowering->emitter, scalar_of(lowering, op->operands[0]));
    MlirValue *results = NULL;
    for (int arm = 0; arm < 2; arm++) {
        scope_open(lowering);
        Flat yielded = lower_region(lowering, op, op->blocks[arm], NULL);
        if (lowering->failed)
            return;
        scope_close(lowering);
        lowering->last_barrier = last_barrier;
        results = ARENA_ARRAY(lowering->arena, MlirValue, yielded.count);
        if (arm == 0)
            emit_else(lowering->emitter, branch, yielded.items, yielded.count);
        else
            emit_end_if(lowering->emitter, branch, yielded.items, yielded.count, results);
    }
    bind_values(lowering, op, op->results, results, -1);
}

static void lower_control(Lowering *lowering, const IrOp *op) {
    wgmma_wait_groups(lowering, 0);
    if (op->code == IR_FOR)
        lower_for(lowering, op);
    else if (op->code == IR_WHILE)
        lower_while(lowering, op);
    else
        lower_if(lowering, op);
}

static void lower_leaf(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    DType dtype = result->type.pointer ? DTYPE_INT64 : result->type.dtype;
    if (op->code == IR_CONSTANT)
        value_define_scalar(lowering, result,
                            emit_constant(lowering->emitter, dtype, 1, op->attributes.bits));
    else
        value_define_scalar(
            lowering, result,
            (op->code == IR_PROGRAM_ID ? lowering->program : lowering->grid)[op->attributes.axis]);
}

static void lower_any_load(Lowering *lowering, const IrOp *op) {
    if (plan_of(lowering->plan, op->results[0])->pipelined_load)
        pipeline_load(lowering, op);
    else
        gpu_lower_load(lowering, op);
}

static void lower_barrier(Lowering *lowering, const IrOp *op) {
    (void)op;
    consumer_barrier(lowering);
}

void gpu_lower_op(Lowering *lowering, const IrOp *op) {
    static void (*const lowerers[IR_OPCODE_COUNT])(Lowering *, const IrOp *) = {
        [IR_CONSTANT] = lower_leaf,
        [IR_PROGRAM_ID] = lower_leaf,
        [IR_NUM_PROGRAMS] = lower_leaf,
        [IR_GATHER] = gpu_lower_gather,
        [IR_HISTOGRAM] = gpu_lower_histogram,
        [IR_ASSEMBLY] = gpu_lower_assembly,
        [IR_LOAD] = lower_any_load,
        [IR_STORE] = gpu_lower_store,
        [IR_ATOMIC] = gpu_lower_atomic,
        [IR_COMPARE_AND_SWAP] = gpu_lower_atomic,
        [IR_DOT] = gpu_lower_dot,
        [IR_REDUCE] = gpu_lower_reduce,
        [IR_SCAN] = gpu_lower_scan,
        [IR_FOR] = lower_control,
        [IR_WHILE] = lower_control,
        [IR_IF] = lower_control,
        [IR_BARRIER] = lower_barrier,
        [IR_ASSERT] = gpu_lower_assert,
        [IR_PRINT] = gpu_lower_print,
    };
    (lowerers[op->code] ? lowerers[op->code] : gpu_lower_computed)(lowering, op);
}

static bool is_producers(const Lowering *lowering, const IrOp *op) {
    if (op->code == IR_FOR)
        return is_wanted(lowering, op->blocks[0]->arguments[0]);
    for (int i = 0; i < op->result_count; i++)
        if (is_wanted(lowering, op->results[i]))
            return true;
    for (int arm = 0; op->code == IR_IF && arm < 2; arm++)
        for (const IrOp *inner = op->blocks[arm]->first; inner; inner = inner->next)
            if (is_producers(lowering, inner))
                return true;
    return false;
}

// The producer fills a stage at the group's last load, by when all its addresses are known.
static void lower_in_producer(Lowering *lowering, const IrOp *op) {
    const LoadGroup *group =
        op->code == IR_LOAD ? plan_of(lowering->plan, op->results[0])->load_group : NULL;
    if (is_producers(lowering, op))
        gpu_lower_op(lowering, op);
    else if (group && group->has_producer && group->loads.items[group->loads.count - 1]->op == op)
        tma_producer_fill(lowering, group);
}

void gpu_lower_block(Lowering *lowering, const IrBlock *block) {
    for (const IrOp *op = block->first; op && op->code != IR_YIELD && !lowering->failed;
         op = op->next) {
        if (lowering->is_producer)
            lower_in_producer(lowering, op);
        else
            gpu_lower_op(lowering, op);
        finish_op(lowering, op);
    }
}
