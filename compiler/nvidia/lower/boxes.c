// The coordinates that make a box's tensor map reach a given tile. plan/boxes.c has the idea.
#include "compiler/mlir/elementwise.h"
#include "compiler/nvidia/lower/instructions.h"

uint32_t box_panels(const SharedLayout *shared) {
    return shared->inner &
           ~bits_lowest(shared->inner, bits_log2(shared->panel_bytes / shared->element_bytes));
}

static MlirValue wide(const Lowering *lowering, MlirValue value) {
    return emit_convert(lowering->emitter, "llvm.sext", value,
                        emit_integer_type(lowering->emitter, 64));
}

static MlirValue narrow(const Lowering *lowering, MlirValue value) {
    return emit_convert(lowering->emitter, "llvm.trunc", value, word_type(lowering));
}

static MlirValue extreme(const Lowering *lowering, const char *name, MlirValue left,
                         MlirValue right) {
    return emit_intrinsic(lowering->emitter, name, (MlirValue[]){left, right}, 2);
}

// How many of the `side` elements from `first` on are masked off, at the far end.
static MlirValue excess(Lowering *lowering, const Box *box, bool along_row, int first, int side) {
    Emitter *emitter = lowering->emitter;
    MlirValue most = word(lowering, 0);
    for (int i = 0; i < box->bounds.count; i++) {
        const Bound *bound = &box->bounds.items[i];
        if (bound->along_row != along_row)
            continue;
        MlirValue low = wide(lowering, origin_of(lowering, bound->low));
        MlirValue high = wide(lowering, origin_of(lowering, bound->high));
        MlirValue over = plus_constant(lowering, emit_binary(emitter, "llvm.sub", low, high),
                                       first + side - bound->inclusive);
        over = extreme(lowering, "llvm.smin", over, wide(lowering, word(lowering, side)));
        over = extreme(lowering, "llvm.smax", over, wide(lowering, word(lowering, 0)));
        most = i ? extreme(lowering, "llvm.smax", most, narrow(lowering, over))
                 : narrow(lowering, over);
    }
    for (int i = 0; !along_row && i < box->conditions.count; i++)
        most = emit_select(emitter, origin_of(lowering, box->conditions.items[i]), most,
                           word(lowering, side));
    return most;
}

void box_coordinates(Lowering *lowering, const IrOp *op, const Box *box, const SharedLayout *shared,
                     uint32_t index, MlirValue coordinates[BOX_COORDINATES]) {
    Emitter *emitter = lowering->emitter;
    const TensorMap *map = &lowering->plan->tensor_maps.items[box->tensor_map];
    int column = (int)bits_extract(index, shared->inner);
    coordinates[0] = excess(lowering, box, true, column, map->box[0]);
    coordinates[1] = excess(lowering, box, false, 0, map->box[1]);

    MlirValue stride = emit_constant(emitter, DTYPE_INT64, 1, (uint64_t)box->row_stride.factor);
    if (box->row_stride.parameter >= 0) {
        const IrValue *parameter =
            lowering->plan->function->body->arguments[box->row_stride.parameter];
        stride = emit_binary(emitter, "llvm.mul", stride,
                             wide(lowering, scalar_of(lowering, parameter)));
    }
    MlirValue address =
        emit_binary(emitter, "llvm.sub", origin_of(lowering, op->operands[0]),
                    emit_binary(emitter, "llvm.mul", wide(lowering, coordinates[1]), stride));
    MlirValue columns = emit_binary(emitter, "llvm.sub", word(lowering, column), coordinates[0]);
    address =
        plus(lowering, address,
             wide(lowering, with_constant(lowering, "llvm.mul", columns, shared->element_bytes)));
    MlirValue chunks = with_constant(lowering, "llvm.lshr", address, bits_log2(CHUNK_BYTES));
    coordinates[2] =
        with_constant(lowering, "llvm.and", narrow(lowering, chunks), bits_below(BOX_NEAR_BITS));
    coordinates[3] = narrow(lowering, with_constant(lowering, "llvm.lshr", chunks, BOX_NEAR_BITS));
}
