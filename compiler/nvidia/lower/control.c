// Walks the steps, and lowers loops and branches. Conditions are scalars, so all threads of a
// program take the same path, and a barrier may stand anywhere.
#include "compiler/nvidia/lower/instructions.h"
#include "compiler/passes/rewrite.h"

void lowering_refuse(Lowering *lowering, const IrOp *op, ErrorKind kind, const char *why) {
    if (!lowering->failed)
        ir_fail_at(lowering->error, kind, op->location, NULL, "%s", why);
    lowering->failed = true;
}

void lowering_note(const Lowering *lowering, const char *text) {
    if (lowering->step)
        LIST_PUSH(lowering->arena, &lowering->step->notes, text);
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

// Elements that are known to be equal are carried once, so that all that is made of them is shared.
static uint32_t equal_bits(const Lowering *lowering, const IrValue *result) {
    const Layout *layout = &plan_of(lowering->plan, result)->layout;
    if (lowering->plan->options->plain)
        return 0;
    return constant_bits(lowering->plan, result) & layout->registers &
           ~carried_pair(result->type, layout);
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
        FOR_EACH_SUBSET (index, layout->registers & ~pair & ~equal_bits(lowering, op->results[i])) {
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

static void bind_values(Lowering *lowering, const IrOp *op, IrValue *const *values,
                        const MlirValue *flat) {
    for (int i = 0; i < op->result_count; i++) {
        if (!is_wanted(lowering, op->results[i]))
            continue;
        Tile *tile = tile_create(lowering, values[i]->type,
                                 &plan_of(lowering->plan, op->results[i])->layout);
        uint32_t pair = carried_pair(tile->type, &tile->layout);
        uint32_t equal = equal_bits(lowering, op->results[i]);
        FOR_EACH_SUBSET (index, tile->layout.registers & ~pair & ~equal) {
            for (int lane = 0; lane < bits_span(pair); lane++)
                *tile_slot(tile, lane ? index | pair : index) =
                    emit_lane(lowering->emitter, *flat, lane);
            flat++;
        }
        FOR_EACH_SUBSET (index, tile->layout.registers)
            *tile_slot(tile, index) = *tile_slot(tile, index & ~equal);
        value_define(lowering, values[i], tile);
    }
}

// Binds a loop's carried values, one of which may still be in flight.
static void bind_carried(Lowering *lowering, const IrOp *op, IrValue *const *values,
                         const MlirValue *flat, const LoopPlan *loop) {
    bind_values(lowering, op, values, flat);
    if (loop && loop->in_flight_dot)
        lowering->bindings[values[loop->in_flight_index]->id].home->in_flight = loop->in_flight_dot;
}

static void lower_step(Lowering *lowering, Step *step);

// Lowers one of a loop's or a branch's blocks, and returns what it yields.
static Flat lower_region(Lowering *lowering, Step *owner, int block) {
    const Steps *steps = &owner->blocks[block];
    const IrOp *yield = owner->op->blocks[block]->last;
    const IrOp *dot = owner->loop ? owner->loop->in_flight_dot : NULL;
    Flat yielded = {0};
    for (int i = 0; i < steps->count && !lowering->failed; i++) {
        Step *step = lowering->step = steps->items[i];
        if (step->kind == STEP_COMPUTE && step->op == yield)
            yielded = flatten(lowering, owner->op, yield->operands, dot ? dot->results[0] : NULL);
        else
            lower_step(lowering, step);
    }
    lowering->step = owner;
    return yielded;
}

MlirValue loop_continues(const Lowering *lowering, const IrOp *loop) {
    const IrValue *index = loop->blocks[0]->arguments[0];
    return emit_compare_integers(
        lowering->emitter, dtype_is_signed(index->type.dtype) ? LLVMIntSLT : LLVMIntULT,
        scalar_of(lowering, index), scalar_of(lowering, loop->operands[1]));
}

static void lower_for(Lowering *lowering, Step *step) {
    Emitter *emitter = lowering->emitter;
    const IrOp *op = step->op;
    const IrBlock *body = op->blocks[0];
    Flat initial = flatten(lowering, op, op->operands + 3, NULL);
    int index = initial.count;
    LIST_PUSH(lowering->arena, &initial,
              step->loop && step->loop->stored_rows ? pipeline_skip(lowering, step->loop)
                                                    : scalar_of(lowering, op->operands[0]));
    hoist_invariants(lowering, op, &step->blocks[0]);
    if (step->loop)
        pipeline_begin(lowering, step->loop);
    hazards_enter_loop(lowering, op);

    MlirValue *carried = ARENA_ARRAY(lowering->arena, MlirValue, initial.count);
    EmitLoop *loop = emit_loop_begin(emitter, initial.items, initial.count, carried);
    value_define_scalar(lowering, body->arguments[0], carried[index]);
    emit_loop_test(emitter, loop, loop_continues(lowering, op));
    hazards_next_part(lowering);
    scope_open(lowering);
    bind_carried(lowering, op, body->arguments + 1, carried, step->loop);
    Flat next = lower_region(lowering, step, 0);
    if (lowering->failed)
        return;
    LIST_PUSH(lowering->arena, &next,
              int_add(lowering, carried[index], scalar_of(lowering, op->operands[2])));
    scope_close(lowering);
    emit_loop_end(emitter, loop, next.items);
    hazards_leave(lowering);
    bind_carried(lowering, op, op->results, carried, step->loop);
}

static void lower_while(Lowering *lowering, Step *step) {
    const IrOp *op = step->op;
    Emitter *emitter = lowering->emitter;
    Flat initial = flatten(lowering, op, op->operands, NULL);
    hazards_enter_loop(lowering, op);
    MlirValue *carried = ARENA_ARRAY(lowering->arena, MlirValue, initial.count);
    EmitLoop *loop = emit_loop_begin(emitter, initial.items, initial.count, carried);
    scope_open(lowering);
    bind_values(lowering, op, op->blocks[0]->arguments, carried);
    gpu_lower_steps(lowering, &step->blocks[0]);
    if (lowering->failed)
        return;
    emit_loop_test(emitter, loop, scalar_of(lowering, op->blocks[0]->last->operands[0]));
    hazards_next_part(lowering);
    bind_values(lowering, op, op->blocks[1]->arguments, carried);
    Flat next = lower_region(lowering, step, 1);
    if (lowering->failed)
        return;
    scope_close(lowering);
    emit_loop_end(emitter, loop, next.items);
    hazards_leave(lowering);
    bind_values(lowering, op, op->results, carried);
}

static void lower_if(Lowering *lowering, Step *step) {
    const IrOp *op = step->op;
    hazards_enter_branch(lowering);
    EmitBranch *branch = emit_if(lowering->emitter, scalar_of(lowering, op->operands[0]));
    MlirValue *results = NULL;
    for (int arm = 0; arm < 2; arm++) {
        scope_open(lowering);
        Flat yielded = lower_region(lowering, step, arm);
        if (lowering->failed)
            return;
        scope_close(lowering);
        hazards_next_part(lowering);
        results = ARENA_ARRAY(lowering->arena, MlirValue, yielded.count);
        if (arm == 0)
            emit_else(lowering->emitter, branch, yielded.items, yielded.count);
        else
            emit_end_if(lowering->emitter, branch, yielded.items, yielded.count, results);
    }
    hazards_leave(lowering);
    bind_values(lowering, op, op->results, results);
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

static void lower_barrier(Lowering *lowering, const IrOp *op) {
    IrBarrier barrier = op->attributes.barrier;
    if (barrier == IR_BARRIER_PROGRAM)
        consumer_barrier(lowering);
    else if (target_has(lowering->plan->target, FEATURE_DEPENDENT_LAUNCH))
        ptx_statement(lowering, barrier == IR_BARRIER_DEPENDENCY
                                    ? "griddepcontrol.wait;"
                                    : "griddepcontrol.launch_dependents;");
}

void gpu_lower_op(Lowering *lowering, const IrOp *op) {
    static void (*const lowerers[IR_OPCODE_COUNT])(Lowering *, const IrOp *) = {
        [IR_CONSTANT] = lower_leaf,
        [IR_PROGRAM_ID] = lower_leaf,
        [IR_NUM_PROGRAMS] = lower_leaf,
        [IR_ADD] = gpu_lower_maskable,
        [IR_SELECT] = gpu_lower_maskable,
        [IR_GATHER] = gpu_lower_gather,
        [IR_HISTOGRAM] = gpu_lower_histogram,
        [IR_ASSEMBLY] = gpu_lower_assembly,
        [IR_LOAD] = gpu_lower_load,
        [IR_STORE] = gpu_lower_store,
        [IR_ATOMIC] = gpu_lower_atomic,
        [IR_COMPARE_AND_SWAP] = gpu_lower_atomic,
        [IR_DOT] = gpu_lower_dot,
        [IR_REDUCE] = gpu_lower_reduce,
        [IR_SCAN] = gpu_lower_scan,
        [IR_BARRIER] = lower_barrier,
        [IR_ASSERT] = gpu_lower_assert,
        [IR_PRINT] = gpu_lower_print,
    };
    // The producer computes the elements of a tile where it needs them.
    if (lowering->is_producer && op->results[0]->type.rank > 0)
        return;
    (lowerers[op->code] ? lowerers[op->code] : gpu_lower_computed)(lowering, op);
}

void gpu_lower_block(Lowering *lowering, const IrBlock *block) {
    for (const IrOp *op = block->first; op != block->last && !lowering->failed; op = op->next) {
        if (!rewrite_has_slots(op)) {
            gpu_lower_op(lowering, op);
            continue;
        }
        Step *outer = lowering->step;
        lower_step(lowering, schedule_plain_step(lowering->plan, op));
        lowering->step = outer;
    }
}

static void lower_fence(Lowering *lowering, const Step *step) {
    (void)step;
    proxy_fence(lowering);
}

static void lower_barrier_step(Lowering *lowering, const Step *step) {
    if (step->is_fenced)
        proxy_fence(lowering);
    consumer_barrier(lowering);
}

static void lower_computation(Lowering *lowering, Step *step) {
    const IrOp *op = step->op;
    if (op->code == IR_FOR)
        lower_for(lowering, step);
    else if (op->code == IR_WHILE)
        lower_while(lowering, step);
    else if (op->code == IR_IF)
        lower_if(lowering, step);
    else if (plan_is_wgmma(lowering->plan, op))
        wgmma_issue(lowering, step);
    else if (op->code != IR_YIELD)
        gpu_lower_op(lowering, op);
}

static void lower_step(Lowering *lowering, Step *step) {
    static void (*const lowerers[])(Lowering *, const Step *) = {
        [STEP_MEET] = roles_meet,
        [STEP_ACQUIRE] = producer_acquire,
        [STEP_TMA_LOAD] = producer_tma_load,
        [STEP_COPY] = producer_copy,
        [STEP_COMMIT] = producer_commit,
        [STEP_WAIT] = pipeline_wait,
        [STEP_RELEASE] = pipeline_release,
        [STEP_HOLD] = pipeline_hold,
        [STEP_FENCE] = lower_fence,
        [STEP_STORE_TILE] = wgmma_store_tile,
        [STEP_BARRIER] = lower_barrier_step,
        [STEP_SECOND_HALF] = wgmma_issue_second_half,
        [STEP_WAIT_WGMMA] = wgmma_wait,
        [STEP_READ] = pipeline_read,
        [STEP_FILL] = cp_async_fill,
        [STEP_WAIT_COPIES] = cp_async_wait,
        [STEP_REFILL] = cp_async_refill,
        [STEP_DRAIN] = cp_async_drain,
        [STEP_COPY_TILE] = cp_async_copy_tile,
        [STEP_WAIT_TILES] = cp_async_wait_tiles,
        [STEP_WAIT_STORES] = tma_stores_wait,
        [STEP_FREE] = buffers_free,
    };
    lowering->step = step;
    if (step->kind == STEP_COMPUTE)
        lower_computation(lowering, step);
    else if (step->kind == STEP_TAKE_TURN)
        turn_take(lowering);
    else if (step->kind == STEP_PASS_TURN)
        turn_pass(lowering);
    else if (step->kind == STEP_TMA_STORE)
        tma_store(lowering, tma_store_of(lowering->plan, step->op));
    else
        lowerers[step->kind](lowering, step);
}

void gpu_lower_steps(Lowering *lowering, const Steps *steps) {
    for (int i = 0; i < steps->count && !lowering->failed; i++)
        lower_step(lowering, steps->items[i]);
    lowering->step = NULL;
}
