import triton
import triton.language as tl


@triton.jit
def peaks(x, highest, places, sums, R: tl.constexpr, C: tl.constexpr):
    tile = tl.load(x + tl.arange(0, R)[:, None] * C + tl.arange(0, C)[None, :])
    values, rows = tl.max(tile, 0, return_indices=True)
    tl.store(highest + tl.arange(0, C), values)
    tl.store(places + tl.arange(0, C), rows)
    tl.store(sums + tl.arange(0, C), tl.sum(tile - values[None, :], 0))
