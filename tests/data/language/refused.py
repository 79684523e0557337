"""Kernels that must not compile. The comment stands on the line that the message points at.

p points to fp32, q to int32, n is 37 and N is 16.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def vector(pointer, N: tl.constexpr):
    return tl.load(pointer + tl.arange(0, N))


@triton.jit
def mixed_signs_divide(p, q, n, N: tl.constexpr):
    n // n.to(tl.uint32)  # error: same signedness


@triton.jit
def floats_floor_divide(p, q, n, N: tl.constexpr):
    vector(p, N) // 2.0  # error: `//` needs integers


@triton.jit
def weak_number_overflows(p, q, n, N: tl.constexpr):
    vector(q, N).to(tl.int8) + 200  # error: 200 is out of range for int8


@triton.jit
def negative_meets_unsigned(p, q, n, N: tl.constexpr):
    n.to(tl.uint32) * -1  # error: -1 is out of range for uint32


@triton.jit
def literal_too_wide(p, q, n, N: tl.constexpr):
    n = 2**64  # error: does not fit in 64 bits


@triton.jit
def assigned_side(p, q, n, N: tl.constexpr):
    side = 16
    tl.arange(0, side)  # error: annotated with tl.constexpr


@triton.jit
def odd_side(p, q, n, N: tl.constexpr):
    tl.arange(0, N + 1)  # error: power of two, not 17


@triton.jit
def huge_tile(p, q, n, N: tl.constexpr):
    tl.arange(0, 2048)[:, None] + tl.arange(0, 1024)  # error: at most 1048576 elements


@triton.jit
def shapes_differ(p, q, n, N: tl.constexpr):
    vector(p, N) + vector(p, 2 * N)  # error: fp32[16] and fp32[32] do not match


@triton.jit
def wrong_reshape(p, q, n, N: tl.constexpr):
    tl.reshape(vector(p, N), (4, 8))  # error: cannot reshape fp32[16] to fp32[4, 8]


@triton.jit
def axis_out_of_range(p, q, n, N: tl.constexpr):
    tl.sum(vector(p, N), 1)  # error: no axis 1


@triton.jit
def axis_repeated(p, q, n, N: tl.constexpr):
    tl.permute(tl.zeros((2, 2), tl.int32), (0, 0))  # error: named twice


@triton.jit
def indexed_tile(p, q, n, N: tl.constexpr):
    vector(p, N)[0]  # error: only by `:` and None


@triton.jit
def assigned_element(p, q, n, N: tl.constexpr):
    x = vector(p, N)
    x[0] = 1  # error: immutable


@triton.jit
def carried_type_changes(p, q, n, N: tl.constexpr):
    total = 0
    for _ in range(n):  # error: 'total' is int32 before the loop and fp32 after
        total += tl.load(p)


@triton.jit
def name_from_a_loop(p, q, n, N: tl.constexpr):
    for k in range(n):
        last = k
    tl.store(q, last)  # error: 'last' is not defined here


@triton.jit
def name_from_one_arm(p, q, n, N: tl.constexpr):
    if n > 0:
        value = 1
    tl.store(q, value)  # error: 'value' is not defined here


@triton.jit
def arms_differ(p, q, n, N: tl.constexpr):
    if n > 0:  # error: 'value' is int32 in one arm of a run-time branch and fp32 in the other
        value = 1
    else:
        value = 1.0
    tl.store(q, value)


@triton.jit
def tile_as_condition(p, q, n, N: tl.constexpr):
    if vector(q, N) > 0:  # error: must be a scalar
        pass


@triton.jit
def return_in_a_loop(p, q, n, N: tl.constexpr):
    for k in range(n):
        if k > 3:
            return  # error: inside a run-time loop


@triton.jit
def break_in_a_loop(p, q, n, N: tl.constexpr):
    for _ in range(n):
        break  # error: `break` is not supported


@triton.jit
def raise_reached(p, q, n, N: tl.constexpr):
    raise ValueError("no")  # error: `raise` is not supported


@triton.jit
def float_bound(p, q, n, N: tl.constexpr):
    for _ in range(tl.load(p)):  # error: must be an integer
        pass


@triton.jit
def unknown_name(p, q, n, N: tl.constexpr):
    tl.store(p, missing)  # error: missing


@triton.jit
def unknown_method(p, q, n, N: tl.constexpr):
    vector(p, N).transmogrify()  # error: no attribute 'transmogrify'


@triton.jit
def removed_keyword(p, q, n, N: tl.constexpr):
    a = tl.zeros((N, N), tl.float16)
    tl.dot(a, a, trans_b=True)  # error: tl.dot has no argument 'trans_b'


@triton.jit
def missing_argument(p, q, n, N: tl.constexpr):
    tl.store(p)  # error: needs the argument 'value'


@triton.jit
def other_without_mask(p, q, n, N: tl.constexpr):
    tl.load(p, other=1.0)  # error: needs a mask


@triton.jit
def integer_mask(p, q, n, N: tl.constexpr):
    tl.store(p, 1.0, mask=n)  # error: must hold bools


@triton.jit
def store_mask_enlarges(p, q, n, N: tl.constexpr):
    at = tl.arange(0, N)
    tl.store(p + at[None, :], 1.0, mask=at[:, None] < n)  # error: cannot broadcast


@triton.jit
def float_offset(p, q, n, N: tl.constexpr):
    p + 0.5  # error: offset must be an integer


@triton.jit
def unknown_cache_modifier(p, q, n, N: tl.constexpr):
    tl.load(p, cache_modifier=".wb")  # error: one of '.ca', '.cg', '.cs', '.cv'


@triton.jit
def block_store_does_not_convert(p, q, n, N: tl.constexpr):
    block = tl.make_block_ptr(p, (n,), (1,), (0,), (N,), (0,))
    tl.store(block, vector(q, N))  # error: cast it first


@triton.jit
def wide_block_offset(p, q, n, N: tl.constexpr):
    tl.make_block_ptr(p, (n,), (1,), (n.to(tl.int64),), (N,), (0,))  # error: at most 32 bits


@triton.jit
def advance_unused(p, q, n, N: tl.constexpr):
    block = tl.make_block_ptr(p, (n,), (1,), (0,), (N,), (0,))
    tl.advance(block, (N,))  # error: never used


@triton.jit
def strided_descriptor(p, q, n, N: tl.constexpr):
    tl.make_tensor_descriptor(p, [n], [2], [N])  # error: last stride must be 1


@triton.jit
def half_exponential(p, q, n, N: tl.constexpr):
    tl.sigmoid(vector(p, N).to(tl.float16))  # error: needs fp32 or fp64


@triton.jit
def no_overload(p, q, n, N: tl.constexpr):
    libdevice.tanh(n)  # error: libdevice.tanh takes (fp32) or (fp64), not (int32)


@triton.jit
def byte_atomic_maximum(p, q, n, N: tl.constexpr):
    tl.atomic_max(p.to(tl.pointer_type(tl.int8)), 1)  # error: does not exist for int8


@triton.jit
def bitcast_changes_width(p, q, n, N: tl.constexpr):
    n.to(tl.float16, bitcast=True)  # error: widths differ


@triton.jit
def dot_too_shallow(p, q, n, N: tl.constexpr):
    a = tl.zeros((N, N), tl.int8)
    tl.dot(a, a)  # error: at least 32


@triton.jit
def dot_of_mixed_types(p, q, n, N: tl.constexpr):
    a = tl.zeros((N, N), tl.float16)
    tl.dot(a, a.to(tl.float32))  # error: not fp16[16, 16] and fp32[16, 16]


@triton.jit
def dot_into_bf16(p, q, n, N: tl.constexpr):
    a = tl.zeros((N, N), tl.bfloat16)
    tl.dot(a, a, out_dtype=tl.bfloat16)  # error: out_dtype must be


@triton.jit
def dot_accumulator_differs(p, q, n, N: tl.constexpr):
    a = tl.zeros((N, N), tl.float16)
    tl.dot(a, a, a, out_dtype=tl.float32)  # error: the accumulator must be fp32[16, 16]


@triton.jit
def sort_of_first_axis(p, q, n, N: tl.constexpr):
    tl.sort(tl.zeros((N, N), tl.int32), 0)  # error: only the last axis


@triton.jit
def widening(a, b):
    return (a + b).to(tl.int64)


@triton.jit
def combination_changes_type(p, q, n, N: tl.constexpr):
    tl.reduce(vector(q, N), 0, widening)  # error: must return (int32), not (int64)


@triton.jit
def run_time_static_assert(p, q, n, N: tl.constexpr):
    tl.static_assert(n > 0)  # error: known at compile time


@triton.jit
def tensor_power(p, q, n, N: tl.constexpr):
    n**2  # error: needs compile-time operands


@triton.jit
def endless_recursion(p, q, n, N: tl.constexpr):
    endless_recursion(p, q, n, N)  # error: is 'endless_recursion' recursive?


@triton.jit
def endless_unrolling(p, q, n, N: tl.constexpr):
    for _ in tl.static_range(1 << 30):
        pass  # error: statements once unrolled


@triton.jit
def truth_of_a_tensor(p, q, n, N: tl.constexpr):
    bool(n)  # error: bool cannot take run-time values


@triton.jit
def python_any(p, q, n, N: tl.constexpr):
    any((n > 0, n < 0))  # error: any cannot take run-time values


@triton.jit
def fp8_of_another_vendor(p, q, n, N: tl.constexpr):
    tl.load(p).to(tl.float8e4b8)  # error: float8e4b8 is not supported


@triton.jit
def function_left_out(p, q, n, N: tl.constexpr):
    tl.map_elementwise(tl.store, p, n)  # error: writes no memory
