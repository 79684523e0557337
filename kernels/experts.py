"""A mixture of experts.

A pair is a token with one of its TOP experts, numbered token * TOP + choice. The pairs are sorted
by expert, and each expert's are padded to whole blocks, so that a tile needs one expert's weights.

What follows from the number of tokens is not specialised on, and the order of the tiles is a
run-time argument. So one binary serves every batch size and every GROUP_SIZE_M.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["pairs"])
def route(choices, order, owners, used, pairs, BLOCK_SIZE_M: tl.constexpr, CHUNK: tl.constexpr):
    """A program for each expert lists its pairs in `order`, and marks its blocks in `owners`.

    The padding is the number `pairs`, and used[0] is how many blocks there are in all.
    """
    expert = tl.program_id(0)
    block = 0
    for earlier in range(expert):
        count = 0
        for start in range(0, pairs, CHUNK):
            pair = start + tl.arange(0, CHUNK)
            choice = tl.load(choices + pair, mask=pair < pairs, other=-1)
            count += tl.sum((choice == earlier).to(tl.int32))
        block += tl.cdiv(count, BLOCK_SIZE_M)
    end = block * BLOCK_SIZE_M
    for start in range(0, pairs, CHUNK):
        pair = start + tl.arange(0, CHUNK)
        mine = tl.load(choices + pair, mask=pair < pairs, other=-1) == expert
        tl.store(order + end + tl.cumsum(mine.to(tl.int32)) - 1, pair, mask=mine)
        end += tl.sum(mine.to(tl.int32))
    blocks = tl.cdiv(end, BLOCK_SIZE_M)
    padding = end + tl.arange(0, BLOCK_SIZE_M)
    tl.store(order + padding, pairs, mask=padding < blocks * BLOCK_SIZE_M)
    for owned in range(block, blocks):
        tl.store(owners + owned, expert)
    if expert == tl.num_programs(0) - 1:
        tl.store(used, blocks)


@triton.jit(do_not_specialize=["pairs", "blocks", "GROUP_SIZE_M"])
def fused_moe(a, b, c, factors, order, owners, used, pairs, blocks, N, K, SHARING: tl.constexpr,
              BLOCK_SIZE_M: tl.constexpr, BLOCK_SIZE_N: tl.constexpr, BLOCK_SIZE_K: tl.constexpr,
              GROUP_SIZE_M):
    """c[pair] = factors[pair] * b[expert] @ a[pair // SHARING]; b is [experts, N, K]."""
    band_tiles = GROUP_SIZE_M * tl.cdiv(N, BLOCK_SIZE_N)
    first = tl.program_id(0) // band_tiles * GROUP_SIZE_M
    height = min(blocks - first, GROUP_SIZE_M)
    within = tl.program_id(0) % band_tiles
    block, tj = first + within % height, within // height
    if block >= tl.load(used):
        return
    pair = tl.load(order + block * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)).to(tl.int64)
    real = pair < pairs
    j = tj * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)
    k = tl.arange(0, BLOCK_SIZE_K)
    pa = a + (pair // SHARING)[:, None] * K + k[None, :]
    pb = b + tl.load(owners + block).to(tl.int64) * N * K + j[None, :] * K + k[:, None]
    total = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), dtype=tl.float32)
    for done in range(0, K, BLOCK_SIZE_K):
        x = tl.load(pa, mask=real[:, None] & (k[None, :] < K - done), other=0.0)
        y = tl.load(pb, mask=(k[:, None] < K - done) & (j[None, :] < N), other=0.0)
        total = tl.dot(x, y, total)
        pa += BLOCK_SIZE_K
        pb += BLOCK_SIZE_K
    if factors is not None:
        total *= tl.load(factors + pair, mask=real, other=0.0)[:, None]
    inside = real[:, None] & (j[None, :] < N)
    tl.store(c + pair[:, None] * N + j[None, :], total.to(c.dtype.element_ty), mask=inside)


@triton.jit
def sum_choices(down, y, K, TOP: tl.constexpr, BLOCK: tl.constexpr):
    """y = down.sum(1), for down of [tokens, TOP, K]."""
    token = tl.program_id(0).to(tl.int64)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), dtype=tl.float32)
    for choice in tl.static_range(TOP):
        total += tl.load(down + (token * TOP + choice) * K + cols, mask=cols < K, other=0.0)
    tl.store(y + token * K + cols, total.to(y.dtype.element_ty), mask=cols < K)
