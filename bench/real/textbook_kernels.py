"""Kernels as courses and tutorials teach them. Attention is causal, on (heads, length, D)."""

import triton
import triton.language as tl


@triton.jit
def softmax_step(scores, values, peak, total, acc, scale):
    new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
    weights = tl.exp2(scores * scale - new_peak[:, None])
    shrink = tl.exp2(peak - new_peak)
    acc = tl.dot(weights.to(values.dtype), values, acc * shrink[:, None])
    return new_peak, total * shrink + tl.sum(weights, 1), acc


@triton.jit
def attention_on_descriptors(
    q, k, v, out, sums, scale, length, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr
):
    first, head_row = tl.program_id(0) * BM, tl.program_id(1) * length
    rows = first + tl.arange(0, BM)
    query = q.load([head_row + first, 0])
    peak = tl.full([BM], float("-inf"), tl.float32)
    total, acc = tl.zeros([BM], tl.float32), tl.zeros([BM, D], tl.float32)
    for at in range(0, first, BN):
        scores = tl.dot(query, k.load([head_row + at, 0]).T)
        peak, total, acc = softmax_step(scores, v.load([head_row + at, 0]), peak, total, acc, scale)
    for at in range(first, first + BM, BN):
        scores = tl.dot(query, k.load([head_row + at, 0]).T)
        scores = tl.where(rows[:, None] >= at + tl.arange(0, BN)[None, :], scores, float("-inf"))
        peak, total, acc = softmax_step(scores, v.load([head_row + at, 0]), peak, total, acc, scale)
    tl.store(sums + head_row + rows, peak + tl.log2(total))
    out.store([head_row + first, 0], (acc / total[:, None]).to(query.dtype))


@triton.jit
def attention_on_pointers(
    q, k, v, out, sums, scale, length, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr
):
    first, head_row = tl.program_id(0) * BM, tl.program_id(1) * length
    rows, keys, depth = first + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, D)
    own = (head_row + rows)[:, None] * D + depth[None, :]
    other = (head_row + keys)[:, None] * D + depth[None, :]
    query = tl.load(q + own)
    peak = tl.full([BM], float("-inf"), tl.float32)
    total, acc = tl.zeros([BM], tl.float32), tl.zeros([BM, D], tl.float32)
    for at in range(0, first, BN):
        scores = tl.dot(query, tl.load(k + other + at * D).T)
        values = tl.load(v + other + at * D)
        peak, total, acc = softmax_step(scores, values, peak, total, acc, scale)
    for at in range(first, first + BM, BN):
        scores = tl.dot(query, tl.load(k + other + at * D).T)
        scores = tl.where(rows[:, None] >= at + keys[None, :], scores, float("-inf"))
        values = tl.load(v + other + at * D)
        peak, total, acc = softmax_step(scores, values, peak, total, acc, scale)
    tl.store(sums + head_row + rows, peak + tl.log2(total))
    tl.store(out + own, (acc / total[:, None]).to(query.dtype))


@triton.jit
def attention_backward(
    q,
    k,
    v,
    d_out,
    sums,
    deltas,
    d_q,
    d_k,
    d_v,
    scale,
    length,
    BM: tl.constexpr,
    BN: tl.constexpr,
    D: tl.constexpr,
):
    """A program owns a tile of keys, and adds its share of the queries' gradient atomically."""
    first, head_row = tl.program_id(0) * BN, tl.program_id(1) * length
    keys, depth = first + tl.arange(0, BN), tl.arange(0, D)
    own = (head_row + keys)[:, None] * D + depth[None, :]
    key, value = tl.load(k + own), tl.load(v + own)
    key_sum, value_sum = tl.zeros([BN, D], tl.float32), tl.zeros([BN, D], tl.float32)
    for at in range(first, length, BM):
        rows = at + tl.arange(0, BM)
        other = (head_row + rows)[:, None] * D + depth[None, :]
        query, gradient = tl.load(q + other), tl.load(d_out + other)
        scores = tl.dot(key, query.T) * (scale * 1.4426950408889634)
        weights = tl.exp2(scores - tl.load(sums + head_row + rows)[None, :])
        weights = tl.where(rows[None, :] >= keys[:, None], weights, 0.0)
        value_sum = tl.dot(weights.to(key.dtype), gradient, value_sum)
        d_weights = tl.dot(value, gradient.T) - tl.load(deltas + head_row + rows)[None, :]
        d_scores = (weights * d_weights * scale).to(key.dtype)
        key_sum = tl.dot(d_scores, query, key_sum)
        tl.atomic_add(d_q + other, tl.dot(d_scores.T, key), sem="relaxed")
    tl.store(d_k + own, key_sum.to(key.dtype))
    tl.store(d_v + own, value_sum.to(key.dtype))


@triton.jit
def layer_norm(x, y, gain, bias, means, scales, stride, width, eps, BLOCK: tl.constexpr):
    """A row to a program, which reads it three times."""
    row = tl.program_id(0)
    x += row * stride
    y += row * stride
    sums = tl.zeros([BLOCK], tl.float32)
    for at in range(0, width, BLOCK):
        columns = at + tl.arange(0, BLOCK)
        sums += tl.load(x + columns, columns < width, 0.0).to(tl.float32)
    mean = tl.sum(sums) / width
    squares = tl.zeros([BLOCK], tl.float32)
    for at in range(0, width, BLOCK):
        columns = at + tl.arange(0, BLOCK)
        values = tl.load(x + columns, columns < width, 0.0).to(tl.float32)
        centred = tl.where(columns < width, values - mean, 0.0)
        squares += centred * centred
    scale = 1 / tl.sqrt(tl.sum(squares) / width + eps)
    tl.store(means + row, mean)
    tl.store(scales + row, scale)
    for at in range(0, width, BLOCK):
        columns = at + tl.arange(0, BLOCK)
        inside = columns < width
        normal = (tl.load(x + columns, inside, 0.0).to(tl.float32) - mean) * scale
        scaled = normal * tl.load(gain + columns, inside) + tl.load(bias + columns, inside)
        tl.store(y + columns, scaled, inside)
