"""Loops that need each part of the protocol between the producer and the consumers."""

import triton
import triton.language as tl


@triton.jit
def scaled(a, b, row_scales, col_scales, c, M, K, group, BM: tl.constexpr, BN: tl.constexpr):
    """Every slice of the depth has scales of its own: strided by row, and repeated along columns."""
    rows, cols = (tl.program_id(0) * BM + tl.arange(0, BM)) % M, tl.arange(0, BN)
    depth = tl.arange(0, 32)
    total = tl.zeros((BM, BN), tl.float32)
    for s in range(K // 32):
        left = tl.load(a + rows[:, None] * K + (s * 32 + depth)[None, :])
        right = tl.load(b + cols[None, :] * K + (s * 32 + depth)[:, None])
        by_row = tl.load(row_scales + rows * (K // 32) + s)
        by_col = tl.load(col_scales + cols // group * (K // 32) + s)
        total += tl.dot(left, right) * by_row[:, None] * by_col[None, :] * tl.load(col_scales + s)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    tl.store(c + rows[:, None] * BN + cols[None, :], total, (rows < M)[:, None])


@triton.jit
def halo(x, w, y, M, PLAINLY: tl.constexpr, BM: tl.constexpr, D: tl.constexpr):
    """A convolution along the rows, whose windows start before the tensor, PLAINLY or not."""
    rows = tl.make_tensor_descriptor(x, [M, D], [D, 1], [BM, D])
    taps = tl.make_tensor_descriptor(w, [3 * D, D], [D, 1], [D, D])
    first = tl.program_id(0) * BM
    total = tl.zeros((BM, D), tl.float32)
    for tap in range(3):
        start = first + tap - 2 if PLAINLY else first + tl.where(tap == 0, -2, tap - 2)
        total += tl.dot(rows.load([start, 0]), taps.load([tap * D, 0]))
    tl.make_tensor_descriptor(y, [M, D], [D, 1], [BM, D]).store([first, 0], total.to(tl.float16))


@triton.jit
def paged(q, k, v, o, table, length, PAGE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Attention over keys in pages, which may be smaller than a tile or larger."""
    d = tl.arange(0, 32)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    at = rows[:, None] * 32 + d[None, :]
    query = tl.load(q + at)
    out, mass = tl.zeros((BM, 32), tl.float32), tl.zeros((BM,), tl.float32)
    for start in range(0, length, BN):
        keys = start + tl.arange(0, BN)
        slots = tl.load(table + keys // PAGE).to(tl.int64) * PAGE + keys % PAGE
        key = tl.load(k + slots[None, :] * 32 + d[:, None], (keys < length)[None, :], 0.0)
        value = tl.load(v + slots[:, None] * 32 + d[None, :], (keys < length)[:, None], 0.0)
        score = tl.dot(query, key) * 0.1 + tl.where(keys[None, :] <= rows[:, None] + 70, 0, -9.0)
        weight = tl.where((keys < length)[None, :], tl.exp2(score), 0.0)
        mass += tl.sum(weight, 1)
        out = tl.dot(weight.to(tl.float16), value, out)
    tl.store(o + at, out / mass[:, None])


@triton.jit
def nested(a, b, c, steps, inner, B: tl.constexpr):
    """Both the outer loop and the inner one have a dot, on tiles of one size."""
    at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for i in range(steps):
        left = tl.load(a + i * B * B + at)
        for j in range(inner):
            total += tl.dot(tl.load(b + j * B * B + at), tl.load(a + j * B * B + at))
        total += tl.dot(left, tl.load(b + i * B * B + at))
    tl.store(c + at, total)


@triton.jit
def after_flag(a, also_a, b, c, flag, rounds, steps, WAIT: tl.constexpr, B: tl.constexpr):
    """Reads its operands only once a flag is set, in each round. WAIT spells the wait.

    It writes `a` under another name, in place of the other program that would."""
    at = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for done in range(rounds):
        tl.store(also_a + at, tl.load(b + at) + done)
        seen = 0
        while seen == 0:
            if WAIT == "atomic_under_if":
                if steps > 0:
                    seen = tl.atomic_add(flag, 0)
            elif WAIT == "volatile":
                seen = tl.load(flag, volatile=True)
            else:
                seen = tl.load(flag)
        for i in range(steps):
            total += tl.dot(tl.load(a + i * B * B + at), tl.load(b + i * B * B + at))
    tl.store(c + at, total)


@triton.jit
def backward(q, k, v, g, dq, dk, shifts, steps, BN: tl.constexpr, D: tl.constexpr):
    """As attention's backward pass: two independent dots, an atomic, and a dot that can wait."""
    d = tl.arange(0, D)[None, :]
    held = tl.arange(0, BN)[:, None] * D + d
    key, value = tl.load(k + held), tl.load(v + held)
    total = tl.zeros((BN, D), tl.float32)
    for i in range(steps):
        rows = i * 64 + tl.arange(0, 64)
        at = rows[:, None] * D + d
        shift = tl.load(shifts + rows, rows < steps * 48, 3.0)
        weight = tl.exp2(tl.dot(key, tl.load(q + at).T) * 0.1 - shift[None, :])
        change = (weight * tl.dot(value, tl.load(g + at).T)).to(tl.float16)
        tl.atomic_add(dq + at, tl.dot(change.T, key), sem="relaxed")
        total = tl.dot(change, tl.load(q + at), total)
    tl.store(dk + held, total)


@triton.jit
def triangle(a, b, c, AXIS: tl.constexpr, RISING: tl.constexpr, B: tl.constexpr):
    """Each program sums as many products as its id along AXIS says, counted from either end."""
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    own = tl.program_id(AXIS)
    at = tl.arange(0, B)[:, None] * 16 + tl.arange(0, 16)[None, :]
    square = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    total = tl.zeros((B, 16), tl.float32)
    for i in range(0 if RISING else own, own + 1 if RISING else tl.num_programs(AXIS)):
        total += tl.dot(tl.load(a + i * B * 16 + at), tl.load(b + (x + y + z) * 256 + square))
    number = (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
    tl.store(c + number * B * 16 + at, total)


@triton.jit
def odd_rows(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """The rows of b are N long, and so start anywhere."""
    rows, cols = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        depth = k + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * K + depth[None, :])
        right = tl.load(b + depth[:, None] * N + cols[None, :], (cols < N)[None, :], 1.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * 256 + cols[None, :], total)


@triton.jit
def looked_up(a, b, c, table, M, N, K, ADDS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """A product whose descriptors come from a table, and whose first tiles start before c."""
    skipped, stride = tl.load(table), tl.load(table + 1)
    lefts = tl.make_tensor_descriptor(a + skipped, [M, K], [stride * 7, 1], [BM, 32])
    rights = tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, 32])
    sums = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    across = tl.cdiv(N + 16, BN)
    for tile in range(tl.program_id(0), tl.cdiv(M + 5, BM) * across, tl.num_programs(0)):
        i, j = tile // across * BM - 5, tile % across * BN - 16
        total = tl.zeros((BM, BN), tl.float32)
        for k in range(0, K, 32):
            total = tl.dot(lefts.load([i, k]), rights.load([j, k]).T, total)
        if ADDS:
            sums.atomic_add([i, j], total.to(tl.float16))
        else:
            sums.store([i, j], total.to(tl.float16))


@triton.jit
def padded(a, b, c, counts, K, BM: tl.constexpr, BN: tl.constexpr):
    """Groups of rows that are padded to whole tiles, at the end or at the start."""
    group, within = tl.program_id(0), tl.arange(0, BM)
    rows, cols, depth = group * BM + within, tl.arange(0, BN), tl.arange(0, 32)
    limit = tl.load(counts + rows) + group // 2 * 40 - 8
    is_real = tl.where(group % 2 == 0, within, BM - 1 - within) < limit
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + rows[:, None] * K + (k + depth)[None, :], is_real[:, None], 0.0)
        total += tl.dot(left, tl.load(b + cols[None, :] * K + (k + depth)[:, None]))
    tl.store(c + rows[:, None] * BN + cols[None, :], total * 0.5, is_real[:, None])


@triton.jit
def hazards(x, y, steps, FORM: tl.constexpr):
    """Threads that reuse each other's memory. FORM says across what."""
    r = tl.arange(0, 32)
    across, down = r[:, None] * 32 + r[None, :], r[None, :] * 32 + r[:, None]
    total = tl.load(x + across)
    if FORM == "entry":
        tl.store(y + across, total)
    if FORM == "branch":
        if steps > 1:
            tl.store(y + across, total)
        total += tl.load(y + down)
    for step in range(steps):
        if FORM == "entry":
            total += tl.load(y + down) * step
        if FORM == "one_buffer" or FORM == "two_buffers":
            total -= tl.max(total, 0)[None, :] // 2
        if FORM == "two_buffers":
            total += tl.min(total, 0)[None, :] // 3
    tl.store(x + across, total)


@triton.jit
def block_scaled(a, b, row_scales, col_scales, c, first, slices, BM: tl.constexpr):
    """An 8-bit product of the slices from `first` on, each with scales of its own."""
    rows, cols, depth = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, 16), tl.arange(0, 32)
    total = tl.full((BM, 16), 1.0, tl.float32)
    for s in range(first, slices):
        left = tl.load(a + rows[:, None] * 352 + (s * 32 + depth)[None, :])
        right = tl.load(b + cols[None, :] * 352 + (s * 32 + depth)[:, None])
        by_row, by_col = tl.load(row_scales + rows * 11 + s), tl.load(col_scales + cols * 11 + s)
        total += tl.dot(left, right).to(tl.float32) * by_row[:, None] * by_col[None, :]
    tl.store(c + rows[:, None] * 16 + cols[None, :], total)


@triton.jit
def grouped_scales(a, b, row_scales, col_scales, c, N, group, slices, BM: tl.constexpr):
    """As block_scaled, with a scale for each `group` of the N columns."""
    rows, depth = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, 32)
    own = tl.program_id(1) * 32 + tl.arange(0, 32)
    cols, total = own % N, tl.zeros((BM, 32), tl.float32)
    for s in range(slices):
        left = tl.load(a + rows[:, None] * 352 + (s * 32 + depth)[None, :])
        right = tl.load(b + cols[None, :] * 352 + (s * 32 + depth)[:, None])
        by_row = tl.load(row_scales + rows * 11 + s)
        by_col = tl.load(col_scales + cols // group * 11 + s)
        total += tl.dot(left, right).to(tl.float32) * by_row[:, None] * by_col[None, :]
    tl.store(c + rows[:, None] * 96 + own[None, :], total)


@triton.jit
def fragments(a, b, c, steps, FORM: tl.constexpr):
    """The left operand of a dot that stays in flight exists before the wait for the last one."""
    rows, cols, depth = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32), tl.arange(0, 32)
    first, second = tl.zeros((64, 32), tl.float32), tl.zeros((64, 32), tl.float32)
    for step in range(steps):
        x = tl.load(a + (rows[:, None] * steps + step) * 32 + depth[None, :])
        y = tl.load(b + (cols[None, :] * steps + step) * 64 + depth[:, None])
        z = tl.load(b + (cols[None, :] * steps + step) * 64 + 32 + depth[:, None])
        square = x * x
        if FORM == "alone":
            first = tl.dot(square, y, first)
        if FORM == "two_dots":
            first = tl.dot(square, y, first)
            second = tl.dot(square, z, second)
        if FORM == "summed":
            second += square
            first = tl.dot(square, y, first)
        if FORM == "selected":
            second += square
            first = tl.dot(tl.where(depth[None, :] < 24, 0, square), y, first)
    tl.store(c + rows[:, None] * 32 + cols[None, :], first + second)


@triton.jit
def hinted(a, b, c, N, stride):
    """The hint is false in the last tile, whose columns wrap."""
    rows, depth = tl.arange(0, 64), tl.arange(0, 32)
    own = tl.program_id(0) * 64 + tl.arange(0, 64)
    cols = tl.max_contiguous(tl.multiple_of(own % N, 64), 64)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, 64, 32):
        left = tl.load(a + rows[:, None] * 64 + (k + depth)[None, :])
        total += tl.dot(left, tl.load(b + (k + depth)[:, None] * stride + cols[None, :]))
    tl.store(c + rows[:, None] * 128 + own[None, :], total)
