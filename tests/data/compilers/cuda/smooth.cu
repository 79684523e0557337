// Written to Kernel Tuner's conventions. With `taps` of 2, it computes something else.
__constant__ float weights[3];

__global__ void smooth(float *out, const float *in, const float *ignored, int width) {
    int x = blockIdx.x * block_size_x * tile + threadIdx.x;
    int y = blockIdx.y * block_size_y + threadIdx.y;
    static_assert(kernel_tuner == 1 && block_size_z == 1 && grid_size_y * block_size_y == 4, "");
#pragma unroll loop_unroll_factor_x
    for (int i = 0; i < tile; i++, x += block_size_x) {
        float sum = 0;
        for (int k = 0; k < taps && x < width; k++)
            sum += weights[k] * in[y * (width + 2) + x + k];
        if (x < width)
            out[y * width + x] = sum;
    }
}
