"""Kernels whose results depend on the options of their launch."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

DEBUGGED = {"debug": 1 + 1 == 2}


@triton.jit
def product_error(x, y):
    """Zero, unless the product is fused into the subtraction."""
    i = tl.arange(0, 64)
    v = tl.load(x + i)
    rounded = tl.load(x + i, volatile=True) * 1.1
    tl.store(y + i, tl.sum(rounded[:, None], 1) - v * 1.1)


@triton.jit(**DEBUGGED)
def overflows(x, y):
    tl.store(y, (tl.program_id(0) + 2**30) * 4)


@triton.jit
def write_late(x, middle, ROUNDS: tl.constexpr):
    gdc_launch_dependents()
    i = tl.arange(0, 64)
    v = tl.load(x + i)
    for _ in range(ROUNDS):
        v = v * 5 + 1
    tl.store(middle + i, v)


@triton.jit
def read_after_wait(middle, y):
    i = tl.arange(0, 64)
    gdc_wait()
    tl.store(y + i, tl.load(middle + i) + 1)
