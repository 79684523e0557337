// The reference for convolution.cu, in double precision.
#include "strop_reference.h"

void convolution(const StropCall *call) {
    const float *image = strop_tensor(call, "image").data;
    const float *filter = strop_tensor(call, "filter").data;
    float *output = strop_tensor(call, "output").data;
    int64_t height = strop_integer(call, "height");
    int64_t width = strop_integer(call, "width");
    int64_t side = strop_integer(call, "F");
#pragma omp parallel for
    for (int64_t row = 0; row < height; row++) {
        double sums[width + 1];
        for (int64_t column = 0; column < width; column++)
            sums[column] = 0;
        for (int64_t tap = 0; tap < side * side; tap++) {
            const float *line = image + (row + tap / side) * (width + side - 1) + tap % side;
            double weight = filter[tap];
#pragma omp simd
            for (int64_t column = 0; column < width; column++)
                sums[column] += weight * line[column];
        }
        for (int64_t column = 0; column < width; column++)
            output[row * width + column] = (float)sums[column];
    }
}
