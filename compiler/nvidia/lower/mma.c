// Dots whose operands are in registers: mma.sync, and plain multiply-adds.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

const char *dot_type_name(const DotOperand *operand) {
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_INT8] = "s8",      [DTYPE_UINT8] = "u8", [DTYPE_FP8E4M3] = "e4m3",
        [DTYPE_FP8E5M2] = "e5m2", [DTYPE_FP16] = "f16", [DTYPE_BF16] = "bf16",
        [DTYPE_FP32] = "tf32"};
    return names[operand->value->type.dtype];
}

int dot_fragment(Lowering *lowering, const DotOperand *operand, Tile *tile, uint32_t index,
                 bool is_left, MlirValue *words) {
    int word_bits = bits_log2(4 / dtype_bytes(operand->value->type.dtype));
    LinearMap elements = linear_slice(&operand->depth, 0, word_bits);
    if (is_left)
        linear_push(&elements, operand->side.columns[3]);
    linear_push(&elements, operand->depth.columns[word_bits + 2]);
    return words_from_tile(lowering, tile, index, &elements, words);
}

static uint32_t operand_index(const DotOperand *operand, uint32_t batch, uint32_t side,
                              uint32_t depth) {
    return linear_apply(&operand->batch, batch) | linear_apply(&operand->side, side) |
           linear_apply(&operand->depth, depth);
}

static Tile *accumulators(Lowering *lowering, const IrOp *op, const Layout *layout) {
    Tile *initial = tile_of(lowering, op->operands[2], layout);
    Tile *sums = tile_create(lowering, op->results[0]->type, layout);
    FOR_EACH_SUBSET (index, layout->registers)
        *tile_slot(sums, index) = tile_get(lowering, initial, index);
    return sums;
}

typedef struct {
    Lowering *lowering;
    const DotPlan *dot;
    Tile *left;
    Tile *right;
    Tile *sums;
    const char *instruction;
} Product;

static void issue_mma(const Product *product, uint32_t batch, uint32_t row, uint32_t column,
                      uint32_t depth) {
    Lowering *lowering = product->lowering;
    const DotPlan *dot = product->dot;
    MlirValue left[MAX_WORDS];
    MlirValue right[MAX_WORDS];
    dot_fragment(lowering, &dot->left, product->left, operand_index(&dot->left, batch, row, depth),
                 true, left);
    dot_fragment(lowering, &dot->right, product->right,
                 operand_index(&dot->right, batch, column, depth), false, right);
    uint32_t first = linear_apply(&dot->batch, batch) | linear_apply(&dot->rows, row) |
                     linear_apply(&dot->columns, column);
    LinearMap registers = {2, {dot->columns.columns[0], dot->rows.columns[3]}};
    MlirValue sums[4];
    for (uint32_t i = 0; i < 4; i++)
        sums[i] = *tile_slot(product->sums, first | linear_apply(&registers, i));
    Ptx ptx = {.lowering = lowering, .is_pure = true};
    const char *outputs = ptx_outputs(&ptx, mlirValueGetType(sums[0]), 4);
    const char *a = ptx_inputs(&ptx, left, 4);
    const char *b = ptx_inputs(&ptx, right, 2);
    ptx_finish(&ptx, sums, "%s %s, %s, %s, %s;", product->instruction, outputs, a, b,
               ptx_inputs(&ptx, sums, 4));
    for (uint32_t i = 0; i < 4; i++)
        *tile_slot(product->sums, first | linear_apply(&registers, i)) = sums[i];
}

// A thread has one fp64 element of each operand for eight rows. Hopper takes 16 rows at once.
static void issue_fp64_mma(const Product *product, uint32_t batch, uint32_t row, uint32_t column,
                           uint32_t depth) {
    Lowering *lowering = product->lowering;
    const DotPlan *dot = product->dot;
    int blocks = target_has(lowering->plan->target, FEATURE_WGMMA) ? 2 : 1;
    MlirValue right =
        tile_get(lowering, product->right, operand_index(&dot->right, batch, column, depth));
    for (int first = 0; first < 2; first += blocks) {
        MlirValue left[2], sums[4], *slots[4];
        for (int i = 0; i < 2 * blocks; i++) {
            uint32_t own_row = row | (uint32_t)(first + i / 2) << 3;
            left[i / 2] =
                tile_get(lowering, product->left, operand_index(&dot->left, batch, own_row, depth));
            slots[i] = tile_slot(product->sums, linear_apply(&dot->batch, batch) |
                                                    linear_apply(&dot->rows, own_row) |
                                                    linear_apply(&dot->columns, column | i % 2));
            sums[i] = *slots[i];
        }
        Ptx ptx = {.lowering = lowering, .is_pure = true};
        const char *outputs = ptx_outputs(&ptx, mlirValueGetType(right), 2 * blocks);
        const char *a = ptx_inputs(&ptx, left, blocks);
        const char *b = ptx_inputs(&ptx, &right, 1);
        ptx_finish(&ptx, sums, "mma.sync.aligned.m%dn8k4.row.col.f64.f64.f64.f64 %s, %s, %s, %s;",
                   8 * blocks, outputs, a, b, ptx_inputs(&ptx, sums, 2 * blocks));
        for (int i = 0; i < 2 * blocks; i++)
            *slots[i] = sums[i];
    }
}

static uint32_t repeats(const LinearMap *dimension, const LinearMap *warps, int fragment_bits) {
    return bits_below(dimension->count) & ~bits_below(fragment_bits) & ~linear_support(warps);
}

static Tile *lower_mma(Lowering *lowering, const IrOp *op, const DotPlan *dot) {
    const char *sum = dtype_is_float(op->results[0]->type.dtype) ? "f32" : "s32";
    Product product = {.lowering = lowering, .dot = dot};
    bool is_fp64 = op->results[0]->type.dtype == DTYPE_FP64;
    product.instruction =
        is_fp64 ? NULL
                : arena_format(lowering->arena, "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s",
                               1 << dot_depth_bits(dot), sum, dot_type_name(&dot->left),
                               dot_type_name(&dot->right), sum);
    product.left = tile_of(lowering, dot->left.value, &dot->left.layout);
    product.right = tile_of(lowering, dot->right.value, &dot->right.layout);
    product.sums = accumulators(lowering, op, &dot->layout);
    FOR_EACH_SUBSET (batch, repeats(&dot->batch, &dot->warp_batch, 0))
        FOR_EACH_SUBSET (depth,
                         bits_below(dot->left.depth.count) & ~bits_below(dot_depth_bits(dot)))
            FOR_EACH_SUBSET (row, repeats(&dot->rows, &dot->warp_rows, 4))
                FOR_EACH_SUBSET (column, repeats(&dot->columns, &dot->warp_columns, 3))
                    (is_fp64 ? issue_fp64_mma : issue_mma)(&product, batch, row, column, depth);
    return product.sums;
}

// Each thread reads the whole depth of its own rows or columns, as it needs them.
static Tile *scalar_operand(Lowering *lowering, const DotPlan *dot, const DotOperand *operand,
                            const LinearMap *side, LinearMap *from_result, Span *span) {
    LinearMap to_side = linear_transpose(side);
    LinearMap to_batch = linear_transpose(&dot->batch);
    *from_result = (LinearMap){0};
    FOR_EACH_BIT (bit, layout_bits(&dot->layout))
        linear_push(from_result, operand_index(operand, linear_apply(&to_batch, bit),
                                               linear_apply(&to_side, bit), 0));
    Layout layout = layout_map(&dot->layout, from_result);
    layout.registers |= linear_support(&operand->depth);
    if (plan_of(lowering->plan, operand_root(operand->value))->shared)
        return tile_of(lowering, operand->value, &layout);
    IrType type = operand->value->type;
    uint32_t inner = axis_bits(type, type.rank - 1);
    SharedLayout panels = shared_panels(inner, index_bits(type) & ~inner, stored_bytes(type));
    SharedTile shared = shared_stage(lowering, operand->value,
                                     arena_copy(lowering->arena, &panels, sizeof panels), span);
    return shared_reader(lowering, shared, type, &layout);
}

static MlirValue multiply_add(const Product *product, const uint32_t indices[2], MlirValue sum) {
    Emitter *emitter = product->lowering->emitter;
    DType dtype = product->sums->type.dtype;
    MlirValue operands[3] = {[2] = sum};
    for (int i = 0; i < 2; i++) {
        Tile *tile = i ? product->right : product->left;
        operands[i] = elementwise_cast(emitter, tile_get(product->lowering, tile, indices[i]),
                                       tile->type.dtype, dtype, false, 1);
    }
    if (dtype_is_float(dtype))
        return emit_intrinsic(emitter, "llvm.fma", operands, 3);
    return int_add(product->lowering, emit_binary(emitter, "llvm.mul", operands[0], operands[1]),
                   sum);
}

static Tile *lower_multiply_adds(Lowering *lowering, const IrOp *op, const DotPlan *dot) {
    Product product = {
        .lowering = lowering, .dot = dot, .sums = accumulators(lowering, op, &dot->layout)};
    LinearMap maps[2];
    Span spans[2] = {0};
    product.left = scalar_operand(lowering, dot, &dot->left, &dot->rows, &maps[0], &spans[0]);
    product.right = scalar_operand(lowering, dot, &dot->right, &dot->columns, &maps[1], &spans[1]);
    FOR_EACH_SUBSET (depth, bits_below(dot->left.depth.count)) {
        FOR_EACH_SUBSET (index, dot->layout.registers) {
            uint32_t indices[] = {
                linear_apply(&maps[0], index) | linear_apply(&dot->left.depth, depth),
                linear_apply(&maps[1], index) | linear_apply(&dot->right.depth, depth)};
            *tile_slot(product.sums, index) =
                multiply_add(&product, indices, *tile_slot(product.sums, index));
        }
    }
    for (int i = 0; i < 2; i++)
        if (spans[i].end)
            shared_free(lowering, spans[i]);
    return product.sums;
}

void gpu_lower_dot(Lowering *lowering, const IrOp *op) {
    const DotPlan *dot = plan_of(lowering->plan, op->results[0])->dot;
    value_define(lowering, op->results[0],
                 dot->kind == DOT_MMA ? lower_mma(lowering, op, dot)
                                      : lower_multiply_adds(lowering, op, dot));
}
