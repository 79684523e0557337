"""Kernels whose launches differ in what Triton passes to them."""

import triton
import triton.language as tl

STEP = tl.constexpr(1)
DOUBLED = tl.constexpr(2 * STEP.value)


@triton.jit
def arguments(pair, y, absent, one, wide, flag, scale, n, shift=7, half=0.5, B: tl.constexpr = 64):
    at = tl.program_id(0) * B + tl.arange(0, B) * one
    x = tl.load(pair[0] + at, mask=at < n) * scale + pair[1] + shift * half + DOUBLED
    if absent is not None:
        x += tl.load(absent)
    x += (wide >> 33).to(tl.float32)
    tl.store(y + at, tl.where(flag, x, -x), mask=at < n)


@triton.jit
def described(source, target, factor, BM: tl.constexpr, BN: tl.constexpr):
    place = [tl.program_id(0) * BM, tl.program_id(1) * BN]
    target.store(place, source.load(place) * factor)


@triton.jit
def accumulated(source, target, BM: tl.constexpr, BN: tl.constexpr):
    place = [tl.program_id(0) * BM, tl.program_id(1) * BN]
    target.atomic_add(place, source.load(place))


@triton.jit
def described_within(x, y, M, N, BM: tl.constexpr, BN: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [M, N], [N, 1], [BM, BN])
    target = tl.make_tensor_descriptor(y, [M, N], [N, 1], [BM, BN])
    place = [tl.program_id(0) * BM, tl.program_id(1) * BN]
    target.store(place, source.load(place) + 1)


@triton.jit
def specialised(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros([BM, BN], tl.float32)
    for k in tl.range(0, K, BK, warp_specialize=True):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    rows, columns = row + tl.arange(0, BM), column + tl.arange(0, BN)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(tl.float16))


@triton.jit
def doubled(x, y, B: tl.constexpr):
    tl.static_assert(B <= 1024, "too wide")
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + at, tl.load(x + at) * (3 if B == 128 else 2))
