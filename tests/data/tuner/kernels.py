"""Kernels for the tests of specs, the cache and isolation."""

import triton
import triton.language as tl


@triton.jit
def step(value):
    return value + 1


@triton.jit
def add(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, step(tl.load(x + at, mask=at < n)), mask=at < n)


@triton.jit
def strided(x, y, n, PROGRAMS: tl.constexpr, BLOCK: tl.constexpr = 16):
    """Each value of PROGRAMS is another kernel with the same result."""
    for start in range(tl.program_id(0) * BLOCK, n, PROGRAMS * BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(y + at, tl.load(x + at, mask=at < n) + 2, mask=at < n)


@triton.jit
def scaled(x, y, FACTOR: tl.constexpr):
    at = tl.arange(0, 64)
    tl.store(y + at, tl.load(x + at) * FACTOR)


@triton.jit
def unrolled(x, y, ROUNDS: tl.constexpr):
    """The result is the same for any ROUNDS, but the compiler's work is not."""
    at = tl.arange(0, 64)
    for _ in tl.static_range(ROUNDS):
        tl.store(y + at, tl.exp(tl.load(x + at)))


@triton.jit
def split_sum(x, partial, total, n, SPLIT: tl.constexpr):
    at = tl.program_id(0) * (256 // SPLIT) + tl.arange(0, 256 // SPLIT)
    part = tl.sum(tl.load(x + at, mask=at < n, other=0.0))
    tl.store(partial + tl.program_id(0), part)
    tl.atomic_add(total, part)


@triton.jit
def anything(a, b=None, c=None, A: tl.constexpr = 1, B: tl.constexpr = 1, C: tl.constexpr = 1):
    pass


@triton.jit
def half(x, y, START: tl.constexpr):
    at = START % 64 + tl.arange(0, 32)
    tl.store(y + at, tl.load(x + at), mask=at < 64 + START)
