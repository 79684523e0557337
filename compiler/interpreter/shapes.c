// Operations that move lanes about without reading them as numbers.
#include "compiler/interpreter/lanes.h"

#include <string.h>

#define DEFINE_ROW_COPY(name, T)                                                       \
    VECTORISED static void name(void *out, const T *in, int count, ptrdiff_t stride) { \
        T first = in[0];                                                               \
        if (stride == 0) {                                                             \
            EACH_LANE(i, count)((T *)out)[i] = first;                                  \
        } else if (stride == 1) {                                                      \
            memcpy(out, in, (size_t)count * sizeof(T));                                \
        } else {                                                                       \
            for (int i = 0; i < count; i++)                                            \
                ((T *)out)[i] = in[i * stride];                                        \
        }                                                                              \
    }

DEFINE_ROW_COPY(copy_row_32, uint32_t)
DEFINE_ROW_COPY(copy_row_64, uint64_t)

void tile_rearrange(Tile out, Tile in, int rank, const int *shape, const int *strides) {
    while (rank > 1 && shape[rank - 1] == 1)
        rank--;
    ptrdiff_t bytes = (ptrdiff_t)lane_bytes(out.lane);
    if (rank == 1) {
        if (bytes == 4)
            copy_row_32(out.data, in.data, out.count, strides[0]);
        else
            copy_row_64(out.data, in.data, out.count, strides[0]);
        return;
    }
    int inner = out.count / shape[0];
    for (int i = 0; i < shape[0]; i++) {
        Tile from = in;
        from.data = (char *)in.data + (ptrdiff_t)i * strides[0] * bytes;
        tile_rearrange(tile_part(out, i * inner, inner), from, rank - 1, shape + 1, strides + 1);
    }
}

// Row-major strides, with 0 for a side of 1.
static void strides_of(const IrType *type, int *strides) {
    int stride = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        strides[axis] = type->shape[axis] == 1 ? 0 : stride;
        stride *= type->shape[axis];
    }
}

static void broadcast_or_permute(const IrOp *op, Tile out, Tile in) {
    const IrType *type = &op->results[0]->type;
    int source[IR_MAX_RANK] = {0};
    int strides[IR_MAX_RANK] = {0};
    strides_of(&op->operands[0]->type, source);
    for (int axis = 0; axis < type->rank; axis++)
        strides[axis] = source[op->code == IR_PERMUTE ? op->attributes.order[axis] : axis];
    if (out.count == 1)
        tile_copy(out, in);
    else
        tile_rearrange(out, in, type->rank, type->shape, strides);
}

static void gather(const IrOp *op, Tile out, Tile source, Tile indices) {
    const IrType *type = &op->results[0]->type;
    int axis = op->attributes.axis;
    int side = op->operands[0]->type.shape[axis];
    int inner = 1;
    for (int later = axis + 1; later < type->rank; later++)
        inner *= type->shape[later];
    for (int i = 0; i < out.count; i++) {
        int outer = i / (inner * type->shape[axis]);
        int index = (int)(tile_bits(indices, i) % (unsigned)side);
        tile_set_bits(out, i, tile_bits(source, (outer * side + index) * inner + i % inner));
    }
}

static void histogram(Tile out, Tile values, const Tile *mask) {
    uint32_t *counts = out.data;
    memset(counts, 0, (size_t)out.count * sizeof *counts);
    for (int i = 0; i < values.count; i++) {
        uint64_t bin = tile_bits(values, i);
        if (bin < (uint64_t)out.count && (!mask || tile_bits(*mask, i)))
            counts[bin]++;
    }
}

void tile_shape_operation(const IrOp *op, const Tile *out, const Tile *in) {
    switch (op->code) {
    case IR_RANGE:
        for (int i = 0; i < out->count; i++)
            ((int32_t *)out->data)[i] = i;
        break;
    case IR_SPLAT:
        tile_rearrange(*out, *in, 1, &out->count, (int[]){0});
        break;
    case IR_BROADCAST:
    case IR_PERMUTE:
        broadcast_or_permute(op, *out, *in);
        break;
    case IR_JOIN:
        for (int i = 0; i < out->count; i++)
            tile_set_bits(*out, i, tile_bits(in[i % 2], i / 2));
        break;
    case IR_SPLIT:
        for (int half = 0; half < 2; half++)
            tile_rearrange(out[half], tile_part(*in, half, 0), 1, &out[half].count, (int[]){2});
        break;
    case IR_GATHER:
        gather(op, *out, in[0], in[1]);
        break;
    case IR_HISTOGRAM:
        histogram(*out, in[0], op->operand_count > 1 ? &in[1] : NULL);
        break;
    default:
        tile_copy(*out, *in);
    }
}
