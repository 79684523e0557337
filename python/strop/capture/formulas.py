"""Turns a Python function of a config, such as a grid, into an expression of a spec.

The function is run once on symbols, which write down what is done to them. That gives a formula
which also holds for configs added later. A function that branches on a symbol defeats this, and
gets a table of its values instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Config = Mapping[str, Any]


class UnsupportedError(Exception):
    """A launch that no spec can describe."""


def operand(value: object) -> str:
    if isinstance(value, Symbol):
        return f"({value.text})" if value.is_compound else value.text
    if isinstance(value, (int, float)):
        return f"({source(value)})" if value < 0 else source(value)
    raise TypeError(f"a symbol cannot meet {type(value).__name__}")


def infix(sign: str, swapped: bool = False) -> Callable[[Symbol, Any], Any]:
    def apply(self: Symbol, other: object) -> Symbol:
        left, right = (other, self) if swapped else (self, other)
        return Symbol(f"{operand(left)} {sign} {operand(right)}", (sign, left, right))

    return apply


class Symbol:
    def __init__(self, text: str, parts: tuple[str, Any, Any] | None = None) -> None:
        self.text = text
        self.parts = parts
        self.is_compound = parts is not None

    def __bool__(self) -> bool:
        raise TypeError("a symbol has no truth")

    def __floordiv__(self, divisor: object) -> Symbol:
        """Writes `(n + d - 1) // d` and `(n + (d - 1)) // d` as the `cdiv` that they came from."""
        sign, total, one = self.parts or ("", None, None)
        if sign == "-" and isinstance(total, Symbol) and total.parts and operand(one) == "1":
            sign, dividend, addend = total.parts
            if sign == "+" and operand(addend) == operand(divisor):
                return Symbol(f"cdiv({source(dividend)}, {source(divisor)})")
        sign, dividend, addend = self.parts or ("", None, None)
        if sign == "+" and operand(addend) == f"({operand(divisor)} - 1)":
            return Symbol(f"cdiv({source(dividend)}, {source(divisor)})")
        quotient: Symbol = infix("//")(self, divisor)
        return quotient

    __rfloordiv__ = infix("//", swapped=True)
    __add__, __radd__ = infix("+"), infix("+", swapped=True)
    __sub__, __rsub__ = infix("-"), infix("-", swapped=True)
    __mul__, __rmul__ = infix("*"), infix("*", swapped=True)
    __mod__, __rmod__ = infix("%"), infix("%", swapped=True)
    __truediv__, __rtruediv__ = infix("/"), infix("/", swapped=True)
    __eq__, __ne__ = infix("=="), infix("!=")
    __lt__, __le__, __gt__, __ge__ = infix("<"), infix("<="), infix(">"), infix(">=")


DTYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("int1", "bool"), "int1"),
    **dict.fromkeys(("fp16", "float16"), "float16"),
    **dict.fromkeys(("bf16", "bfloat16"), "bfloat16"),
    **dict.fromkeys(("fp32", "float32"), "float32"),
    **dict.fromkeys(("fp64", "float64"), "float64"),
    **dict.fromkeys(("fp8e4nv", "float8_e4m3fn"), "float8e4nv"),
    **dict.fromkeys(("fp8e5", "float8_e5m2"), "float8e5"),
}


def unwrap(value: Any) -> Any:
    return value.value if type(value).__name__ == "constexpr" else value


def dtype_name(dtype: object) -> str:
    """As an attribute of triton.language, for a dtype of Triton's or PyTorch's."""
    name = str(dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise UnsupportedError(f"the dtype {name} is not supported")
    return DTYPES[name]


def source(value: Any) -> str:
    """The expression that gives a constant."""
    value = unwrap(value)
    if isinstance(value, Symbol):
        return value.text
    if value is None or isinstance(value, (bool, str)):
        return repr(value)
    if isinstance(value, int):
        return repr(int(value))
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(source, value))}{',' if len(value) == 1 else ''})"
    if type(value).__name__ == "dtype":
        return f"tl.{dtype_name(value)}"
    raise UnsupportedError(f"a spec cannot hold a {type(value).__name__}")


def is_plain(value: object) -> bool:
    """Whether JSON holds it as it is."""
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return value is None or (isinstance(value, float) and math.isfinite(value))


def literal(value: Any) -> Any:
    """A constant as `space` and `globals` take it."""
    value = unwrap(value)
    if isinstance(value, (tuple, list)):
        return [literal(item) for item in value]
    if is_plain(value) or isinstance(value, str):
        return value
    if type(value).__name__ == "dtype":
        return source(value)
    raise UnsupportedError(f"a config or global cannot hold {source(value)}")


def entry(value: Any) -> Any:
    """A constant as `args` takes it."""
    value = unwrap(value)
    return value if is_plain(value) else source(value)


def symbols(configs: Sequence[Config]) -> dict[str, Any]:
    """The first config, with a symbol for each integer that all configs set."""
    return {
        name: Symbol(name) if all(type(config.get(name)) is int for config in configs) else value
        for name, value in configs[0].items()
    }


def reproduces(formula: Symbol, configs: Sequence[Config], values: Sequence[Any]) -> bool:
    names = {"__builtins__": {}, "cdiv": lambda n, d: (n + d - 1) // d}
    return all(eval(formula.text, names, dict(c)) == v for c, v in zip(configs, values))


def table(configs: Sequence[Config], values: Sequence[Any]) -> str:
    """Looks the value up by as few of the tunables as decide it."""

    def rows(names: Sequence[str]) -> list[tuple[str, str]]:
        keys = [[config.get(name) for name in names] for config in configs]
        texts = [source(key[0] if len(key) == 1 else key) for key in keys]
        return list(dict.fromkeys(zip(texts, map(source, values))))

    names = list(dict.fromkeys(name for config in configs for name in config))
    for name in reversed(names.copy()):
        others = [other for other in names if other != name]
        pairs = rows(others)
        if len(dict(pairs)) == len(pairs):
            names = others
    body = ", ".join(f"{key}: {value}" for key, value in rows(names))
    return f"{{{body}}}[{', '.join(names)}]"


def express(traced: object, configs: Sequence[Config], values: Sequence[Any]) -> Any:
    """What gives `values[i]` under `configs[i]`. `traced` is the result on symbols, if any."""
    if isinstance(traced, Symbol) and reproduces(traced, configs, values):
        return traced.text
    if len(set(map(source, values))) == 1:
        return entry(values[0])
    return table(configs, values)
