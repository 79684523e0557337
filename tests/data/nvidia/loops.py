"""Loops that prefetch in every way that the NVIDIA back end knows, and some that must not."""

import triton
import triton.language as tl


@triton.jit
def product(a, b, c, M, N, K, a_row, a_col, b_row, b_col, WRAP: tl.constexpr,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    i = tl.program_id(0) * BM + tl.arange(0, BM)
    j = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    pa = a + (i % M if WRAP else i)[:, None] * a_row + k[None, :] * a_col
    pb = b + k[:, None] * b_row + (j % N if WRAP else j)[None, :] * b_col
    total = tl.zeros((BM, BN), dtype=tl.int32 if c.dtype.element_ty == tl.int32 else tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left = K - step * BK
        x = tl.load(pa, mask=(k[None, :] < left) & (WRAP or i[:, None] <= M - 1), other=0.0)
        y = tl.load(pb, mask=(k[:, None] < left) & (WRAP or j[None, :] < N), other=0.0)
        total = tl.dot(x, y.to(x.dtype), total, out_dtype=total.dtype)
        pa += BK * a_col
        pb += BK * b_row
    tl.store(c + i[:, None] * N + j[None, :], total, mask=(i[:, None] < M) & (j[None, :] < N))


@triton.jit
def gated_tiles(x, gate, up, y, counts, K, B: tl.constexpr):
    """Two sums over one operand, in a loop over tiles, under a branch, some of no iterations."""
    r = tl.arange(0, B)
    k = tl.arange(0, 32)
    for tile in range(tl.program_id(0), 5, tl.num_programs(0)):
        count = tl.load(counts + tile)
        first = tl.zeros((B, B), dtype=tl.float32)
        second = tl.zeros((B, B), dtype=tl.float32)
        if tile != 3:
            for start in range(0, count * 32, 32):
                left = tl.load(x + (tile * B + r[:, None]) * K + start + k[None, :])
                at = (start + k[:, None]) * B + r[None, :]
                first += tl.dot(left, tl.load(gate + at))
                second += tl.dot(left, tl.load(up + at))
        tl.store(y + (tile * B + r[:, None]) * B + r[None, :], first * tl.sigmoid(second))


@triton.jit
def paged_attention(q, k, v, o, table, lengths, BM: tl.constexpr, GATHER: tl.constexpr):
    """Chained dots over pages, found through a table a page or a row at a time."""
    head = tl.program_id(0)
    length = tl.load(lengths + head)
    d = tl.arange(0, 64)
    n = tl.arange(0, 32)
    at = (head * BM + tl.arange(0, BM)[:, None]) * 64 + d[None, :]
    query = tl.load(q + at)
    out = tl.zeros((BM, 64), dtype=tl.float32)
    peak = tl.full((BM,), -1e30, dtype=tl.float32)
    mass = tl.full((BM,), 1e-20, dtype=tl.float32)
    for start in range(0, length, 32):
        if GATHER:
            rows = tl.load(table + start + n) * 32 + n
        else:
            rows = tl.load(table + start) * 32 + n
        inside = start + n < length
        keys = tl.load(k + rows[None, :] * 64 + d[:, None], mask=inside[None, :], other=0.0)
        score = tl.where(inside[None, :], tl.dot(query, keys) * 0.125, -1e30)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp(score - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weight, 1)
        values = tl.load(v + rows[:, None] * 64 + d[None, :], mask=inside[:, None], other=0.0)
        out = out * decay[:, None] + tl.dot(weight.to(values.dtype), values)
        peak = new_peak
    tl.store(o + at, out / mass[:, None])


@triton.jit
def recurrence(k, v, states, T):
    """A sum that each iteration stores and also multiplies by."""
    r = tl.arange(0, 64)
    square = r[:, None] * 64 + r[None, :]
    state = tl.zeros((64, 64), dtype=tl.float32)
    for step in range(T):
        keys = tl.load(k + step * 4096 + square)
        fresh = tl.load(v + step * 4096 + square) - tl.dot(keys, state.to(keys.dtype)) * 0.01
        state += tl.dot(tl.trans(keys), fresh.to(keys.dtype))
        tl.store(states + step * 4096 + square, state)


@triton.jit
def through_memory(x, w, T):
    """Each iteration reads, transposed, what the last one wrote."""
    r = tl.arange(0, 64)
    weights = tl.load(w + r[:, None] * 64 + r[None, :])
    for _ in range(T):
        tile = tl.load(x + r[None, :] * 64 + r[:, None])
        tl.store(x + r[:, None] * 64 + r[None, :], tl.dot(tile, weights) & 63)


@triton.jit
def staged_sum(x, y, n):
    total = tl.zeros((512,), dtype=tl.float32)
    for start in tl.range(0, n, 512, num_stages=3):
        at = start + tl.arange(0, 512)
        total += tl.load(x + at, mask=at < n, other=0.0)
    tl.store(y + tl.arange(0, 512), total)


@triton.jit
def two_passes(x, w, y, T):
    """Two loops in a row that share their buffers, each reading one stage with two dots."""
    r = tl.arange(0, 128)
    k = tl.arange(0, 32)
    square = k[:, None] * 32 + k[None, :]
    total = tl.zeros((128,), dtype=tl.float32)
    for sign in tl.static_range(-1, 2, 2):
        for step in range(T):
            left = tl.load(x + step * 4096 + r[:, None] * 32 + k[None, :])
            first = tl.dot(left, tl.load(w + step * 2048 + square))
            second = tl.dot(left, tl.load(w + step * 2048 + 1024 + square))
            total += tl.max(first + sign * second, 1)
    tl.store(y + tl.program_id(0) * 128 + r, total)
