// Gives the loads of each pipelined loop their stages in shared memory.
#include "compiler/nvidia/plan/plan.h"

enum { DEEPEST_ADDRESS = 12 };

static int round_up(int value, int alignment) {
    return (value + alignment - 1) / alignment * alignment;
}

// Sets the offsets of the group's loads, whose vectors come last.
static StageBuffer lay_out_stage(const Plan *plan, const LoadGroup *group) {
    StageBuffer buffer = {0};
    int widest = CHUNK_BYTES;
    for (int i = 0; i < group->loads.count; i++) {
        PipelinedLoad *load = group->loads.items[i];
        int alignment = shared_alignment(&load->shared);
        load->offset = round_up(buffer.stage_bytes, alignment);
        buffer.stage_bytes =
            load->offset + (load->is_batched ? 2 * batched_place_bytes(load) : load->shared.bytes);
        buffer.has_batches |= load->is_batched;
        buffer.tile_bytes =
            load->is_vector && !load->by_tma ? buffer.tile_bytes : buffer.stage_bytes;
        const ProducerRole *copier = group->has_producer ? copier_of(plan, load) : NULL;
        buffer.copiers |= copier && copier->thread_bits ? 1U << copier->index : 0;
        buffer.has_tma |= load->by_tma;
        widest = alignment > widest ? alignment : widest;
    }
    buffer.stage_bytes = round_up(buffer.stage_bytes, widest);
    return buffer;
}

static bool are_nested(const IrOp *first, const IrOp *second) {
    return ir_is_inside(first->blocks[0]->arguments[0], second) ||
           ir_is_inside(second->blocks[0]->arguments[0], first);
}

// Whether that loop, or one that runs during it or around it, uses the buffer.
static bool is_busy(const Plan *plan, const LoopPlan *loop, const StageBuffer *buffer) {
    for (int i = 0; i < plan->loops.count; i++) {
        const LoopPlan *other = plan->loops.items[i];
        for (int j = 0; j < other->load_groups.count; j++)
            if (other->load_groups.items[j]->buffer == buffer && are_nested(loop->op, other->op))
                return true;
    }
    return false;
}

static bool lie_alike(const LoadGroup *left, const LoadGroup *right) {
    TRY(left->loads.count == right->loads.count);
    for (int i = 0; i < left->loads.count; i++) {
        const PipelinedLoad *first = left->loads.items[i], *second = right->loads.items[i];
        TRY(first->offset == second->offset && first->is_batched == second->is_batched &&
            (first->is_batched ? batched_place_bytes(first) == batched_place_bytes(second)
                               : first->shared.bytes == second->shared.bytes));
    }
    return true;
}

// A batch writes to stages that an earlier loop may still be reading, so it must find its own
// places there.
static bool keeps_batches(const Plan *plan, const StageBuffer *buffer, const LoadGroup *group,
                          bool has_batches) {
    for (int i = 0; (has_batches || buffer->has_batches) && i < plan->loops.count; i++) {
        const LoopPlan *loop = plan->loops.items[i];
        for (int j = 0; j < loop->load_groups.count; j++)
            TRY(loop->load_groups.items[j]->buffer != buffer ||
                lie_alike(loop->load_groups.items[j], group));
    }
    return true;
}

// A producer runs on from one loop into the next, so its buffers all exist at once.
static StageBuffer *producer_buffer(Plan *plan, const LoopPlan *loop, const LoadGroup *group,
                                    StageBuffer wanted) {
    for (int i = 0; i < plan->stage_buffers.count; i++) {
        StageBuffer *buffer = plan->stage_buffers.items[i];
        if (buffer->stages == wanted.stages && buffer->stage_bytes == wanted.stage_bytes &&
            buffer->tile_bytes == wanted.tile_bytes && buffer->copiers == wanted.copiers &&
            buffer->has_tma == wanted.has_tma &&
            keeps_batches(plan, buffer, group, wanted.has_batches) && !is_busy(plan, loop, buffer))
            return buffer;
    }
    wanted.index = plan->stage_buffers.count;
    StageBuffer *buffer = arena_copy(plan->arena, &wanted, sizeof wanted);
    LIST_PUSH(plan->arena, &plan->stage_buffers, buffer);
    return buffer;
}

static bool comes_from_load(const IrValue *value, const IrOp *loop, int depth) {
    const IrOp *op = value->op;
    TRY(op && depth < DEEPEST_ADDRESS && ir_is_inside(value, loop));
    bool found = op->code == IR_LOAD;
    for (int i = 0; i < op->operand_count && !found; i++)
        found = comes_from_load(op->operands[i], loop, depth + 1);
    return found;
}

static bool is_operand(const IrValue *value, const IrOp *dot) {
    for (int i = 0; i < 2; i++) {
        const IrValue *operand = dot->operands[i];
        while (operand->op && is_view(operand->op->code))
            operand = operand->op->operands[0];
        if (operand == value)
            return true;
    }
    return false;
}

static bool has_fewer_trips_than_stages(const LoopPlan *loop) {
    uint64_t bounds[3];
    for (int i = 0; i < 3; i++)
        TRY(ir_constant_bits(loop->op->operands[i], &bounds[i]) && bounds[i] <= INT32_MAX);
    return bounds[0] + bounds[2] * (uint64_t)(loop->stages - 1) >= bounds[1];
}

static bool loads_addresses(const LoopPlan *loop) {
    IR_WALK (op, loop->op->blocks[0])
        if (op->code == IR_LOAD && comes_from_load(op->operands[0], loop->op, 0))
            return true;
    return false;
}

// Triton does not pipeline a tile that needs a second layout: for another dot, or because wgmma
// transposes only 16-bit types.
static bool needs_second_layout(const Plan *plan, const LoopPlan *loop, const PipelinedLoad *load) {
    int readers = 0;
    IR_WALK (op, loop->op->blocks[0]) {
        if (op->code != IR_DOT || !is_operand(load->op->results[0], op))
            continue;
        const DotOperand *right = &plan_of(plan, op->results[0])->dot->right;
        LinearMap map = root_map(right->value);
        if (!plan_is_wgmma(plan, op))
            readers++;
        else if (load->shared.element_bytes != 2 && operand_root(right->value)->op == load->op &&
                 load->shared.inner != linear_apply(&map, linear_support(&right->depth)))
            return true;
    }
    return readers > 1;
}

static bool is_wgmma_under_triton(const Plan *plan, const IrOp *op) {
    return op && op->code == IR_DOT && plan_is_wgmma(plan, op) &&
           op->results[0]->type.shape[0] >= WGMMA_ROWS;
}

// Of the largest tile that is loaded before the loop, for a wgmma in it.
static int resident_bytes(const Plan *plan, const LoopPlan *loop) {
    int largest = 0;
    IR_WALK (op, loop->op->blocks[0])
        for (int i = 0; i < 2 && is_wgmma_under_triton(plan, op); i++) {
            const IrValue *root = operand_root(op->operands[i]);
            int bytes = ir_element_count(root->type) * stored_bytes(root->type);
            if (!ir_is_inside(root, loop->op) && root->op && root->op->code == IR_LOAD)
                largest = bytes > largest ? bytes : largest;
        }
    return largest;
}

// At least what Triton's pipeline takes. It keeps one stage in registers unless a wgmma reads the
// tile as it is, and spends half of them on addresses if any are themselves loaded.
static int64_t bytes_under_triton(const Plan *plan, const LoopPlan *loop) {
    if (has_fewer_trips_than_stages(loop) || is_branch_as_loop(loop->op))
        return 0;
    int64_t bytes = 0;
    int ahead = (loop->stages - 1) / (1 + loads_addresses(loop));
    for (int i = 0; i < loop->load_groups.count; i++) {
        const LoadGroup *group = loop->load_groups.items[i];
        for (int j = 0; j < group->loads.count; j++) {
            const PipelinedLoad *load = group->loads.items[j];
            bool is_read_in_place = is_wgmma_under_triton(plan, group->dot) &&
                                    is_operand(load->op->results[0], group->dot);
            if (!needs_second_layout(plan, loop, load))
                bytes += (int64_t)(ahead + is_read_in_place) * load->shared.bytes;
        }
    }
    return bytes;
}

// A config that fits under Triton should fit here too, if need be with fewer stages.
static void shed_stages(Plan *plan, LoopPlan *loop) {
    int64_t under_triton = bytes_under_triton(plan, loop);
    plan->exceeds_triton |= under_triton + resident_bytes(plan, loop) > plan->shared_limit;
    if (loop->stages <= 2 || under_triton > plan->shared_limit)
        return;
    int asked = loop->stages;
    int64_t bytes = 0;
    for (int i = 0; i < loop->load_groups.count; i++)
        bytes += lay_out_stage(plan, loop->load_groups.items[i]).stage_bytes;
    while (loop->stages > 2 && bytes * loop->stages + STAGE_ALIGNMENT > plan->shared_limit)
        loop->stages--;
    for (int i = 0; i < plan->request.shed_stages && loop->stages > 2; i++)
        loop->stages--;
    plan->may_shed_stage |= loop->stages > 2;
    if (loop->stages < asked)
        plan_remark(plan, loop->op, "%d stages: %d do not fit in shared memory", loop->stages,
                    asked);
}

// A batch doubles a vector's place, and the stage is then aligned again.
static bool has_room_for_batches(const Plan *plan, const LoopPlan *loop) {
    int bytes = 0;
    for (int i = 0; i < loop->load_groups.count; i++) {
        StageBuffer buffer = lay_out_stage(plan, loop->load_groups.items[i]);
        bytes += 2 * buffer.stage_bytes - buffer.tile_bytes + STAGE_ALIGNMENT;
    }
    return bytes * loop->stages + STAGE_ALIGNMENT <= plan->shared_limit;
}

static void assign_buffers(Plan *plan, LoopPlan *loop) {
    shed_stages(plan, loop);
    if (has_room_for_batches(plan, loop))
        plan_batches(plan, loop);
    for (int i = 0; i < loop->load_groups.count; i++) {
        LoadGroup *group = loop->load_groups.items[i];
        StageBuffer buffer = lay_out_stage(plan, group);
        buffer.stages = loop->stages;
        group->buffer = loop->has_producer ? producer_buffer(plan, loop, group, buffer)
                                           : arena_copy(plan->arena, &buffer, sizeof buffer);
        group->buffer->last_use = ancestor_in(loop->op, plan->function->body);
    }
}

void plan_stages(Plan *plan) {
    for (int i = 0; i < plan->loops.count; i++)
        assign_buffers(plan, plan->loops.items[i]);
}

// The index bits that none of the loaded tiles behind `value` depend on.
static uint32_t bits_within_page(const Plan *plan, const IrValue *value, int depth) {
    const IrOp *op = value->op;
    uint32_t bits = UINT32_MAX;
    if (!op || value->type.rank == 0 || depth == DEEPEST_ADDRESS)
        return bits;
    if (op->code == IR_LOAD)
        return constant_bits(plan, value);
    for (int i = 0; i < op->operand_count; i++)
        bits &= bits_within_page(plan, op->operands[i], depth + 1);
    if (!is_view(op->code))
        return bits;
    LinearMap map = view_map(op);
    LinearMap forwards = linear_transpose(&map);
    return ~linear_apply(&forwards, ~bits);
}

int copy_width(const Plan *plan, const PipelinedLoad *load) {
    return load->is_shifted ? CHUNK_BYTES / load->shared.element_bytes
                            : memory_shape(plan, load->op).width;
}

// The producer has few registers, so a thread takes several chunks of a long row, whose addresses
// differ by constants, rather than more rows; and rows of one page, rather than of many. Small
// tiles keep whole vectors, and leave some threads idle.
Layout copy_layout(const Plan *plan, const PipelinedLoad *load, int thread_bits) {
    MemoryShape shape = memory_shape(plan, load->op);
    int width = copy_width(plan, load);
    LinearMap order = memory_order(load->op->operands[0]->type, shape.inner, shape.live);
    const LoadGroup *group = plan_of(plan, load->op->results[0])->load_group;
    if (group && group->has_producer) {
        order = linear_from_bits(
            bits_lowest(load->shared.inner, bits_log2(LINE_BYTES / shape.element_bytes)));
        linear_push_bits(&order,
                         load->shared.outer & ~bits_within_page(plan, load->op->operands[0], 0));
        linear_push_bits(&order, load->shared.outer & ~linear_support(&order));
        linear_push_bits(&order, shape.live & ~linear_support(&order));
    }
    int batch_bits = load->is_batched ? BATCH_BITS : 0;
    while (order.count < bits_log2(width) + thread_bits - batch_bits)
        linear_push(&order, 0);
    Layout layout = layout_blocked(&order, width, thread_bits - batch_bits);
    LinearMap threads = {.count = batch_bits}; // those lanes differ in the iteration
    for (int i = 0; i < layout.threads.count; i++)
        linear_push(&threads, layout.threads.columns[i]);
    layout.threads = threads;
    return layout;
}
