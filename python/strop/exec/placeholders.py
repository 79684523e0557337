"""The arguments of a launch that Inductor has written, and that the program has yet to make."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._inductor.virtualized import V

from ..capture.memory import extent


@dataclass
class Placeholder:
    """For a tensor that does not exist yet."""

    dtype: torch.dtype
    shape: list[int]
    strides: list[int]
    offset: int

    @property
    def size(self) -> int:
        return (self.offset + extent(self.shape, self.strides)) * int(self.dtype.itemsize)

    def tensor(self) -> torch.Tensor:
        """It takes addresses of the host's, but no memory, since nothing touches it."""
        empty = torch.empty(0, dtype=self.dtype, device="cpu")
        storage = torch.UntypedStorage(self.size, device="cpu")
        return empty.set_(storage, self.offset, self.shape, self.strides)


def foresee_arguments(types: Mapping[str, str], passed: Sequence[Any]) -> dict[str, Any]:
    """`types` has each argument's name, in order. Fails for any that depends on the program's data.

    Symbolic sizes take the values that the graph was traced with, which its first launch has.
    """
    sizes = V.graph.sizevars
    hint = getattr(sizes, "guarding_hint_or_throw", None) or sizes.size_hint_or_throw

    @functools.cache
    def integer(size: Any) -> int:
        return int(size if isinstance(size, int) or size.is_Integer else hint(size))

    def argument(kind: str, given: Any) -> Any:
        if kind.startswith("*"):
            buffer = V.graph.get_buffer(given)
            # A part of a concatenation lies where its view does.
            offset = getattr(buffer.get_layout(), "view", buffer).get_layout().offset
            shape, strides = map(integer, buffer.get_size()), map(integer, buffer.get_stride())
            return Placeholder(buffer.get_dtype(), [*shape], [*strides], integer(offset))
        if kind.startswith(("f", "b")):
            raise ValueError("a float may have any value")
        return integer(getattr(given, "inner_expr", given))

    return {name: argument(types[name], each) for name, each in zip(types, passed, strict=True)}
