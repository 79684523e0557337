#include "compiler/cpu/runtime.h"

#include "base/arena.h"
#include "base/dtype.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// Each size gets a copy of its own, so that it is one instruction.
static inline void copy_element(void *to, const void *from, int bytes) {
    if (bytes == 4)
        memcpy(to, from, 4);
    else if (bytes == 2)
        memcpy(to, from, 2);
    else if (bytes == 1)
        memcpy(to, from, 1);
    else
        memcpy(to, from, 8);
}

// `active` has a bit for each lane.
static void gather(char *values, void *const *addresses, unsigned active, int bytes) {
    for (; active; active &= active - 1) {
        ptrdiff_t lane = __builtin_ctz(active);
        copy_element(values + lane * bytes, addresses[lane], bytes);
    }
}

static void scatter(const char *values, void *const *addresses, unsigned active, int bytes) {
    for (; active; active &= active - 1) {
        ptrdiff_t lane = __builtin_ctz(active);
        copy_element(addresses[lane], values + lane * bytes, bytes);
    }
}

// The stream stays locked until the line ends, so that programs do not mix their lines.
static void begin_line(const int32_t *program, const char *text) {
    flockfile(stderr);
    (void)fprintf(stderr, "pid (%d, %d, %d) %s", program[0], program[1], program[2], text);
}

static void print_number(DType dtype, uint64_t bits) {
    if (dtype_is_float(dtype))
        (void)fprintf(stderr, " %.9g", dtype_to_double(dtype, bits));
    else if (dtype_is_signed(dtype))
        (void)fprintf(stderr, " %" PRId64, dtype_to_integer(dtype, bits));
    else
        (void)fprintf(stderr, " %" PRIu64, bits);
}

static void print_address(uint64_t address) {
    (void)fprintf(stderr, " 0x%" PRIx64, address);
}

static void end_line(void) {
    (void)fputc('\n', stderr);
    funlockfile(stderr);
}

// LLVM calls these on a processor without F16C. An fp16 travels in the low half of a float.
static float widen_half(float carrier) {
    uint16_t bits = 0;
    memcpy(&bits, &carrier, sizeof bits);
    return (float)dtype_to_double(DTYPE_FP16, bits);
}

static float double_to_half(double value) {
    uint32_t bits = (uint32_t)dtype_from_double(DTYPE_FP16, value);
    float carrier = 0;
    memcpy(&carrier, &bits, sizeof carrier);
    return carrier;
}

static float float_to_half(float value) {
    return double_to_half(value);
}

const RuntimeFunction *cpu_runtime_functions(int *count) {
    typedef void (*Any)(void);
    static const RuntimeFunction functions[] = {
        {"strop_gather", (Any)gather},
        {"strop_scatter", (Any)scatter},
        {"strop_begin_line", (Any)begin_line},
        {"strop_print_number", (Any)print_number},
        {"strop_print_address", (Any)print_address},
        {"strop_end_line", end_line},
        {"__extendhfsf2", (Any)widen_half},
        {"__truncsfhf2", (Any)float_to_half},
        {"__truncdfhf2", (Any)double_to_half},
    };
    *count = COUNT_OF(functions);
    return functions;
}
