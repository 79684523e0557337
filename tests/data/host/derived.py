"""A program for `strop capture`, whose sizes and constants follow from others."""

import math
import os

import torch
import triton
import triton.language as tl

BASE = 3
OFFSET = tl.constexpr(BASE * 2)
GAIN = tl.constexpr(float(os.environ.get("GAIN", "1")) * 2)


@triton.jit
def gated(x, y, half, ld, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    row = x + tl.program_id(0) * ld
    inside = i >= 0 if EVEN else i < half
    value = tl.load(row + i, inside) * tl.load(row + half + i, inside)
    tl.store(y + tl.program_id(0) * half + i, value + OFFSET, inside)


def run_gated(x):
    rows, half = x.shape[0], x.shape[1] // 2
    y = x.new_empty(rows, half)
    gated[rows, (half + 15) // 16](x, y, half, x.stride(0), 16, half % 16 == 0)


@triton.jit
def column_sums(x, parts, M, N, rows_each, WIDTH: tl.constexpr):
    i = tl.arange(0, WIDTH)
    total = tl.zeros([WIDTH], tl.float32)
    for row in range(tl.program_id(0) * rows_each, min(M, (tl.program_id(0) + 1) * rows_each)):
        total += tl.load(x + row * N + i, i < N, 0.0)
    tl.store(parts + tl.program_id(0) * N + i, total * GAIN, i < N)


def run_column_sums(x, programs=4):
    M, N = x.shape
    parts = torch.empty((programs, N))
    column_sums[(programs,)](x, parts, M, N, math.ceil(M / programs), triton.next_power_of_2(N))


@triton.jit
def dequantize(q, scales, y, K, groups, GROUP: tl.constexpr):
    row, group = tl.program_id(0) // groups, tl.program_id(0) % groups
    i = row * K + group * GROUP + tl.arange(0, GROUP)
    tl.store(y + i, tl.load(q + i) * tl.load(scales + row * groups + group))


def run_dequantize(q, scales, group):
    rows, K = q.shape
    assert K % group == 0
    groups = K // group
    dequantize[(rows * groups,)](q, scales, torch.empty_like(q), K, groups, GROUP=group)


@triton.jit
def pairs(x, y, count):
    tl.store(y + tl.program_id(0), tl.sum(tl.load(x + 2 * tl.program_id(0) + tl.arange(0, 2))))


def count_pairs(n):
    for count in range(n):
        if 2 * count + 2 > n:
            return count


class Pairs:
    warps = 4

    def run(self, x):
        count = count_pairs(len(x))
        pairs[(count,)](x, torch.empty(count), count, num_warps=self.warps)


@triton.jit
def thirds(x, y, n):
    for k in range(n):
        tl.store(y + tl.program_id(0) * (n * n // 3) + k * n // 3, tl.load(x + k))


if __name__ == "__main__":
    run_gated(torch.randn(32, 64))
    run_column_sums(torch.randn(16, 4))
    run_dequantize(torch.randn(8, 128), torch.randn(8, 8), 16)
    Pairs().run(torch.randn(50))
    thirds[(5,)](torch.randn(21), torch.empty(5, 147), 21)
