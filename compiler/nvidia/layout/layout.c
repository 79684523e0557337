#include "compiler/nvidia/layout/layout.h"

Layout layout_uniform(int thread_bits) {
    return (Layout){.threads = {.count = thread_bits}};
}

Layout layout_blocked(const LinearMap *order, int vector, int thread_bits) {
    Layout layout = layout_uniform(thread_bits);
    int spare = order->count > thread_bits ? order->count - thread_bits : 0;
    int vector_bits = bits_log2(vector) < spare ? bits_log2(vector) : spare;
    for (int i = 0; i < order->count; i++) {
        int thread = i - vector_bits;
        if (thread >= 0 && thread < thread_bits) {
            layout.threads.columns[thread] = order->columns[i];
        } else {
            layout.pair = layout.pair ? layout.pair : order->columns[i];
            layout.registers |= order->columns[i];
        }
    }
    return layout;
}

Layout layout_blocked_near(const LinearMap *order, int vector, int line, const Layout *other) {
    LinearMap within_warp = linear_slice(order, 0, bits_log2(line));
    uint32_t all = linear_support(order);
    uint32_t warps = layout_warps(other);
    bool warps_distinct = bits_count(warps & all) == other->threads.count - LANE_BITS;
    if (!warps_distinct || (warps & linear_support(&within_warp)))
        return layout_blocked(order, vector, other->threads.count);
    // Lanes stay lanes where they can. That leaves register bits common to both layouts, along
    // which a conversion can be split into rounds.
    linear_push_bits(&within_warp, layout_lanes(other) & all & ~linear_support(&within_warp));
    linear_push_bits(&within_warp, all & ~warps & ~linear_support(&within_warp));
    Layout layout = layout_blocked(&within_warp, vector, LANE_BITS);
    for (int i = LANE_BITS; i < other->threads.count; i++)
        linear_push(&layout.threads, other->threads.columns[i]);
    return layout;
}

Layout layout_for_scan(const Layout *layout, uint32_t axis, uint32_t fixed) {
    Layout result = *layout;
    uint32_t all = layout_bits(layout), left = all & ~fixed;
    for (int i = result.threads.count - 1; i >= 0; i--) {
        uint32_t *column = &result.threads.columns[i];
        if (*column & ~fixed) {
            *column = bits_highest(left & ~axis ? left & ~axis : left, 1);
            left ^= *column;
        }
    }
    result.registers = all & ~linear_support(&result.threads);
    result.pair &= result.registers;
    return result;
}

Layout layout_map(const Layout *layout, const LinearMap *map) {
    return (Layout){.threads = linear_compose(map, &layout->threads),
                    .registers = linear_apply(map, layout->registers),
                    .pair = linear_apply(map, layout->pair)};
}

Layout layout_restrict(const Layout *layout, uint32_t kept) {
    Layout restricted = *layout;
    for (int i = 0; i < restricted.threads.count; i++)
        restricted.threads.columns[i] &= kept;
    restricted.registers &= kept;
    restricted.pair &= kept;
    return restricted;
}

Layout layout_with_registers(const Layout *layout, uint32_t bits) {
    Layout moved = layout_restrict(layout, ~bits);
    moved.registers |= bits;
    return moved;
}

uint32_t layout_bits(const Layout *layout) {
    return linear_support(&layout->threads) | layout->registers;
}

uint32_t layout_lanes(const Layout *layout) {
    return linear_apply(&layout->threads, bits_below(LANE_BITS));
}

uint32_t layout_warps(const Layout *layout) {
    return linear_apply(&layout->threads, ~bits_below(LANE_BITS));
}

bool layout_provides(const Layout *held, const Layout *wanted) {
    return linear_equal(&held->threads, &wanted->threads) &&
           !(wanted->registers & ~held->registers);
}

bool layout_same_warps(const Layout *left, const Layout *right) {
    for (int i = LANE_BITS; i < left->threads.count; i++)
        if (!left->threads.columns[i] || left->threads.columns[i] != right->threads.columns[i])
            return false;
    return true;
}

uint32_t index_bits(IrType type) {
    return (uint32_t)ir_element_count(type) - 1;
}

uint32_t axis_bits(IrType type, int axis) {
    if (axis < 0 || axis >= type.rank)
        return 0;
    uint32_t bits = (uint32_t)type.shape[axis] - 1;
    for (int later = axis + 1; later < type.rank; later++)
        bits *= (uint32_t)type.shape[later];
    return bits;
}

LinearMap memory_order(IrType type, int inner, uint32_t live) {
    LinearMap order = linear_from_bits(live & axis_bits(type, inner));
    linear_push_bits(&order, live & ~axis_bits(type, inner));
    return order;
}

LinearMap without_axis(IrType type, int axis) {
    LinearMap kept = linear_from_bits(index_bits(type) & ~axis_bits(type, axis));
    return linear_transpose(&kept);
}

bool is_view(IrOpcode code) {
    return code == IR_SPLAT || code == IR_BROADCAST || code == IR_RESHAPE || code == IR_PERMUTE ||
           code == IR_HINT || code == IR_JOIN || code == IR_SPLIT;
}

// Result axes that have no counterpart in the operand map to zero.
static LinearMap axis_view_map(const IrOp *view) {
    IrType from = view->operands[0]->type;
    IrType to = view->results[0]->type;
    LinearMap map = {0};
    for (int axis = to.rank - 1; axis >= 0; axis--) {
        int source = view->code == IR_PERMUTE ? view->attributes.order[axis] : axis;
        uint32_t bits = axis_bits(from, source);
        if (bits)
            linear_push_bits(&map, bits);
        else
            map.count += bits_count(axis_bits(to, axis));
    }
    return map;
}

LinearMap view_map(const IrOp *view) {
    if (view->code == IR_RESHAPE || view->code == IR_HINT)
        return linear_from_bits(index_bits(view->results[0]->type));
    return axis_view_map(view);
}

Layout view_operand_layout(const IrOp *view, const Layout *layout) {
    LinearMap map = view_map(view);
    Layout operand = layout_map(layout, &map);
    operand.registers |= view->code == IR_SPLIT ? 1 : 0;
    return operand;
}
