"""A program for `strop capture`: plain launches, whose sizes have to be worked out."""

import torch
import triton
import triton.language as tl

STEP = tl.constexpr(1)


@triton.jit
def transpose(x, y, R, C, stride_xr, BR: tl.constexpr, BC: tl.constexpr):
    across = tl.cdiv(C, BC)
    r = tl.program_id(0) // across * BR + tl.arange(0, BR)[:, None]
    c = tl.program_id(0) % across * BC + tl.arange(0, BC)[None, :]
    inside = (r < R) & (c < C)
    tl.store(y + c * R + r, tl.load(x + r * stride_xr + c, inside), inside)


@triton.jit
def gather(table, indices, weights, out, rows, width, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.load(table + tl.load(indices + tl.program_id(0)) * width + i, i < width)
    tl.store(out + tl.program_id(0) * width + i, row * tl.load(weights + i, i < width), i < width)


@triton.jit
def segment_sums(x, offsets, out, BLOCK: tl.constexpr):
    part = tl.program_id(0)
    i = tl.load(offsets + part) + tl.arange(0, BLOCK)
    tl.store(out + part, tl.sum(tl.load(x + i, i < tl.load(offsets + part + 1), 0.0)))


@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def increment(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        tl.store(x + i, tl.load(x + i) + STEP)
    else:
        tl.store(x + i, tl.load(x + i, i < n) + STEP, i < n)


@triton.autotune(
    [triton.Config({"BLOCK": block}) for block in (32, 64)],
    key=["n"],
    do_bench=lambda launch, **_: [launch() or next(TIMES)] * 3,
)
@triton.jit
def negate(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, -tl.load(x + i, i < n), i < n)


TIMES = iter((2, 1))

if __name__ == "__main__":
    torch.manual_seed(0)
    transpose[(2,)](torch.randn(20, 50), torch.empty(50, 20), 20, 50, 50, 32, 32)
    table, indices = torch.randn(300, 24), torch.randint(300, (12,))
    gather[(12,)](table, indices, torch.ones(24), torch.empty(12, 24), 300, 24, 32)
    segment_sums[(3,)](torch.randn(30), torch.tensor([0, 7, 19, 30]), torch.empty(3), 16)
    for _ in range(3):
        increment[(4,)](torch.randn(4, 8, 8), 256, 64)
        x = torch.randn(100)
        negate[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](x, torch.empty(100), 100)
