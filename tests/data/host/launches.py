"""A program for `strop capture`: one launch for each thing that a spec must carry."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHIFT = tl.constexpr(0)


@triton.autotune(
    [triton.Config({"BLOCK": block}, num_warps=2) for block in (32, 64, 512)],
    key=["n"],
    prune_configs_by={"early_config_prune": lambda configs, args, **_: configs[:2]},
    restore_value=["x"],
)
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def in_place(x, n, factor, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        tl.store(x + i, tl.load(x + i) * factor + SHIFT)
    else:
        tl.store(x + i, tl.load(x + i, mask=i < n) * factor + SHIFT, mask=i < n)


@triton.jit
def halves(left, right, unused, row_stride, WIDTH: tl.constexpr, KIND: tl.constexpr, MODE: tl.constexpr):
    i = tl.program_id(0) * row_stride + tl.arange(0, WIDTH)
    if MODE == "add":
        tl.store(right + i, tl.load(left + i).to(KIND) + tl.load(right + i))


@triton.autotune(
    [
        triton.Config({"SPLIT": 1}),
        triton.Config({"SPLIT": 4}, pre_hook=lambda args: args["total"].zero_()),
    ],
    key=[],
)
@triton.jit
def split_sum(x, total, SPLIT: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * (64 // SPLIT) + tl.arange(0, 64 // SPLIT)))
    if SPLIT == 1:
        tl.store(total, part)
    else:
        tl.atomic_add(total, part)


def set_block(args):
    args["source"].block_shape = [args["ROWS"], 16]


@triton.autotune([triton.Config({"ROWS": rows}, pre_hook=set_block) for rows in (8, 16)], key=[])
@triton.jit
def through_descriptor(source, y, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS
    tile = source.load([row, 0])
    tl.store(y + (row + tl.arange(0, ROWS))[:, None] * 16 + tl.arange(0, 16)[None, :], tile * 2)


def make_adder(amount):
    AMOUNT = tl.constexpr(amount)

    @triton.jit
    def add_constant(pair):
        i = tl.arange(0, 16)
        tl.store(pair[1] + i, tl.load(pair[0] + i) + AMOUNT)

    return add_constant


@triton.jit
def apply(x, FUNCTION: tl.constexpr):
    tl.store(x, FUNCTION(tl.load(x)))


@triton.jit
def double(x):
    return x * 2


def main():
    global SHIFT
    SHIFT = tl.constexpr(3)
    torch.manual_seed(0)
    for n in (96, 100, 96):
        x = torch.randn(n, device=DEVICE)
        expected = x * 0.5 + 3
        in_place[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](x, n, 0.5)
        torch.testing.assert_close(x, expected)
    both = torch.randn(4, 34, device=DEVICE, dtype=torch.float16)
    halves[(4,)](both[:, 1:17], both[:, 18:], None, 34, 16, tl.float32, MODE="add", num_warps=1)
    total = torch.full((1,), 7.0, device=DEVICE)
    split_sum[lambda meta: (max(meta["SPLIT"], 1),)](torch.randn(64, device=DEVICE), total)
    source = torch.randn(32, 16, device=DEVICE)
    through_descriptor[lambda meta: (32 // meta["ROWS"],)](
        TensorDescriptor.from_tensor(source, [1, 16]), torch.empty_like(source)
    )
    numbers = torch.arange(16, device=DEVICE)
    if DEVICE == "cuda":  # Triton's interpreter has no closures
        make_adder(5)[(1,)]((numbers, torch.zeros_like(numbers)))
    apply[(1,)](total, double)


if __name__ == "__main__":
    main()
