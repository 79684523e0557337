// Our declarations of NVIDIA's interfaces, against NVIDIA's headers where a toolkit has them.
#include "launcher/cuda/cupti.h"
#include "launcher/cuda/driver.h"
#include "tests/unit/unit.h"

#if __has_include(<cupti_activity.h>)
#include <cupti_activity.h>
#endif

#define assert_same_offset(Ours, ours, Theirs, theirs) \
    assert_int_equal(offsetof(Ours, ours), offsetof(Theirs, theirs))

TEST(declarations_match_the_toolkit) {
#if CUDA_VERSION >= 12000
#define X(name, theirs, value) assert_int_equal(DRIVER_##name, theirs);
    CUDA_CONSTANTS(X)
    LAUNCH_CONSTANTS(X)
#undef X
    assert_int_equal(sizeof(CudaMemoryKind), sizeof(CUmemAllocationProp));
    assert_same_offset(CudaMemoryKind, location_type, CUmemAllocationProp, location.type);
    assert_same_offset(CudaMemoryKind, device, CUmemAllocationProp, location.id);
    assert_int_equal(sizeof(CudaRowsCopy), sizeof(CUDA_MEMCPY2D));
    assert_same_offset(CudaRowsCopy, from.device, CUDA_MEMCPY2D, srcDevice);
    assert_same_offset(CudaRowsCopy, to.pitch, CUDA_MEMCPY2D, dstPitch);
    assert_int_equal(sizeof(CudaAccess), sizeof(CUmemAccessDesc));
    assert_same_offset(CudaAccess, flags, CUmemAccessDesc, flags);
    assert_int_equal(sizeof(CudaLaunchAttribute), sizeof(CUlaunchAttribute));
    assert_same_offset(CudaLaunchAttribute, value, CUlaunchAttribute, value);
    assert_same_offset(CudaLaunchConfig, stream, CUlaunchConfig, hStream);
    assert_same_offset(CudaLaunchConfig, attribute_count, CUlaunchConfig, numAttrs);
    assert_int_equal(sizeof(CudaTensorMap), sizeof(CUtensorMap));
    assert_int_equal(CUPTI_KIND_KERNEL, CUPTI_ACTIVITY_KIND_KERNEL);
    assert_int_equal(CUPTI_FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    assert_same_offset(CuptiKernelRecord, start, CUpti_ActivityKernel9, start);
    assert_same_offset(CuptiKernelRecord, end, CUpti_ActivityKernel9, end);
    assert_same_offset(CuptiKernelRecord, correlation, CUpti_ActivityKernel9, correlationId);
#else
    skip();
#endif
}
