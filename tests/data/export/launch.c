// Launches the spec "sample" at each shape of its arguments, M N K, and prints what happened.
// Built with -DGENERATED it uses exported source, and otherwise libstrop.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *const stream = (void *)7;

#ifdef GENERATED
#include "sample.h"

static sample_kernel *kernel;

static int open_kernel(void) {
    return sample_load(&kernel);
}

static const char *launch(const int64_t *shape, void *const *tensors, int nearest) {
    CUresult status = (nearest ? sample_launch_nearest : sample_launch)(
        kernel, stream, shape[0], shape[1], shape[2], tensors[0], tensors[1], tensors[2]);
    return !status ? "ok" : status == CUDA_ERROR_NOT_FOUND ? "untuned" : "invalid";
}

#define close_kernel sample_unload
#else
#include <strop.h>

static StropKernel *kernel;

static int open_kernel(void) {
    StropError error;
    if (strop_open("sample.strop", NULL, &kernel, &error))
        fprintf(stderr, "%s\n", error.message);
    return !kernel;
}

static const char *launch(const int64_t *shape, void *const *tensors, int nearest) {
    StropStatus status =
        strop_launch(kernel, shape, tensors, stream, nearest ? STROP_NEAREST : 0, NULL);
    return !status ? "ok" : status == STROP_UNTUNED ? "untuned" : "invalid";
}

#define close_kernel strop_close
#endif

// Each shape is preceded by "exact", "nearest" or "misaligned".
int main(int count, char **words) {
    if (open_kernel())
        return 1;
    for (int i = 1; i + 3 < count; i += 4) {
        int64_t shape[3];
        for (int k = 0; k < 3; k++)
            shape[k] = strtoll(words[i + 1 + k], NULL, 10);
        void *first = strcmp(words[i], "misaligned") == 0 ? (void *)1026 : (void *)1024;
        void *tensors[] = {first, (void *)2048, (void *)3072};
        printf("%s ", launch(shape, tensors, strcmp(words[i], "nearest") == 0));
    }
    close_kernel(kernel);
    return 0;
}
