// The entry points of the utility kernels on a GPU. The build compiles this file to PTX of a
// version that every driver since CUDA 11.0 accepts, and launcher/cuda/cuda.c embeds it.
#include "launcher/utility_kernels.h"

#define KERNEL __attribute__((device_kernel))

INLINE UnitRange thread_range(const UtilityKernel *utility) {
    uint64_t threads = (unsigned)__nvvm_read_ptx_sreg_ntid_x();
    return (UnitRange){.first = (unsigned)__nvvm_read_ptx_sreg_ctaid_x() * threads +
                                (unsigned)__nvvm_read_ptx_sreg_tid_x(),
                       .end = utility->units,
                       .step = (unsigned)__nvvm_read_ptx_sreg_nctaid_x() * threads};
}

INLINE void add_to_total(const UtilityKernel *utility, Tally own) {
    Tally *total = utility_pointer(utility->tally);
    if (own.count) {
        __atomic_fetch_add(&total->count, own.count, __ATOMIC_RELAXED);
        __atomic_fetch_max(&total->key, own.key, __ATOMIC_RELAXED);
    }
}

#define X(kind, name)                                                                  \
    KERNEL void strop_##name(UtilityKernel utility) {                                  \
        add_to_total(&utility, utility_##name(&utility.name, thread_range(&utility))); \
    }
UTILITY_KERNELS(X)
#undef X

// Keeps the GPU busy while the host queues what is to be timed with events.
KERNEL void strop_delay(int64_t cycles) {
    int64_t start = __nvvm_read_ptx_sreg_clock64();
    while (__nvvm_read_ptx_sreg_clock64() - start < cycles) {
    }
}
