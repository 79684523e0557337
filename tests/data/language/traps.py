"""Where Triton differs from C, Python or PyTorch. See compute_expected.py for the docstrings."""

import triton
import triton.language as tl
from recorded import N, read, write


@triton.jit
def int_division_follows_its_operands(f, g, i, j, out):
    """-4 * 1000 + 1 * 100 + truncating_divide(i + 6, 7) + fmod(-7, j)"""
    write(out, -7 // 2 * 1000 + -7 % 2 * 100 + tl.cdiv(read(i), 7) + -7 % read(j))


@triton.jit
def exact_float_remainder_keeps_the_sign(f, g, i, j, out):
    """fmod(rint(f * 8), 3) + 100"""
    write(out, tl.floor(read(f) * 8 + 0.5) % 3.0 + 100)


@triton.jit
def near_true_division_widens(f, g, i, j, out):
    """i / j + f.astype("f2").astype("f4") / 3"""
    half = read(f).to(tl.float16)
    tl.static_assert((half / half).dtype == tl.float32 and (half % 2).dtype == tl.float32)
    tl.static_assert((read(i).to(tl.int64) / 2).dtype == tl.float32)
    write(out, read(i) / read(j) + half / 3)


@triton.jit
def int_numbers_are_weak(f, g, i, j, out):
    """(i.astype("i1") + int8(100)).astype("i4") + where(j > 0, i.astype("u1"), 7)"""
    small = read(i).to(tl.int8)
    tl.static_assert((small * 0.5).dtype == tl.float32 and ((small > 0) + 1).dtype == tl.int32)
    chosen = tl.where(read(j) > 0, read(i).to(tl.uint8), 7)
    tl.static_assert(chosen.dtype == tl.uint8)
    write(out, (small + 100).to(tl.int32) + chosen)


@triton.jit
def int_numbers_are_strong_in_comparisons(f, g, i, j, out):
    """(i.astype("i1") < 200) + 2 * (float32(float16(0.1)) < float32(0.1))"""
    tenth = tl.full((N,), 0.1, tl.float16)
    tl.static_assert(tl.maximum(tenth, 0.0).dtype == tl.float32)
    tl.static_assert(tl.maximum(tenth, 0).dtype == tl.float16)
    tl.static_assert(tl.clamp(tenth.to(tl.bfloat16), 0, 1).dtype == tl.float32)
    write(out, (read(i).to(tl.int8) < 200) + 2 * (tenth < 0.1))


@triton.jit
def halve(value):
    return value // 2


@triton.jit
def minus_seven():
    return -7


@triton.jit
def int_assignment_ends_constness(f, g, i, j, out):
    """-4 * 1000 + -3 * 100 + -3 * 10 + -3 + i"""
    held, other = -7, 0.5
    kind = tl.float16
    tl.static_assert((tl.zeros((2,), kind) * other).dtype == tl.float32)
    write(out, halve(-7) * 1000 + halve(held) * 100 + minus_seven() // 2 * 10 + held // 2 + read(i))


@triton.jit
def promotes(left, right, result):
    tl.static_assert((tl.zeros((2,), left) + tl.zeros((2,), right)).dtype == result)
    tl.static_assert((tl.zeros((2,), right) * tl.zeros((2,), left)).dtype == result)


@triton.jit
def int_tensor_promotion(f, g, i, j, out):
    """((i > 0) ^ (j > 0)) + 2 * (i.astype("u4") < 5)"""
    promotes(tl.float16, tl.bfloat16, tl.float16)
    promotes(tl.float16, tl.int64, tl.float16)
    promotes(tl.bfloat16, tl.int8, tl.float32)
    promotes(tl.float64, tl.float32, tl.float64)
    promotes(tl.float8e4nv, tl.float8e5, tl.float16)
    promotes(tl.int8, tl.int16, tl.int16)
    promotes(tl.int32, tl.uint32, tl.uint32)
    promotes(tl.int64, tl.uint32, tl.int64)
    promotes(tl.int1, tl.int8, tl.int8)
    write(out, ((read(i) > 0) + (read(j) > 0)) + 2 * (read(i).to(tl.uint32) < 5))


@triton.jit
def int_literal_widths(f, g, i, j, out):
    """(i.astype("u4") + uint32(2**31)) >> 28"""
    a, b, c, d, e = 2**31 - 1, 2**31, 2**32, 2**63, -(2**31) - 1
    tl.static_assert(a.dtype == tl.int32 and b.dtype == tl.uint32 and c.dtype == tl.int64)
    tl.static_assert(d.dtype == tl.uint64 and e.dtype == tl.int64)
    tiny, huge, endless = 1e-40, 1e39, float("inf")
    tl.static_assert(tiny.dtype == tl.float64 and huge.dtype == tl.float64)
    tl.static_assert(endless.dtype == tl.float32)
    write(out, (read(i) + b) >> (2**70 // 2**68 * 7))


@triton.jit
def int_offsets_wrap_and_extend(f, g, i, j, out):
    """j[at] + j[at] * 2 + j[255 - at] * 4"""
    at = tl.arange(0, N)
    wrapped = tl.load(j + ((tl.program_id(0) + 65536) * 65536 + at))
    zero_extended = tl.load(j + at.to(tl.uint8))
    sign_extended = tl.load(j + 128 + (127 - at).to(tl.int8))
    write(out, wrapped + zero_extended * 2 + sign_extended * 4)


@triton.jit
def optional(value, extra=None):
    if extra is not None:
        value += tl.load(extra).no_such_attribute
    return value if extra is None else undefined_name  # noqa: F821


@triton.jit
def int_dead_code_is_never_compiled(f, g, i, j, out):
    """i + ((i > 0) & (j > 0))"""
    assert tl.load(i) == 123456, "assertions do nothing outside debug mode"
    if N < 0 and undefined_name:  # noqa: F821
        raise ValueError("unreachable")
    write(out, optional(read(i)) + (read(i) > 0 and N > 0 and read(j) > 0))


@triton.jit
def int_loop_indices(f, g, i, j, out):
    """i + (-4 + -3 + -3) * 1000 + (-3 + -3 + -2) * 10 + 10 + 7 + 4 + 1"""
    total = read(i)
    for k in tl.static_range(-7, -4):
        total += k // 2 * 1000
    for m in range(-7, -4):
        total += m // 2 * 10
    for wide in range(tl.full((), 10, tl.int64), 0, -3):
        tl.static_assert(wide.dtype == tl.int64)
        total += wide.to(tl.int32)
    step = -1
    for never in range(5, 0, step):
        total += never
    write(out, total)


@triton.jit
def exact_masked_loads(f, g, i, j, out):
    """where(at % 2 == 0, f, 0) + where(at < 9, i, 2)"""
    at = tl.arange(0, N)
    write(out, tl.load(f + at, mask=at % 2 == 0) + tl.load(i + at, mask=at < 9, other=2.75))


@triton.jit
def int_stores_convert_and_broadcast(f, g, i, j, out):
    """where((at // 16 < 5), trunc(f[at % 16] * 10), 0)"""
    side = tl.arange(0, 16)
    rows = tl.load(f + side[None, :], mask=side[:, None] < 5)
    tl.store(out + side[:, None] * 16 + side, rows * 10)


@triton.jit
def exact_casts_round(f, g, i, j, out):
    """
    chopped = (f.view("u4") & 0xFFFF0000).view("f4")
    choose(at % 4, [chopped, bf16(f), (f * 30000).astype("f2"), fp8(f * 30000, 2)])
    """
    x = read(f)
    kind = tl.arange(0, N) % 4
    value = tl.where(kind == 0, x.to(tl.bfloat16, fp_downcast_rounding="rtz"), x.to(tl.bfloat16))
    value = tl.where(kind == 2, (x * 30000).to(tl.float16).to(tl.float32), value)
    write(out, tl.where(kind == 3, (x * 30000).to(tl.float8e5).to(tl.float32), value))


@triton.jit
def int_casts_between_kinds(f, g, i, j, out):
    """trunc(f.astype("f2")).astype("i4") + 10 + i.astype("i1") * int32(100) + i.astype("u1") * int32(100000)"""
    not_a_number = tl.full((N,), float("nan"), tl.float32)
    total = read(f).to(tl.float16).to(tl.int32) + not_a_number.to(tl.int1) * 10
    total += read(i).to(tl.int8).to(tl.uint32).to(tl.int32) * 100
    write(out, total + read(i).to(tl.uint8).to(tl.int32) * 100000)


@triton.jit
def exact_dot_result_types(f, g, i, j, out):
    """(j % 4).reshape(16, 16) @ (i % 4).reshape(16, 16) * 4"""
    a, b = tl.reshape(read(j) & 3, (16, 16)), tl.reshape(read(i) & 3, (16, 16))
    half = tl.dot(a.to(tl.float16), b.to(tl.float16), out_dtype=tl.float16)
    brain = tl.dot(a.to(tl.bfloat16), b.to(tl.bfloat16), out_dtype=tl.float16)
    double = tl.dot(a.to(tl.float64), b.to(tl.float64))
    tl.static_assert(half.dtype == tl.float16 and brain.dtype == tl.float32)
    tl.static_assert(double.dtype == tl.float64)
    write(out, half + brain + double + tl.dot(a.to(tl.float32), b.to(tl.float32)))


@triton.jit
def int_nan_and_zero(f, g, i, j, out):
    """where(at % 2, 6, 1) + 8 * int(1000 * f[::2].max())"""
    holes = tl.where(tl.arange(0, N) % 2 == 1, float("nan"), read(f))
    zero = tl.abs(read(f)) * 0
    signs = (-zero).to(tl.int32, bitcast=True) | tl.full((N,), -0.0, tl.float32).to(tl.int32, bitcast=True)
    tests = (holes == holes) + 2 * (holes != holes) + 4 * (tl.clamp(holes, -50.0, 50.0) == -50)
    write(out, tests + signs + 8 * (1000 * tl.max(holes)).to(tl.int32))


@triton.jit
def int_reduction_types(f, g, i, j, out):
    """i.astype("i1").sum() + (i > 0).sum() + cumsum(j.reshape(16, 16), 0)"""
    half, small = read(f).to(tl.float16), read(i).to(tl.int8)
    brain = half.to(tl.bfloat16)
    tl.static_assert(tl.sum(half).dtype == tl.float16 and tl.sum(brain).dtype == tl.bfloat16)
    tl.static_assert(tl.sum(small > 0).dtype == tl.uint32 and tl.max(small).dtype == tl.int32)
    tl.static_assert(tl.max(half).dtype == tl.float32 and tl.topk(half, 2).dtype == tl.float32)
    tl.static_assert(tl.max(half, 0, return_indices=True)[0].dtype == tl.float16)
    tl.static_assert(tl.cumsum(brain).dtype == tl.float32 and tl.cumsum(half).dtype == tl.float16)
    total = tl.sum(tl.reshape(small, (16, 16))) + tl.sum(read(i) > 0)
    write(out, total + tl.cumsum(tl.reshape(read(j), (16, 16))))


@triton.jit
def int_shift_follows_the_tensor(f, g, i, j, out):
    """(i >> 3) + (i.astype("u4") >> 29).astype("i4") + (i >> 4) + (64 >> (j & 3))"""
    four = tl.full((N,), 4, tl.uint32)
    total = (read(i) >> 3) + (read(i).to(tl.uint32) >> 29) + (read(i) >> four)
    write(out, total + (64 >> (read(j) & 3)))


@triton.jit
def exact_float_atomics(f, g, i, j, out):
    """minimum(maximum(f, g), -f) + f"""
    at = tl.arange(0, N)
    write(out, read(f))
    tl.debug_barrier()
    old = tl.atomic_max(out + at, read(g))
    tl.atomic_min(out + at, -read(f))
    tl.atomic_add(out + at, old)


@triton.jit
def int_philox_uses_wide_seeds_and_offsets(f, g, i, j, out):
    """each(lambda n: (w := philox(2**40 + 5, n * 2**30))[0] ^ w[1] ^ w[2] >> 1 ^ w[3] >> 2, at)"""
    a, b, c, d = tl.randint4x(2**40 + 5, tl.arange(0, N).to(tl.int64) << 30)
    write(out, a ^ b ^ c >> 1 ^ d >> 2)


@triton.jit
def exact_uniform_draws(f, g, i, j, out):
    """uniform(each(lambda n: philox(int(i[0]) % 2**64, n)[0], at))"""
    write(out, tl.rand(tl.load(i), tl.arange(0, N)))
