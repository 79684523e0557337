"""Branches, loops, calls and tuples. See compute_expected.py for the docstrings."""

from typing import NamedTuple

import triton
import triton.language as tl
from recorded import N, read, write


@triton.jit
def classify(value):
    if value < -100:
        return 1
    if value < 0:
        if value % 2 == 0:
            return 2
        value = -value
    elif value > 100:
        if value % 3 == 0:
            return 3
        else:
            return 4
    for bit in tl.static_range(3):
        if value >> bit & 1:
            return 10 + bit
    return value


@triton.jit
def int_early_returns_in_a_helper(f, g, i, j, out):
    """
    def classify(v):
        if v < -100: return 1
        if v < 0 and v % 2 == 0: return 2
        if v > 100: return 3 if v % 3 == 0 else 4
        return next((10 + bit for bit in range(3) if v * sign(v) >> bit & 1), v)
    each(classify, i >> 2)
    """
    for k in range(N):
        tl.store(out + k, classify(tl.load(i + k) >> 2))


@triton.jit
def store_unless(out, at, tile, first, second):
    if first:
        tile += 1
        if second:
            return
        tile *= 2
    tl.store(out + at, tile)


@triton.jit
def int_early_returns_skip_effects(f, g, i, j, out):
    """choose(at // 64, [i[at % 64], (i[at % 64] + 1) * 2, i[at % 64], 0])"""
    at = tl.arange(0, 64)
    for k in range(4):
        store_unless(out + k * 64, at, tl.load(i + at), k % 2 == 1, k >= 2)
    if tl.program_id(0) == 0:
        return
    write(out, read(j))


@triton.jit
def ordered(a, b, flag):
    if flag:
        return a, b
    return b, a


@triton.jit
def int_branches_merge_tiles_and_tuples(f, g, i, j, out):
    """(i - j) * (1 if i[0] > i[1] else -1) + (j if i[2] > 0 else 5 * i) + (3 if i[3] > 0 else 4)"""
    a, b = ordered(read(i), read(j), tl.load(i) > tl.load(i + 1))
    if tl.load(i + 2) > 0:
        pair = (j, 1)
    else:
        pair = (i, 5)
    write(out, a - b + read(pair[0]) * pair[1] + (3 if tl.load(i + 3) > 0 else 4))


@triton.jit
def int_conditional_evaluates_one_arm(f, g, i, j, out):
    """i"""
    far = tl.load(i + 100000000) if tl.program_id(0) > 0 else 0
    write(out, read(i) + far)


@triton.jit
def int_loops_swap_and_nest(f, g, i, j, out):
    """
    a, b = i, j
    for k in range(5):
        for _ in range(k): a, b = b, a + b
    a
    """
    a, b = read(i), read(j)
    for k in tl.range(5, num_stages=2, loop_unroll_factor=1, flatten=False):
        left = k
        while left > 0:
            a, b = b, a + b
            left -= 1
    write(out, a)


@triton.jit
def accumulate(total, tile, TIMES: tl.constexpr = 2, SCALE: tl.constexpr = 1):
    for _ in range(TIMES):
        if SCALE != 1:
            tile = tile * SCALE
        total += tile
    return total


@triton.jit
def twice(function, value):
    return function(function(value))


@triton.jit
def square(value):
    return value * value


@triton.jit
def int_calls_bind_like_python(f, g, i, j, out):
    """i + 2 * j + (j & 7) ** 4"""
    write(out, accumulate(tile=read(j), total=read(i)) + twice(square, read(j) & 7))


@triton.constexpr_function
def widest(*sides):
    return max(sides)


@triton.jit
def int_tuples_and_constants(f, g, i, j, out):
    """i + j * 2 + 3 + 16 + 256 + 1"""
    tiles = (read(i),) + (read(j) * 2, 3)
    total = tl.zeros_like(tiles[0])
    for k in tl.static_range(len(tiles)):
        total += tiles[k]
    square_tile = tl.reshape(total, (16, 16))
    side: tl.constexpr = widest(4, square_tile.shape[-1])
    kind: tl.constexpr = f"{side}x{side}"
    write(out, square_tile + side + total.numel + (kind == "16x16" and isinstance(total, tl.tensor)))


@triton.jit
def int_python_minimum_and_maximum(f, g, i, j, out):
    """min([i[0], i[1], 3]) + maximum(i, j) + 7"""
    write(out, min(tl.load(i), tl.load(i + 1), 3) + max(read(i), read(j)) + max(2, 7))


@triton.jit
def int_unary_operators(f, g, i, j, out):
    """~i + -j + (not i[0] > 0) + 2 * ~(j > 0)"""
    write(out, ~read(i) + -read(j) + (not tl.load(i) > 0) + 2 * ~(read(j) > 0))


@triton.jit
def int_pointers_are_values(f, g, i, j, out):
    """where(j > 0, i, j) + i.view("i2")[::2] + i[255 - at]"""
    at = tl.arange(0, N)
    address = (i + 255).to(tl.int64)
    halves = i.to(tl.pointer_type(tl.int16))
    total = tl.load(tl.where(read(j) > 0, i, j) + at) + tl.load(halves + at * 2)
    write(out, total + tl.load(address.to(i.dtype) - at))


class State(NamedTuple):
    total: tl.tensor
    count: tl.tensor


@triton.jit
def int_named_tuples_are_carried(f, g, i, j, out):
    """i + j * 3 + 3"""
    state = State(read(i), count=0)
    for _ in range(3):
        state = State(state.total + read(j), state[1] + 1)
    write(out, state.total + state.count)
