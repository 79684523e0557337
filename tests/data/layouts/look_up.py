import triton
import triton.language as tl


@triton.jit
def look_up(table, places, weights, y, PERIOD: tl.constexpr):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    found = tl.load(table + tl.load(places + at))
    tl.store(y + at, found * tl.load(weights + at % PERIOD))
