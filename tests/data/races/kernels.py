"""Kernels whose programs share memory. MODE 0 is sound in each."""

import triton
import triton.language as tl


@triton.jit
def two_phases(x, parts, count, y, MODE: tl.constexpr):
    p, n = tl.program_id(0), tl.num_programs(0)
    tl.store(parts + p, tl.sum(tl.load(x + p * 16 + tl.arange(0, 16))))
    is_last = p == (0 if MODE == 5 else n - 1)
    if MODE == 0:
        is_last = tl.atomic_add(count, 1) == n - 1
    if MODE == 2:  # counts, but does not look
        tl.atomic_add(count, 1)
    if MODE == 3:
        is_last = tl.atomic_add(count, 1, sem="relaxed") == n - 1
    if MODE == 4:  # looks, but does not wait
        is_last &= tl.atomic_add(count, 1) >= 0
    if is_last:
        tl.store(y, tl.sum(tl.load(parts + tl.arange(0, 8))))
        if MODE == 0:
            tl.store(count, 0)


@triton.jit
def locked_sum(x, parts, count, y, MODE: tl.constexpr):
    p = tl.program_id(0)
    lock = count + (p % 2 if MODE == 1 else 0)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if MODE == 2:
        tl.atomic_xchg(lock, 0)
    tl.store(y, tl.load(y) + tl.load(x + p))
    if MODE == 3:
        tl.store(lock, 0)
    elif MODE != 2:
        tl.atomic_xchg(lock, 0)


@triton.jit
def chained_sum(x, parts, count, y, MODE: tl.constexpr):
    p = tl.program_id(0)
    total = tl.load(x + p)
    if p > 0:
        if MODE == 3:
            while tl.load(count + p - 1, volatile=True) == 0:
                pass
        elif MODE == 2:  # the compiler may load it once
            while tl.load(count + p - 1) == 0:
                pass
        else:
            while tl.atomic_add(count + p - 1, 0, sem="acquire") == 0:
                pass
        total += tl.load(parts + p - 1)
    if MODE == 1:
        tl.atomic_xchg(count + p, 1)
    tl.store(parts + p, total)
    if MODE >= 2:
        tl.store(count + p, 1)
    elif MODE == 0:
        tl.atomic_xchg(count + p, 1, sem="release")
    tl.store(y, total, p == 7)


@triton.jit
def grid_barrier(x, parts, count, y, MODE: tl.constexpr):
    p, n = tl.program_id(0), tl.num_programs(0)
    tl.store(parts + p, tl.load(x + p))
    tl.atomic_add(count, 1)
    while tl.atomic_add(count, 0) < n - MODE:
        pass
    tl.store(y + p, tl.load(parts + n - 1 - p))


@triton.jit
def split_sum(x, parts, count, y, MODE: tl.constexpr):
    p = tl.program_id(0)
    value = tl.load(x + p)
    if MODE == 1 and p == 0:
        tl.store(y, 0.0)
    if MODE == 2:
        tl.store(y, value)
    elif MODE == 3:  # every program stores the same, and reads it back
        tl.store(y, tl.load(x))
        tl.debug_barrier()
        tl.store(parts + p, tl.load(y))
    else:
        tl.atomic_add(y, value)


@triton.jit
def in_place(x, parts, count, y, MODE: tl.constexpr):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    inside = tl.arange(0, 16) < 15
    if MODE == 0:
        right = tl.load(x + at + 1, inside, 0.0)
    else:
        right = tl.load(x + at + 1, at < 127, 0.0)
    if MODE == 2:  # reads another program's element, and throws it away
        right = tl.where(inside, right, 0.0)
    total = tl.load(x + at) + right
    tl.debug_barrier()
    tl.store(x + at, total)


@triton.jit
def compact(x, y, count, n, B: tl.constexpr, MODE: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    value = tl.load(x + at, at < n, 0.0)
    keep = value > 0
    base = tl.atomic_add(count, tl.sum(keep.to(tl.int32)))
    if MODE == 1:
        value = tl.where(at == n // 2, 9.0, value) + tl.where(at % 64 == 0, 0.5, 0.0)
    tl.store(y + base + tl.cumsum(keep.to(tl.int32), 0) - 1, tl.exp(value), keep)


@triton.jit
def select(x, values, sources, count, n, B: tl.constexpr, MODE: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    value = tl.load(x + at, at < n, 0.0)
    keep = value > 0
    kept = tl.sum(keep.to(tl.int32))
    base, rank = tl.atomic_add(count, kept), tl.cumsum(keep.to(tl.int32), 0) - 1
    tl.store(values + base + rank, tl.exp(value), keep)
    tl.store(sources + base + (kept - 1 - rank if MODE == 1 else rank), at, keep)


@triton.jit
def select_planes(x, planes, sources, count, n, B: tl.constexpr):
    at = (tl.num_programs(0) - 1 - tl.program_id(0)) * B + tl.arange(0, B)
    value = tl.load(x + at, at < n, 0.0)
    keep = value > 0
    slot = tl.atomic_add(count, tl.sum(keep.to(tl.int32))) + tl.cumsum(keep.to(tl.int32), 0) - 1
    tl.store(planes + slot, value, keep)
    tl.store(planes + n + slot, -value, keep)
    tl.store(sources + slot, at, keep)


@triton.jit
def missed_flag(flags, y):
    program = tl.program_id(0)
    tl.atomic_xchg(flags + program, 1)
    while tl.atomic_add(flags + program + 1, 0) == 0:
        pass
    tl.store(y + program, 1.0)


@triton.jit
def dispatch(x, experts, count, rows, places, n, CAPACITY, B: tl.constexpr, MODE: tl.constexpr):
    token = tl.program_id(0) * B + tl.arange(0, B)
    expert = tl.load(experts + token, token < n)
    slot = tl.atomic_add(count + expert, 1, token < n)
    fits = (token < n) & (slot < CAPACITY)
    tl.store(places + token, slot, token < n)
    if MODE == 3:
        fits &= token < n - 1
    source = n - 1 - token if MODE == 1 else token  # the right rows, for the wrong experts
    columns = tl.arange(0, 4)[None, :]
    row = tl.load(x + source[:, None] * 4 + columns, fits[:, None])
    if MODE == 2:
        columns = 3 - columns
    tl.store(rows + (expert * CAPACITY + slot)[:, None] * 4 + columns, row, fits[:, None])


@triton.jit
def work_queue(x, y, count, n, B: tl.constexpr, MODE: tl.constexpr):
    tile = tl.atomic_add(count, 1)
    while tile * B < n:
        at = tile * B + tl.arange(0, B)
        tl.store(y + (n - 1 - at if MODE == 1 else at), tl.load(x + at, at < n), at < n)
        tile = tl.atomic_add(count, 1)


@triton.jit
def running_sum(x, y, flags, B: tl.constexpr, MODE: tl.constexpr):
    p = tl.program_id(0)
    values = tl.load(x + p * B + tl.arange(0, B))
    before = tl.full((), 1, tl.uint64)  # a total, with a flag below it
    if p > 0:
        before = tl.atomic_add(flags + p - 1, 0, sem="relaxed")
        while before == 0:
            before = tl.atomic_add(flags + p - 1, 0, sem="relaxed")
    tl.atomic_xchg(flags + p, before + 2 * tl.sum(values), sem="relaxed")
    place = B - 1 - tl.arange(0, B) if MODE == 1 else tl.arange(0, B)
    tl.store(y + p * B + place, tl.cumsum(values, 0) + (before // 2).to(tl.int32))


@triton.jit
def hash_table(table, n, B: tl.constexpr, MODE: tl.constexpr):
    for i in range(B):
        key = (tl.program_id(0) * B + i) * 5 + 1
        if MODE == 1:
            key += key == 16
        slot = key % 4
        while tl.atomic_cas(table + slot, 0, key) != 0:
            slot = (slot + 1) % n


@triton.jit
def row_sums(x, y, n, B: tl.constexpr, MODE: tl.constexpr):
    total = tl.zeros((B,), tl.float32)
    for i in range(tl.cdiv(n, B) if MODE == 0 else n // B):
        at = i * B + tl.arange(0, B)
        total += tl.load(x + tl.program_id(0) * n + at, at < n, 0.0)
    tl.store(y + tl.program_id(0), tl.sum(total))


@triton.jit
def split_sums(x, y, n, SPLIT: tl.constexpr, B: tl.constexpr):
    total = tl.zeros((B,), tl.float32)
    for first in range(tl.program_id(1) * B, n, SPLIT * B):
        total += tl.load(x + tl.program_id(0) * n + first + tl.arange(0, B))
    tl.atomic_add(y + tl.program_id(0), tl.sum(total))


@triton.jit
def copy_rows(x, y, R, C, MODE: tl.constexpr):
    columns = tl.arange(0, 16)
    if MODE == "rows" or MODE == "wide":
        row = tl.program_id(0)
        if MODE == "wide":
            row = row.to(tl.int64)
        tl.store(y + row * C + columns, tl.load(x + row * C + columns))
    elif MODE == "grouped":  # in eights, each from its end
        row = tl.program_id(0) ^ 7
        tl.store(y + row * C + columns, tl.load(x + row * C + columns, row < R), row < R)
    elif MODE == "strided":
        for row in range(tl.program_id(0), R, tl.num_programs(0)):
            tl.store(y + row * C + columns, tl.load(x + row * C + columns))
    elif MODE == "carried":
        at = columns
        for _ in range(R):
            tl.store(y + at, tl.load(x + at))
            at += C
    elif MODE == "while":
        row = 0
        while row < R:
            tl.store(y + row * C + columns, tl.load(x + row * C + columns))
            row += 1
    elif MODE == "hashed":
        row = tl.abs((tl.program_id(0) + 5) * 1103515245) % 4
        tl.store(y + tl.program_id(0).to(tl.int64) * C + columns, tl.load(x + row * C + columns))


@triton.jit
def look_up(table, indices, y, C: tl.constexpr):
    columns = tl.arange(0, C)
    row = tl.load(table + tl.load(indices + tl.program_id(0)) * C + columns)
    tl.store(y + tl.program_id(0) * C + columns, row)
