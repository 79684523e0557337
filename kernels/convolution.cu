// A two-dimensional convolution without padding: the image is FILTER - 1 larger than the output.
//
// A block stages its part of the image in shared memory. Each thread then computes TILE_Y rows that
// follow each other, so that a pixel read once serves several of them, in TILE_X columns that lie a
// block's width apart, so that a warp reads and writes whole lines.

constexpr int SPAN_X = BLOCK_X * TILE_X, SPAN_Y = BLOCK_Y * TILE_Y;
constexpr int STAGED_X = SPAN_X + FILTER - 1, STAGED_Y = SPAN_Y + FILTER - 1;

__global__ void __launch_bounds__(BLOCK_X *BLOCK_Y)
    convolution(float *__restrict__ output, const float *__restrict__ image,
                const float *__restrict__ filter, int height, int width) {
    __shared__ float staged[STAGED_Y][STAGED_X];
    __shared__ float weights[FILTER * FILTER];
    const int top = blockIdx.y * SPAN_Y, left = blockIdx.x * SPAN_X;
    const int image_height = height + FILTER - 1, image_width = width + FILTER - 1;

    for (int i = threadIdx.y * BLOCK_X + threadIdx.x; i < FILTER * FILTER; i += BLOCK_X * BLOCK_Y)
        weights[i] = filter[i];
    for (int y = threadIdx.y; y < STAGED_Y; y += BLOCK_Y)
        for (int x = threadIdx.x; x < STAGED_X; x += BLOCK_X)
            staged[y][x] = top + y < image_height && left + x < image_width
                               ? image[(long long)(top + y) * image_width + left + x]
                               : 0.0f;
    __syncthreads();

    float sums[TILE_Y][TILE_X] = {};
    // One column of the filter at a time: its pixels fit in registers.
#pragma unroll 1
    for (int across = 0; across < FILTER; across++)
#pragma unroll
        for (int down = 0; down < FILTER; down++)
#pragma unroll
            for (int y = 0; y < TILE_Y; y++)
#pragma unroll
                for (int x = 0; x < TILE_X; x++)
                    sums[y][x] +=
                        weights[down * FILTER + across] *
                        staged[threadIdx.y * TILE_Y + y + down][threadIdx.x + x * BLOCK_X + across];

#pragma unroll
    for (int y = 0; y < TILE_Y; y++)
#pragma unroll
        for (int x = 0; x < TILE_X; x++) {
            const int row = top + threadIdx.y * TILE_Y + y;
            const int column = left + threadIdx.x + x * BLOCK_X;
            if (row < height && column < width)
                output[(long long)row * width + column] = sums[y][x];
        }
}
