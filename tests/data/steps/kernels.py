import triton
import triton.language as tl


@triton.jit
def starts(table, BLOCK: tl.constexpr):
    tl.store(table + tl.program_id(0), tl.program_id(0) * BLOCK)


@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def partial_sums(x, table, parts, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.load(table + tl.program_id(0)) + tl.arange(0, BLOCK)
    values = tl.load(x + at) if EVEN else tl.load(x + at, mask=at < n, other=0.0)
    tl.store(parts + tl.program_id(0), tl.sum(values))


@triton.jit
def accumulate(parts, y, n, FLAW: tl.constexpr):
    total = tl.load(y)
    for i in range(n - (FLAW == 1)):
        total += tl.load(parts + i)
    tl.store(y + (FLAW == 2), total)


@triton.jit
def spin(counter, rounds):
    for _ in range(rounds):
        tl.atomic_add(counter, 1)
