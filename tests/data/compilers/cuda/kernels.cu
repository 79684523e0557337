#include "terms.cuh"

// FLAW 1 leaves the last element unwritten, 2 writes past it, 3 does not compile, and 4 and 5 pass a
// limit.
extern "C" __global__ void twice(float *y, /* const, (twice) */ const float *x, int n) {
    static_assert(FLAW != 4, "refused");
    __shared__ float staged[FLAW == 5 ? 20000 : 64];
#if FLAW == 3
    undeclared();
#endif
    staged[threadIdx.x] = (int)threadIdx.x < n ? x[threadIdx.x] : 0;
    __syncthreads();
    if ((int)threadIdx.x < n - (FLAW == 1) + (FLAW == 2))
        y[threadIdx.x] = 2 * staged[threadIdx.x];
}
