import triton
import triton.language as tl


@triton.jit
def dropout(x, y, kept, seed, BLOCK: tl.constexpr):
    """Stores its mask too, whose bytes alone would be laid out 16 to a thread."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    keeps = tl.rand(seed, at) > 0.25
    tl.store(kept + at, keeps)
    tl.store(y + at, tl.where(keeps, tl.load(x + at), 0.0))
