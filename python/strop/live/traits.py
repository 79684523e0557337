"""What a binary may assume of an argument.

In one process, two launches with equal *traits* share a plan. They are read at every launch, so
they are cheap. An argument's *description* names a binary on disk, and holds in any process.
"""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Hashable
from typing import Any

import torch

from ..capture.formulas import unwrap
from ..capture.memory import ALIGNMENT, is_descriptor
from .source import fingerprint, is_dtype, is_jit, is_named_tuple
from .storages import fits_storage, is_pointer, tensor_of


class NotPlainError(Exception):
    """An argument has to go through `plain` first."""


def of_tensor(tensor: torch.Tensor) -> Hashable:
    return tensor.dtype, tensor.data_ptr() % ALIGNMENT, tensor.get_device()


def of_integer(value: int) -> Hashable:
    divisor = value & -value & 15  # 0 for a multiple of 16
    if 1 < value < 0x8000_0000:
        return divisor
    return value == 1, divisor, value < 0, -(2**31) <= value < 2**31, value < 2**63


class Same:
    """Stands for a function, and keeps it alive. Triton hashes one by reading its source."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self.value is other.value


class Traits(dict[type, Callable[[Any], Hashable]]):
    """`exact` is for arguments whose very value counts: constexprs, and an autotuner's keys."""

    def __init__(self, exact: bool) -> None:
        self.update({bool: repr, str: repr, type(None): repr, tuple: self.of_items})
        self[int] = int if exact else of_integer
        self[float] = repr if exact else type

    def of(self, value: Any) -> Hashable:
        return self[type(value)](value)

    def of_items(self, items: Any) -> Hashable:
        return type(items), *map(self.of, items)

    def of_other(self, value: Any) -> Hashable:
        if type(value).__name__ == "constexpr":
            return "constexpr", EXACT.of(value.value)
        if is_pointer(value):
            return str(value.dtype), of_tensor(tensor_of(value))
        if is_descriptor(value):
            layout = self.of_items((*value.shape, *value.strides))
            padding = getattr(value, "padding", None)
            return self.of(value.base), layout, *value.block_shape, padding, fits_storage(value)
        if is_jit(value) or callable(value):
            return Same(value)
        if isinstance(value, enum.Enum) or is_dtype(value):
            return Same(type(value)), str(value)
        if isinstance(value, (numbers.Real, str)) or hasattr(value, "__dlpack__"):
            raise NotPlainError
        if not isinstance(value, Hashable):
            raise TypeError(f"strop cannot pass a {type(value).__name__} to a kernel")
        return type(value), value

    def __missing__(self, kind: type) -> Callable[[Any], Hashable]:
        if issubclass(kind, torch.Tensor):
            return self.setdefault(kind, of_tensor)
        if issubclass(kind, (tuple, list)):
            return self.setdefault(kind, self.of_items)
        return self.setdefault(kind, str if kind.__name__ == "dtype" else self.of_other)


EXACT, LOOSE = Traits(exact=True), Traits(exact=False)


def plain(value: Any) -> Any:
    """With tensors for DLPack's, and Python's own numbers and strings for NumPy's."""
    if isinstance(value, (bool, enum.Enum, torch.Tensor)):
        return value
    if type(value).__name__ == "constexpr":
        return type(value)(plain(value.value))
    if isinstance(value, (tuple, list)):
        items = map(plain, value)
        return type(value)(*items) if is_named_tuple(value) else tuple(items)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, str):
        return str.__str__(value)
    return torch.from_dlpack(value) if hasattr(value, "__dlpack__") else value


def describe(value: Any, specialised: bool = True) -> Any:
    """An argument that is not a constexpr, as far as Triton would compile again for it.

    A binary may rely on more. That is among its preconditions.
    """
    if is_pointer(value):
        return str(value.dtype), specialised and value.data_ptr() % ALIGNMENT == 0
    if is_descriptor(value):
        padding = getattr(value, "padding", "zero")
        is_plain = padding == "zero" and fits_storage(value)
        layout = describe((*value.shape, *value.strides)) if not is_plain else None
        return describe(value.base), list(value.block_shape), padding, layout
    if isinstance(value, (tuple, list)):
        return getattr(value, "_fields", ()), [describe(each, specialised) for each in value]
    if isinstance(value, (bool, float)):
        return type(value).__name__
    if isinstance(value, int):
        width = 32 if -(2**31) <= value < 2**31 else 64 if value < 2**63 else "unsigned"
        return (width, value == 1, value % 16 == 0) if specialised else width
    return fingerprint(value)


def describe_key(value: Any) -> Any:
    """An argument that is among an autotuner's keys."""
    value = unwrap(value)
    if is_pointer(value) or is_descriptor(value):
        return list(value.shape)
    if isinstance(value, (tuple, list)):
        return list(map(describe_key, value))
    return value if type(value) in (int, bool, type(None)) else fingerprint(value)
