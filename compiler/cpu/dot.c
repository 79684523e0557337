// Matrix products, blocked for registers.
//
// B is copied into panels a few vectors wide, each contiguous, so that one panel stays in the first
// cache while every row of A passes over it. A block of C, six rows by a panel, stays in registers
// for the whole depth: with AVX2 that is 12 of 16 registers, and 8 loads for 12 multiply-adds.
#include "compiler/cpu/lowering.h"

enum { BLOCK_ROWS = 6, MAX_PANEL_VECTORS = 4 };

typedef struct {
    IrType element; // what A, B and C are held and computed as
    int64_t rows;
    int64_t columns;
    int64_t depth;
    int lanes;
    int panel_vectors;
    MlirValue a;
    MlirValue b; // [batch, panel, depth, columns of a panel]
    MlirValue c;
} Product;

static MlirValue advance(Lowering *lowering, const Product *product, MlirValue pointer,
                         MlirValue count, int64_t stride) {
    MlirValue elements =
        emit_binary(lowering->emitter, "llvm.mul", count, cpu_int64(lowering, stride));
    return cpu_element_address(lowering, pointer, product->element, elements);
}

static MlirValue skip(Lowering *lowering, const Product *product, MlirValue pointer,
                      int64_t elements) {
    return cpu_element_address(lowering, pointer, product->element, cpu_int64(lowering, elements));
}

static MlirValue load(Lowering *lowering, const Product *product, MlirValue pointer, int lanes) {
    return emit_load(lowering->emitter, cpu_memory_type(lowering, product->element, lanes), pointer,
                     cpu_element_bytes(product->element));
}

// Adds the outer product of column `k` of A and row `k` of the panel to `sums`.
static void add_outer_product(Lowering *lowering, const Product *block, MlirValue k,
                              MlirValue *sums) {
    Emitter *emitter = lowering->emitter;
    bool is_float = dtype_is_float(block->element.dtype);
    int vectors = block->panel_vectors;
    MlirValue a_column = advance(lowering, block, block->a, k, 1);
    MlirValue b_row = advance(lowering, block, block->b, k, (int64_t)vectors * block->lanes);
    MlirValue b[MAX_PANEL_VECTORS];
    for (int v = 0; v < vectors; v++)
        b[v] = load(lowering, block, skip(lowering, block, b_row, (int64_t)v * block->lanes),
                    block->lanes);
    for (int row = 0; row < block->rows; row++) {
        MlirValue a = load(lowering, block, skip(lowering, block, a_column, row * block->depth), 1);
        a = cpu_spread(lowering, a, block->lanes);
        for (int v = 0; v < vectors; v++) {
            MlirValue term = emit_binary(emitter, is_float ? "llvm.fmul" : "llvm.mul", a, b[v]);
            MlirValue *sum = &sums[row * vectors + v];
            *sum = emit_binary(emitter, is_float ? "llvm.fadd" : "llvm.add", *sum, term);
        }
    }
}

// Multiplies `rows` rows, from `first_row` on, by the panel that `block.b` points to.
static void multiply_block(Lowering *lowering, Product block, MlirValue first_row, int64_t rows) {
    block.rows = rows;
    block.a = advance(lowering, &block, block.a, first_row, block.depth);
    block.c = advance(lowering, &block, block.c, first_row, block.columns);
    int count = (int)rows * block.panel_vectors;
    MlirValue places[BLOCK_ROWS * MAX_PANEL_VECTORS];
    MlirValue sums[BLOCK_ROWS * MAX_PANEL_VECTORS];
    for (int i = 0; i < count; i++) {
        places[i] = skip(lowering, &block, block.c,
                         i / block.panel_vectors * block.columns +
                             (int64_t)(i % block.panel_vectors) * block.lanes);
        sums[i] = load(lowering, &block, places[i], block.lanes);
    }
    CountedLoop loop = cpu_loop_begin(lowering, 0, block.depth, 1, sums, count);
    for (int i = 0; i < count; i++)
        sums[i] = loop.values[1 + i];
    add_outer_product(lowering, &block, loop.values[0], sums);
    cpu_loop_end(lowering, &loop, sums);
    for (int i = 0; i < count; i++)
        emit_store(lowering->emitter, sums[i], places[i], cpu_element_bytes(block.element));
}

static void multiply_matrices(Lowering *lowering, Product product) {
    int64_t width = (int64_t)product.panel_vectors * product.lanes;
    CountedLoop panels = cpu_loop_begin(lowering, 0, product.columns, width, NULL, 0);
    product.b = advance(lowering, &product, product.b, panels.values[0], product.depth);
    product.c = advance(lowering, &product, product.c, panels.values[0], 1);
    int64_t blocked_rows = product.rows / BLOCK_ROWS * BLOCK_ROWS;
    if (blocked_rows) {
        CountedLoop blocks = cpu_loop_begin(lowering, 0, blocked_rows, BLOCK_ROWS, NULL, 0);
        multiply_block(lowering, product, blocks.values[0], BLOCK_ROWS);
        cpu_loop_end(lowering, &blocks, NULL);
    }
    // The rows are a power of two, so the last block always has fewer than six.
    multiply_block(lowering, product, cpu_int64(lowering, blocked_rows),
                   product.rows - blocked_rows);
    cpu_loop_end(lowering, &panels, NULL);
}

// In the packed position, the bits that number the panel sit above the depth's.
static MlirValue pack_panels(Lowering *lowering, const Product *product, const IrValue *b) {
    IrType type = ir_with_dtype(b->type, product->element.dtype);
    MlirValue packed = cpu_temporary(lowering, type);
    int column_axis = type.rank - 1;
    int within = __builtin_ctz((unsigned)(product->panel_vectors * product->lanes));
    int panel_bits = __builtin_ctzll((uint64_t)product->columns) - within;
    int depth_bits = __builtin_ctzll((uint64_t)product->depth);
    Sweep sweep = cpu_sweep_begin(lowering, type,
                                  cpu_lowest_bits(cpu_axis_bits(type, column_axis), product->lanes),
                                  column_axis);
    Cursor target = sweep.cursor;
    for (int i = 0; i < panel_bits + depth_bits; i++)
        target.bits[within + i] =
            sweep.cursor.bits[within + (i + panel_bits) % (panel_bits + depth_bits)];
    MlirValue elements = cpu_read(lowering, b, &sweep.cursor);
    cpu_write_tile(lowering, packed, type, &target,
                   cpu_cast(lowering, elements, b->type.dtype, type.dtype, false));
    cpu_sweep_end(lowering, &sweep);
    return packed;
}

static MlirValue stored_as(Lowering *lowering, const IrValue *value, DType dtype) {
    if (value->type.dtype == dtype && !lowering->plans[value->id].fused)
        return lowering->values[value->id];
    MlirValue tile = cpu_temporary(lowering, ir_with_dtype(value->type, dtype));
    cpu_fill(lowering, tile, dtype, value);
    return tile;
}

// Places the result, and returns a tile of `dtype` that holds the addend and is free to change.
static MlirValue begin_sums(Lowering *lowering, const IrOp *op, DType dtype) {
    const IrValue *addend = op->operands[2];
    const IrValue *result = op->results[0];
    bool same_dtype = result->type.dtype == dtype;
    // A loop's accumulator is updated where it lies.
    if (same_dtype && addend->block == op->parent && op->parent->owner->code == IR_FOR &&
        lowering->plans[addend->id].uses == 1)
        return lowering->values[result->id] = lowering->values[addend->id];
    cpu_allocate(lowering, result);
    if (!same_dtype)
        return stored_as(lowering, addend, dtype);
    cpu_fill(lowering, lowering->values[result->id], dtype, addend);
    return lowering->values[result->id];
}

static Product describe(const Lowering *lowering, const IrOp *op) {
    IrType a = op->operands[0]->type;
    IrType c = op->results[0]->type;
    DType dtype = dtype_is_float(c.dtype) && c.dtype != DTYPE_FP64 ? DTYPE_FP32 : c.dtype;
    Product product = {.element = ir_scalar_type(dtype),
                       .rows = c.shape[c.rank - 2],
                       .columns = c.shape[c.rank - 1],
                       .depth = a.shape[a.rank - 1],
                       .lanes = dtype_bits(dtype) == 64 ? lowering->lanes / 2 : lowering->lanes,
                       .panel_vectors = lowering->registers / 8};
    if (product.lanes > product.columns)
        product.lanes = (int)product.columns;
    if (product.panel_vectors > product.columns / product.lanes)
        product.panel_vectors = (int)product.columns / product.lanes;
    return product;
}

void cpu_lower_dot(Lowering *lowering, const IrOp *op) {
    const IrValue *result = op->results[0];
    Product product = describe(lowering, op);
    DType dtype = product.element.dtype;
    MlirValue sums = begin_sums(lowering, op, dtype);
    MlirValue a = stored_as(lowering, op->operands[0], dtype);
    MlirValue b = pack_panels(lowering, &product, op->operands[1]);

    int batches = result->type.rank == 3 ? result->type.shape[0] : 1;
    CountedLoop loop = cpu_loop_begin(lowering, 0, batches, 1, NULL, 0);
    MlirValue batch = loop.values[0];
    product.a = advance(lowering, &product, a, batch, product.rows * product.depth);
    product.b = advance(lowering, &product, b, batch, product.depth * product.columns);
    product.c = advance(lowering, &product, sums, batch, product.rows * product.columns);
    multiply_matrices(lowering, product);
    cpu_loop_end(lowering, &loop, NULL);
    if (result->type.dtype == dtype)
        return;

    Sweep sweep = cpu_sweep_in_order(lowering, result->type);
    MlirValue wide = cpu_read_tile(lowering, sums, product.element, &sweep.cursor);
    cpu_write(lowering, result, &sweep.cursor,
              cpu_cast(lowering, wide, dtype, result->type.dtype, false));
    cpu_sweep_end(lowering, &sweep);
}
