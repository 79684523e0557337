// Multiplies two matrices on the PTX emulator, whose memory is the host's, and prints a checksum.
// Built with -DGENERATED it uses exported source, and otherwise the bundle that it is given.
#include <stdint.h>
#include <stdio.h>

enum { M = 192, N = 64, K = 128, HALF_ONE = 0x3c00, HALF_TWO = 0x4000 };

static _Alignas(256) uint16_t a[M * K], b[K * N];
static _Alignas(256) float c[M * N];

static void print_sum(const char *label, int status) {
    double sum = 0;
    for (int i = 0; i < M * N; i++) {
        sum += c[i];
        c[i] = 0;
    }
    printf("%s: %s, %g\n", label, status ? "refused" : "launched", sum);
}

#ifdef GENERATED
#include "product.h"

static int multiply(const char *unused) {
    (void)unused;
    product_kernel *kernel;
    if (product_load(&kernel))
        return 1;
    print_sum("tuned", product_launch(kernel, NULL, 128, N, K, a, b, c));
    print_sum("untuned", product_launch(kernel, NULL, M, N, K, a, b, c) == CUDA_ERROR_NOT_FOUND);
    print_sum("nearest", product_launch_nearest(kernel, NULL, M, N, K, a, b, c));
    product_unload(kernel);
    return 0;
}
#else
#include "strop.h"

static int multiply(const char *bundle) {
    StropKernel *kernel;
    StropError error;
    const int64_t tuned[] = {128, N, K}, other[] = {M, N, K};
    void *const tensors[] = {a, b, c};
    const char *config;
    if (strop_open(bundle, "product", &kernel, &error) != STROP_OK ||
        strop_lookup(kernel, tuned, 0, &config, &error) != STROP_OK) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%s %s %s\n", strop_variable_name(kernel, 2), strop_tensor_name(kernel, 2), config);
    print_sum("tuned", strop_launch(kernel, tuned, tensors, NULL, 0, &error));
    print_sum("untuned", strop_launch(kernel, other, tensors, NULL, 0, NULL) == STROP_UNTUNED);
    print_sum("nearest", strop_launch(kernel, other, tensors, NULL, STROP_NEAREST, &error));
    strop_close(kernel);
    return 0;
}
#endif

int main(int count, char **words) {
    for (int i = 0; i < M * K; i++)
        a[i] = i % 2 ? HALF_ONE : HALF_TWO;
    for (int i = 0; i < K * N; i++)
        b[i] = i % N < 16 ? HALF_ONE : 0;
    return multiply(words[count - 1]);
}
