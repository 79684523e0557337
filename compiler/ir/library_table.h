// The list behind library.h. Each row is
//
//     X(name in Triton, symbol, result, four operand types, the host's expression in a, b, c, d)
//
// where the types are F (fp32), D (fp64), I (int32), L (int64), U (uint32), W (uint64), N (none).
#pragma once

// A pair of overloads; the host computes both in double precision.
#define REAL_1(X, name, value) \
    X(name, name##f, F, F, N, N, N, value) X(name, name, D, D, N, N, N, value)
#define REAL_2(X, name, value) \
    X(name, name##f, F, F, F, N, N, value) X(name, name, D, D, D, N, N, value)
#define REAL_3(X, name, value) \
    X(name, name##f, F, F, F, F, N, value) X(name, name, D, D, D, D, N, value)
#define REAL_4(X, name, value) \
    X(name, name##f, F, F, F, F, F, value) X(name, name, D, D, D, D, D, value)
#define LIBM_1(X, name) REAL_1(X, name, name(a))
#define LIBM_2(X, name) REAL_2(X, name, name(a, b))
#define FAST_1(X, name) X(fast_##name##f, fast_##name##f, F, F, N, N, N, name(a))
#define SAME_NAME(X, name, result, operand, value) X(name, name, result, operand, N, N, N, value)

// The functions that come in each of the four rounding modes. `whole` rounds to an integer so.
#define ROUNDED_ARITHMETIC(X, name, r, mode, op)                              \
    X(name##_##r, f##name##_##r, F, F, F, N, N, ROUNDED(float, mode, a op b)) \
    X(name##_##r, d##name##_##r, D, D, D, N, N, ROUNDED(double, mode, a op b))
#define ROUNDED_TO_INTEGERS(X, from, A, r, whole)                                  \
    SAME_NAME(X, from##2int_##r, I, A, dtype_from_double(DTYPE_INT32, whole(a)))   \
    SAME_NAME(X, from##2uint_##r, I, A, dtype_from_double(DTYPE_UINT32, whole(a))) \
    SAME_NAME(X, from##2ll_##r, L, A, dtype_from_double(DTYPE_INT64, whole(a)))    \
    SAME_NAME(X, from##2ull_##r, L, A, dtype_from_double(DTYPE_UINT64, whole(a)))
#define ROUNDED_FUNCTIONS(X, r, mode, whole)                                 \
    ROUNDED_ARITHMETIC(X, add, r, mode, +)                                   \
    ROUNDED_ARITHMETIC(X, sub, r, mode, -)                                   \
    ROUNDED_ARITHMETIC(X, mul, r, mode, *)                                   \
    ROUNDED_ARITHMETIC(X, div, r, mode, /)                                   \
    X(fma_##r, fmaf_##r, F, F, F, F, N, ROUNDED(float, mode, fmaf(a, b, c))) \
    X(fma_##r, fma_##r, D, D, D, D, N, ROUNDED(double, mode, fma(a, b, c)))  \
    X(rcp_##r, frcp_##r, F, F, N, N, N, ROUNDED(float, mode, 1 / a))         \
    X(rcp_##r, drcp_##r, D, D, N, N, N, ROUNDED(double, mode, 1 / a))        \
    X(sqrt_##r, fsqrt_##r, F, F, N, N, N, ROUNDED(float, mode, sqrtf(a)))    \
    X(sqrt_##r, dsqrt_##r, D, D, N, N, N, ROUNDED(double, mode, sqrt(a)))    \
    SAME_NAME(X, double2float_##r, F, D, ROUNDED(float, mode, a))            \
    SAME_NAME(X, int2float_##r, F, I, ROUNDED(float, mode, a))               \
    SAME_NAME(X, uint2float_##r, F, U, ROUNDED(float, mode, a))              \
    SAME_NAME(X, ll2float_##r, F, L, ROUNDED(float, mode, a))                \
    SAME_NAME(X, ull2float_##r, F, W, ROUNDED(float, mode, a))               \
    SAME_NAME(X, ll2double_##r, D, L, ROUNDED(double, mode, a))              \
    SAME_NAME(X, ull2double_##r, D, W, ROUNDED(double, mode, a))             \
    ROUNDED_TO_INTEGERS(X, float, F, r, whole)                               \
    ROUNDED_TO_INTEGERS(X, double, D, r, whole)

// clang-format off
#define LIBRARY_FUNCTIONS(X)                                                                     \
    LIBM_1(X, floor) LIBM_1(X, ceil) LIBM_1(X, trunc) LIBM_1(X, round) LIBM_1(X, rint)           \
    LIBM_1(X, nearbyint) LIBM_1(X, sqrt) LIBM_1(X, cbrt) LIBM_1(X, exp) LIBM_1(X, exp2)          \
    LIBM_1(X, exp10) LIBM_1(X, expm1) LIBM_1(X, log) LIBM_1(X, log2) LIBM_1(X, log10)            \
    LIBM_1(X, log1p) LIBM_1(X, logb) LIBM_1(X, sin) LIBM_1(X, cos) LIBM_1(X, tan)                \
    LIBM_1(X, asin) LIBM_1(X, acos) LIBM_1(X, atan) LIBM_1(X, sinh) LIBM_1(X, cosh)              \
    LIBM_1(X, tanh) LIBM_1(X, asinh) LIBM_1(X, acosh) LIBM_1(X, atanh) LIBM_1(X, erf)            \
    LIBM_1(X, erfc) LIBM_1(X, tgamma) LIBM_1(X, j0) LIBM_1(X, j1) LIBM_1(X, y0) LIBM_1(X, y1)    \
    LIBM_2(X, atan2) LIBM_2(X, copysign) LIBM_2(X, fdim) LIBM_2(X, fmod) LIBM_2(X, hypot)        \
    LIBM_2(X, pow) LIBM_2(X, remainder)                                                          \
    FAST_1(X, sin) FAST_1(X, cos) FAST_1(X, tan) FAST_1(X, exp) FAST_1(X, exp10)                 \
    FAST_1(X, log) FAST_1(X, log2) FAST_1(X, log10)                                              \
    X(fast_powf, fast_powf, F, F, F, N, N, exp2(b * log2(a)))                                    \
    X(fast_dividef, fast_fdividef, F, F, F, N, N, a / b)                                         \
    REAL_1(X, rsqrt, 1 / sqrt(a))                                                                \
    REAL_1(X, rcbrt, 1 / cbrt(a))                                                                \
    REAL_1(X, lgamma, lgamma_r(a, &(int){0}))                                                    \
    REAL_1(X, sinpi, sine_of_half_turns(a))                                                      \
    REAL_1(X, cospi, sine_of_half_turns(0.5 - fabs(remainder(a, 2))))                            \
    REAL_1(X, erfcx, scaled_erfc(a))                                                             \
    REAL_1(X, erfinv, inverse_erf(a))                                                            \
    REAL_1(X, erfcinv, inverse_erfc(a))                                                          \
    REAL_1(X, normcdf, erfc(-a * M_SQRT1_2) / 2)                                                 \
    REAL_1(X, normcdfinv, -M_SQRT2 * inverse_erfc(2.0 * a))                                      \
    REAL_1(X, cyl_bessel_i0, modified_bessel(0, a))                                              \
    REAL_1(X, cyl_bessel_i1, modified_bessel(1, a))                                              \
    REAL_2(X, rhypot, 1 / hypot(a, b))                                                           \
    REAL_3(X, norm3d, hypot(hypot(a, b), c))                                                     \
    REAL_3(X, rnorm3d, 1 / hypot(hypot(a, b), c))                                                \
    REAL_4(X, norm4d, hypot(hypot(a, b), hypot(c, d)))                                           \
    REAL_4(X, rnorm4d, 1 / hypot(hypot(a, b), hypot(c, d)))                                      \
    X(fma, fmaf, F, F, F, F, N, fmaf(a, b, c))       X(fma, fma, D, D, D, D, N, fma(a, b, c))    \
    X(pow, powif, F, F, I, N, N, pow(a, b))          X(pow, powi, D, D, I, N, N, pow(a, b))      \
    X(jn, jnf, F, I, F, N, N, a < 0 ? NAN : jn(a, b))                                            \
    X(jn, jn, D, I, D, N, N, a < 0 ? NAN : jn(a, b))                                             \
    X(yn, ynf, F, I, F, N, N, a < 0 ? NAN : yn(a, b))                                            \
    X(yn, yn, D, I, D, N, N, a < 0 ? NAN : yn(a, b))                                             \
    X(ldexp, ldexpf, F, F, I, N, N, ldexp(a, b))     X(ldexp, ldexp, D, D, I, N, N, ldexp(a, b)) \
    X(scalbn, scalbnf, F, F, I, N, N, ldexp(a, b))                                               \
    X(scalbn, scalbn, D, D, I, N, N, ldexp(a, b))                                                \
    X(nextafter, nextafterf, F, F, F, N, N, nextafterf(a, b))                                    \
    X(nextafter, nextafter, D, D, D, N, N, nextafter(a, b))                                      \
    X(ilogb, ilogbf, I, F, N, N, N, ilogb(a))        X(ilogb, ilogb, I, D, N, N, N, ilogb(a))    \
    X(llrint, llrintf, L, F, N, N, N, llrint(a))     X(llrint, llrint, L, D, N, N, N, llrint(a)) \
    X(llround, llroundf, L, F, N, N, N, llround(a))                                              \
    X(llround, llround, L, D, N, N, N, llround(a))                                               \
    X(abs, fabsf, F, F, N, N, N, fabsf(a))           X(abs, fabs, D, D, N, N, N, fabs(a))        \
    X(abs, abs, I, I, N, N, N, a < 0 ? -(uint32_t)a : (uint32_t)a)                               \
    X(abs, llabs, L, L, N, N, N, a < 0 ? -(uint64_t)a : (uint64_t)a)                             \
    X(isnan, isnanf, I, F, N, N, N, !!isnan(a))      X(isnan, isnand, I, D, N, N, N, !!isnan(a)) \
    X(isinf, isinff, I, F, N, N, N, !!isinf(a))      X(isinf, isinfd, I, D, N, N, N, !!isinf(a)) \
    X(signbit, signbitf, I, F, N, N, N, !!signbit(a))                                            \
    X(signbit, signbitd, I, D, N, N, N, signbit(a) ? INT32_MIN : 0)                              \
    SAME_NAME(X, finitef, I, F, !!isfinite(a))       SAME_NAME(X, isfinited, I, D, !!isfinite(a))\
    SAME_NAME(X, saturatef, F, F, fmin(fmax(a, 0), 1))                                           \
    X(rsqrt_rn, frsqrt_rn, F, F, N, N, N, 1 / sqrt(a))                                           \
    SAME_NAME(X, int2double_rn, D, I, a)             SAME_NAME(X, uint2double_rn, D, U, a)       \
    SAME_NAME(X, int_as_float, F, I, to_F(a_bits))   SAME_NAME(X, uint_as_float, F, U, to_F(a_bits)) \
    SAME_NAME(X, float_as_int, I, F, a_bits)         SAME_NAME(X, float_as_uint, I, F, a_bits)   \
    SAME_NAME(X, longlong_as_double, D, L, to_D(a_bits))                                         \
    SAME_NAME(X, double_as_longlong, L, D, a_bits)                                               \
    SAME_NAME(X, double2loint, I, D, a_bits)         SAME_NAME(X, double2hiint, I, D, a_bits >> 32) \
    X(hiloint2double, hiloint2double, D, I, I, N, N, to_D(a_bits << 32 | b_bits))                \
    X(clz, clz, I, I, N, N, N, a ? __builtin_clz(a) : 32)                                        \
    X(clz, clzll, I, L, N, N, N, a ? __builtin_clzll(a) : 64)                                    \
    X(popc, popc, I, I, N, N, N, __builtin_popcount(a))                                          \
    X(popc, popcll, I, L, N, N, N, __builtin_popcountll(a))                                      \
    X(ffs, ffs, I, I, N, N, N, __builtin_ffs(a))                                                 \
    X(ffs, ffsll, I, L, N, N, N, __builtin_ffsll(a))                                             \
    X(brev, brev, I, I, N, N, N, reverse_bits(a_bits) >> 32)                                     \
    X(brev, brevll, L, L, N, N, N, reverse_bits(a_bits))                                         \
    X(byte_perm, byte_perm, I, I, I, I, N, pick_bytes(b_bits << 32 | a_bits, c_bits))            \
    X(mulhi, mulhi, I, I, I, N, N, (int64_t)a * b >> 32)                                         \
    X(mulhi, umulhi, U, U, U, N, N, (uint64_t)a * b >> 32)                                       \
    X(mulhi, mul64hi, L, L, L, N, N, (__int128)a * b >> 64)                                      \
    X(mulhi, umul64hi, W, W, W, N, N, (unsigned __int128)a * b >> 64)                            \
    X(mul24, mul24, I, I, I, N, N, signed_24(a_bits) * signed_24(b_bits))                        \
    X(mul24, umul24, U, U, U, N, N, (a & 0xffffff) * (b & 0xffffff))                             \
    X(sad, sad, I, I, I, U, N, llabs((int64_t)a - b) + c)                                        \
    X(sad, usad, U, U, U, U, N, llabs((int64_t)a - b) + c)                                       \
    X(hadd, hadd, I, I, I, N, N, ((int64_t)a + b) >> 1)                                          \
    X(hadd, uhadd, U, U, U, N, N, ((int64_t)a + b) >> 1)                                         \
    X(rhadd, rhadd, I, I, I, N, N, ((int64_t)a + b + 1) >> 1)                                    \
    X(rhadd, urhadd, U, U, U, N, N, ((int64_t)a + b + 1) >> 1)                                   \
    ROUNDED_FUNCTIONS(X, rn, FE_TONEAREST, rint)                                                 \
    ROUNDED_FUNCTIONS(X, rz, FE_TOWARDZERO, trunc)                                               \
    ROUNDED_FUNCTIONS(X, rd, FE_DOWNWARD, floor)                                                 \
    ROUNDED_FUNCTIONS(X, ru, FE_UPWARD, ceil)
// clang-format on
