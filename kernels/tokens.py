"""What a language model does to each token: its loss, its position and its activation."""

import triton
import triton.language as tl


@triton.jit
def cross_entropy(logits, labels, losses, slopes, V, BLOCK: tl.constexpr):
    """Each row's loss, and its gradient by the logits. A negative label makes both zero."""
    row = tl.program_id(0).to(tl.int64)
    logits += row * V
    slopes += row * V
    label = tl.load(labels + row)
    peak = float("-inf")
    mass = 0.0
    for start in range(0, V, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        logit = tl.load(logits + cols, mask=cols < V, other=float("-inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(logit))
        mass = mass * tl.exp(peak - new_peak) + tl.sum(tl.exp(logit - new_peak))
        peak = new_peak
    log_mass = peak + tl.log(mass)
    chosen = tl.load(logits + label, mask=label >= 0, other=0.0).to(tl.float32)
    tl.store(losses + row, tl.where(label >= 0, log_mass - chosen, 0.0))
    for start in range(0, V, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        logit = tl.load(logits + cols, mask=cols < V, other=0.0).to(tl.float32)
        slope = tl.exp(logit - log_mass) - tl.where(cols == label, 1.0, 0.0)
        slope = tl.where(label >= 0, slope, 0.0)
        tl.store(slopes + cols, slope.to(slopes.dtype.element_ty), mask=cols < V)


@triton.jit
def rotary(x, positions, cosines, sines, H, HALF, HEADS: tl.constexpr, WIDTH: tl.constexpr):
    """In place, turns elements d and d + HALF of each head of x, [tokens, H, 2 * HALF]."""
    token = tl.program_id(0).to(tl.int64)
    heads = tl.program_id(1) * HEADS + tl.arange(0, HEADS)
    d = tl.arange(0, WIDTH)
    angle = tl.load(positions + token) * HALF + d
    cosine = tl.load(cosines + angle, mask=d < HALF, other=0.0)[None, :]
    sine = tl.load(sines + angle, mask=d < HALF, other=0.0)[None, :]
    at = x + (token * H + heads[:, None]) * 2 * HALF + d[None, :]
    inside = (heads[:, None] < H) & (d[None, :] < HALF)
    low = tl.load(at, mask=inside, other=0.0).to(tl.float32)
    high = tl.load(at + HALF, mask=inside, other=0.0).to(tl.float32)
    tl.store(at, (low * cosine - high * sine).to(x.dtype.element_ty), mask=inside)
    tl.store(at + HALF, (high * cosine + low * sine).to(x.dtype.element_ty), mask=inside)


@triton.jit
def swiglu(x, y, N, BLOCK: tl.constexpr):
    """y = silu(x[:, :N]) * x[:, N:]."""
    row = tl.program_id(0).to(tl.int64)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(x + row * 2 * N + cols, mask=cols < N, other=0.0).to(tl.float32)
    up = tl.load(x + row * 2 * N + N + cols, mask=cols < N, other=0.0).to(tl.float32)
    result = gate * tl.sigmoid(gate) * up
    tl.store(y + row * N + cols, result.to(y.dtype.element_ty), mask=cols < N)
