"""Each test runs this file afresh, as a new process would."""

import strop
import triton
import triton.language as tl
from triton.language.extra import libdevice


def blocks(*sizes):
    return [triton.Config({"BLOCK": size}) for size in sizes]


@triton.jit
def finish(value):
    return value + 0


@triton.jit
def raised(value):
    return value + 7


@strop.autotune(blocks(16, 64), key=["n"])
@triton.jit
def scale(x, n, factor, BLOCK: tl.constexpr, bias=0.0):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, finish(tl.load(x + at, mask=at < n) * factor + bias), mask=at < n)


@strop.autotune(blocks(16, 64), key=["bucket"])
@triton.jit
def unmasked(x, y, bucket, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at) + 1)


@strop.autotune(blocks(16, 32), key=[])
@triton.heuristics({"EVEN": lambda args: args["x"].numel() % args["BLOCK"] == 0})
@triton.jit
def rounded(x, y, n, TYPE: tl.constexpr, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = None if EVEN else at < n
    tl.store(y + at, tl.load(x + at, mask=mask).to(TYPE).to(tl.float32), mask=mask)


@strop.autotune(blocks(16), key=[])
@triton.jit
def gather(pair, y, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    value = tl.load(pair[0] + tl.load(pair[1] + at))
    tl.store(y + at, libdevice.tanh(value) + tl.sin(value))


@strop.autotune(blocks(16), key=[])
@triton.jit
def double_blocks(source, target, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK
    target.store([row, 0], 2 * source.load([row, 0]))


@strop.autotune(blocks(1, 64), key=["IN_PLACE"])
@triton.jit
def mean(x, y, n, IN_PLACE: tl.constexpr, BLOCK: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for i in range(n // BLOCK):
        at = i * BLOCK + tl.arange(0, BLOCK)
        sums += tl.load(x + at)
        if IN_PLACE:
            tl.store(x + at, 2 * tl.load(x + at))
    tl.store(y, 1 + tl.sum(sums) / (n // BLOCK * BLOCK))


@strop.autotune(blocks(256), key=[])
@triton.jit
def repeat_rows(x, unread, y, rows, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + tl.program_id(0) * BLOCK + at, tl.load(x + tl.program_id(0) % rows * BLOCK + at))


def short_splits(configs, named_args, **kwargs):
    return [config for config in configs if config.kwargs["SPLIT"] * 16 <= named_args["K"]]


@strop.autotune(
    [
        triton.Config({"SPLIT": split}, pre_hook=lambda args: args["c"].zero_())
        for split in (2, 4, 64)
    ],
    key=["K"],
    prune_configs_by={
        "early_config_prune": short_splits,
        "perf_model": lambda SPLIT, **others: -SPLIT,
        "top_k": 1,
    },
)
@triton.jit
def split_product(a, b, c, K, SPLIT: tl.constexpr):
    side = tl.arange(0, 16)
    total = tl.zeros([16, 16], tl.float32)
    for k in range(tl.program_id(0) * 16, K, SPLIT * 16):
        left = tl.load(a + side[:, None] * K + k + side[None, :])
        right = tl.load(b + (k + side[:, None]) * 16 + side[None, :])
        total += tl.dot(left, right, input_precision="ieee")
    tl.atomic_add(c + side[:, None] * 16 + side[None, :], total)


def cover(n):
    return lambda meta: ((n + meta["BLOCK"] - 1) // meta["BLOCK"],)


@strop.autotune(blocks(16, 64), key=[])
@triton.jit
def push(head, links, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(links + at, tl.atomic_xchg(head + at * 0, at))


@strop.autotune(blocks(16, 64), key=[])
@triton.jit
def racing_sum(x, y, BLOCK: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
    tl.store(y, tl.load(y) + part)


@strop.autotune(blocks(16, 64), key=[])
@triton.jit
def column_sums(x, y, rows, width, first, step, BLOCK: tl.constexpr):
    columns, total = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.zeros([BLOCK], tl.float32)
    for row in range(rows):
        total += tl.load(x + (first + row * step) * width + columns)
    tl.store(y + columns, total)


@strop.autotune(blocks(128, 256), key=[])
@triton.jit
def pick(x, places, y, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + offsets, tl.load(x + tl.load(places + offsets)))
