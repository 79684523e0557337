"""What a binary may assume of an argument. Two launches with equal traits can share one binary.

This runs at every launch, so each way of calling a kernel gets straight-line code of its own.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from ..capture.formulas import unwrap
from ..capture.memory import ALIGNMENT, is_descriptor


class NotPlainError(Exception):
    """An argument has to go through `plain` first."""


def of_tensor(tensor: torch.Tensor) -> Hashable:
    return tensor.dtype, tensor.data_ptr() % ALIGNMENT, tensor.get_device()


def of_integer(value: int) -> Hashable:
    divisor = value & -value & 15  # 0 for a multiple of 16
    if 1 < value < 0x8000_0000:
        return divisor
    return value == 1, divisor, value < 0, -(2**31) <= value < 2**31, value < 2**63


class Traits(dict[type, Callable[[Any], Hashable]]):
    """`exact` is for arguments whose very value counts: constexprs, and the autotuner's keys."""

    def __init__(self, exact: bool) -> None:
        self.update({bool: repr, str: repr, type(None): repr, tuple: self.of_items})
        self[int] = int if exact else of_integer
        self[float] = repr if exact else type

    def of(self, value: Any) -> Hashable:
        return self[type(value)](value)

    def of_items(self, items: Any) -> Hashable:
        return tuple(map(self.of, items))

    def of_descriptor(self, value: Any) -> Hashable:
        layout = self.of_items((*value.shape, *value.strides))
        return of_tensor(value.base), layout, *value.block_shape, getattr(value, "padding", None)

    def of_other(self, value: Any) -> Hashable:
        if not is_descriptor(value):
            raise NotPlainError
        return self.of_descriptor(value)

    def __missing__(self, kind: type) -> Callable[[Any], Hashable]:
        if issubclass(kind, torch.Tensor):
            return self.setdefault(kind, of_tensor)
        return self.setdefault(kind, str if kind.__name__ == "dtype" else self.of_other)


def plain(value: Any) -> Any:
    """The argument as a tensor, a descriptor, a dtype or one of Python's own types."""
    value = unwrap(value)
    if value is None or isinstance(value, (bool, torch.Tensor)) or is_descriptor(value):
        return value
    if isinstance(value, (tuple, list)):
        return tuple(map(plain, value))
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "__dlpack__"):
        return torch.from_dlpack(value)
    if type(value).__name__ == "dtype":
        return value
    raise TypeError(f"strop cannot pass a {type(value).__name__} to a kernel")


EXACT, LOOSE = Traits(exact=True), Traits(exact=False)

# The commonest traits, as source that spares a call.
INLINE: dict[object, str] = {
    of_tensor: f"$.dtype, (address_$ := $.data_ptr()) % {ALIGNMENT}, $.get_device()",
    of_integer: "$ & -$ & 15 if 1 < $ < 0x8000_0000 else of_$($)",
    int: "$",
}


class Form:
    """One way of calling a kernel: the types of the arguments, and which come by keyword."""

    def __init__(
        self,
        named: Mapping[str, Any],
        keywords: tuple[str, ...],
        traits: Sequence[Callable[[Any], Hashable]],
    ) -> None:
        self.names, self.keywords = tuple(named), keywords
        self.types = tuple(map(type, named.values()))
        self.values = [f"value{i}" for i in range(len(named))]  # their names in generated code
        parts = [INLINE.get(f, "of_$($)").replace("$", v) for v, f in zip(self.values, traits)]
        self.signature = f"(form, {', '.join(parts)})"
        self.scope = {"form": self, **{f"of_{v}": f for v, f in zip(self.values, traits)}}
        by_name = ", ".join(f"{name!r}: {value}" for name, value in zip(named, self.values))
        # From the arguments' values to the call's signature, and to them by name.
        self.read: Callable[..., tuple[Hashable, dict[str, Any]]] = eval(
            f"lambda {', '.join(self.values)}: ({self.signature}, {{{by_name}}})", {**self.scope}
        )
