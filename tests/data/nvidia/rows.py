"""Rows that start or end anywhere within 16 bytes, under masks that keep a prefix, and others."""

import triton
import triton.language as tl


@triton.jit
def window(x, y, padded, R, C, x_row, y_row, MASK: tl.constexpr, FLIP: tl.constexpr,
           BR: tl.constexpr, BC: tl.constexpr):
    """Copies R rows into wider ones, whose gaps must stay. `padded` shows what the mask dropped."""
    r = tl.program_id(0) * BR + tl.arange(0, BR)
    c = tl.program_id(1) * BC + tl.arange(0, BC)
    r, c = (r[None, :], c[:, None]) if FLIP else (r[:, None], c[None, :])
    if MASK == 0:
        inside = (r < R) & (c < C)
    elif MASK == 1:  # two bounds, one of them different in each row
        inside = (C - 1 >= c) & (r < R) & (c <= r * 5 - 7)
    elif MASK == 2:  # a wide bound, and one whose sides are over 2^31 apart
        inside = (c.to(tl.int64) < C) & (c - 2147483000 < 2147483000 - C) & (r < R)
    else:  # not a prefix
        inside = (c >= 3) & (c < C) & (r < R)
    value = tl.load(x + r * x_row + c, mask=inside, other=r + 1)
    tl.store(y + r * y_row + c, value, mask=inside)
    tl.store(padded + r * tl.num_programs(1) * BC + c, value)


@triton.jit
def differences(x, y, start, BLOCK: tl.constexpr):
    """No masks. An aligned load sets the layout that the others then have to use."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + start + at, tl.load(x + start + at) - tl.load(x + at))


@triton.jit
def in_place(x, C, BLOCK: tl.constexpr):
    """Each statement reads or overwrites what the one before it wrote."""
    for start in range(0, C, BLOCK):
        c = start + tl.arange(0, BLOCK)
        row = x + tl.program_id(0) * C + c
        tl.store(row, tl.load(row, mask=c < C) + 1, mask=c < C)
        doubled = tl.load(row, mask=c < C) * 2
        tl.store(row, doubled, mask=c < C)
        tl.store(row, doubled + 3, mask=c < C - 5)
