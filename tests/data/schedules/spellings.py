"""One product, c = a @ b.T, in the spellings that real kernels use. FORM names the spelling."""

import triton
import triton.language as tl


@triton.jit
def within(index, limit, FORM: tl.constexpr):
    if FORM == "wrapped":
        index = index % limit
    if FORM == "clamped":
        index = tl.minimum(index, limit - 1)
    if FORM == "selected":
        index = tl.where(index < limit, index, 0)
    return index


@triton.jit
def on_pointers(a, b, table, i, j, M, N, K, heads, width, FORM: tl.constexpr,
                BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = within(i * BM + tl.arange(0, BM), M, FORM)
    cols = within(j * BN + tl.arange(0, BN), N, FORM)
    depth = tl.arange(0, BK)
    if FORM == "gathered":
        rows = tl.load(table + rows, rows < M, M)
    stride = heads * width if FORM == "derived" else K
    lefts = a + rows[:, None] * stride + depth[None, :]
    rights = b + cols[:, None] * stride + depth[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        if FORM == "hinted":
            lefts = tl.multiple_of(lefts, [16, 16])
            rights = tl.multiple_of(rights, [16, 16])
        left_ok, right_ok = (depth < K - k)[None, :], (depth < K - k)[None, :]
        if FORM != "wrapped" and FORM != "clamped" and FORM != "selected":
            left_ok, right_ok = left_ok & (rows < M)[:, None], right_ok & (cols < N)[:, None]
        if FORM == "inner_loop":
            for _ in range(M // 1000):
                total *= 0.5
        total = tl.dot(tl.load(lefts, left_ok, 0.0), tl.load(rights, right_ok, 0.0).T, total)
        lefts += BK
        rights += BK
    return total


@triton.jit
def on_windows(a, b, i, j, M, N, K, FORM: tl.constexpr,
               BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    total = tl.zeros((BM, BN), tl.float32)
    if FORM == "block_pointers":
        lefts = tl.make_block_ptr(a, (M, K), (K, 1), (i * BM, 0), (BM, BK), (1, 0))
        rights = tl.make_block_ptr(b, (K, N), (1, K), (0, j * BN), (BK, BN), (0, 1))
        for _ in range(0, K, BK):
            total += tl.dot(tl.load(lefts, boundary_check=(0, 1)),
                            tl.load(rights, boundary_check=(0, 1)))
            lefts, rights = tl.advance(lefts, (0, BK)), tl.advance(rights, (BK, 0))
    else:
        lefts = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
        rights = tl.make_tensor_descriptor(b, [1, N, K], [N * K, K, 1], [1, BN, BK])
        for k in range(0, K, BK):
            total += tl.dot(lefts.load([i * BM, k]), rights.load([0, j * BN, k]).reshape(BN, BK).T)
    return total


@triton.jit
def one_tile(a, b, c, table, lock, number, M, N, K, heads, width, FORM: tl.constexpr,
             BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    i, j = number // tl.cdiv(N, BN), number % tl.cdiv(N, BN)
    if FORM == "descriptors" or FORM == "block_pointers":
        total = on_windows(a, b, i, j, M, N, K, FORM, BM, BN, BK)
    else:
        total = on_pointers(a, b, table, i, j, M, N, K, heads, width, FORM, BM, BN, BK)
    if FORM == "locked":
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
    rows, cols = i * BM + tl.arange(0, BM), j * BN + tl.arange(0, BN)
    tl.store(c + rows[:, None] * N + cols[None, :], total, (rows < M)[:, None] & (cols < N)[None, :])
    if FORM == "locked":
        tl.atomic_xchg(lock, 0)


@triton.jit
def product(a, b, c, table, lock, M, N, K, heads, width, FORM: tl.constexpr,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    number, tiles = tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN)
    if FORM == "resident":
        for tile in tl.range(number, tiles, tl.num_programs(0), flatten=True):
            one_tile(a, b, c, table, lock, tile, M, N, K, heads, width, FORM, BM, BN, BK)
    elif FORM == "while":
        while number < tiles:
            one_tile(a, b, c, table, lock, number, M, N, K, heads, width, FORM, BM, BN, BK)
            number += tl.num_programs(0)
    else:
        one_tile(a, b, c, table, lock, number, M, N, K, heads, width, FORM, BM, BN, BK)
