"""Kernels that the NVIDIA back end rewrites as a whole."""

import triton
import triton.language as tl


@triton.jit
def groups(x, skip, y, peaks, count, total, ROWS: tl.constexpr):
    """Tiny programs, of which some return early and others take either arm of a branch."""
    group = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    if tl.load(skip + group) == 0:
        return
    at = group * ROWS * 16 + tl.arange(0, ROWS)[:, None] * 16 + tl.arange(0, 16)[None, :]
    values = tl.load(x + tl.multiple_of(at, [1, 16])).to(tl.float32)
    if group % 3 == 0:
        values = tl.cumsum(values, 1)
        tl.atomic_add(total, 1)
    peak = 0.0
    for i in range(count):
        peak += tl.max(tl.max(tl.abs(values.T), 0) + tl.load(x + i)[:, None])
    tl.store(y + at, values / peak)
    tl.store(peaks + group, peak)


@triton.jit
def gathered_sum(x, rows, weights, y, first, count, width, BLOCK: tl.constexpr):
    """Loads of rows of odd length, through indices that a carried pointer walks over."""
    columns = tl.arange(0, BLOCK)
    total = columns.to(tl.float32)
    for i in range(first, count, 2):
        row = tl.load(rows)
        rows += 1
        total += tl.load(x + row * width + columns, columns < width, 1.0) * tl.load(weights + i)
    tl.store(y + columns, total)


@triton.jit
def running_sum(x, count):
    """Each iteration reads what the one before wrote."""
    at = tl.arange(0, 64)
    for i in range(count):
        tl.store(x + (i + 1) * 64 + at, tl.load(x + i * 64 + at) + 1)


@triton.jit
def double(x, y, flag: tl.int64, row_step: tl.int64, column_step: tl.int64):
    at = tl.arange(0, 32)[:, None] * row_step + tl.arange(0, 32)[None, :] * column_step
    tl.store(y + at, 2 * tl.load(x + at) + flag)


@triton.jit
def unpack(x, packed, scales, y, FORM: tl.constexpr, M: tl.constexpr):
    """A product with 128 x 64 weights of four bits, packed in the common ways."""
    m, n, k = tl.arange(0, M), tl.arange(0, 64), tl.arange(0, 64)
    scale, half = tl.load(scales + n)[None, :], x.dtype.element_ty
    total = tl.zeros([M, 64], tl.float32)
    for first in range(0, 128, 64):
        if FORM == "bytes along the depth":
            at = first // 2 + k[:, None] // 2 + n[None, :] * 64
            fields = (tl.load(packed + at) >> (k[:, None] % 2 * 4).to(tl.int8)) & 15
            weights = ((fields.to(tl.float32) - 8) * scale.to(tl.float32)).to(half)
        elif FORM == "words along the depth":
            words = tl.load(packed + (first + k[:, None]) // 8 + n[None, :] * 16)
            weights = (((words >> k[:, None] % 8 * 4) & 15) - 8).to(half) * scale
        elif FORM == "joined nibbles":
            words = tl.load(packed + first // 2 + n[:, None] * 64 + tl.arange(0, 32)[None, :])
            weights = ((tl.interleave(words & 15, words >> 4).to(half) - 8) * scale.T).T
        elif FORM == "signed nibbles":
            words = tl.load(packed + (first // 2 + tl.arange(0, 32))[:, None] * 64 + n[None, :])
            words = words.to(tl.int8)
            fields = tl.join(words << 4 >> 4, words >> 4).permute(0, 2, 1).reshape(64, 64)
            weights = fields.to(half) * scale
        elif FORM == "chosen nibbles":
            words = tl.load(packed + first // 2 + k[:, None] // 2 + n[None, :] * 64)
            weights = tl.where(k[:, None] % 2 == 0, words >> 4, words & 15).to(half) * scale
        elif FORM == "reshaped fields":
            words = tl.load(packed + (first // 8 + tl.arange(0, 8))[:, None] * 64 + n[None, :])
            fields = (words[:, None, :] >> tl.arange(0, 8)[None, :, None] * 4) & 15
            weights = (fields.reshape(64, 64) - 8).to(half) * scale
        else:
            words = tl.load(packed + (first + k[:, None]) * 8 + tl.arange(0, 8)[None, :])
            for _ in tl.static_range(3):
                words = tl.interleave(words, words)
            shifts = (n % 2 * 16 + n % 8 // 2 * 4)[None, :]
            zeros = (tl.load(packed + n // 8)[None, :] >> shifts) & 15
            weights = (((words >> shifts) & 15) - zeros).to(half) * scale
        total = tl.dot(tl.load(x + m[:, None] * 128 + first + k[None, :]), weights, total)
    tl.store(y + m[:, None] * 64 + n[None, :], total)


@triton.jit
def add_products(x, w, y, rows, middle):
    """Two loops add their products to memory, as attention's backward pass does."""
    m, n = tl.arange(0, 64), tl.arange(0, 64)
    weights = tl.load(w + tl.program_id(0) * 4096 + m[:, None] * 64 + n[None, :])
    for part in tl.static_range(2):
        for first in range(part * middle, rows if part else middle, 64):
            at, inside = (first + m)[:, None] * 64 + n[None, :], (first + m < rows)[:, None]
            tl.atomic_add(y + at, tl.dot(tl.load(x + at, inside, 0.0), weights), inside)


@triton.jit
def last_tile_masked(x, w, y, depth):
    m, k = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros([64, 64], tl.float32)
    for first in range(0, depth, 32):
        at = (first + k)[:, None] * 64 + m[None, :]
        if first + 32 > depth:
            weights = tl.load(w + at, (first + k < depth)[:, None] & (k != 3)[:, None], 0.0)
        else:
            weights = tl.load(w + at)
        if first + 32 <= depth:
            inputs = tl.load(x + at)
        else:
            inputs = tl.load(x + at, (first + k < depth)[:, None], 0.0)
        total = tl.dot(inputs.T, weights, total)
    tl.store(y + m[:, None] * 64 + m[None, :], total)


@triton.jit
def entropy(p, q, out, n, BLOCK: tl.constexpr):
    """Its two tiles would fill a thread's registers if both were loaded before any use."""
    total = 0.0
    for first in range(0, n, BLOCK):
        at = first + tl.arange(0, BLOCK)
        total -= tl.sum(tl.load(p + at, at < n, 0.0) * tl.log(tl.load(q + at, at < n, 1.0)))
    tl.store(out, total)
