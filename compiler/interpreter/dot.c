// Matrix products. Each element's products are summed in order and then added to the accumulator.
#include "compiler/interpreter/lanes.h"

typedef struct {
    int rows, columns, depth;
} Sides;

enum { BLOCK_ROWS = 4, VECTOR_BYTES = 32, BLOCK_COLUMNS = 16 };

// Keeps a block of the result in eight vector registers.
#define DEFINE_BLOCKED_PRODUCT(name, T)                                                       \
    VECTORISED static void name(Sides sides, void *out, const T *a, const T *b) {             \
        typedef T Vector                                                                      \
            __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));        \
        size_t columns = (size_t)sides.columns;                                               \
        size_t depth = (size_t)sides.depth;                                                   \
        for (size_t column = 0; column < columns; column += 2 * sizeof(Vector) / sizeof(T)) { \
            for (size_t row = 0; row < (size_t)sides.rows; row += BLOCK_ROWS) {               \
                Vector sums[BLOCK_ROWS][2] = {0};                                             \
                for (size_t k = 0; k < depth; k++) {                                          \
                    const Vector *right = (const Vector *)&b[k * columns + column];           \
                    _Pragma("GCC unroll 4") for (size_t i = 0; i < BLOCK_ROWS; i++) {         \
                        sums[i][0] += a[(row + i) * depth + k] * right[0];                    \
                        sums[i][1] += a[(row + i) * depth + k] * right[1];                    \
                    }                                                                         \
                }                                                                             \
                _Pragma("GCC unroll 4") for (size_t i = 0; i < BLOCK_ROWS; i++) {             \
                    Vector *to = (Vector *)((T *)out + (row + i) * columns + column);         \
                    to[0] = sums[i][0];                                                       \
                    to[1] = sums[i][1];                                                       \
                }                                                                             \
            }                                                                                 \
        }                                                                                     \
    }

DEFINE_BLOCKED_PRODUCT(blocked_product_f32, float)
DEFINE_BLOCKED_PRODUCT(blocked_product_f64, double)

#define DEFINE_PRODUCT(name, T)                                                   \
    VECTORISED static void name(Sides sides, void *out, const T *a, const T *b) { \
        for (size_t row = 0; row < (size_t)sides.rows; row++) {                   \
            __typeof__(T) *sums = (T *)out + row * (size_t)sides.columns;         \
            EACH_LANE(j, sides.columns) sums[j] = 0;                              \
            for (size_t k = 0; k < (size_t)sides.depth; k++) {                    \
                T left = a[row * (size_t)sides.depth + k];                        \
                const T *right = b + k * (size_t)sides.columns;                   \
                EACH_LANE(j, sides.columns) sums[j] += left * right[j];           \
            }                                                                     \
        }                                                                         \
    }

DEFINE_PRODUCT(product_f32, float)
DEFINE_PRODUCT(product_f64, double)
DEFINE_PRODUCT(product_32_bits, uint32_t)
DEFINE_PRODUCT(product_64_bits, uint64_t)

static void product(Sides sides, Tile out, const void *a, const void *b) {
    bool has_blocks = sides.rows >= BLOCK_ROWS && sides.columns >= BLOCK_COLUMNS;
    if (out.lane == LANE_F32 && has_blocks)
        blocked_product_f32(sides, out.data, a, b);
    else if (out.lane == LANE_F64 && has_blocks)
        blocked_product_f64(sides, out.data, a, b);
    else if (out.lane == LANE_F32)
        product_f32(sides, out.data, a, b);
    else if (out.lane == LANE_F64)
        product_f64(sides, out.data, a, b);
    else if (lane_bytes(out.lane) == 4)
        product_32_bits(sides, out.data, a, b);
    else
        product_64_bits(sides, out.data, a, b);
}

void tile_dot(const IrOp *op, Tile out, const Tile *in) {
    const IrType *left = &op->operands[0]->type;
    int last = left->rank - 1;
    Sides sides = {left->shape[last - 1], op->results[0]->type.shape[last], left->shape[last]};
    int batches = left->rank == 3 ? left->shape[0] : 1;
    for (int batch = 0; batch < batches; batch++)
        product(sides, tile_part(out, batch * sides.rows * sides.columns, 0),
                tile_part(in[0], batch * sides.rows * sides.depth, 0).data,
                tile_part(in[1], batch * sides.depth * sides.columns, 0).data);
    tile_arithmetic(IR_ADD, false, out, (Tile[]){out, in[2]});
}
