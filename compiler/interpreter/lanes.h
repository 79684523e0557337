// The interpreter's values: row-major arrays of 32-bit or 64-bit lanes.
//
// A narrow value is held widened: an integer extended by its signedness, a bool as 0 or 1, a float
// as the fp32 of the same value. So six lane types serve all dtypes, and each operation ends by
// narrowing its result.
#pragma once

#include "compiler/ir/ir.h"
#include "compiler/ir/library.h"

// Compiles a function for AVX2 as well, chosen when the program starts.
#if defined(__x86_64__) && !defined(__clang__)
#define VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#define EACH_LANE(i, count) _Pragma("omp simd") for (int i = 0; i < (count); i++)

typedef enum { LANE_I32, LANE_U32, LANE_F32, LANE_I64, LANE_U64, LANE_F64 } Lane;

typedef struct {
    void *data;
    int count;
    Lane lane;
    DType dtype; // uint64 for a pointer
} Tile;

Lane lane_of(DType dtype);

static inline size_t lane_bytes(Lane lane) {
    return lane < LANE_I64 ? 4 : 8;
}

// Lanes `first` to `first + count - 1`.
static inline Tile tile_part(Tile tile, int first, int count) {
    tile.data = (char *)tile.data + (size_t)first * lane_bytes(tile.lane);
    tile.count = count;
    return tile;
}

void tile_copy(Tile to, Tile from);

// One lane, for code that is not worth a loop per type. The bits are the widened ones.
uint64_t tile_bits(Tile tile, int index);
void tile_set_bits(Tile tile, int index, uint64_t bits);
int64_t tile_integer(Tile tile, int index);
double tile_real(Tile tile, int index);

// Rounds or wraps each lane to the tile's dtype.
void tile_narrow(Tile tile);
// In place: from memory representations, zero-extended to the lane, to widened values, and back.
void tile_decode(Tile tile);
void tile_encode(Tile tile);
void tile_cast(Tile to, Tile from, bool toward_zero);

// The operations. `in` holds the operands.
void tile_arithmetic(IrOpcode code, bool propagate_nan, Tile out, const Tile *in);
void tile_compare(IrPredicate predicate, Tile out, const Tile *in);
void tile_select(Tile out, Tile condition, Tile if_true, Tile if_false);
void tile_pointer_add(Tile out, Tile pointers, Tile offsets, int element_bytes);
void tile_math(IrMath math, Tile out, Tile in);
void tile_call(IrHostFunction *function, Tile out, const Tile *in, int operand_count);
void tile_dot(const IrOp *op, Tile out, const Tile *in);

// Fills `out`, of the given shape, by stepping through `in` by `strides`, in lanes.
void tile_rearrange(Tile out, Tile in, int rank, const int *shape, const int *strides);
// From RANGE to HISTOGRAM.
void tile_shape_operation(const IrOp *op, const Tile *out, const Tile *in);
