"""Attention in which GROUP query heads share each head of keys and values."""

import triton
import triton.language as tl
from attention import LOG2_E


@triton.jit
def absorb(out, peak, mass, score, values):
    """One step of a running softmax. Each row must have seen a finite score by its end."""
    new_peak = tl.maximum(peak, tl.max(score, axis=1))
    weight = tl.exp2(score - new_peak[:, None])
    decay = tl.exp2(peak - new_peak)
    out = tl.dot(weight.to(values.dtype), values, out * decay[:, None])
    return out, new_peak, mass * decay + tl.sum(weight, axis=1)


@triton.jit
def grouped_attention(q, k, v, o, L, scale, GROUP: tl.constexpr, D: tl.constexpr,
                      BM: tl.constexpr, BN: tl.constexpr):
    """Causal, at any length. q and o are [heads, L, D]; k and v have heads // GROUP."""
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM
    head = tl.program_id(1).to(tl.int64)
    rows = first + tl.arange(0, BM)
    d = tl.arange(0, D)
    at = head * L * D + rows[:, None] * D + d[None, :]
    query = tl.load(q + at, mask=rows[:, None] < L, other=0.0)
    k += head // GROUP * L * D
    v += head // GROUP * L * D
    out = tl.zeros((BM, D), dtype=tl.float32)
    peak = tl.full((BM,), float("-inf"), dtype=tl.float32)
    mass = tl.zeros((BM,), dtype=tl.float32)
    scale *= LOG2_E
    unmasked = first // BN * BN
    for start in range(0, unmasked, BN):
        tile = (start + tl.arange(0, BN))[:, None] * D + d[None, :]
        score = tl.dot(query, tl.trans(tl.load(k + tile))) * scale
        out, peak, mass = absorb(out, peak, mass, score, tl.load(v + tile))
    for start in range(unmasked, min(first + BM, L), BN):
        cols = start + tl.arange(0, BN)
        tile = cols[:, None] * D + d[None, :]
        keys = tl.load(k + tile, mask=cols[:, None] < L, other=0.0)
        values = tl.load(v + tile, mask=cols[:, None] < L, other=0.0)
        score = tl.dot(query, tl.trans(keys)) * scale
        score = tl.where(rows[:, None] >= cols[None, :], score, float("-inf"))
        out, peak, mass = absorb(out, peak, mass, score, values)
    tl.store(o + at, (out / mass[:, None]).to(o.dtype.element_ty), mask=rows[:, None] < L)


@triton.jit
def paged_decode(q, k, v, pages, lengths, o, pages_row, scale, GROUP: tl.constexpr,
                 D: tl.constexpr, PAGE: tl.constexpr, ROWS: tl.constexpr, BN: tl.constexpr):
    """One new token for each sequence, against its cache of at least one token.

    q and o are [sequences, heads, D]; k and v are [pages, PAGE, heads // GROUP, D]. A group's
    queries are the rows of one product, padded to ROWS.
    """
    sequence, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    rows = tl.arange(0, ROWS)
    d = tl.arange(0, D)
    at = ((sequence * heads + head) * GROUP + rows[:, None]) * D + d[None, :]
    query = tl.load(q + at, mask=rows[:, None] < GROUP, other=0.0)
    length = tl.load(lengths + sequence)
    out = tl.zeros((ROWS, D), dtype=tl.float32)
    peak = tl.full((ROWS,), float("-inf"), dtype=tl.float32)
    mass = tl.zeros((ROWS,), dtype=tl.float32)
    scale *= LOG2_E
    for start in range(0, length, BN):
        cols = start + tl.arange(0, BN)
        cached = cols < length
        page = tl.load(pages + sequence * pages_row + cols // PAGE, mask=cached, other=0)
        slot = page.to(tl.int64) * PAGE + cols % PAGE
        tile = (slot[:, None] * heads + head) * D + d[None, :]
        keys = tl.load(k + tile, mask=cached[:, None], other=0.0)
        values = tl.load(v + tile, mask=cached[:, None], other=0.0)
        score = tl.where(cached[None, :], tl.dot(query, tl.trans(keys)) * scale, float("-inf"))
        out, peak, mass = absorb(out, peak, mass, score, values)
    tl.store(o + at, (out / mass[:, None]).to(o.dtype.element_ty), mask=rows[:, None] < GROUP)
