"""What the releases after Triton 3.6 changed or added. See compute_expected.py for the docstrings."""

import triton
import triton.language as tl
from recorded import N, read, write


@triton.jit
def minus_seven():
    return -7


@triton.jit
def int_constants_stay_constants(f, g, i, j, out):
    """at * 0 - 404"""
    declared: tl.constexpr
    declared = -7
    write(out, tl.zeros((tl.cdiv(N, 1),), tl.int32) + minus_seven() // 2 * 100 + declared // 2)


@triton.jit
def int_zeros_keep_their_sign(f, g, i, j, out):
    """at * 0 + 2"""
    negated = -tl.zeros((N,), tl.float32)
    literal = tl.full((N,), -0.0, tl.float32)
    write(out, (negated.to(tl.uint32, bitcast=True) >> 31) + (literal.to(tl.uint32, bitcast=True) >> 31))


@triton.jit
def int_numbers_are_weak_everywhere(f, g, i, j, out):
    """at == 1"""
    half = (tl.arange(0, N) / 10).to(tl.float16)
    brain = half.to(tl.bfloat16)
    tl.static_assert(tl.maximum(half, 0.0).dtype == tl.float16)
    tl.static_assert(tl.clamp(brain, 0.0, 1.0).dtype == tl.bfloat16)
    tl.static_assert(tl.fma(half, 2.0, 1.0).dtype == tl.float16)
    tl.static_assert(tl.fdiv(half, half).dtype == tl.float32)
    tl.static_assert((half.to(tl.float8e5) / 2).dtype == tl.float32)
    tl.static_assert(tl.cumsum(brain).dtype == tl.bfloat16)
    tl.static_assert(tl.cumprod(half.to(tl.int8)).dtype == tl.int32)
    write(out, half == 0.1)


@triton.jit
def near_softmax_of_rows(f, g, i, j, out):
    """exp(f.reshape(16, 16)) / exp(f.reshape(16, 16)).sum(1, keepdims=True)"""
    write(out, tl.softmax(read(f).reshape(16, 16), 1).ravel())


@triton.jit
def int_bools_are_stored_by_truth(f, g, i, j, out):
    """at != 0"""
    flags = out.to(tl.pointer_type(tl.int1)) + tl.arange(0, N)
    tl.store(flags, tl.arange(0, N) * 256)
    tl.debug_barrier()
    values = tl.load(flags)
    tl.debug_barrier()
    write(out, values)


@triton.jit
def int_tiles_are_concatenated(f, g, i, j, out):
    """concatenate([i[:128].reshape(8, 16), j[:128].reshape(8, 16)], 1)"""
    left, right = [tl.load(p + tl.arange(0, 128)).reshape(8, 16) for p in (i, j, None) if p is not None]
    write(out, tl.squeeze(tl.unsqueeze(tl.cat(left, right, dim=-1), 1), -2).ravel())


@triton.jit
def int_syntax(f, g, i, j, out):
    """((2 < at) & (at < 9)) + at * 2 + sort(i)[0]"""
    total = (at := tl.arange(0, N)) * 2
    write(out, (2 < at < 9) + tl.expect_zero(total, at == 0) + tl.topk(read(i), 1, descending=False))


@triton.jit
def exact_short_dots(f, g, i, j, out):
    """(at[:128] % 7).reshape(16, 8) @ (at[:128] % 5).reshape(8, 16) + 4"""
    at = tl.arange(0, 128)
    single = tl.dot((at % 7).to(tl.float32).reshape(16, 8), (at % 5).to(tl.float32).reshape(8, 16))
    ones = tl.full((16, 4), 1, tl.float64)
    write(out, (single + tl.dot(ones, ones.T)).ravel())


@triton.jit
def int_atomic_loads_and_stores(f, g, i, j, out):
    """i + 1"""
    places = out + tl.arange(0, N)
    tl.atomic_store(places, read(i))
    tl.debug_barrier()
    tl.atomic_store(places, tl.atomic_load(places) + tl.atomic_poll(places, read(i)))


@triton.jit
def int_atomics_of_every_width(f, g, i, j, out):
    """(i & 0xFFFF) << 16 | (j & 255) << 8 | at % 2"""
    at = tl.arange(0, N)
    flags, bytes = out.to(tl.pointer_type(tl.int1)), out.to(tl.pointer_type(tl.int8))
    halves = out.to(tl.pointer_type(tl.int16))
    tl.atomic_store(bytes + 4 * at + 1, read(j))
    tl.atomic_store(flags + 4 * at, 512, at % 2 == 1)
    tl.atomic_store(halves + 2 * at + 1, read(i) - 1, sem="relaxed")
    tl.debug_barrier()
    step = tl.atomic_load(flags + 4 * at) == (at % 2 == 1)
    tl.atomic_store(halves + 2 * at + 1, tl.atomic_load(halves + 2 * at + 1, at >= 0) + step)


@triton.jit
def exact_remainder_of_a_sum_that_wraps(f, g, i, j, out):
    """f[128 + fmod(at + int32(2**31 - 64), 16)]"""
    write(out, tl.load(f + 128 + (tl.arange(0, N) + (2**31 - 64)) % 16))


@triton.jit
def near_libdevice_takes_keywords(f, g, i, j, out):
    """arctan2(f, g)"""
    write(out, tl.extra.libdevice.atan2(arg1=read(g), arg0=read(f)))


@triton.jit
def exact_block_pointer_converts(f, g, i, j, out):
    """i"""
    block = tl.make_block_ptr(out, (N,), (1,), (tl.program_id(0).to(tl.int64),), (N,), (0,))
    tl.static_assert(block.dtype.element_ty == tl.float32)
    tl.store(tl.advance(block, (0,)), read(i), boundary_check=(0,))


@triton.aggregate
class Line:
    slope: tl.tensor
    offset: tl.constexpr = 5


@triton.aggregate
class Reflected(Line):
    @triton.jit
    def __rmul__(self, x):
        return x * self.slope + self.offset


@triton.jit
def int_aggregates_inherit_and_are_replaced(f, g, i, j, out):
    """i * 3 + 5"""
    write(out, read(i) * tl.aggregate_replace(Reflected(read(j)), slope=tl.to_tensor(3)))
