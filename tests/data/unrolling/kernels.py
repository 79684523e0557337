import triton
import triton.language as tl


@triton.jit
def running_means(x, y, ROWS: tl.constexpr, STEP: tl.constexpr):
    """The mean of every STEP-th row, for each of the first STEP rows."""
    rows, columns = tl.arange(0, STEP)[:, None], tl.arange(0, 16)[None, :]
    means, counts = tl.zeros((STEP, 16), tl.float32), tl.zeros((STEP, 16), tl.float32)
    for first in range(0, ROWS, STEP):
        exists = first + rows < ROWS
        values = tl.load(x + (first + rows) * 16 + columns, exists, 0.0).to(tl.float32)
        if first == 0:
            updated = values
        else:
            updated = means + (values - means) / (counts + 1)
        means, counts = tl.where(exists, updated, means), tl.where(exists, counts + 1, counts)
    tl.store(y + rows * 16 + columns, means)


@triton.jit
def recurrence(x, y, FIRST: tl.constexpr, LIMIT: tl.constexpr, STORES: tl.constexpr):
    """Exact, and any iteration that is lost, repeated or out of order shows."""
    at = tl.arange(0, 32)
    older, newer = at, at
    for i in range(FIRST, LIMIT, 3):
        older, newer = newer, older * 3 + newer * i + tl.load(x + i * 32 + at)
        if STORES:
            tl.store(x + (i + 3) * 32 + at, newer)
    tl.store(y + at, older ^ newer)


@triton.jit
def search(table, keys, places, size, SIZE: tl.constexpr):
    at = tl.arange(0, 32)
    wanted, below = tl.load(keys + at), tl.zeros((32,), tl.int32)
    step = (SIZE if SIZE else size) // 2
    while step > 0:
        below += tl.where(tl.load(table + below + step) <= wanted, step, 0)
        step //= 2
    tl.store(places + at, below)
