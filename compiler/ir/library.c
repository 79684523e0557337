#include "compiler/ir/library.h"

#include "base/arena.h"
#include "compiler/ir/library_table.h"

#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef float TypeF;
typedef double TypeD;
typedef int32_t TypeI;
typedef int64_t TypeL;
typedef uint32_t TypeU;
typedef uint64_t TypeW;
typedef uint64_t TypeN;

enum {
    CODE_F = DTYPE_FP32,
    CODE_D = DTYPE_FP64,
    CODE_I = DTYPE_INT32,
    CODE_L = DTYPE_INT64,
    CODE_U = DTYPE_UINT32,
    CODE_W = DTYPE_UINT64,
    CODE_N = DTYPE_COUNT,
};

// Reads the low bytes of `bits` as a value; hosts are little-endian.
#define READER(letter)                               \
    static Type##letter to_##letter(uint64_t bits) { \
        Type##letter value;                          \
        memcpy(&value, &bits, sizeof value);         \
        return value;                                \
    }
READER(F)
READER(D)
READER(I)
READER(L)
READER(U)
READER(W)
READER(N)

// Operands and result are volatile, so the work stays between the two changes of mode.
#define ROUNDED(Type, mode, value)             \
    ({                                         \
        int previous = fegetround();           \
        fesetround(mode);                      \
        volatile Type rounded = (Type)(value); \
        fesetround(previous);                  \
        rounded;                               \
    })

static double sine_of_half_turns(double x) {
    double turns = remainder(x, 2);
    if (fabs(turns) > 0.5)
        turns = copysign(1, turns) - turns;
    return sin(M_PI * turns);
}

static double scaled_erfc(double x) {
    if (x < 100)
        return (double)(expl((long double)x * x) * erfcl(x));
    double step = 1 / (2 * x * x); // of the asymptotic series
    return (1 - step * (1 - 3 * step * (1 - 5 * step))) * M_2_SQRTPI / (2 * x);
}

// Newton's method on log erfc, which is concave, so that it converges from any start.
static double inverse_erfc(double y) {
    if (!(y > 0 && y < 2))
        return y == 0 || y == 2 ? copysign(INFINITY, 1 - y) : NAN;
    if (y > 1)
        return -inverse_erfc(2 - y);
    long double x = sqrtl(-logl(y));
    for (int i = 0; i < 10; i++)
        x += logl(erfcl(x) / y) * erfcl(x) * expl(x * x) / M_2_SQRTPIl;
    return (double)x;
}

static double inverse_erf(double y) {
    if (!(fabs(y) < 0.5))
        return copysign(inverse_erfc(1 - fabs(y)), y);
    double x = y / M_2_SQRTPI;
    for (int i = 0; i < 6; i++)
        x -= (erf(x) - y) * exp(x * x) / M_2_SQRTPI;
    return x;
}

static double modified_bessel(int order, double x) {
    if (fabs(x) > 720)
        return order ? x * INFINITY : INFINITY;
    long double term = order ? x / 2 : 1;
    long double sum = term;
    for (int k = 1; fabsl(term) > fabsl(sum) * 1e-20L; k++) {
        term *= (long double)x * x / (4.0L * k * (k + order));
        sum += term;
    }
    return (double)sum;
}

static uint64_t reverse_bits(uint64_t bits) {
    uint64_t reversed = 0;
    for (int i = 0; i < 64; i++)
        reversed |= (bits >> i & 1) << (63 - i);
    return reversed;
}

static uint32_t pick_bytes(uint64_t bytes, uint64_t selectors) {
    uint32_t picked = 0;
    for (int i = 0; i < 4; i++)
        picked |= (uint32_t)(bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    return picked;
}

static int64_t signed_24(uint64_t bits) {
    return (int64_t)((bits & 0xffffff) ^ 0x800000) - 0x800000;
}

#define OPERAND(name, letter) \
    __attribute__((unused)) volatile Type##letter name = to_##letter(name##_bits)

// NOLINTBEGIN(performance-type-promotion-in-math-fn): working in double precision is the point
#define X(name, symbol, R, A, B, C, D, value)                                        \
    static uint64_t host_##symbol(uint64_t a_bits, uint64_t b_bits, uint64_t c_bits, \
                                  uint64_t d_bits) {                                 \
        OPERAND(a, A);                                                               \
        OPERAND(b, B);                                                               \
        OPERAND(c, C);                                                               \
        OPERAND(d, D);                                                               \
        Type##R result = (Type##R)(value);                                           \
        uint64_t bits = 0;                                                           \
        memcpy(&bits, &result, sizeof result);                                       \
        return bits;                                                                 \
    }
LIBRARY_FUNCTIONS(X)
#undef X
// NOLINTEND(performance-type-promotion-in-math-fn)

static const IrLibraryFunction functions[] = {
#define X(name, symbol, R, A, B, C, D, value)                              \
    {#name,                                                                \
     "__nv_" #symbol,                                                      \
     (DType)CODE_##R,                                                      \
     {(DType)CODE_##A, (DType)CODE_##B, (DType)CODE_##C, (DType)CODE_##D}, \
     host_##symbol},
    LIBRARY_FUNCTIONS(X)
#undef X
};

const IrLibraryFunction *ir_library_functions(int *count) {
    *count = COUNT_OF(functions);
    return functions;
}

const IrLibraryFunction *ir_library_find(const char *symbol) {
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].symbol, symbol) == 0)
            return &functions[i];
    return NULL;
}

int ir_library_operand_count(const IrLibraryFunction *function) {
    int count = 0;
    while (count < IR_LIBRARY_MAX_OPERANDS && function->operands[count] != DTYPE_COUNT)
        count++;
    return count;
}
