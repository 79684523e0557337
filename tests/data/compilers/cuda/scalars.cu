#include "terms.cuh"

__constant__ float offsets[8];

namespace mixing {
template <typename T, int EACH>
__global__ void scalars(T *y, const T *__restrict__ x, const int *absent, long long wide,
                        unsigned char small, double factor, bool flag, Sign sign, unsigned n) {
    extern __shared__ float staged[];
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned first = (blockIdx.x * blockDim.x * blockDim.y * blockDim.z + thread) * EACH;
    staged[thread] = offsets[thread % 8];
    __syncthreads();
#pragma unroll UNROLL
    for (unsigned at = first; at < first + EACH; at++)
        if (at < n && flag && !absent)
            y[at] = signed_as(sign, (float)factor * x[at] + (int)(wide >> 33) + small +
                                        staged[at % 8] + BIAS);
}
} // namespace mixing
