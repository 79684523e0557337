"""Aggregates, mapped functions and indirect pointers. See compute_expected.py for the docstrings."""

import triton
import triton.language as tl
from recorded import N, read, write
from triton.language.core import _aggregate as aggregate
from triton.language.extra import libdevice


@aggregate
class Running:
    total: tl.tensor
    STEP: tl.constexpr

    @triton.constexpr_function
    def __init__(self, total, STEP):
        self.total = total
        self.STEP = tl.constexpr(STEP)

    @staticmethod
    @triton.jit
    def start(STEP: tl.constexpr):
        return Running(tl.zeros((N,), tl.int32), STEP)

    @triton.jit
    def __add__(self, values):
        return Running(self.total * self.STEP + values, self.STEP)

    @property
    @triton.constexpr_function
    def twice(self):
        return 2 * self.STEP

    @triton.jit
    def __enter__(self):
        return self.total + 1

    @triton.jit
    def __exit__(self, kind, value, trace):
        pass


@triton.jit
def int_aggregate_is_carried_through_control_flow(f, g, i, j, out):
    """(i * 3 + i) * 3 + j + 1 + 6"""
    running = Running.start(3)
    for _ in range(2):
        running += read(i)
    if tl.program_id(0) == 0:
        running = running + read(j)
    tl.static_assert(isinstance(running, Running))
    with running as entered:
        write(out, entered + running.twice)


@triton.jit
def collatz(n, limit):
    steps = 0
    while n != 1 and steps < limit:
        if n % 2 == 0:
            n //= 2
        else:
            n = 3 * n + 1
        steps += 1
    return steps, n


@triton.jit
def int_mapped_function_loops_by_element(f, g, i, j, out):
    """
    walk = lambda n, left: n if n == 1 or not left else 1000 + walk(3 * n + 1 if n % 2 else n // 2, left - 1)
    each(lambda n: walk(n, 9), at + 1)
    """
    steps, last = tl.map_elementwise(collatz, tl.arange(0, N) + 1, 9)
    write(out, steps * 1000 + last)


@triton.jit
def sum_up_to(first, second, pointer, same_pointer):
    total = 0
    for k in range(first % 4):
        total += tl.load(pointer + k)
    return total, total + second - first


@triton.jit
def int_mapped_function_loads_in_packs(f, g, i, j, out):
    """append(0, cumsum(i))[at % 4]"""
    write(out, tl.map_elementwise(sum_up_to, tl.arange(0, N), i, pack=2))


@triton.jit
def exact_pointer_to_pointers(f, g, i, j, out):
    """where(at % 2, g, f)"""
    table = out.to(tl.pointer_type(tl.pointer_type(tl.float32)))
    tl.store(table, f)
    tl.store(table + 1, g)
    tl.debug_barrier()
    values = tl.load(tl.load(table + tl.arange(0, N) % 2) + tl.arange(0, N))
    tl.debug_barrier()
    write(out, values)


@triton.jit
def exact_float8e4b15_in_memory(f, g, i, j, out):
    """at % 8 / 8 - 0.5"""
    narrow = out.to(tl.pointer_type(tl.float8e4b15)) + tl.arange(0, N)
    tl.store(narrow, tl.arange(0, N) % 8 / 8 - 0.5)
    tl.debug_barrier()
    values = tl.load(narrow).to(tl.float32)
    tl.debug_barrier()
    write(out, values)


@triton.jit
def near_reciprocal_of_the_high_word(f, g, i, j, out):
    """1 / (at + 1)"""
    write(out, libdevice.rcp64h((tl.arange(0, N) + 1).to(tl.float64)))


@triton.jit
def exact_descriptor_takes_the_maximum_of_halves(f, g, i, j, out):
    """maximum(f.astype("f2"), 0)"""
    halves = out.to(tl.pointer_type(tl.float16))
    tl.make_tensor_descriptor(halves, [N], [1], [N]).atomic_max([0], read(f).to(tl.float16))
    tl.debug_barrier()
    values = tl.load(halves + tl.arange(0, N), volatile=True)
    tl.debug_barrier()
    write(out, values)


@triton.jit
def int_scalars_take_indices_and_tiles_many_axes(f, g, i, j, out):
    """i + j[0] + 32"""
    parts = tl.tuple([read(i).reshape(2, 1, 2, 2, 1, 2, 2, 2, 2, 2), tl.load(j)[:, None]])
    ratio: tl.constexpr = tl.extra.cuda.num_threads() // tl.extra.cuda.num_warps()
    write(out, tl.ravel(parts[0] + parts[1]) + ratio)
