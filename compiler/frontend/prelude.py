"""The builtins of Triton that are written in Triton. `tl.name` finds `name` here."""

import triton
import triton.language as tl

_softmax_keeps_axis = _external("triton.language._softmax_keeps_axis")
_single_sorts_widen = _external("triton.language._single_sorts_widen")


@triton.constexpr_function
def _log2(i):
    return max(i.bit_length() - 1, 0)


@triton.constexpr_function
def _is_power_of_two(i):
    return i > 0 and i & (i - 1) == 0


@triton.jit
def cdiv(x, div):
    return (x + (div - 1)) // div


@triton.jit
def sigmoid(x):
    return 1 / (1 + tl.exp(-x))


@triton.jit
def softmax(x, dim=None, keep_dims=False, ieee_rounding=False):
    axis: tl.constexpr = 0 if dim is None else dim
    # Without the reduced axis, the sums are spread along the first one.
    keeps: tl.constexpr = bool(keep_dims) or axis % len(x.shape) == 0 or _softmax_keeps_axis()
    weights = tl.exp(x - tl.max(x, axis, keep_dims=keeps))
    return tl.fdiv(weights, tl.sum(weights, axis, keeps), ieee_rounding)


@triton.jit
def swizzle2d(i, j, size_i, size_j, size_g):
    """Renumbers a row-major grid to go down the columns of bands of `size_g` rows."""
    number = i * size_j + j
    top = number // (size_g * size_j) * size_g
    height = tl.minimum(size_i - top, size_g)
    within = number % (size_g * size_j)
    return top + within % height, within // height


@triton.jit
def globaltimer():
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), tl.int64, False, 1)


@triton.jit
def smid():
    return tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), tl.int32, True, 1)


@triton.jit
def _high_word(x):
    return (x.to(tl.uint64, bitcast=True) >> 32 << 32).to(tl.float64, bitcast=True)


@triton.jit
def rcp64h(arg0):
    tl.static_assert(arg0.dtype == tl.float64, "libdevice.rcp64h takes fp64")
    return _high_word(1.0 / _high_word(arg0))


@triton.jit
def expect_zero(x, mask):
    tl.device_assert(x == 0, "tl.expect_zero finds a value that is not zero", mask)
    return x


@triton.constexpr_function
def tuple(args, type=None):
    return (*args,)


@triton.jit
def _promote_bfloat16_to_float32(t):
    return t.to(tl.float32) if t.dtype == tl.bfloat16 else t


@triton.jit
def _as_address(x):
    """The bits of x, in a type that is printed in hexadecimal."""
    if x.dtype.is_ptr():
        return x
    bits = x.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, False), bitcast=True)
    return bits.to(tl.uint64).to(tl.pointer_type(tl.uint8))


@triton.jit
def _elementwise_max(a, b):
    return tl.maximum(a, b)


@triton.jit
def _elementwise_min(a, b):
    return tl.minimum(a, b)


@triton.jit
def _sum_combine(a, b):
    return a + b


@triton.jit
def _prod_combine(a, b):
    return a * b


@triton.jit
def _or_combine(x, y):
    return x | y


@triton.jit
def _xor_combine(a, b):
    return a ^ b


# Atomic reads and writes, as the read-modify-writes that have the same effect


@triton.jit
def _as_words(pointer):
    bits: tl.constexpr = max(pointer.dtype.element_ty.primitive_bitwidth, 8)
    return pointer.to(tl.pointer_type(tl.core.get_int_dtype(bits, False)))


@triton.jit
def atomic_load(pointer, mask=None, sem=None, scope=None):
    if sem == "relaxed":
        return tl.load(pointer, mask, volatile=True)
    dtype: tl.constexpr = pointer.dtype.element_ty
    words = tl.atomic_or(_as_words(pointer), 0, mask, sem or "acquire", scope)
    return words.to(dtype, bitcast=dtype != tl.int1)


@triton.jit
def atomic_store(pointer, val, mask=None, sem=None, scope=None):
    dtype: tl.constexpr = pointer.dtype.element_ty
    words = _as_words(pointer)
    bits = tl.cast(val, dtype).to(words.dtype.element_ty, bitcast=dtype != tl.int1)
    tl.atomic_xchg(words, bits, mask, sem or "release", scope)


@triton.jit
def atomic_poll(pointer, expected_value, sem=None, scope=None, timeout_ns=None):
    expected = tl.cast(expected_value, pointer.dtype.element_ty)
    seen = atomic_load(pointer, None, sem, scope) == expected
    if timeout_ns is None:
        while tl.min(seen) == 0:
            seen |= atomic_load(pointer, None, sem, scope) == expected
    elif timeout_ns != 0:
        # Threads must agree on when to stop, and each reads the clock for itself.
        start = _latest_time()
        while (tl.min(seen) == 0) & (_latest_time() - start < timeout_ns):
            seen |= atomic_load(pointer, None, sem, scope) == expected
    return seen


@triton.jit
def _latest_time():
    return tl.max(tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l,r",
                                            [tl.arange(0, tl.extra.cuda.num_threads())],
                                            tl.int64, False, 1))


# float8e4b15 is the top of an fp16 whose highest exponent bit is clear, without that bit


@triton.jit
def _from_fp8e4b15(bits, bitcast, dtype):
    if bitcast:
        return bits.to(dtype, bitcast=True)
    wide = bits.to(tl.uint16)
    return ((wide & 128) << 8 | (wide & 127) << 7).to(tl.float16, bitcast=True).to(dtype)


@triton.jit
def _to_fp8e4b15(x, bitcast):
    """Saturates at 1.75, and rounds halves away from zero."""
    if bitcast:
        return x.to(tl.uint8, bitcast=True)
    half = x.to(tl.float16, "rtz")
    size = tl.minimum(tl.abs(half), tl.full((), 1.75, tl.float16)).to(tl.uint16, bitcast=True)
    return ((size + 64) >> 7 | half.to(tl.uint16, bitcast=True) >> 8 & 128).to(tl.uint8)


# Pointers to pointers, and to float8e4b15


@tl.core._aggregate
class _Pointer:
    words: tl.tensor  # the same addresses, as pointers to integers of the right width
    dtype: tl.constexpr

    _acts_as_tensor = True

    @property
    def type(self):
        return self.dtype

    @property
    def shape(self):
        return self.words.shape

    @triton.jit
    def __add__(self, offsets):
        return _Pointer(self.words + offsets, self.dtype)

    __radd__ = __add__

    @triton.jit
    def __sub__(self, offsets):
        return _Pointer(self.words - offsets, self.dtype)

    @triton.jit
    def __getitem__(self, index):
        return _Pointer(self.words[index], self.dtype)

    @triton.jit
    def cast(self, dtype, bitcast=False):
        return self.words.to(dtype)

    to = cast

    @triton.jit
    def load(self, mask=None, other=None, cache_modifier="", eviction_policy="", volatile=False):
        if other is not None:
            other = self._encode(other)
        bits = tl.load(self.words, mask, other, cache_modifier=cache_modifier,
                       eviction_policy=eviction_policy, volatile=volatile)
        return bits.to(self.dtype.element_ty, bitcast=True)

    @triton.jit
    def store(self, value, mask=None, cache_modifier="", eviction_policy=""):
        tl.store(self.words, self._encode(value), mask, cache_modifier=cache_modifier,
                 eviction_policy=eviction_policy)

    @triton.jit
    def _encode(self, value):
        return tl.cast(value, self.dtype.element_ty).to(self.words.dtype.element_ty, bitcast=True)


@triton.jit
def _cast_pointer(x, dtype):
    word: tl.constexpr = tl.uint8 if dtype.element_ty == tl.float8e4b15 else tl.int64
    return _Pointer(tl.cast(x, tl.pointer_type(word)), dtype)


# Shapes


@triton.jit
def ravel(x, can_reorder=False):
    return tl.reshape(x, x.numel)


@triton.jit
def cat(input, other, can_reorder=False, dim=0):
    rank: tl.constexpr = len(input.shape)
    tl.static_assert(-rank <= dim < rank and input.shape == other.shape,
                     "tl.cat needs two tiles of one shape, and an axis of theirs")
    axis: tl.constexpr = dim % rank
    axes: tl.constexpr = [i for i in tl.static_range(rank)]
    halves = tl.permute(tl.join(input, other), axes[:axis] + (rank,) + axes[axis:])
    return tl.reshape(halves, [input.shape[i] * (2 if i == axis else 1) for i in axes])


@triton.jit
def squeeze(x, dim):
    tl.static_assert(x.shape[dim] == 1, "tl.squeeze needs a side of 1")
    axis: tl.constexpr = dim % len(x.shape)
    return tl.reshape(x, x.shape[:axis] + x.shape[axis + 1:])


@triton.jit
def unsqueeze(x, dim):
    return tl.expand_dims(x, dim)


@triton.jit
def interleave(a, b):
    pairs = tl.join(a, b)
    if len(pairs.shape) == 1:
        return pairs
    return tl.reshape(pairs, pairs.shape[:-2] + (pairs.shape[-2] * 2,))


@triton.jit
def _take(x, indices, axis):
    """The slices of x at a vector of indices along an axis that is not negative."""
    before: tl.constexpr = x.shape[:axis]
    after: tl.constexpr = x.shape[axis + 1:]
    indices = tl.reshape(indices, indices.shape + (1,) * len(after))
    return tl.gather(x, tl.broadcast_to(indices, before + indices.shape[:1] + after), axis)


@triton.jit
def flip(x, dim=None):
    side: tl.constexpr = x.shape[-1 if dim is None else dim]
    return _take(x, side - 1 - tl.arange(0, side), (-1 if dim is None else dim) % len(x.shape))


# Sorting, by a bitonic network


@triton.jit
def _order_pairs(x, distance, descending):
    """Orders the elements of the vector x that lie `distance` apart; `descending` may vary."""
    shape: tl.constexpr = (x.numel // (2 * distance), 2, distance)
    pairs = tl.reshape(x, shape)
    bits = pairs.to(tl.core.get_int_dtype(x.dtype.primitive_bitwidth, False), bitcast=True)
    partner = ravel((tl.xor_sum(bits, 1, True) ^ bits).to(x.dtype, bitcast=True))
    is_second = (tl.arange(0, x.numel) & distance) != 0
    falls = tl.where(is_second, partner > x, x > partner)
    return tl.where(falls != descending, partner, x)


@triton.jit
def _merge_runs(x, length, descending):
    for halvings in tl.static_range(1, _log2(length) + 1):
        x = _order_pairs(x, length >> halvings, descending)
    return x


@triton.jit
def _check_last_axis(x, dim):
    tl.static_assert(dim is None or dim == -1 or dim == len(x.shape) - 1,
                     "only the last axis can be sorted")


@triton.jit
def bitonic_merge(x, dim=None, descending=False):
    _check_last_axis(x, dim)
    return tl.reshape(_merge_runs(ravel(x), x.shape[-1], descending != 0), x.shape)


@triton.jit
def sort(x, dim=None, descending=False):
    if x.shape[-1] == 1 and x.dtype.primitive_bitwidth < 32 and _single_sorts_widen():
        x = tl.max(x, -1, keep_dims=True)
    flat = ravel(x)
    for level in tl.static_range(1, _log2(x.shape[-1])):
        flat = _merge_runs(flat, 1 << level, (tl.arange(0, x.numel) & (1 << level)) != 0)
    return bitonic_merge(tl.reshape(flat, x.shape), dim, descending)


@triton.jit
def topk(x, k, dim=None, descending=True):
    tl.static_assert(k <= x.shape[-1], "tl.topk cannot take more elements than there are")
    if k < x.shape[-1] and x.dtype.primitive_bitwidth < 32:  # widened, as by tl.max
        x = x.to(tl.float32 if x.dtype.is_floating() else tl.int32)
    return _take(sort(x, dim, descending), tl.arange(0, k), len(x.shape) - 1)


# Random numbers: Philox, from "Parallel random numbers: as easy as 1, 2, 3" (SC 2011)


@triton.jit
def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds=10):
    wide: tl.constexpr = c0.dtype.primitive_bitwidth == 64
    factor0 = 0xD2E7470EE14C6C93 if wide else 0xD2511F53
    factor2 = 0xCA5A826395121157 if wide else 0xCD9E8D57
    for _ in tl.static_range(n_rounds):
        c0, c1, c2, c3 = (tl.umulhi(factor2, c2) ^ c1 ^ k0, factor2 * c2,
                          tl.umulhi(factor0, c0) ^ c3 ^ k1, factor0 * c0)
        k0 += 0x9E3779B97F4A7C15 if wide else 0x9E3779B9
        k1 += 0xBB67AE8584CAA73B if wide else 0xBB67AE85
    return c0, c1, c2, c3


@triton.jit
def philox(seed, c0, c1, c2, c3, n_rounds=10):
    tl.static_assert(tl.core.to_tensor(seed).dtype.is_int(), "the seed must be an integer")
    key = tl.cast(seed, tl.uint64)
    word = tl.core.get_int_dtype(tl.core.to_tensor(c0).dtype.primitive_bitwidth, False)
    tl.static_assert(word.primitive_bitwidth >= 32, "counters must have 32 or 64 bits")
    counters = [tl.cast(c, word, bitcast=True) for c in (c0, c1, c2, c3)]
    high = tl.zeros((), word) if word == tl.uint64 else (key >> 32).to(word)
    return philox_impl(*counters, key.to(word), high, n_rounds)


@triton.jit
def randint4x(seed, offset, n_rounds=10):
    low = tl.cast(offset, tl.uint32)
    zero = tl.zeros_like(low)
    high = (offset >> 32).to(tl.uint32) if offset.dtype.primitive_bitwidth == 64 else zero
    return philox(seed, low, high, zero, zero, n_rounds)


@triton.jit
def randint(seed, offset, n_rounds=10):
    return randint4x(seed, offset, n_rounds)[0]


@triton.jit
def uint_to_uniform_float(x):
    """Maps random bits to [0, 1): the scale is just low enough that nothing rounds to 1."""
    bits: tl.constexpr = x.dtype.primitive_bitwidth
    tl.static_assert(x.dtype.is_int() and bits >= 32, "expected integers of 32 or 64 bits")
    signed = x.to(tl.core.get_int_dtype(bits, True), bitcast=True)
    scale = 4.6566127342e-10 if bits == 32 else 1.0842020432385337e-19
    return tl.where(signed < 0, ~signed, signed) * scale


@triton.jit
def rand(seed, offset, n_rounds=10):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@triton.jit
def rand4x(seed, offsets, n_rounds=10):
    return [uint_to_uniform_float(word) for word in randint4x(seed, offsets, n_rounds)]


@triton.jit
def pair_uniform_to_normal(u1, u2):
    """The Box-Muller transform."""
    radius = tl.sqrt(-2.0 * tl.log(tl.maximum(u1, 1e-7)))
    angle = 6.283185307179586 * u2
    return radius * tl.cos(angle), radius * tl.sin(angle)


@triton.jit
def randn4x(seed, offset, n_rounds=10):
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*uniform[:2]) + pair_uniform_to_normal(*uniform[2:])


@triton.jit
def randn(seed, offset, n_rounds=10):
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(uniform[0], uniform[1])[0]


# Microscaled products, computed in a 16-bit type


@triton.jit
def _decode_e2m1(nibbles):
    """Placed at the low end of fp16's exponent, the bits read as the value times 2^-14."""
    wide = nibbles.to(tl.uint16)
    return ((wide & 8) << 12 | (wide & 7) << 9).to(tl.float16, bitcast=True) * 16384.0


@triton.jit
def _decode(x, format, packs_last_axis):
    if format == "e2m1":
        tl.static_assert(x.dtype == tl.uint8, "e2m1 values must be packed in uint8")
        rows = x if packs_last_axis else tl.trans(x)
        rows = interleave(_decode_e2m1(rows), _decode_e2m1(rows >> 4))
        return rows if packs_last_axis else tl.trans(rows)
    if format == "e4m3" or format == "e5m2":
        return x.to(tl.float8e4nv if format == "e4m3" else tl.float8e5, bitcast=True)
    tl.static_assert(format == "bf16" or format == "fp16",
                     "the formats are e2m1, e4m3, e5m2, bf16 and fp16")
    return x.to(tl.bfloat16 if format == "bf16" else tl.float16, bitcast=True)


@triton.jit
def _factors(scale, length, fast_math):
    """The fp32 factor of each of `length` elements along the last axis."""
    if scale.dtype.is_int():  # a bare exponent, with 255 for NaN
        exponent = scale.to(tl.uint8).to(tl.uint32)
        factors = (exponent << 23).to(tl.float32, bitcast=True)
        if not fast_math:
            factors = tl.where(exponent == 255, float("nan"), factors)
    else:
        factors = scale.to(tl.float32)
    group: tl.constexpr = length // scale.shape[-1]
    tl.static_assert(group == 16 or group == 32, "expected a scale per 16 or 32 elements")
    factors = tl.broadcast_to(tl.expand_dims(factors, -1), scale.shape + (group,))
    return tl.reshape(factors, scale.shape[:-1] + (length,))


@triton.jit
def dot_scaled(lhs, lhs_scale, lhs_format, rhs, rhs_scale, rhs_format, acc=None, fast_math=False,
               lhs_k_pack=True, rhs_k_pack=True, out_dtype=tl.float32):
    tl.static_assert(out_dtype == tl.float32, "tl.dot_scaled gives only fp32")
    left = _decode(lhs, lhs_format, lhs_k_pack)
    right = _decode(rhs, rhs_format, not rhs_k_pack)
    if lhs_scale is not None:
        left = left.to(tl.float32) * _factors(lhs_scale, left.shape[-1], fast_math)
    if rhs_scale is not None:
        right = right.to(tl.float32) * tl.trans(_factors(rhs_scale, right.shape[-2], fast_math))
    working = tl.float16 if lhs_format == "fp16" or rhs_format == "fp16" else tl.bfloat16
    return tl.dot(left.to(working), right.to(working), acc)
