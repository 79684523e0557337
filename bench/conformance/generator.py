"""Writes random Triton kernels as source, with no help from strop.

Each statement is tried on live tensors of Triton's interpreter as it is written, and kept only if
Triton accepts it and its result is defined. So the generator needs no type rules of its own, and
covers whatever the installed release allows. Import it with TRITON_INTERPRET=1.

Left out, because the interpreter departs from compiled Triton there: bf16 and fp8, constants that
a helper returns, arithmetic on a bare loop index or on two bools, shifts of mixed signedness, and
combining functions along a negative axis.
"""

import random
import re
import warnings
from typing import Any

import numpy as np
import triton
import triton.language as tl

SIZE = 32  # of each input, and the most elements of a tile
STATEMENTS = 24
INPUTS = {
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
SCALARS = {"count": 3, "minus": -7, "large": 2**33 + 5}

HEADER = """\
import triton
import triton.language as tl


@triton.jit
def blend(a, b, WEIGHT: tl.constexpr = 3):
    if WEIGHT > 2:
        return a * WEIGHT + b
    else:
        return a - b


@triton.jit
def pair(a, b):
    return tl.minimum(a, b), tl.maximum(a, b)


@triton.jit
def either(a, b):
    return a ^ b


@triton.jit
def record(out, row: tl.constexpr, v):
    kind: tl.constexpr = 2 if v.dtype.is_floating() else 1 if v.dtype.is_int_signed() else 0
    tl.store(out + row * 33 + 32, kind + 10 * v.dtype.primitive_bitwidth + 1000 * len(v.shape))
    if kind == 2:
        v = v.to(tl.float64).to(tl.int64, bitcast=True)
    if len(v.shape) == 0:
        tl.store(out + row * 33, v.to(tl.int64))
    else:
        tl.store(out + row * 33 + tl.arange(0, v.numel), tl.ravel(v).to(tl.int64))

"""

# In braces: a is any variable, i an integer one, f a float one, m a mask, s an integer scalar and
# v a value, which is a variable or a number. `@` is the variable that the statement defines.
EXPRESSIONS = (
    *["{a} {arithmetic} {v}", "{v} {arithmetic} {a}", "{a} {comparison} {v}"] * 3,
    "{v} {comparison} {a}",
    "{a} / {divisor}",
    "{v} / (tl.abs({f}) + 1)",
    "{i} // {divisor}",
    "{a} % {divisor}",
    "{i} {division} ({i} & 15 | 1)",
    "{integer} {division} ({i} % 5 * 2 + 1)",
    "{i} {bitwise} {i}",
    "{i} {bitwise} {integer}",
    "{m} {bitwise} {m}",
    "{i} {shift} {small}",
    "{i} {shift} ({i} & 7).to({same}.dtype)",
    "-{a}",
    "~{i}",
    "~{m}",
    "tl.abs({a})",
    "{a}.to(tl.{float_type})",
    "{i}.to(tl.{integer_type})",
    "{m}.to(tl.{integer_type})",
    "{a}.to(tl.int1)",
    "tl.clamp({f}, 0.0, 100.0).to(tl.{integer_type})",
    "{a}.to(tl.{integer_type}, bitcast=True)",
    *["tl.{extremum}({a}, {v})", "tl.where({m}, {v}, {v})"] * 2,
    "tl.clamp({f}, -{positive}, {positive})",
    "tl.cdiv({i}, {divisor})",
    "tl.umulhi({i}.to(tl.uint32), {i}.to(tl.uint32))",
    "tl.{rounding}({f})",
    "tl.sqrt_rn(tl.abs({f}))",
    "tl.div_rn({f}, {f})",
    "tl.fdiv({f}, tl.abs({same}) + 1)",
    "tl.full(({side}, {side}), {number}, tl.{float_type})",
    "tl.full(({side},), {small}, tl.{integer_type})",
    "tl.zeros_like({a})",
    "tl.arange({small} * 0, {side}) * {s}",
    "tl.reshape({a}, ({side}, {side}))",
    "tl.reshape({a}, (2, {side}, {side}))",
    "tl.ravel({a})",
    "tl.trans({a})",
    "tl.permute({a}, (2, 0, 1))",
    "{a}[:, None]",
    "{a}[None, :]",
    "tl.expand_dims({a}, {axis})",
    "tl.broadcast_to({a}, ({side}, {side}))",
    "tl.join({a}, {same})",
    "tl.split({a})[{bit}]",
    "tl.interleave({a}, {same})",
    "tl.flip({a}, {axis})",
    "tl.gather({a}, tl.abs({same}.to(tl.int1).to(tl.int32)) % {same}.shape[0], 0)",
    "tl.cat({a}, {same}, dim={axis})",
    "tl.unsqueeze({a}, {axis})",
    "tl.squeeze({a}, {axis})",
    "tl.{reduction}({i}, {axis}, keep_dims={bit})",
    "tl.{reduction}({i})",
    "tl.xor_sum({i}, {bit})",
    "tl.sum({m}, {axis})",
    "tl.{extreme}({f} + 0.0625, {axis})",
    "tl.arg{extreme}({a}, {axis})",
    "tl.{extreme}({i}, {axis}, return_indices=True)[{bit}]",
    "tl.sum(({i} % 4).to(tl.{float_type}), {axis})",
    "tl.cumsum({i}, {axis}, reverse={bit} == 1)",
    "tl.cumprod({i} % 2 + 1, {axis})",
    "tl.associative_scan({i}, {bit}, either)",
    "tl.reduce({i}, {bit}, either)",
    "tl.sort({i}, descending={bit})",
    "tl.topk({i}, 1 + ({same}.shape[-1] > 1))",  # no more than there are
    "tl.histogram(({i} & 3).to(tl.int32), 4)",
    "tl.randint({small}, {i}.to(tl.int32), 2)",
    "tl.load({input} + ({i} & 31))",
    "tl.load({input} + ({i} & 31), {m}, {small})",
    "blend({a}, {v})",
    "blend({a}, {a}, WEIGHT={small})",
    "pair({a}, {a})[{bit}]",
    "{a} if {s} > {small} else {same} * 2",
    "{number}",
)
BLOCKS = (
    "@ = {a}\nif {s} {comparison} {integer}:\n    @ = (@ * {small}).to(@.dtype)",
    "@ = {a}\nif {s} > {small}:\n    @ = {same} + 1\nelse:\n    @ = {same} * 3",
    "@ = {a}\nfor _ in range(count):\n    @ = (@ {arithmetic} {integer}).to(@.dtype)",
    "@ = {i}\nfor k in range(7, {small}, -2):\n    @ = (@ * 3 + tl.cast(k, tl.int32)).to(@.dtype)",
    "@ = {a}\nfor k in tl.static_range(1, 3):\n    @ = @ * k + {number}",
    "@ = {i}\nleft = count\nwhile left > 0:\n    @ = (@ + left).to(@.dtype)\n    left -= 1",
    "@ = {a}\n@ {arithmetic}= {v}",
    "@, _ = pair({a}, {v})",
)
WORDS: dict[str, tuple[Any, ...]] = {
    "arithmetic": ("+", "-", "*"),
    "comparison": ("<", "<=", ">", ">=", "==", "!="),
    "division": ("//", "%"),
    "bitwise": ("&", "|", "^"),
    "shift": ("<<", ">>"),
    "extremum": ("minimum", "maximum"),
    "extreme": ("min", "max"),
    "reduction": ("sum", "min", "max"),
    "rounding": ("floor", "ceil"),
    "integer_type": ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    "float_type": ("float16", "float32", "float64"),
    "integer": (0, 1, 2, 7, -1, -5, 100, 200, 70000, 2**31, 2**40),
    "number": (0, 1, 3, -2, 100, 200, 70000, 2**31, 2**40, 0.0, -0.0, 0.1, 0.5, -1.5, 1e-3, 1e-40),
    "divisor": (2, 3, 8, -3, -4),
    "positive": (0.1, 1.5, 3.0),
    "small": (0, 1, 2, 3, 5),
    "side": (1, 2, 4, 8),
    "axis": (0, 1, -1),
    "bit": (0, 1),
    "input": tuple(INPUTS),
}
KINDS = {
    "a": lambda v: not v.dtype.is_bool(),
    "i": lambda v: v.dtype.is_int() and not v.dtype.is_bool(),
    "f": lambda v: v.dtype.is_floating(),
    "m": lambda v: v.dtype.is_bool(),
    "s": lambda v: v.dtype == tl.int32 and not v.shape,
}


def make_inputs(seed: int) -> dict[str, Any]:
    """Tenths, so that the floats round, and sometimes equal a literal."""
    source = np.random.default_rng(seed)
    return {
        name: (
            source.integers(-30, 30, SIZE) / 10
            if "float" in dtype
            else source.integers(-300, 300, SIZE)
        ).astype(dtype)
        for name, dtype in INPUTS.items()
    }


class Writer:
    def __init__(self, seed: int, scope: dict[str, Any]) -> None:
        self.random = random.Random(seed)
        self.scope = scope
        self.names: list[str] = []
        self.lines: list[str] = []

    def fill(self, template: str) -> str:
        chosen: list[str] = []

        def pick(match: re.Match[str]) -> str:
            kind = match[1]
            if kind == "v":
                kind = self.random.choice(("a", "number"))
            if kind == "same":
                return chosen[0]
            if kind in WORDS:
                word = self.random.choice(WORDS[kind])
                return f"({word})" if str(word).startswith("-") and kind == "number" else str(word)
            fitting = [name for name in self.names if KINDS[kind](self.scope[name])]
            if "{axis}" in template or "histogram" in template:  # NumPy also takes scalars
                fitting = [name for name in fitting if self.scope[name].shape]
            chosen.append(self.random.choice(fitting))
            return chosen[-1]

        return re.sub(r"{(\w+)}", pick, template)

    def attempt(self, template: str) -> None:
        name = f"v{len(self.names)}"
        try:
            text = self.fill(template).replace("@", name)
            with warnings.catch_warnings(), np.errstate(all="raise", under="ignore"):
                warnings.simplefilter("ignore")
                exec(text, self.scope)
            value = self.scope[name]
            if not isinstance(value, tl.tensor):  # as a kernel's assignment does
                value = self.scope[name] = tl.full((), 0, tl.int1) + value
            defined = np.isfinite(value.handle.data).all()
            if value.dtype.is_floating() and re.search("min|max|pair|clamp", text):
                defined &= value.handle.data.all()  # either of two zeros may be chosen
        except Exception:
            return
        if defined and value.handle.data.size <= SIZE and len(value.shape) <= 4:
            self.names.append(name)
            self.lines += text.split("\n")

    def write(self) -> str:
        for name in self.random.sample(list(INPUTS), 5):
            self.attempt(f"@ = tl.load({name} + tl.arange(0, {self.random.choice((4, 8, 32))}))")
        self.attempt("@ = {a} > 0")
        self.attempt(f"@ = {self.random.choice(list(SCALARS))} + tl.program_id(0)")
        while len(self.names) < STATEMENTS:
            is_block = self.random.random() < 0.1
            self.attempt(
                self.random.choice(BLOCKS) if is_block else "@ = " + self.random.choice(EXPRESSIONS)
            )
        records = [f"record(out, {row}, {name})" for row, name in enumerate(self.names)]
        body = "".join(f"    {line}\n" for line in self.lines + records)
        return f"{HEADER}\n@triton.jit\ndef kernel(out, {', '.join([*INPUTS, *SCALARS])}):\n{body}"


def write_kernel(seed: int, helpers: dict[str, Any], tensors: list[Any]) -> str:
    """`helpers` are the names that HEADER defines, and `tensors` the inputs."""
    written: list[str] = []

    def write(*arguments: Any) -> None:
        scope = helpers | dict(zip([*INPUTS, *SCALARS], arguments))
        written.append(Writer(seed, scope).write())

    # Triton's builtins work only while it interprets a kernel.
    vars(tl)["write_random_kernel"] = write
    host[(1,)](*tensors, *SCALARS.values())
    return written[0]


@triton.jit
def host(i8, u8, i16, i32, u32, i64, f16, f32, f64, count, minus, large):  # noqa: ANN001, ANN201
    tl.write_random_kernel(i8, u8, i16, i32, u32, i64, f16, f32, f64, count, minus, large)
