// Chooses each dot's instruction, and how its rows, columns and depth are spread over threads.
//
// In the instruction's terms, a row's bits are (lane 2, lane 3, lane 4, register, ...). A column's
// first three are lanes 2 to 4 in the right operand, and (register, lane 0, lane 1) in the result.
// The depth's are (position in a word, lane 0, lane 1, register, ...).
#include "compiler/nvidia/plan/plan.h"

enum { MMA_ROW_BITS = 4, MMA_COLUMN_BITS = 3, WGMMA_ROW_BITS = 6 };
enum { DEPTH_BYTES = 32, LONGEST_CHAIN = 12 };

// A load, as seen from a value that is computed from it.
typedef struct {
    const IrOp *op;
    uint32_t live;  // the value's index bits that choose among the loaded elements
    uint32_t inner; // those of them that run along memory
    int element_bytes;
} Source;

static Source source_of(const Plan *plan, const IrOp *load, const LinearMap *map) {
    MemoryShape shape = memory_shape(plan, load);
    uint32_t inner = axis_bits(load->results[0]->type, shape.inner);
    Source source = {.op = load, .element_bytes = shape.element_bytes};
    for (int bit = 0; bit < map->count; bit++) {
        source.live |= map->columns[bit] & shape.live ? 1U << bit : 0;
        source.inner |= map->columns[bit] & inner ? 1U << bit : 0;
    }
    return source;
}

static bool is_packed(const Source *source, const LinearMap *map) {
    return source->op && !dtype_is_float(source->op->results[0]->type.dtype) &&
           source->live != bits_below(map->count);
}

// `map` takes an operand's index to that of `value`. Views are followed to words that they repeat
// side by side, once for each field.
static Source find_load(const Plan *plan, const IrValue *value, const LinearMap *map, int depth) {
    const IrOp *op = value->op;
    Source best = {0};
    if (op && op->code == IR_LOAD)
        return source_of(plan, op, map);
    if (!op || depth == LONGEST_CHAIN)
        return best;
    if (op->code == IR_RESHAPE || op->code == IR_PERMUTE) {
        LinearMap through = *map;
        do {
            LinearMap view = view_map(op);
            through = linear_compose(&view, &through);
            value = op->operands[0];
            op = value->op;
        } while (op && (op->code == IR_RESHAPE || op->code == IR_BROADCAST));
        Source source = find_load(plan, value, &through, depth + 1);
        return is_packed(&source, map) ? source : best;
    }
    for (int i = 0; ir_is_elementwise(op->code) && i < op->operand_count; i++) {
        Source source = find_load(plan, op->operands[i], map, depth + 1);
        if (source.op && (!best.op || bits_count(source.live) > bits_count(best.live)))
            best = source;
    }
    return best;
}

// The largest load that `value` is computed from element by element.
static Source main_load(const Plan *plan, const IrValue *value) {
    LinearMap identity = linear_from_bits(index_bits(value->type));
    return find_load(plan, value, &identity, 0);
}

// Loaded and then converted, as quantised weights are.
static bool is_decoded(const Plan *plan, const DotOperand *operand) {
    const IrOp *load = main_load(plan, operand->value).op;
    return load && load != operand->value->op;
}

// How many low bits of a dimension select a field within one loaded word.
static int field_bits(const Source *source, const LinearMap *dimension) {
    int count = 0;
    while (count < dimension->count && !(dimension->columns[count] & source->live))
        count++;
    for (int bytes = source->element_bytes; count && bytes < WORD_BYTES; bytes *= 2)
        count += count < dimension->count && (dimension->columns[count] & source->inner);
    return count;
}

static int packed_depth_bits(const Plan *plan, const DotOperand *operand) {
    Source source = main_load(plan, operand->value);
    return is_decoded(plan, operand) ? field_bits(&source, &operand->depth) : 0;
}

// Whether rows of the result go on to a reduction or another dot, and so should stay in one warp.
static bool is_chained(const Plan *plan, const IrOp *dot) {
    bool *reached = ARENA_ARRAY(plan->arena, bool, plan->function->value_count);
    reached[dot->results[0]->id] = true;
    for (const IrOp *op = dot; op; op = ir_walk_next(op, plan->function->body)) {
        if ((op->code == IR_DOT || op->code == IR_REDUCE) && reached[op->operands[0]->id])
            return true;
        for (int i = 0; ir_is_elementwise(op->code) && i < op->operand_count; i++)
            reached[op->results[0]->id] |= reached[op->operands[i]->id];
    }
    return false;
}

bool comes_from_dot(const IrValue *value, int depth) {
    const IrOp *op = value->op;
    if (!op || op->code == IR_DOT)
        return op != NULL;
    for (int i = 0; ir_is_elementwise(op->code) && depth < LONGEST_CHAIN && i < op->operand_count;
         i++)
        if (comes_from_dot(op->operands[i], depth + 1))
            return true;
    return false;
}

static LinearMap axis_map(const IrValue *value, int from_end) {
    return linear_from_bits(axis_bits(value->type, value->type.rank - from_end));
}

static DotPlan describe(const IrOp *op) {
    IrValue *a = op->operands[0];
    IrValue *b = op->operands[1];
    const IrValue *result = op->results[0];
    return (DotPlan){.left = {.value = a,
                              .side = axis_map(a, 2),
                              .depth = axis_map(a, 1),
                              .batch = axis_map(a, 3)},
                     .right = {.value = b,
                               .side = axis_map(b, 1),
                               .depth = axis_map(b, 2),
                               .batch = axis_map(b, 3)},
                     .rows = axis_map(result, 2),
                     .columns = axis_map(result, 1),
                     .batch = axis_map(result, 3)};
}

// The transposed product.
static DotPlan swapped(const DotPlan *dot) {
    return (DotPlan){.left = dot->right,
                     .right = dot->left,
                     .rows = dot->columns,
                     .columns = dot->rows,
                     .batch = dot->batch};
}

static bool has_tensor_type(const Plan *plan, const IrOp *op, const DotPlan *dot) {
    DType dtype = op->operands[0]->type.dtype;
    if (dtype == DTYPE_FP64)
        return op->results[0]->type.dtype == dtype && !plan->options->plain &&
               dtype_bytes(dtype) << dot->left.depth.count >= DEPTH_BYTES;
    bool known = dtype == DTYPE_FP32
                     ? op->attributes.precision == IR_PRECISION_TF32
                     : dtype_bits(dtype) == 8 || (dtype_is_float(dtype) && dtype_bits(dtype) == 16);
    return known && dtype_bits(op->results[0]->type.dtype) == 32 &&
           dtype_bytes(dtype) << dot->left.depth.count >= DEPTH_BYTES;
}

static bool fits(const DotPlan *dot, int row_bits) {
    return dot->rows.count >= row_bits && dot->columns.count >= MMA_COLUMN_BITS;
}

static bool allows_wgmma(const Plan *plan, const DotPlan *dot) {
    return target_has(plan->target, FEATURE_WGMMA) && !plan->options->plain &&
           plan->thread_bits >= WARPGROUP_BITS && dot->left.value->type.rank == 2 &&
           dot->left.value->type.dtype != DTYPE_FP64;
}

// Only wgmma's left operand can come from registers, so that is where a decoded one belongs.
// Packed fields go to mma.sync when the other side is small, as only it can permute the depth.
static void choose_instruction(const Plan *plan, const IrOp *op, bool chained, DotPlan *dot) {
    if (!has_tensor_type(plan, op, dot))
        return;
    DotPlan other = swapped(dot);
    if (allows_wgmma(plan, dot)) {
        bool direct = fits(dot, WGMMA_ROW_BITS);
        bool better_swapped = direct
                                  ? is_decoded(plan, &dot->right) && !is_decoded(plan, &dot->left)
                                  : !packed_depth_bits(plan, &dot->right);
        if (better_swapped && !chained && fits(&other, WGMMA_ROW_BITS))
            *dot = other;
        if (fits(dot, WGMMA_ROW_BITS)) {
            dot->kind = DOT_WGMMA;
            return;
        }
    }
    if (!fits(dot, MMA_ROW_BITS) && fits(&other, MMA_ROW_BITS))
        *dot = other;
    if (fits(dot, MMA_ROW_BITS))
        dot->kind = DOT_MMA;
}

// The highest position of a dimension that is above the fragment and that no warp has yet.
static uint32_t free_position(const LinearMap *dimension, const LinearMap *warps, int fragment) {
    return bits_highest(
        bits_below(dimension->count) & ~bits_below(fragment) & ~linear_support(warps), 1);
}

static void spread_warps(const Plan *plan, bool chained, DotPlan *dot) {
    bool wgmma = dot->kind == DOT_WGMMA;
    bool rows_first = wgmma || chained || (is_decoded(plan, &dot->left));
    bool columns_first = !rows_first && is_decoded(plan, &dot->right);
    dot->warp_rows.count = dot->warp_columns.count = dot->warp_batch.count = plan->thread_bits;
    for (int bit = LANE_BITS; bit < plan->thread_bits; bit++) {
        uint32_t batch = free_position(&dot->batch, &dot->warp_batch, 0);
        uint32_t row = free_position(&dot->rows, &dot->warp_rows, MMA_ROW_BITS);
        uint32_t column = free_position(&dot->columns, &dot->warp_columns, MMA_COLUMN_BITS);
        if (wgmma && bit < WARPGROUP_BITS)
            dot->warp_rows.columns[bit] = 1U << (MMA_ROW_BITS + bit - LANE_BITS);
        else if (batch)
            dot->warp_batch.columns[bit] = batch;
        else if (row && (rows_first || !column || (!columns_first && row >= column)))
            dot->warp_rows.columns[bit] = row;
        else
            dot->warp_columns.columns[bit] = column;
    }
}

// When memory runs along the side, a thread should get neighbouring elements, since it reads them
// together. Moving the lowest bits behind the three that belong to lanes gives it those.
static void permute_side(const Plan *plan, DotOperand *operand, LinearMap *result,
                         const LinearMap *warps) {
    Source source = main_load(plan, operand->value);
    if (!source.op || !operand->in_registers)
        return;
    int wanted = source.live & operand->side.columns[operand->side.count - 1]
                     ? field_bits(&source, &operand->side)
                     : 0;
    if (!wanted && (source.inner & operand->side.columns[0]))
        wanted = source.element_bytes == 4 ? 2 : source.element_bytes == 1;
    if (!wanted)
        return;
    int moved = 0;
    while (moved < wanted && 3 + moved < result->count && !(linear_support(warps) & 8U << moved))
        moved++;
    LinearMap order = linear_from_bits(7U << moved);
    linear_push_bits(&order, bits_below(result->count) & ~(7U << moved));
    operand->side = linear_compose(&operand->side, &order);
    *result = linear_compose(result, &order);
}

// A sum does not care about the order of its terms. With packed fields, each thread takes whole
// words, and pairs the fields that lie half a word apart, which one mask then extracts together.
static void permute_depth(const Plan *plan, DotPlan *dot) {
    int packed = packed_depth_bits(plan, &dot->right);
    packed = packed ? packed : packed_depth_bits(plan, &dot->left);
    int count = dot->left.depth.count;
    if (!packed || packed + 2 > count || dtype_bits(dot->left.value->type.dtype) != 16)
        return;
    uint32_t first = 7U << (packed - 1);
    LinearMap order = linear_from_bits(first);
    linear_push_bits(&order, bits_below(count) & ~first);
    dot->left.depth = linear_compose(&dot->left.depth, &order);
    dot->right.depth = linear_compose(&dot->right.depth, &order);
}

typedef struct {
    const LinearMap *dimension;
    const LinearMap *warps;
} WarpPart;

// `low` gives lanes 0 and 1, and `high` lanes 2 to 4.
static Layout fragment_layout(const IrValue *value, LinearMap low, const LinearMap *high,
                              const WarpPart *parts, int part_count, uint32_t pair) {
    Layout layout = {.threads = low, .pair = pair};
    for (int i = 0; i < 3; i++)
        linear_push(&layout.threads, high->columns[i]);
    for (int bit = LANE_BITS; bit < parts[0].warps->count; bit++) {
        uint32_t column = 0;
        for (int i = 0; i < part_count; i++)
            column |= linear_apply(parts[i].dimension, parts[i].warps->columns[bit]);
        linear_push(&layout.threads, column);
    }
    layout.registers = index_bits(value->type) & ~linear_support(&layout.threads);
    return layout;
}

static void lay_out_operand(const DotPlan *dot, DotOperand *operand, const LinearMap *warps) {
    int bytes = dtype_bytes(operand->value->type.dtype);
    int word_bits = bytes < WORD_BYTES ? bits_log2(WORD_BYTES / bytes) : 0;
    WarpPart parts[] = {{&operand->side, warps}, {&operand->batch, &dot->warp_batch}};
    operand->layout =
        fragment_layout(operand->value, linear_slice(&operand->depth, word_bits, 2), &operand->side,
                        parts, 2, word_bits ? operand->depth.columns[0] : 0);
}

// Each thread gets a block of up to 4x4, so that what it reads is used several times.
static Layout scalar_layout(const Plan *plan, const DotPlan *dot, const IrValue *result) {
    int spare = bits_count(index_bits(result->type)) - plan->thread_bits;
    uint32_t block = bits_lowest(linear_support(&dot->columns), spare > 2 ? 2 : 1) |
                     bits_lowest(linear_support(&dot->rows), spare > 3 ? 2 : 1);
    LinearMap order = linear_from_bits(block);
    linear_push_bits(&order, bits_lowest(linear_support(&dot->columns) & ~block, 3));
    linear_push_bits(&order, bits_lowest(linear_support(&dot->rows) & ~block, 2));
    linear_push_bits(&order, index_bits(result->type) & ~linear_support(&order));
    return layout_blocked(&order, bits_span(block), plan->thread_bits);
}

static DotPlan plan_dot(const Plan *plan, const IrOp *op) {
    DotPlan dot = describe(op);
    bool chained = is_chained(plan, op) || comes_from_dot(op->operands[0], 0);
    choose_instruction(plan, op, chained, &dot);
    if (dot.kind == DOT_FMA) {
        dot.layout = scalar_layout(plan, &dot, op->results[0]);
        return dot;
    }
    const IrValue *root = operand_root(dot.left.value);
    bool computed_here = block_of(root) == op->parent && !(root->op && root->op->code == IR_LOAD);
    // A dot's result can be transposed only through shared memory, from where wgmma can read it.
    LinearMap to_root = root_map(dot.left.value);
    bool is_transposed = linear_apply(&to_root, 1) != 1 && comes_from_dot(root, 0) &&
                         dtype_bits(root->type.dtype) == 16;
    dot.left.in_registers = dot.kind == DOT_MMA || (computed_here && !is_transposed);
    dot.right.in_registers = dot.kind == DOT_MMA;
    spread_warps(plan, chained, &dot);
    if (!chained) {
        permute_side(plan, &dot.left, &dot.rows, &dot.warp_rows);
        permute_side(plan, &dot.right, &dot.columns, &dot.warp_columns);
    }
    if (dot.kind == DOT_MMA)
        permute_depth(plan, &dot);
    lay_out_operand(&dot, &dot.left, &dot.warp_rows);
    lay_out_operand(&dot, &dot.right, &dot.warp_columns);
    WarpPart parts[] = {{&dot.rows, &dot.warp_rows},
                        {&dot.columns, &dot.warp_columns},
                        {&dot.batch, &dot.warp_batch}};
    dot.layout = fragment_layout(op->results[0], linear_slice(&dot.columns, 1, 2), &dot.rows, parts,
                                 3, dot.columns.columns[0]);
    return dot;
}

void plan_dots(Plan *plan) {
    IR_WALK (op, plan->function->body) {
        if (op->code != IR_DOT)
            continue;
        DotPlan dot = plan_dot(plan, op);
        plan_of(plan, op->results[0])->dot = arena_copy(plan->arena, &dot, sizeof dot);
        plan->has_fp8_mma |= dot.kind == DOT_MMA && dtype_is_fp8(dot.left.value->type.dtype);
        plan->has_wgmma |= dot.kind == DOT_WGMMA;
    }
}

int dot_depth_bits(const DotPlan *dot) {
    return bits_log2(DEPTH_BYTES / dtype_bytes(dot->left.value->type.dtype));
}

bool same_instructions(const DotPlan *left, const DotPlan *right) {
    return linear_equal(&left->rows, &right->rows) &&
           linear_equal(&left->columns, &right->columns) &&
           linear_equal(&left->layout.threads, &right->layout.threads) &&
           left->left.value->type.dtype == right->left.value->type.dtype;
}
