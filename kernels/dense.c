// References for dense.py, summed in double precision.
#include "strop_reference.h"

// A thread widens a panel of the right operand once, and then runs every row past it.
enum { ROWS = 256, COLUMNS = 32, DEPTH = 256 };

typedef struct Product {
    int64_t rows, columns, depth;
    StropTensor left, out;
    double (*right)(const struct Product *product, int64_t k, int64_t column);
    StropTensor weights, scales, zeros;
    int64_t group_size;
    int accumulates; // into `out`
} Product;

static int64_t smaller(int64_t left, int64_t right) {
    return left < right ? left : right;
}

static int64_t offset_of(const StropTensor *matrix, int64_t row, int64_t column) {
    return row * matrix->strides[0] + column * matrix->strides[1];
}

static double element(const StropTensor *matrix, int64_t row, int64_t column) {
    return strop_get(matrix, offset_of(matrix, row, column));
}

static void multiply_block(const Product *product, int64_t top, int64_t left) {
    int64_t rows = smaller(ROWS, product->rows - top);
    int64_t columns = smaller(COLUMNS, product->columns - left);
    double sums[ROWS][COLUMNS] = {{0}};
    double panel[DEPTH][COLUMNS] = {{0}};
    for (int64_t start = 0; start < product->depth; start += DEPTH) {
        int64_t depth = smaller(DEPTH, product->depth - start);
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < columns; j++)
                panel[k][j] = product->right(product, start + k, left + j);
        for (int64_t i = 0; i < rows; i++) {
            for (int64_t k = 0; k < depth; k++) {
                double factor = element(&product->left, top + i, start + k);
                for (int j = 0; j < COLUMNS; j++)
                    sums[i][j] += factor * panel[k][j];
            }
        }
    }
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++) {
            int64_t at = offset_of(&product->out, top + i, left + j);
            double before = product->accumulates ? strop_get(&product->out, at) : 0;
            strop_set(&product->out, at, before + sums[i][j]);
        }
    }
}

static void multiply(const StropCall *call, Product *product) {
    product->rows = strop_integer(call, "M");
    product->columns = strop_integer(call, "N");
    product->depth = strop_integer(call, "K");
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (int64_t top = 0; top < product->rows; top += ROWS)
        for (int64_t left = 0; left < product->columns; left += COLUMNS)
            multiply_block(product, top, left);
}

static double plain_weight(const Product *product, int64_t k, int64_t column) {
    return element(&product->weights, k, column);
}

void matmul(const StropCall *call) {
    multiply(call, &(Product){.left = strop_tensor(call, "a"),
                              .weights = strop_tensor(call, "b"),
                              .out = strop_tensor(call, "c"),
                              .right = plain_weight});
}

static double packed_weight(const Product *product, int64_t k, int64_t column) {
    const uint32_t *words = product->weights.data;
    uint32_t nibble = words[offset_of(&product->weights, k / 8, column)] >> (k % 8 * 4) & 15;
    int64_t group = k / product->group_size;
    return (nibble - element(&product->zeros, group, column)) *
           element(&product->scales, group, column);
}

void w4a16(const StropCall *call) {
    multiply(call, &(Product){.left = strop_tensor(call, "x"),
                              .weights = strop_tensor(call, "packed"),
                              .scales = strop_tensor(call, "scales"),
                              .zeros = strop_tensor(call, "zeros"),
                              .out = strop_tensor(call, "y"),
                              .group_size = strop_integer(call, "GROUP_SIZE"),
                              .accumulates = 1,
                              .right = packed_weight});
}
