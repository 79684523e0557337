// Dots on Hopper's asynchronous tensor cores.
#include "compiler/nvidia/fragment_copies.h"
#include "compiler/nvidia/lower/instructions.h"

#include <string.h>

enum { ATOM_ROWS = 8 };

// An operand as a matrix descriptor reads it.
typedef struct {
    SharedTile shared;
    LinearMap side; // to byte offsets
    LinearMap depth;
    bool transposed; // rows run along the side
    MlirValue start; // the address of this warpgroup's part, in units of 16 bytes
} Matrix;

typedef struct Product {
    Lowering *lowering;
    const DotPlan *dot;
    Matrix left;
    Matrix right;
    Tile *fragments; // the left operand, if it is in registers
    Tile *sums;
    bool has_sums; // otherwise they start as zero
    bool outlasts_iteration;
    int column_bits;
    uint32_t row_repeats;
    uint32_t column_repeats;
} Product;

// Makes `values` operands of an empty statement, so that LLVM cannot move their uses across it.
static void pin(Lowering *lowering, MlirValue *values, int count) {
    Ptx ptx = {.lowering = lowering};
    ptx_updates(&ptx, values, count);
    ptx_finish(&ptx, values, "%s", "");
}

// Each becomes `word ^ (thread & 0x10000)`, which ptxas cannot simplify. See fragment_copies.h.
static void copy_fragments(Lowering *lowering, MlirValue *words, int count) {
    Ptx ptx = {.lowering = lowering};
    Text text = {.arena = lowering->arena};
    ptx_outputs(&ptx, word_type(lowering), count);
    const char *thread = ptx_input(&ptx, lowering->warp_thread);
    for (int i = 0; i < count; i++)
        text_format(&text, "lop3.b32 $%d, %s, %s, 0x10000, 0x78; " FRAGMENT_COPY "\n\t", i,
                    ptx_input(&ptx, words[i]), thread);
    ptx_finish(&ptx, words, "%s", text.data);
}

void wgmma_wait(Lowering *lowering, const Step *step) {
    if (step->stays_last)
        scheduling_fence(lowering);
    ptx_statement(lowering,
                  arena_format(lowering->arena, "wgmma.wait_group.sync.aligned %d;", step->kept));
    for (int i = 0; i < step->results.count; i++) {
        Tile *result = lowering->bindings[step->results.items[i]->id].home;
        pin(lowering, result->elements, bits_span(result->layout.registers));
        result->in_flight = NULL;
    }
}

void wgmma_store_tile(Lowering *lowering, const Step *step) {
    Layout held = layout_of(lowering, step->value);
    Tile *tile = tile_of(lowering, step->value, &held);
    SharedTile shared = {step->operand ? &step->operand->copy
                                       : plan_of(lowering->plan, step->value)->shared,
                         buffer_take(lowering, step->buffers.items[0])};
    shared_write(lowering, shared, tile, &held, 0);
    if (!step->operand)
        lowering->bindings[step->value->id].shared = shared;
}

static Matrix open_matrix(Lowering *lowering, const SharedBuffer *buffer, const DotOperand *operand,
                          const LinearMap *warps) {
    Matrix matrix = {
        .shared = operand->root
                      ? lowering->bindings[operand->root->id].shared
                      : (SharedTile){&operand->copy, shared_address(lowering, buffer->span.begin)}};
    LinearMap to_root = operand->root ? root_map(operand->value)
                                      : linear_from_bits(index_bits(operand->value->type));
    LinearMap offsets = linear_compose(&matrix.shared.layout->offsets, &to_root);
    matrix.side = linear_compose(&offsets, &operand->side);
    matrix.depth = linear_compose(&offsets, &operand->depth);
    matrix.transposed =
        matrix.shared.layout->inner & linear_apply(&to_root, operand->side.columns[0]);
    LinearMap warpgroups = linear_compose(&matrix.side, warps);
    memset(warpgroups.columns, 0, sizeof(uint32_t) * WARPGROUP_BITS);
    MlirValue address = int_add(lowering, matrix.shared.address,
                                int_apply_map(lowering, &warpgroups, lowering->warp_thread));
    matrix.start = int_op_constant(lowering, "llvm.lshr",
                                   int_op_constant(lowering, "llvm.and", address, 0x3ffff), 4);
    return matrix;
}

// The low word has the address and the distance between panels. The high one has the distance
// between groups of eight rows, and the swizzle: 1 for 128 bytes, 2 for 64, 3 for 32.
static const char *descriptor(Ptx *ptx, const Matrix *matrix, const char *name, uint32_t side,
                              uint32_t depth) {
    const SharedLayout *layout = matrix->shared.layout;
    uint32_t offset = linear_apply(&matrix->side, side) ^ linear_apply(&matrix->depth, depth);
    uint32_t panel = matrix->transposed ? (uint32_t)(bits_span(layout->outer) * layout->panel_bytes)
                                        : CHUNK_BYTES;
    uint32_t mode = (uint32_t)bits_log2(2 * LINE_BYTES / layout->swizzle_bytes);
    // Added within the statement, or LLVM would keep a register for each sum that is invariant.
    return arena_format(ptx->lowering->arena,
                        ".reg .b32 %1$s_low; .reg .b64 %1$s; add.u32 %1$s_low, %2$s, 0x%3$x; "
                        "mov.b64 %1$s, {%1$s_low, 0x%4$x}; ",
                        name, ptx_input(ptx, matrix->start),
                        offset / CHUNK_BYTES + (panel / CHUNK_BYTES << 16),
                        (uint32_t)(ATOM_ROWS * layout->swizzle_bytes / CHUNK_BYTES) | mode << 30);
}

static const char *modifiers(const Product *product, bool accumulate) {
    DType dtype = product->dot->left.value->type.dtype;
    Text text = {.arena = product->lowering->arena};
    text_format(&text, "%d%s", accumulate, dtype_is_float(dtype) ? ", 1, 1" : "");
    if (dtype_bits(dtype) == 16 && !product->fragments)
        text_format(&text, ", %d", product->left.transposed);
    if (dtype_bits(dtype) == 16)
        text_format(&text, ", %d", product->right.transposed);
    return text.data;
}

// The operands of the sums that one instruction adds to, in the order of its registers.
static const char *sum_operands(const Product *product, Text *text, uint32_t row, uint32_t column) {
    const DotPlan *dot = product->dot;
    LinearMap registers = {2, {dot->columns.columns[0], dot->rows.columns[3]}};
    for (int i = 3; i < product->column_bits; i++)
        linear_push(&registers, dot->columns.columns[i]);
    uint32_t first = linear_apply(&dot->rows, row) | linear_apply(&dot->columns, column);
    for (uint32_t i = 0; i < 1U << registers.count; i++)
        text_format(text, "%s$%td", i ? ", " : "",
                    tile_slot(product->sums, first | linear_apply(&registers, i)) -
                        product->sums->elements);
    return text->data;
}

// Adds one instruction to a statement whose outputs are all the sums.
static void append_wgmma(const Product *product, Ptx *ptx, Text *text, uint32_t row,
                         uint32_t column, uint32_t depth, const MlirValue *fragment) {
    const DotPlan *dot = product->dot;
    const char *left = fragment ? "" : descriptor(ptx, &product->left, "left", row, depth);
    const char *right = descriptor(ptx, &product->right, "right", column, depth);
    text_format(text,
                "{ %s%swgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {%s}, %s, right, %s; }\n\t",
                left, right, 1 << product->column_bits, 1 << dot_depth_bits(dot),
                dtype_is_float(product->sums->type.dtype) ? "f32" : "s32",
                dot_type_name(&dot->left), dot_type_name(&dot->right),
                sum_operands(product, &(Text){.arena = text->arena}, row, column),
                fragment ? ptx_inputs(ptx, fragment, MAX_WORDS) : "left",
                modifiers(product, product->has_sums || depth));
}

// Issues the steps `first | subset of steps` along the depth as one group.
static void issue_group(const Product *product, uint32_t first, uint32_t steps, bool is_last) {
    Lowering *lowering = product->lowering;
    const DotOperand *left = &product->dot->left;
    MlirValue *words = NULL;
    if (product->fragments) {
        int count = 0;
        words = ARENA_ARRAY(lowering->arena, MlirValue,
                            MAX_WORDS * bits_span(steps) * bits_span(product->row_repeats));
        FOR_EACH_SUBSET (step, steps)
            FOR_EACH_SUBSET (row, product->row_repeats)
                count += dot_fragment(lowering, left, product->fragments,
                                      linear_apply(&left->side, row) |
                                          linear_apply(&left->depth, first | step),
                                      true, words + count);
        (is_last && product->outlasts_iteration ? copy_fragments : pin)(lowering, words, count);
    }
    ptx_statement(lowering, "wgmma.fence.sync.aligned;");
    // In one statement, since LLVM's time goes by the operands of each.
    Tile *sums = product->sums;
    Ptx ptx = {.lowering = lowering};
    Text text = {.arena = lowering->arena};
    if (product->has_sums || first)
        ptx_updates(&ptx, sums->elements, bits_span(sums->layout.registers));
    else
        ptx_outputs(&ptx, emit_dtype(lowering->emitter, sums->type.dtype),
                    bits_span(sums->layout.registers));
    FOR_EACH_SUBSET (step, steps) {
        FOR_EACH_SUBSET (row, product->row_repeats) {
            FOR_EACH_SUBSET (column, product->column_repeats)
                append_wgmma(product, &ptx, &text, row, column, first | step, words);
            words = words ? words + MAX_WORDS : NULL;
        }
    }
    ptx_finish(&ptx, sums->elements, "%s", text.data);
    ptx_statement(lowering, "wgmma.commit_group.sync.aligned;");
}

static void start_sums(Product *product, const Step *step) {
    Lowering *lowering = product->lowering;
    const IrOp *op = step->op;
    const Layout *layout = &product->dot->layout;
    product->sums = tile_create(lowering, op->results[0]->type, layout);
    product->has_sums = !is_zero(op->operands[2]);
    if (!product->has_sums)
        return;
    Tile *initial = tile_of(lowering, op->operands[2], layout);
    FOR_EACH_SUBSET (index, layout->registers)
        *tile_slot(product->sums, index) =
            step->continues ? *tile_slot(initial, index) : tile_get(lowering, initial, index);
    if (!step->continues)
        pin(lowering, product->sums->elements, bits_span(layout->registers));
}

static Product open_product(Lowering *lowering, const Step *step) {
    const DotPlan *dot = plan_of(lowering->plan, step->op->results[0])->dot;
    const IrOp *owner = step->op->parent->owner;
    const LoopPlan *loop = owner ? loop_plan_of(lowering->plan, owner) : NULL;
    Product product = {.lowering = lowering,
                       .dot = dot,
                       .outlasts_iteration = loop && loop->in_flight_dot == step->op};
    if (dot->left.in_registers)
        product.fragments = tile_of(lowering, dot->left.value, &dot->left.layout);
    else
        product.left = open_matrix(lowering, step->operand_buffers[0], &dot->left, &dot->warp_rows);
    product.right =
        open_matrix(lowering, step->operand_buffers[1], &dot->right, &dot->warp_columns);
    uint32_t columns = bits_below(dot->columns.count) & ~linear_support(&dot->warp_columns);
    product.column_bits = bits_count(bits_lowest(columns, widest_wgmma_bits(lowering->plan)));
    product.column_repeats = columns & ~bits_below(product.column_bits);
    product.row_repeats =
        bits_below(dot->rows.count) & ~bits_below(4) & ~linear_support(&dot->warp_rows);
    return product;
}

static uint32_t depth_steps(const DotPlan *dot) {
    return bits_below(dot->left.depth.count) & ~bits_below(dot_depth_bits(dot));
}

void wgmma_issue(Lowering *lowering, const Step *step) {
    const IrOp *op = step->op;
    Product product = open_product(lowering, step);
    start_sums(&product, step);
    uint32_t steps = depth_steps(product.dot);
    issue_group(&product, 0, step->is_halved ? steps & ~bits_highest(steps, 1) : steps,
                !step->is_halved);
    product.sums->in_flight = op;
    value_define(lowering, op->results[0], product.sums);
    lowering->product = arena_copy(lowering->arena, &product, sizeof product);
}

void wgmma_issue_second_half(Lowering *lowering, const Step *step) {
    (void)step;
    uint32_t steps = depth_steps(lowering->product->dot);
    issue_group(lowering->product, bits_highest(steps, 1), steps & ~bits_highest(steps, 1), true);
}
