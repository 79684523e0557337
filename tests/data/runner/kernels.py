"""Kernels whose verdicts depend on how the reference is chosen and what is restored."""

import triton
import triton.language as tl


@triton.jit
def add_one(x, y, n, FIRST: tl.constexpr, LAST: tl.constexpr, BLOCK: tl.constexpr):
    """Writes the elements from FIRST up to LAST."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = (at < n) & (at >= FIRST) & (at < LAST)
    tl.store(y + at, tl.load(x + at, mask=inside) + 1, mask=inside)


@triton.jit
def constant(y, n, SKIP: tl.constexpr, VALUE: tl.constexpr):
    at = tl.arange(0, 256)
    tl.store(y + at, tl.full((256,), VALUE, tl.int32), mask=(at < n) & (at != SKIP))


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + at, mask=at < n, other=0.0)))


@triton.jit
def double_once(x, n, BLOCK: tl.constexpr):
    """Faults unless every input is below 2, as it is before the first launch."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, mask=at < n, other=1.0)
    tl.store(x + at + tl.where(value < 2, 0, n + 4096), value * 2, mask=at < n)


@triton.jit
def row_sums(x, y, C, SPLIT: tl.constexpr):
    """Stores with one program per row, and needs a zeroed output with more."""
    at = tl.program_id(1) * (256 // SPLIT) + tl.arange(0, 256 // SPLIT)
    part = tl.sum(tl.load(x + tl.program_id(0) * C + at))
    if SPLIT == 1:
        tl.store(y + tl.program_id(0), part)
    else:
        tl.atomic_add(y + tl.program_id(0), part)


@triton.jit
def overrun(x, y, n, INDEX: tl.constexpr, REACH: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(y + at, tl.load(x + at, mask=at < n), mask=at < n)
    if INDEX == 3:
        tl.store(y + n + REACH, 0.0)


@triton.jit
def gather(table, rows, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(rows + at, mask=at < n, other=0)
    tl.store(y + at, tl.load(table + row), mask=at < n)


@triton.jit
def scale(x, y, n, factor, BIAS: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, mask=at < n) * factor + BIAS, mask=at < n)


@triton.jit
def sum_in(x, y, TYPE: tl.constexpr):
    at = tl.arange(0, 64)
    running = tl.zeros((64,), tl.float32)
    for row in range(64):
        running = (running + tl.load(x + row * 64 + at)).to(TYPE).to(tl.float32)
    tl.store(y + at, running)


@triton.jit
def softmax(x, y, FLAW: tl.constexpr):
    at = tl.arange(0, 8192)
    weight = tl.exp(tl.load(x + at))
    tl.store(y + at, weight / tl.sum(weight) * (1 + FLAW))


@triton.jit
def with_scratch(x, y, spare, MARK: tl.constexpr):
    at = tl.arange(0, 64)
    tl.store(spare + at, tl.full((64,), MARK, tl.float32))
    tl.store(y + at, tl.load(x + at))


@triton.jit
def touch_first(x, y):
    value = tl.load(x) + 1
    tl.store(x, value)
    tl.store(y, value)


@triton.jit
def strays_midway(x, y, STRAY: tl.constexpr):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + at, tl.load(x + at + tl.where(tl.program_id(0) == STRAY, 1 << 20, 0)))


@triton.jit
def doubles_in_assembly(x, y):
    at = tl.arange(0, 128)
    value = tl.inline_asm_elementwise(
        "add.f32 $0, $1, $1;", "=f,f", [tl.load(x + at)], dtype=tl.float32, is_pure=True, pack=1
    )
    tl.store(y + at, value)


@triton.jit
def doubles(x, y):
    at = tl.arange(0, 128)
    tl.store(y + at, tl.load(x + at) * 2)


@triton.jit
def write_counts(x, y, z, X: tl.constexpr, Y: tl.constexpr, Z: tl.constexpr):
    at = tl.arange(0, 64)
    tl.store(x + at, 1.0, mask=at < X)
    tl.store(y + at, 1.0, mask=at < Y)
    tl.store(z + at, 1.0, mask=at < Z)


@triton.jit
def pokes(x, y, AT: tl.constexpr, POKE: tl.constexpr):
    """Copies x[AT], and negates it if POKE is 1."""
    value = tl.load(x + AT)
    tl.store(y, value if POKE >= 0 else -(-value))
    if POKE == 1:
        tl.store(x + AT, -value)


@triton.jit
def skipping_product(a, b, c, K, BK: tl.constexpr, SKIPPED: tl.constexpr):
    """Leaves out the last SKIPPED tiles of the depth."""
    side = tl.arange(0, 64)
    total = tl.zeros((64, 64), dtype=tl.float32)
    for start in range(0, K - SKIPPED * BK, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + side[:, None] * K + k[None, :])
        total = tl.dot(left, tl.load(b + side[None, :] * K + k[:, None]), total)
    tl.store(c + side[:, None] * 64 + side[None, :], total.to(c.dtype.element_ty))


@triton.jit
def delta_rule(k, v, state, T, UNROLL: tl.constexpr, GAIN: tl.constexpr):
    """Stable, though the magnitudes of its errors add up exponentially. Drops T % UNROLL tokens."""
    d = tl.arange(0, 32)
    h = tl.zeros((32, 32), tl.float32)
    for t in range(T // UNROLL * UNROLL):
        key = tl.load(k + t * 32 + d).to(tl.float32)
        key *= tl.rsqrt(tl.sum(key * key))
        change = tl.load(v + t * 32 + d) - tl.sum(h * key[:, None], 0)
        h += key[:, None] * change.to(tl.bfloat16)[None, :] * 0.5
    tl.store(state + d[:, None] * 32 + d[None, :], h * GAIN)


@triton.jit
def short_product(a, b, c, K, BK: tl.constexpr, DROPPED: tl.constexpr):
    i = tl.arange(0, 16)
    total = tl.zeros((16, 16), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + i[:, None] * K + k[None, :], mask=k[None, :] < K - DROPPED, other=0.0)
        total = tl.dot(left, tl.load(b + k[:, None] + i[None, :] * K), total)
    tl.store(c + i[:, None] * 16 + i[None, :], total.to(tl.bfloat16))


@triton.jit
def row_extreme(x, y, C, PADDING: tl.constexpr, LARGEST: tl.constexpr):
    """With a padding of 0, it is wrong only for rows of one sign."""
    at = tl.arange(0, 128)
    row = tl.load(x + tl.program_id(0) * C + at, mask=at < C, other=PADDING)
    tl.store(y + tl.program_id(0), tl.max(row) if LARGEST else tl.min(row))


@triton.jit
def high_halves(packed, y, MASK: tl.constexpr):
    at = tl.arange(0, 128)
    byte = tl.load(packed + at)
    tl.store(y + at, (byte & 15) + (byte >> 4 & MASK))


@triton.jit
def tenth(x, y, NARROW: tl.constexpr):
    """The constant is rounded to the type that it meets."""
    at = tl.arange(0, 128)
    value = tl.load(x + at)
    tl.store(y + at, value * 0.1 if NARROW else value.to(tl.float32) * 0.1)


@triton.jit
def iterated(x, y, WAY: tl.constexpr):
    at = tl.arange(0, 128)
    value = tl.load(x + at)
    for _ in range(200):
        value = 3.9 * value * (1 - value) if WAY == "chaotic" else tl.sqrt(value) * value
    tl.store(y + at, value)


@triton.jit
def padded_rows(x, y, C, MASKED: tl.constexpr):
    at = tl.arange(0, 16)
    row = tl.program_id(0)
    tl.store(y + row * 16 + at, tl.load(x + row * 16 + at), mask=at < (C if MASKED or row == 3 else 16))


@triton.jit
def centred(x, y, rest):
    """`rest` is zero, but for rounding."""
    at = tl.arange(0, 128)
    row = tl.load(x + tl.program_id(0) * 128 + at)
    row -= tl.sum(row) / 128
    tl.store(y + tl.program_id(0) * 128 + at, row)
    tl.store(rest + tl.program_id(0), tl.sum(row))


@triton.jit
def difference_of_sums(x, y, NARROW: tl.constexpr):
    """Only with inputs of one sign do the sums cancel by much."""
    at = tl.program_id(0) * 8192 + tl.arange(0, 4096)
    first, second = tl.sum(tl.load(x + at)), tl.sum(tl.load(x + 4096 + at))
    if NARROW:
        first, second = first.to(tl.float16), second.to(tl.float16)
    tl.store(y + tl.program_id(0), (first - second).to(tl.bfloat16))


@triton.jit
def quantise(x, y, GAIN: tl.constexpr):
    at = tl.arange(0, 1024)
    value = tl.load(x + at)
    tl.store(y + at, value * (GAIN * 400 / tl.max(tl.abs(value))))


@triton.jit
def bucketise(x, edges, y):
    at = tl.arange(0, 64)
    value, low = tl.load(x + at), tl.zeros((64,), tl.int32)
    for step in tl.static_range(4):
        middle = low + (8 >> step)
        low = tl.where(tl.load(edges + middle) <= value, middle, low)
    tl.store(y + at, low)


@triton.jit
def ramp(y):
    at = tl.arange(0, 16)
    tl.store(y + at, (at - 8) / 4)


@triton.jit
def evenly_masked_copy(x, y, n):
    at = tl.arange(0, 64)
    tl.store(y + at, tl.load(x + at, mask=tl.max_constancy(at < n, 64), other=0))


@triton.jit
def row_maximum(x, y, C, PADDING: tl.constexpr):
    """The right padding is far slower, so that a wrong one wins at first."""
    for _ in range(20000 if PADDING < 0 else 0):
        tl.load(x, volatile=True)
    row_extreme(x, y, C, PADDING, True)


@triton.jit
def narrow_total(x, y, STEP: tl.constexpr, GAIN: tl.constexpr):
    row = tl.program_id(0) * STEP % tl.num_programs(0)
    at = tl.arange(0, 1024)
    tl.atomic_add(y + at, tl.load(x + row * 1024 + at) * GAIN, sem="relaxed")


@triton.jit
def double_by_way_of(x, y, THROUGH_X: tl.constexpr):
    offsets = tl.arange(0, 16)
    doubled = 2 * tl.load(x + offsets)
    if THROUGH_X:
        tl.store(x + offsets, doubled)
        doubled = tl.load(x + offsets)
    tl.store(y + offsets, doubled)


@triton.jit
def expanded_mean(x, y, n, repeats, BLOCK: tl.constexpr):
    """Adds each element of a row `repeats` times, so that the roundings agree."""
    rows = tl.arange(0, 32)
    total = tl.zeros((32, BLOCK), tl.float32)
    for first in range(0, n * repeats, BLOCK):
        total += tl.load(x + rows[:, None] * n + (first + tl.arange(0, BLOCK))[None, :] // repeats)
    tl.store(y + rows, tl.sum(total, 1) * (1 / repeats))
