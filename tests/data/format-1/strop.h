// libstrop: launches the winners in a bundle from `strop export --format bundle`.
//
//     StropKernel *matmul;
//     StropError error;
//     if (strop_open("tuned.strop", "matmul", &matmul, &error) ||
//         strop_launch(matmul, (int64_t[]){M, N, K}, (void *[]){a, b, c}, stream, 0, &error))
//         fprintf(stderr, "%s\n", error.message);
//
// It needs only the NVIDIA driver, which it loads itself. An open kernel never changes, so any
// number of threads may use it at once.
#ifndef STROP_H
#define STROP_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STROP_API __attribute__((visibility("default")))

typedef enum {
    STROP_OK = 0,
    STROP_INVALID = 1,     // a bad bundle, name or tensor address
    STROP_UNTUNED = 2,     // no winner serves this shape
    STROP_UNSUPPORTED = 3, // no driver, no current context, or no winner for this GPU
    STROP_FAILED = 4,      // the driver reported an error
} StropStatus;

// Filled on failure only. Every function accepts NULL for it.
typedef struct {
    char message[1024];
} StropError;

typedef struct StropKernel StropKernel;

// Loads a spec's winners into the calling thread's current CUDA context: those tuned on this model
// of GPU, else those tuned on its architecture. `name` may be NULL if the bundle holds one spec.
// With the runtime API, call cudaSetDevice first.
STROP_API StropStatus strop_open(const char *bundle_path, const char *name, StropKernel **kernel,
                                 StropError *error);
// Call it under the same context, once its launches have ended. Accepts NULL.
STROP_API void strop_close(StropKernel *kernel);

// The order of `shape` and of `tensors` below, which is the spec's. NULL past the last.
STROP_API const char *strop_variable_name(const StropKernel *kernel, int index);
STROP_API const char *strop_tensor_name(const StropKernel *kernel, int index);

enum {
    // At an untuned shape, take the winner of the nearest shape whose binary and whose spec's
    // `where` allow this one. Nothing has verified that it is correct there.
    STROP_NEAREST = 1,
};

// Gives the config that `strop_launch` would use, such as "BM=64,num_warps=4". It lives as long as
// the kernel.
STROP_API StropStatus strop_lookup(const StropKernel *kernel, const int64_t *shape, unsigned flags,
                                   const char **config, StropError *error);

// Queues one launch on `stream`, a CUstream or a cudaStream_t. `tensors` are device addresses, with
// the dtypes and strides that the spec gives at this shape; its scalars follow from the spec too.
// It neither allocates nor waits, so it can be captured in a CUDA graph.
STROP_API StropStatus strop_launch(const StropKernel *kernel, const int64_t *shape,
                                   void *const *tensors, void *stream, unsigned flags,
                                   StropError *error);

#ifdef __cplusplus
}
#endif

#endif
