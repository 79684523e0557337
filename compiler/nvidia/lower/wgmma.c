// Dots on Hopper's asynchronous tensor cores.
//
// A dot only issues and commits a wgmma group. The wait comes when something first reads the
// result, so whatever lies between them overlaps. A dot that accumulates into the one before needs
// no wait at all.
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
    Span temporary;
} Matrix;

typedef struct {
    Lowering *lowering;
    const DotPlan *dot;
    Matrix left;
    Matrix right;
    Tile *fragments; // the left operand, if it is in registers
    Tile *sums;
    bool has_sums; // otherwise they start as zero
    int column_bits;
    uint32_t row_repeats;
    uint32_t column_repeats;
} Product;

static void release_all(Lowering *lowering, const WgmmaGroup *wgmma_group) {
    for (int i = 0; i < wgmma_group->releases.count; i++)
        stage_release(lowering, wgmma_group->releases.items[i].mbarrier);
}

// Makes `values` operands of the statement, so that LLVM cannot move their uses across it.
static void pin(Lowering *lowering, const char *statement, MlirValue *values, int count) {
    Ptx ptx = {.lowering = lowering};
    ptx_updates(&ptx, values, count);
    ptx_finish(&ptx, values, "%s", statement);
}

void wgmma_wait_groups(Lowering *lowering, int kept) {
    int retired = lowering->wgmma_groups.count - kept;
    if (retired <= 0)
        return;
    ptx_statement(lowering,
                  arena_format(lowering->arena, "wgmma.wait_group.sync.aligned %d;", kept));
    lowering_note(lowering, arena_format(lowering->arena, "wgmma_wait %d", kept));
    for (int i = 0; i < retired; i++) {
        Tile *result = lowering->wgmma_groups.items[i].result;
        if (result) {
            pin(lowering, "", result->elements, bits_span(result->layout.registers));
            result->in_flight = false;
        }
        release_all(lowering, &lowering->wgmma_groups.items[i]);
    }
    memmove(lowering->wgmma_groups.items, lowering->wgmma_groups.items + retired,
            sizeof(WgmmaGroup) * (size_t)kept);
    lowering->wgmma_groups.count = kept;
    if (!kept)
        shared_free_retired(lowering);
}

void wgmma_wait_for(Lowering *lowering, const Tile *tile) {
    for (int i = 0; i < lowering->wgmma_groups.count; i++)
        if (lowering->wgmma_groups.items[i].result == tile)
            wgmma_wait_groups(lowering, lowering->wgmma_groups.count - 1 - i);
}

static Matrix open_matrix(Lowering *lowering, const DotOperand *operand, const LinearMap *warps) {
    Matrix matrix = {0};
    LinearMap to_root = linear_from_bits(index_bits(operand->value->type));
    if (operand->root) {
        matrix.shared = lowering->bindings[operand->root->id].shared;
        to_root = root_map(operand->value);
    } else {
        SharedLayout panels =
            shared_panels(linear_support(&operand->depth), linear_support(&operand->side),
                          stored_bytes(operand->value->type));
        matrix.shared =
            shared_stage(lowering, operand->value,
                         arena_copy(lowering->arena, &panels, sizeof panels), &matrix.temporary);
    }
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

static void issue(const Product *product, uint32_t row, uint32_t column, uint32_t depth,
                  const MlirValue *fragment) {
    Lowering *lowering = product->lowering;
    const DotPlan *dot = product->dot;
    LinearMap registers = {2, {dot->columns.columns[0], dot->rows.columns[3]}};
    for (int i = 3; i < product->column_bits; i++)
        linear_push(&registers, dot->columns.columns[i]);
    uint32_t first = linear_apply(&dot->rows, row) | linear_apply(&dot->columns, column);
    int count = 1 << registers.count;
    MlirValue *sums = ARENA_ARRAY(lowering->arena, MlirValue, count);
    for (int i = 0; i < count; i++)
        sums[i] = *tile_slot(product->sums, first | linear_apply(&registers, (uint32_t)i));

    DType dtype = product->sums->type.dtype;
    bool accumulate = product->has_sums || depth;
    Ptx ptx = {.lowering = lowering};
    const char *outputs = accumulate
                              ? ptx_updates(&ptx, sums, count)
                              : ptx_outputs(&ptx, emit_dtype(lowering->emitter, dtype), count);
    const char *left = fragment ? "" : descriptor(&ptx, &product->left, "left", row, depth);
    const char *right = descriptor(&ptx, &product->right, "right", column, depth);
    ptx_finish(
        &ptx, sums, "{ %s%swgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s %s, %s, right, %s; }",
        left, right, 1 << product->column_bits, 1 << dot_depth_bits(dot),
        dtype_is_float(dtype) ? "f32" : "s32", dot_type_name(&dot->left),
        dot_type_name(&dot->right), outputs,
        fragment ? ptx_inputs(&ptx, fragment, MAX_WORDS) : "left", modifiers(product, accumulate));
    for (int i = 0; i < count; i++)
        *tile_slot(product->sums, first | linear_apply(&registers, (uint32_t)i)) = sums[i];
}

// Issues the steps `first | subset of steps` along the depth as one group.
static void issue_group(const Product *product, uint32_t first, uint32_t steps) {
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
        pin(lowering, "", words, count);
    }
    ptx_statement(lowering, "wgmma.fence.sync.aligned;");
    FOR_EACH_SUBSET (step, steps) {
        FOR_EACH_SUBSET (row, product->row_repeats) {
            FOR_EACH_SUBSET (column, product->column_repeats)
                issue(product, row, column, first | step, words);
            words = words ? words + MAX_WORDS : NULL;
        }
    }
    ptx_statement(lowering, "wgmma.commit_group.sync.aligned;");
}

// True if the sums take over the registers of the newest group in flight.
static bool start_sums(Product *product, const IrOp *op) {
    Lowering *lowering = product->lowering;
    const Layout *layout = &product->dot->layout;
    int count = bits_span(layout->registers);
    product->sums = tile_create(lowering, op->results[0]->type, layout);
    product->has_sums = !is_zero(op->operands[2]);
    if (!product->has_sums)
        return false;
    Tile *initial = tile_of(lowering, op->operands[2], layout);
    WgmmaGroup *newest = lowering->wgmma_groups.count
                             ? &lowering->wgmma_groups.items[lowering->wgmma_groups.count - 1]
                             : NULL;
    if (newest && newest->result == initial &&
        plan_of(lowering->plan, op->operands[2])->use_count == 1 &&
        same_instructions(plan_of(lowering->plan, newest->dot->results[0])->dot, product->dot)) {
        memcpy(product->sums->elements, initial->elements, sizeof(MlirValue) * (size_t)count);
        newest->result = NULL;
        return true;
    }
    FOR_EACH_SUBSET (index, layout->registers)
        *tile_slot(product->sums, index) = tile_get(lowering, initial, index);
    pin(lowering, "", product->sums->elements, count);
    return false;
}

static Product open_product(Lowering *lowering, const DotPlan *dot) {
    Product product = {.lowering = lowering, .dot = dot};
    if (dot->left.in_registers)
        product.fragments = tile_of(lowering, dot->left.value, &dot->left.layout);
    else
        product.left = open_matrix(lowering, &dot->left, &dot->warp_rows);
    product.right = open_matrix(lowering, &dot->right, &dot->warp_columns);
    uint32_t columns = bits_below(dot->columns.count) & ~linear_support(&dot->warp_columns);
    product.column_bits = bits_count(bits_lowest(columns, widest_wgmma_bits(lowering->plan)));
    product.column_repeats = columns & ~bits_below(product.column_bits);
    product.row_repeats =
        bits_below(dot->rows.count) & ~bits_below(4) & ~linear_support(&dot->warp_rows);
    return product;
}

// A left operand in registers cannot be rewritten while it is being read. Issued in two halves,
// each is prepared while the other runs.
void gpu_lower_wgmma(Lowering *lowering, const IrOp *op) {
    const DotPlan *dot = plan_of(lowering->plan, op->results[0])->dot;
    Product product = open_product(lowering, dot);
    uint32_t steps = bits_below(dot->left.depth.count) & ~bits_below(dot_depth_bits(dot));
    if (product.fragments && !steps)
        wgmma_wait_groups(lowering, 0);
    bool continues = start_sums(&product, op);
    uint32_t halves = continues && product.fragments ? bits_highest(steps, 1) : 0;
    FOR_EACH_SUBSET (half, halves) {
        issue_group(&product, half, steps & ~halves);
        LIST_PUSH(lowering->arena, &lowering->wgmma_groups,
                  ((WgmmaGroup){.result = half == halves ? product.sums : NULL, .dot = op}));
        if (continues)
            wgmma_wait_groups(lowering, 1);
    }
    product.sums->in_flight = true;
    const Span temporaries[] = {product.left.temporary, product.right.temporary};
    for (int i = 0; i < COUNT_OF(temporaries); i++) {
        if (temporaries[i].end) {
            wgmma_wait_groups(lowering, 0);
            shared_free(lowering, temporaries[i]);
        }
    }
    value_define(lowering, op->results[0], product.sums);
}
