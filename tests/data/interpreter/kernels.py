"""Kernels for the tests of the interpreter and of the error bounds."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def shifted_copy(x, y, n, READ: tl.constexpr = 0, WRITE: tl.constexpr = 0):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + at + WRITE, tl.load(x + at + READ, mask=at < n), mask=at < n)


@triton.jit
def pointers(x, y, WAY: tl.constexpr):
    at = tl.arange(0, 16)
    if WAY == "integer":
        moved = (x.to(tl.int64) + 16 * 4).to(tl.pointer_type(tl.float32))
        tl.store(y + at, tl.load(moved + at))
    if WAY == "integer_past_end":
        tl.store((y.to(tl.int64) + 32 * 4).to(tl.pointer_type(tl.float32)), 1.0)
    if WAY == "invented":
        tl.store(y, tl.load(tl.full((), 4096, tl.int64).to(tl.pointer_type(tl.float32))))
    if WAY == "misaligned":
        tl.store((y.to(tl.pointer_type(tl.int8)) + 2).to(tl.pointer_type(tl.float32)), 1.0)
    if WAY == "chosen":
        tl.store(y + at, tl.load(tl.where(at % 2 == 0, x + at, y + 16 + at)))
    if WAY == "wider":
        tl.store(y.to(tl.pointer_type(tl.int64)) + at, tl.load(x.to(tl.pointer_type(tl.int64)) + at), mask=at < 3)
    if WAY == "integer_store":
        tl.store((y.to(tl.int64) + 16 * 4).to(tl.pointer_type(tl.float32)) + at, tl.load(x + at) * 3)


@triton.jit
def endless(x, y):
    while tl.load(x, volatile=True) != 12345.0:
        y += 1
    tl.store(y, 1.0)


@triton.jit
def assembly(x, y):
    at = tl.arange(0, 16)
    tl.store(y + at, tl.inline_asm_elementwise("abs.f32 $0, $1;", "=r,r", [tl.load(x + at)],
                                               tl.float32, True, 1))


@triton.jit
def fibonacci(y, n):
    a = 0
    b = 1
    c = 7
    d = 9
    for _ in range(n):
        a, b = b, a + b
        c, d = d, c
    tl.store(y, a)
    tl.store(y + 1, c)


@triton.jit
def greatest_common_divisor(a, b):
    while b != 0:
        a, b = b, a % b
    return a


@triton.jit
def common_divisors(x, y):
    at = tl.arange(0, 8)
    tl.store(y + at, tl.associative_scan(tl.load(x + at), 0, greatest_common_divisor, reverse=True))


@triton.jit
def split_sum(x, y):
    """Program (i, j) adds to row i of y."""
    at = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.atomic_add(y + at, tl.load(x + at + tl.program_id(1)))


@triton.jit
def tickets(counter, y):
    tl.store(y + tl.atomic_add(counter, 1), 1.0)


@triton.jit
def product(a, b, c, K, BK: tl.constexpr = 64, WAY: tl.constexpr = "plain"):
    i = tl.arange(0, 32)
    k = tl.arange(0, BK)
    total = tl.zeros((32, 32), dtype=tl.float32)
    for start in range(0, K, BK):
        x = tl.load(a + i[:, None] * K + start + k[None, :])
        if WAY == "drops_one_term":
            x = tl.where(start + k[None, :] < K - 1, x, 0.0)
        total = tl.dot(x, tl.load(b + (start + k[:, None]) * 32 + i[None, :]), total)
        if WAY == "sums_in_bf16":
            total = total.to(tl.bfloat16).to(tl.float32)
    tl.store(c + i[:, None] * 32 + i[None, :], total)


@triton.jit
def row_sums(x, y, C, BLOCK: tl.constexpr, SKIP: tl.constexpr = -1):
    total = tl.zeros((BLOCK,), dtype=x.dtype.element_ty)
    for start in range(0, C, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.load(x + tl.program_id(0) * C + at, mask=at != SKIP, other=0.0)
    tl.store(y + tl.program_id(0), tl.sum(total))


@triton.jit
def elementwise(x, y, WAY: tl.constexpr):
    at = tl.arange(0, 4096)
    value = tl.load(x + at)
    if WAY == "moves":
        value = tl.where(value > 0, tl.abs(value).to(tl.bfloat16).to(tl.float32), -value)
    if WAY == "integers":
        value = ((value * 8).to(tl.int32) * 7 + at) // 3
    if WAY == "quantise":
        value = libdevice.round(value * 12.7)
    if WAY == "threshold":
        value = tl.where(value * 3.0 > tl.load(x + 5) * 3.0, 1.0, 0.0)
    if WAY == "masked_exp":
        score = (value * 0.7).to(tl.bfloat16) + tl.where(at % 2 == 0, 0.0, -1e30).to(tl.bfloat16)
        value = tl.exp(score.to(tl.float32))
    if WAY.startswith("inverse"):
        value = (value + 1e3) - 992.0
        value *= 2.0**100 if WAY.endswith("huge") else 2.0**-100 if WAY.endswith("tiny") else 1.0
        value = tl.rsqrt(value) if WAY.startswith("inverse root") else 1.0 / value
    if WAY.startswith("narrow"):
        before = 2.0**-80 if WAY.endswith("while tiny") else 0.5
        after = 2.0**-80 if WAY.endswith("then tiny") else 1.0 / before
        value = (tl.exp(value) * before).to(tl.bfloat16)
        if WAY.startswith("narrow sum"):
            value += (tl.load(x + 4095 - at) * before).to(tl.bfloat16)
        value = value.to(tl.float32) * after
    if WAY == "through_memory":
        tl.store(x + at, (value + 1e4) - 1e4)
        tl.debug_barrier()
        value = tl.load(x + 4095 - at)
    tl.store(y + at, value)


@triton.jit
def welford(mean, squares, count, other_mean, other_squares, other_count):
    total = count + other_count
    step = other_mean - mean
    share = other_count / total
    return mean + step * share, squares + other_squares + step * step * count * share, total


@triton.jit
def rows(x, y, WAY: tl.constexpr):
    """Ways that share their first word compute the same function of each row."""
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(x + at)
    if WAY == "norm in two passes":
        centred = value - tl.sum(value) / 1024
        value = centred / tl.sqrt(tl.sum(centred * centred) / 1024 + 1e-5)
    if WAY == "norm by Welford":
        mean, squares, count = tl.reduce((value, value * 0, tl.full((1024,), 1, tl.float32)), 0, welford)
        value = (value - mean) * tl.rsqrt(squares / count + 1e-5)
    if WAY == "log_softmax by the peak":
        peak = tl.max(value * 3)
        value = value * 3 - peak - tl.log(tl.sum(tl.exp(value * 3 - peak)))
    if WAY == "log_softmax directly":
        value = tl.log(tl.exp(value * 3) / tl.sum(tl.exp(value * 3)))
    if WAY == "gelu by tanh":
        value = 0.5 * value * (1 + libdevice.tanh(0.79788456 * (value + 0.044715 * value * value * value)))
    if WAY == "gelu by sigmoid":
        value = value * tl.sigmoid(1.59576912 * value * (1 + 0.044715 * value * value))
    if WAY == "decay by a sum":
        value = tl.exp(tl.cumsum(-tl.abs(value) * 0.001))
    if WAY == "decay by a product":
        value = tl.cumprod(tl.exp(-tl.abs(value) * 0.001))
    tl.store(y + at, value)
