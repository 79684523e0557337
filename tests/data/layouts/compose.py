import triton
import triton.language as tl


@triton.jit
def then(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def compose(scales, shifts, out, R: tl.constexpr, C: tl.constexpr, AXIS: tl.constexpr):
    """Exact, and any change of order shows."""
    at = tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :]
    maps = 2 * tl.load(scales + at) + 1, tl.load(shifts + at)
    tl.store(out + at, tl.associative_scan(maps, AXIS, then, reverse=R == 32)[1])
