"""Layer normalisation over rows of C elements, which fit in WIDTH."""

import triton
import triton.language as tl


@triton.jit
def layernorm(x, gain, bias, y, means, inverses, R, C, eps,
              ROWS: tl.constexpr, WIDTH: tl.constexpr):
    """Also keeps each row's mean and inverse deviation, for the backward pass."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    cols = tl.arange(0, WIDTH)
    at = rows[:, None] * C + cols[None, :]
    inside = (rows[:, None] < R) & (cols[None, :] < C)
    value = tl.load(x + at, mask=inside, other=0.0).to(tl.float32)
    mean = tl.sum(value, axis=1) / C
    centred = tl.where(inside, value - mean[:, None], 0.0)
    inverse = tl.rsqrt(tl.sum(centred * centred, axis=1) / C + eps)
    scale = tl.load(gain + cols, mask=cols < C, other=0.0).to(tl.float32)
    shift = tl.load(bias + cols, mask=cols < C, other=0.0).to(tl.float32)
    result = centred * inverse[:, None] * scale[None, :] + shift[None, :]
    tl.store(y + at, result.to(y.dtype.element_ty), mask=inside)
    tl.store(means + rows, mean, mask=rows < R)
    tl.store(inverses + rows, inverse, mask=rows < R)


@triton.jit
def layernorm_backward(x, gain, means, inverses, dy, dx, gain_parts, bias_parts, R, C,
                       WIDTH: tl.constexpr):
    """Writes dx, and each program's share of the gradients of the gain and the bias."""
    cols = tl.arange(0, WIDTH)
    inside = cols < C
    scale = tl.load(gain + cols, mask=inside, other=0.0).to(tl.float32)
    gain_sum = tl.zeros((WIDTH,), dtype=tl.float32)
    bias_sum = tl.zeros((WIDTH,), dtype=tl.float32)
    for row in range(tl.program_id(0), R, tl.num_programs(0)):
        at = tl.cast(row, tl.int64) * C + cols
        inverse = tl.load(inverses + row)
        value = tl.load(x + at, mask=inside, other=0.0).to(tl.float32)
        normal = (value - tl.load(means + row)) * inverse
        slope = tl.load(dy + at, mask=inside, other=0.0).to(tl.float32)
        scaled = slope * scale
        result = (scaled - (normal * tl.sum(scaled * normal) + tl.sum(scaled)) / C) * inverse
        tl.store(dx + at, result.to(dx.dtype.element_ty), mask=inside)
        gain_sum += slope * normal
        bias_sum += slope
    tl.store(gain_parts + tl.program_id(0) * C + cols, gain_sum, mask=inside)
    tl.store(bias_parts + tl.program_id(0) * C + cols, bias_sum, mask=inside)
