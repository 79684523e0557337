"""More matrix products: of fp8 operands, in batches, and split along K."""

import triton
import triton.language as tl
from dense import tile_of


@triton.jit
def product(a, b, i, j, M, N, first, last, a_row, b_row, b_col,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Rows i and columns j of a[:, first:last] @ b[first:last], in fp32."""
    k = tl.arange(0, BK)
    pa = a + i[:, None] * a_row + (first + k)[None, :]
    pb = b + (first + k)[:, None] * b_row + j[None, :] * b_col
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for done in range(first, last, BK):
        x = tl.load(pa, mask=(i[:, None] < M) & (k[None, :] < last - done), other=0.0)
        y = tl.load(pb, mask=(k[:, None] < last - done) & (j[None, :] < N), other=0.0)
        total = tl.dot(x, y, total)
        pa += BK
        pb += BK * b_row
    return total


@triton.jit
def store_tile(c, i, j, M, N, tile):
    inside = (i[:, None] < M) & (j[None, :] < N)
    tl.store(c + i[:, None] * N + j[None, :], tile.to(c.dtype.element_ty), mask=inside)


@triton.jit
def scaled_mm(a, b, a_scale, b_scale, c, M, N, K,
              BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    """c = (a_scale * a) @ (b_scale * b).T, with a scale for each row; b is [N, K]."""
    ti, tj = tile_of(tl.program_id(0), tl.cdiv(M, BM), tl.cdiv(N, BN), GROUP)
    i = ti * BM + tl.arange(0, BM)
    j = tj * BN + tl.arange(0, BN)
    total = product(a, b, i, j, M, N, 0, K, K, 1, K, BM, BN, BK)
    total *= tl.load(a_scale + i, mask=i < M, other=0.0)[:, None]
    total *= tl.load(b_scale + j, mask=j < N, other=0.0)[None, :]
    store_tile(c, i, j, M, N, total)


@triton.jit
def batched_mm(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """c[n] = a[n] @ b[n]."""
    i = tl.program_id(0) * BM + tl.arange(0, BM)
    j = tl.program_id(1) * BN + tl.arange(0, BN)
    n = tl.program_id(2).to(tl.int64)
    total = product(a + n * M * K, b + n * K * N, i, j, M, N, 0, K, K, N, 1, BM, BN, BK)
    store_tile(c + n * M * N, i, j, M, N, total)


@triton.jit
def split_k(a, b, parts, M, N, K,
            BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLIT: tl.constexpr):
    """Each of the SPLIT parts is the product over one run of K; sum_parts adds them up."""
    i = tl.program_id(0) * BM + tl.arange(0, BM)
    j = tl.program_id(1) * BN + tl.arange(0, BN)
    part = tl.program_id(2)
    run = tl.cdiv(K, SPLIT * BK) * BK
    total = product(a, b, i, j, M, N, part * run, min(part * run + run, K), K, N, 1, BM, BN, BK)
    store_tile(parts + part.to(tl.int64) * M * N, i, j, M, N, total)


@triton.jit
def sum_parts(parts, total, count, size, BLOCK: tl.constexpr):
    """total = parts.sum(0), for parts of [count, size]."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = parts + at
    sums = tl.zeros((BLOCK,), dtype=tl.float32)
    for _ in range(count):
        sums += tl.load(part, mask=at < size, other=0.0)
        part += size
    tl.store(total + at, sums.to(total.dtype.element_ty), mask=at < size)
