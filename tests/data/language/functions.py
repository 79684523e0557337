"""Triton's builtins, one family at a time. See compute_expected.py for the docstrings."""

import triton
import triton.language as tl
from recorded import N, read, write
from triton.language.extra import libdevice


@triton.jit
def int_shapes(f, g, i, j, out):
    """i.reshape(2, 4, 2, 4, 4).transpose(3, 0, 4, 2, 1).ravel() + j.reshape(8, 32).T.ravel()"""
    deep = read(i).reshape(2, 4, 2, 4, 4).permute(3, 0, 4, 2, 1)
    write(out, tl.ravel(deep) + read(j).reshape([8, 32]).T.reshape(N))


@triton.jit
def int_broadcasts(f, g, i, j, out):
    """i[:16, None] + j[None, :16] + arange(16, 32) + i[3]"""
    side = tl.arange(0, 16)
    a, b = tl.broadcast(tl.expand_dims(tl.load(i + side), -1), tl.load(j + side)[None])
    one = tl.load(i + 3 + tl.arange(0, 1))
    write(out, a + b + tl.arange(16, 32)[None, :].broadcast_to(16, 16) + one.item())


@triton.jit
def int_interleave_and_cat(f, g, i, j, out):
    """stack([i[:128], j[:128]], -1).ravel() + sort(concatenate([i[:128], j[:128]])) * 3 + i[0] - j[0]"""
    a, b = tl.load(i + tl.arange(0, 128)), tl.load(j + tl.arange(0, 128))
    first, second = tl.split(tl.join(tl.load(i), tl.load(j)))
    mixed = tl.interleave(a.reshape(4, 32), b.reshape(4, 32))
    write(out, tl.ravel(mixed) + tl.sort(tl.cat(a, b, can_reorder=True)) * 3 + first - second)


@triton.jit
def int_gather_and_flip(f, g, i, j, out):
    """take_along_axis(i.reshape(16, 16), j.reshape(16, 16) & 15, 0).ravel() + flip(j.reshape(4, 8, 8), 1).ravel()"""
    picked = tl.gather(read(i).reshape(16, 16), read(j).reshape(16, 16) & 15, 0)
    write(out, tl.ravel(picked) + tl.ravel(tl.flip(read(j).reshape(4, 8, 8), 1)))


@triton.jit
def exact_sort_floats(f, g, i, j, out):
    """sort(f.astype("f2").reshape(8, 32))"""
    write(out, tl.sort(read(f).to(tl.float16).reshape(8, 32)))


@triton.jit
def int_topk_and_merge(f, g, i, j, out):
    """
    best = sort(i.reshape(16, 16))[:, :-5:-1]
    concatenate([best.ravel(), sort(concatenate([arange(32) * 3, 70 - arange(32) * 2])), zeros(128)])
    """
    at = tl.arange(0, 64)
    tl.store(out + at, tl.ravel(tl.topk(read(i).reshape(16, 16), 4)))
    tl.store(out + 64 + at, tl.bitonic_merge(tl.where(at < 32, at * 3, 70 - (at - 32) * 2)))


@triton.jit
def int_reductions(f, g, i, j, out):
    """
    t = i.reshape(4, 8, 8)
    t.min(1, keepdims=True) + bitwise_xor.reduce(t, 2, keepdims=True) + bitwise_or.reduce(t, 0) + t.max() + 0 * t
    """
    t = read(i).reshape(4, 8, 8)
    total = t.min(1, keep_dims=True) + tl.xor_sum(t, -1, True) + tl.reduce_or(t, 0)
    write(out, total + tl.max(t, keep_dims=True))


@triton.jit
def exact_extremes_with_indices(f, g, i, j, out):
    """t = f.reshape(8, 32)
    t.min(1)[:, None] * (at.reshape(8, 32) % 2) + (t.argmin(1)[:, None] + t.argmax(0)) * (1 - at.reshape(8, 32) % 2)"""
    t = read(f).reshape(8, 32)
    value, index = tl.min(t, 1, return_indices=True, keep_dims=True)
    odd = tl.arange(0, 32) % 2 == 1
    write(out, tl.where(odd, value, index + tl.argmax(t, 0)))


@triton.jit
def larger_magnitude(a, b):
    if tl.abs(a) > tl.abs(b):
        return tl.abs(a)
    return tl.abs(b)


@triton.jit
def compose(scale1, shift1, scale2, shift2):
    return scale1 * scale2, shift1 * scale2 + shift2


@triton.jit
def int_custom_combinations(f, g, i, j, out):
    """
    def run(scales, shifts):
        state = 0
        return [state := (state * a + b) % 2**32 for a, b in zip(scales.tolist(), shifts.tolist())]
    rows = list(zip(j.reshape(4, 64), i.reshape(4, 64)))
    array([run(a, b) for a, b in rows]) + array([run(a[::-1], b[::-1])[::-1] for a, b in rows]) * 3 + abs(i).max()
    """
    pair = (read(j).reshape(4, 64), read(i).reshape(4, 64))
    forward = tl.associative_scan(pair, 1, compose)[1]
    backward = tl.associative_scan(pair, 1, compose, reverse=True)[1]
    write(out, forward + backward * 3 + tl.reduce(read(i), 0, larger_magnitude))


@triton.jit
def int_cumprod_and_masked_histogram(f, g, i, j, out):
    """cumprod((j | 1).reshape(32, 8), 1).ravel() + bincount(i[j > 0] & 255, minlength=256)"""
    products = tl.cumprod((read(j) | 1).reshape(32, 8), 1)
    write(out, tl.ravel(products) + tl.histogram(read(i) & 255, N, mask=read(j) > 0))


@triton.jit
def near_softmax(f, g, i, j, out):
    """
    e = exp(f.reshape(8, 32))
    e / e.sum(0) + e / e.sum(1, keepdims=True)
    """
    t = read(f).reshape(8, 32)
    write(out, tl.softmax(t) + tl.softmax(t, 1, keep_dims=True))


@triton.jit
def near_math_functions(f, g, i, j, out):
    """
    p = abs(g) + 1
    exp2(f) + log2(p) + cos(f) + sqrt(p) * 2 + 1 / sqrt(p) + floor(f) + ceil(g) + f / p * 2 + f * g + p
    """
    x, p = read(f), read(g).abs() + 1
    total = tl.exp2(x) + tl.log2(p) + x.cos() + tl.sqrt(p) + tl.sqrt_rn(p) + tl.math.rsqrt(p)
    total += tl.floor(x) + tl.ceil(read(g)) + tl.fdiv(x, p) + tl.div_rn(x, p)
    write(out, total + tl.fma(x, read(g), p))


@triton.jit
def exact_rounded_division_and_doubles(f, g, i, j, out):
    """where(at % 2, f / g, exp(f.astype("f8")) - exp(f.astype("f8")).astype("f4") > 0)"""
    precise = tl.exp(read(f).to(tl.float64))
    rounds_down = precise - precise.to(tl.float32) > 0
    write(out, tl.where(tl.arange(0, N) % 2 == 1, tl.div_rn(read(f), read(g)), rounds_down))


@triton.jit
def exact_fp8_values(f, g, i, j, out):
    """abs(fp8(f, 3)) + fp8(g, 2) + 100"""
    small = tl.abs(read(f).to(tl.float8e4nv))
    write(out, small.to(tl.float32) + read(g).to(tl.float8e5).to(tl.float32) + 100)


@triton.jit
def int_integer_functions(f, g, i, j, out):
    """
    high = each(lambda a, b: (a % 2**32) * (b % 2**32) >> 32, i, j)
    row, column = divmod(at, 16)
    top = row // 3 * 3
    height = minimum(16 - top, 3)
    within = at - top * 16
    high + abs(i) + (top + within % height) * 16 + within // height
    """
    at = tl.arange(0, N)
    row, column = tl.swizzle2d(at // 16, at % 16, 16, 16, 3)
    high = tl.umulhi(read(i).to(tl.uint32), read(j).to(tl.uint32))
    write(out, tl.add(high, tl.abs(read(i))) + tl.mul(row, 16) + tl.sub(column, 0))


@triton.jit
def near_libdevice(f, g, i, j, out):
    """
    p, u = abs(g) + 1, f / 10
    inverse = u.astype("f8")
    for _ in range(30): inverse = inverse - (each(math.erf, inverse) - u) * exp(inverse**2) * sqrt(pi) / 2
    p**u + u**3 + log1p(p) + each(math.lgamma, p) + arctan2(f, g) + expm1(u) + arcsin(u) + rint(f) + inverse
    """
    x, p = read(f), tl.abs(read(g)) + 1
    u = x / 10
    total = libdevice.pow(p, u) + libdevice.pow(u, 3) + libdevice.log1p(p) + libdevice.lgamma(p)
    total += libdevice.atan2(x, read(g)) + libdevice.expm1(u) + libdevice.asin(u.to(tl.float64))
    write(out, total + libdevice.rint(x) + libdevice.erfinv(u))


@triton.jit
def int_libdevice(f, g, i, j, out):
    """
    bits = each(lambda v: bin(v % 2**32).count("1") + (v & -v).bit_length() * 64, i)
    bits + floor(f) * 4096 + (j > 0) + trunc(g + copysign(0.5, g)) * 65536
    """
    holes = tl.where(read(j) > 0, float("nan"), 1.0)
    tl.static_assert(libdevice.isnan(holes).dtype == tl.int1)
    total = libdevice.popc(read(i)) + libdevice.ffs(read(i)) * 64 + libdevice.isnan(holes)
    write(out, total + libdevice.float2int_rd(read(f)) * 4096 + libdevice.round(read(g)).to(tl.int32) * 65536)


@triton.jit
def near_four_draws(f, g, i, j, out):
    """
    u = uniform([philox(9, n) for n in range(256)]).astype("f8").T
    u[3] + sqrt(-2 * log(u[0])) * sin(2 * pi * u[1]) + sqrt(-2 * log(u[2])) * cos(2 * pi * u[3])
    """
    normal = tl.randn4x(9, tl.arange(0, N))
    write(out, tl.rand4x(9, tl.arange(0, N))[3] + normal[1] + normal[2])


@triton.jit
def int_every_atomic(f, g, i, j, out):
    """
    value = minimum(((i & j | 5) ^ at), where(at % 2, 9, 2**31 - 1))
    where(value == 9, 77, value) + i
    """
    at = tl.arange(0, N)
    tl.atomic_xchg(out + at, read(i), sem="relaxed", scope="cta")
    first = tl.atomic_and(out + at, read(j), sem="acquire")
    tl.atomic_or(out + at, 5, sem="release", scope="sys")
    (out + at).atomic_xor(at)
    tl.atomic_min(out + at, 9, mask=at % 2 == 1)
    tl.atomic_cas(out + at, tl.full((N,), 9, tl.int32), tl.full((N,), 77, tl.int32))
    tl.atomic_add(out + at, first)


@triton.jit
def int_scalar_atomics(f, g, i, j, out):
    """where(at == 0, 12, where(at == 1, 7, 0))"""
    tl.atomic_add(out, 7)
    tl.store(out + 1, tl.atomic_cas(out, 7, 12))


@triton.jit
def int_hints_and_cache_options(f, g, i, j, out):
    """i"""
    start = tl.program_id(0) * N
    tl.multiple_of(start, N)
    tl.assume(start >= 0)
    at = tl.max_contiguous(tl.multiple_of(start + tl.arange(0, N), N), N)
    mask = tl.max_constancy(at // 16, 16) < 16
    value = tl.load(i + at, mask, cache_modifier=".cg") + tl.load(j + at, volatile=True)
    value -= tl.load(j + at, eviction_policy="evict_last")
    tl.store(out + at, value, cache_modifier=".cs")


@triton.jit
def exact_block_pointers_in_a_loop(f, g, i, j, out):
    """
    padded = pad(f.reshape(16, 16)[:13, :14].T, ((2, 0), (0, 3)))
    where((at // 16 < 15), padded.ravel(), 0)
    """
    source = tl.make_block_ptr(f, (14, 13), (1, 16), (-2, 0), (4, 16), (0, 1))
    target = tl.make_block_ptr(out, (15, 16), (16, 1), (0, 0), (4, 16), (1, 0))
    for _ in range(4):
        block = tl.load(source, boundary_check=(0, 1), padding_option="zero")
        tl.store(target, block.to(target.dtype.element_ty), boundary_check=(0,))
        source = tl.advance(source, (4, 0))
        target = target.advance([4, 0])


@triton.jit
def int_block_pointers_pad_with_nan(f, g, i, j, out):
    """at >= 200"""
    block = tl.make_block_ptr(f, (200,), (1,), (0,), (N,), (0,))
    value = tl.load(block, boundary_check=(0,), padding_option="nan")
    write(out, value != value)


@triton.jit
def tile_at(descriptor, row):
    return descriptor.load([row, 0])


@triton.jit
def int_descriptors(f, g, i, j, out):
    """
    source = pad(i.reshape(16, 16)[:11, :12], ((0, 5), (0, 4)))
    where(arange(16)[:, None] < 14, source + where(arange(16)[:, None] < 8, 12, 0), 0)
    """
    source = tl.make_tensor_descriptor(i, [11, 12], [16, 1], [8, 16])
    target = tl.make_tensor_descriptor(out, [14, 16], [16, 1], source.block_shape)
    for row in range(0, 16, 8):
        target.store([row, 0], tile_at(source, row))
    tl.debug_barrier()
    target.atomic_add([0, 0], tl.full(target.block_shape, source.shape[1], target.dtype))


@triton.jit
def exact_batched_dot(f, g, i, j, out):
    """
    a = stack([i & 7, j & 7]).reshape(2, 16, 16)
    (a @ a.transpose(0, 2, 1) + 1).sum(0)
    """
    a = tl.trans(tl.join(read(i) & 7, read(j) & 7)).reshape(2, 16, 16).to(tl.float16)
    write(out, tl.sum(tl.dot(a, tl.trans(a, 0, 2, 1), tl.full((2, 16, 16), 1, tl.float32)), 0))


@triton.jit
def exact_fp8_dot(f, g, i, j, out):
    """
    a = stack([i & 3, j & 3], -1).reshape(16, 32)
    a @ a.T
    """
    a = tl.join(read(i) & 3, read(j) & 3).reshape(16, 32).to(tl.float32)
    write(out, tl.dot(a.to(tl.float8e4nv), tl.trans(a).to(tl.float8e5)))


@triton.jit
def near_three_pass_dot(f, g, i, j, out):
    """f.reshape(16, 16).astype("f8") @ g.reshape(16, 16)"""
    write(out, tl.dot(read(f).reshape(16, 16), read(g).reshape(16, 16), input_precision="tf32x3"))


@triton.jit
def exact_scaled_dot(f, g, i, j, out):
    """
    values = array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
    a = values[stack([i & 15, i >> 4 & 15], -1)].reshape(16, 32) * 2.0 ** (j[:16, None] % 4 - 1)
    b = stack([i & 7, j & 7], -1).reshape(32, 16) * 2.0 ** (i[:16] % 2)
    a @ b + 1
    """
    side = tl.arange(0, 16)[:, None]
    a = read(i).to(tl.uint8).reshape(16, 16)
    b = tl.join(read(i) & 7, read(j) & 7).reshape(32, 16).to(tl.float32).to(tl.float8e4nv)
    a_scale = (126 + (tl.load(j + side) & 3)).to(tl.uint8)
    b_scale = (127 + (tl.load(i + side) & 1)).to(tl.uint8)
    ones = tl.full((16, 16), 1, tl.float32)
    write(out, tl.dot_scaled(a, a_scale, "e2m1", b, b_scale, "e4m3", ones))


@triton.jit
def exact_fp8e4b15(f, g, i, j, out):
    """
    exponent, mantissa = i >> 3 & 15, i & 7
    size = where(exponent, (8 + mantissa) * 2.0 ** (exponent - 18), mantissa * 2.0**-17)
    step = 2.0 ** (frexp(g)[1] - 4)
    where(at % 2, where(i & 128, -size, size), clip(sign(g) * floor(abs(g) / step + 0.5) * step, -1.75, 1.75))
    """
    stored = read(i).to(tl.uint8).to(tl.float8e4b15, bitcast=True)
    rounded = read(g).to(tl.float8e4b15)
    tl.static_assert(rounded.dtype == tl.float8e4b15)
    write(out, tl.where(tl.arange(0, N) % 2 == 1, stored.to(tl.float32), rounded.to(tl.float32)))


@tl.core.extern
def cube_root(value, _semantic=None):
    symbols = {(tl.dtype("fp32"),): ("__nv_cbrtf", tl.dtype("fp32"))}
    return tl.core.extern_elementwise("", "", [value], symbols, is_pure=True, _semantic=_semantic)


@triton.jit
def near_external_function(f, g, i, j, out):
    """cbrt(f)"""
    write(out, cube_root(read(f)))


@triton.jit
def int_high_words_of_products_in_a_loop(f, g, i, j, out):
    """
    wide = (i ^ arange((j[1] & 3) + 5, dtype="i4")[:, None]).astype("u4").astype("u8") * i[:1].astype("u4")
    bitwise_xor.reduce((wide >> 32).astype("i4") * (j[0] | 1))
    """
    factor = tl.load(i).to(tl.uint32).to(tl.uint64)
    scale = tl.load(j) | 1
    total = tl.zeros([N], tl.int32)
    for k in range((tl.load(j + 1) & 3) + 5):
        wide = (read(i) ^ k).to(tl.uint32).to(tl.uint64) * factor
        total ^= (wide >> 32).to(tl.int32) * scale
    write(out, total)
