// How many blocks should share an SM, and how the producer and the consumer warps then divide its
// registers.
#include "compiler/nvidia/plan/plan.h"

enum {
    REGISTERS_PER_SCHEDULER = 512, // for each lane; an SM has four schedulers
    ADDRESSABLE_REGISTERS = 255,
    MAX_REGISTERS = 240,
    MIN_REGISTERS = 24,
    PRODUCER_REGISTERS = 40, // enough never to spill, without addresses of rows to keep
    MAX_PRODUCER_REGISTERS = 104,
    REGISTERS_FOR_SCALARS = 30,
    RESERVED_SHARED_PER_BLOCK = 1024, // by the CUDA driver
    MAX_BLOCKS_PER_SM = 4,
    EPILOGUE_BYTES = 32768,
    ENOUGH_STAGES = 6,
};

static int registers_of(const Plan *plan, const IrValue *value) {
    const ValuePlan *planned = plan_of(plan, value);
    if (planned->lazy || planned->deferred || planned->shared || planned->only_for_producer ||
        value->type.rank == 0)
        return 0;
    uint32_t registers = planned->layout.registers;
    if (value->op && value->op->code == IR_LOAD)
        registers &= memory_shape(plan, value->op).live;
    return (bits_span(registers) * stored_bytes(value->type) + 3) / 4;
}

// What a dot holds besides its result: all of wgmma's fragments, or one step's for mma.sync.
static int fragment_registers(const Plan *plan, const IrOp *op) {
    const DotPlan *dot = op->code == IR_DOT ? plan_of(plan, op->results[0])->dot : NULL;
    if (!dot || !dot->left.in_registers)
        return 0;
    int words = bits_span(dot->left.layout.registers) * stored_bytes(dot->left.value->type) / 4;
    return dot->kind == DOT_WGMMA ? words : 32;
}

// A wgmma that stays in flight holds its fragments all through the next iteration.
static int in_flight_registers(const Plan *plan, const IrOp *op) {
    const LoopPlan *loop = loop_plan_of(plan, op);
    bool continues = loop && loop->in_flight_dot && !loop->in_flight_dot->operands[2]->op;
    return loop && loop->in_flight_dot && !continues ? fragment_registers(plan, loop->in_flight_dot)
                                                     : 0;
}

static int dying_at(const Plan *plan, IrValue *const *values, int count, const IrOp *op) {
    int registers = 0;
    for (int i = 0; i < count; i++)
        registers += plan_of(plan, values[i])->last_use == op ? registers_of(plan, values[i]) : 0;
    return registers;
}

// A prefetched vector takes none until it is read.
static int born_at(const Plan *plan, const IrOp *definition, const IrOp *op) {
    int registers = 0;
    for (int i = 0; i < definition->result_count; i++) {
        const ValuePlan *result = plan_of(plan, definition->results[i]);
        const PipelinedLoad *load = result->pipelined_load;
        if (result->use_count && op == (load && load->is_vector ? load->read_after : definition))
            registers += registers_of(plan, definition->results[i]);
    }
    return registers;
}

// The most registers that tiles defined in `block` take at once.
static int pressure(const Plan *plan, const IrBlock *block) {
    int live = 0;
    for (int i = 0; i < block->argument_count; i++)
        live += registers_of(plan, block->arguments[i]);
    int peak = live;
    for (const IrOp *op = block->first; op; op = op->next) {
        live -= dying_at(plan, block->arguments, block->argument_count, op);
        for (const IrOp *earlier = block->first; earlier != op; earlier = earlier->next)
            live -= dying_at(plan, earlier->results, earlier->result_count, op);
        for (int i = 0; i < op->block_count; i++) {
            int inner = live + pressure(plan, op->blocks[i]) + in_flight_registers(plan, op);
            peak = inner > peak ? inner : peak;
        }
        for (const IrOp *earlier = block->first; earlier != op->next; earlier = earlier->next)
            live += born_at(plan, earlier, op);
        peak =
            live + fragment_registers(plan, op) > peak ? live + fragment_registers(plan, op) : peak;
    }
    return peak;
}

static int lasting_shared_bytes(const Plan *plan) {
    int bytes = STAGE_ALIGNMENT;
    for (int i = 0; i < plan->stage_buffers.count; i++)
        bytes += plan->stage_buffers.items[i]->stages * plan->stage_buffers.items[i]->stage_bytes;
    IR_WALK (op, plan->function->body) {
        for (int i = 0; i < op->result_count; i++) {
            const ValuePlan *planned = plan_of(plan, op->results[i]);
            bytes += planned->shared && !planned->pipelined_load ? planned->shared->bytes : 0;
        }
    }
    return bytes;
}

static int registers_for(int warps) {
    int registers = REGISTERS_PER_SCHEDULER / ((warps + 3) / 4) / 8 * 8;
    return registers < MAX_REGISTERS ? registers : MAX_REGISTERS;
}

// A thread that copies rows keeps the address of each.
static int producer_needs(const Plan *plan) {
    int most = 0;
    bool shifts = false;
    for (int i = 0; plan->producer_copies && i < plan->loops.count; i++) {
        const LoopPlan *loop = plan->loops.items[i];
        int rows = 0;
        for (int j = 0; loop->has_producer && j < loop->load_groups.count; j++) {
            const LoadGroup *group = loop->load_groups.items[j];
            for (int k = 0; k < group->loads.count; k++) {
                const PipelinedLoad *load = group->loads.items[k];
                shifts |= load->is_shifted;
                if (load->by_tma || load->is_shifted)
                    continue;
                Layout layout = copy_layout(plan, load, copying_bits(plan, load));
                rows += bits_span(layout.registers & load->shared.outer);
            }
        }
        most = rows > most ? rows : most;
    }
    int registers = PRODUCER_REGISTERS + (2 * most + 7) / 8 * 8 + shifts * SHIFTED_CHUNKS * 8;
    return registers < MAX_PRODUCER_REGISTERS ? registers : MAX_PRODUCER_REGISTERS;
}

// Returns the registers of a consumer thread. One extra warp is the cheaper producer, if it copies
// no rows. A whole warpgroup can give its registers to the consumers by setmaxnreg, which is worth
// it when they are `needed`.
static int divide_registers(Plan *plan, int blocks_per_sm, int needed) {
    int warps = 1 << (plan->thread_bits - LANE_BITS);
    int producer_warps = plan->producer_copies ? 4 : 1;
    plan->threads = (warps + producer_warps) * WARP_THREADS;
    plan->entry_registers = registers_for(blocks_per_sm * (warps + producer_warps));
    plan->producer_registers = plan->consumer_registers = 0;
    if (plan->producer_copies && plan->entry_registers < producer_needs(plan) && blocks_per_sm > 1)
        return 0;
    if (plan->entry_registers >= needed || warps < 4 ||
        !target_has(plan->target, FEATURE_SETMAXNREG))
        return plan->entry_registers;
    int groups = warps / 4;
    int entry = registers_for(blocks_per_sm * (warps + 4));
    int producer = producer_needs(plan);
    int consumer = (entry * (groups + 1) - producer) / groups / 8 * 8;
    if (consumer < needed && !plan->producer_copies)
        consumer = (entry * (groups + 1) - MIN_REGISTERS) / groups / 8 * 8;
    consumer = consumer < MAX_REGISTERS ? consumer : MAX_REGISTERS;
    if (consumer <= plan->entry_registers)
        return plan->entry_registers;
    plan->threads = (warps + 4) * WARP_THREADS;
    plan->entry_registers = entry;
    plan->consumer_registers = consumer;
    int left_over = entry * (groups + 1) - consumer * groups;
    plan->producer_registers = left_over < entry ? left_over : entry;
    return consumer;
}

// A block that has its SM to itself may as well fill the shared memory with stages, but for the
// epilogue's part. That pays where a loop does little besides one dot, and so is quick to use them
// up.
static void deepen_pipeline(Plan *plan) {
    LoopPlan *loop = plan->loops.items[0];
    if (plan->loops.count != 1 || loop->load_groups.count != 1 || plan->request.only_operands ||
        plan->request.schedule == SCHEDULE_PRODUCER)
        return;
    StageBuffer *buffer = loop->load_groups.items[0]->buffer;
    int spare = plan->shared_limit - lasting_shared_bytes(plan) - EPILOGUE_BYTES;
    for (; spare >= buffer->stage_bytes && loop->stages < ENOUGH_STAGES;
         spare -= buffer->stage_bytes) {
        buffer->stages = ++loop->stages;
        plan->has_extras = true;
    }
}

// When ptxas finds that it must spill, it settles for as few registers as full occupancy leaves,
// and spills several times as much. Given a cap, it uses them all.
static void claim_registers_if_short(Plan *plan) {
    bool has_dots = false;
    IR_WALK (op, plan->function->body)
        has_dots |= op->code == IR_DOT;
    int most = REGISTERS_PER_SCHEDULER / ((plan->threads / WARP_THREADS + 3) / 4);
    most = most < ADDRESSABLE_REGISTERS ? most : ADDRESSABLE_REGISTERS;
    if (has_dots && pressure(plan, plan->function->body) + REGISTERS_FOR_SCALARS > most)
        plan->entry_registers = most;
}

void plan_occupancy(Plan *plan) {
    plan->threads = 1 << plan->thread_bits;
    plan->entry_registers = plan->options->max_registers;
    plan->shared_goal = plan->shared_limit;
    if (!plan->has_producer && !plan->entry_registers && !plan->options->plain)
        claim_registers_if_short(plan);
    if (!plan->has_producer)
        return;
    int tiles = pressure(plan, plan->function->body);
    int needed = tiles * 9 / 8 + REGISTERS_FOR_SCALARS;
    int capacity = plan->shared_limit + RESERVED_SHARED_PER_BLOCK;
    int blocks_per_sm = capacity / (lasting_shared_bytes(plan) + RESERVED_SHARED_PER_BLOCK);
    blocks_per_sm = blocks_per_sm < MAX_BLOCKS_PER_SM ? blocks_per_sm : MAX_BLOCKS_PER_SM;
    while (blocks_per_sm > 1 && divide_registers(plan, blocks_per_sm, needed) < needed)
        blocks_per_sm--;
    blocks_per_sm = blocks_per_sm > 1 ? blocks_per_sm : 1;
    // A block that has the SM to itself loses no occupancy by asking for more registers.
    plan->lacks_registers =
        divide_registers(plan, blocks_per_sm, blocks_per_sm > 1 ? needed : needed * 5 / 4) <
        tiles + REGISTERS_FOR_SCALARS / 2;
    plan->shared_goal = capacity / blocks_per_sm - RESERVED_SHARED_PER_BLOCK;
    if (blocks_per_sm == 1)
        deepen_pipeline(plan);

    plan_tma_stores(plan, plan->shared_goal - lasting_shared_bytes(plan));
}

int registers_for_more_blocks(const KernelImage *image, const Target *target) {
    enum { FEWEST_WORTHWHILE = 64 }; // past half of an SM's warps, more have hardly ever paid
    TRY(image->registers > FEWEST_WORTHWHILE);
    int warps = image->threads / WARP_THREADS;
    int blocks = 4 * (REGISTERS_PER_SCHEDULER / ((image->registers + 7) / 8 * 8)) / warps;
    blocks += (blocks + 3) / 4;
    TRY(blocks * (image->shared_bytes + RESERVED_SHARED_PER_BLOCK) <=
        target_shared_limit(target) + RESERVED_SHARED_PER_BLOCK);
    int registers = registers_for(blocks * warps);
    return registers >= FEWEST_WORTHWHILE ? registers : 0;
}

// ptxas fits each instruction into the registers at entry, whatever setmaxnreg adds later.
int widest_wgmma_bits(const Plan *plan) {
    int registers = registers_for(plan->threads / WARP_THREADS);
    if (plan->entry_registers && plan->entry_registers < registers)
        registers = plan->entry_registers;
    int bits = 8;
    while (bits > 3 && (1 << bits) / 2 + REGISTERS_FOR_SCALARS + 2 > registers)
        bits--;
    return bits;
}
