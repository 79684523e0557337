"""Tells launches apart."""

from __future__ import annotations

import enum
from typing import Any

import torch

from ..live.source import is_jit
from .formulas import unwrap
from .memory import ALIGNMENT, is_descriptor


def outline(value: Any) -> object:
    """What makes two launches different cases. Floats and the contents of tensors do not."""
    value = unwrap(value)
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), value.data_ptr() % ALIGNMENT
    if is_descriptor(value):
        return value.base.dtype, tuple(value.shape), tuple(value.strides)
    if isinstance(value, (tuple, list)):
        return tuple(map(outline, value))
    if is_jit(value):
        return value.fn.__module__, value.fn.__qualname__
    is_constant = isinstance(value, (int, str, enum.Enum)) or type(value).__name__ == "dtype"
    return str(value) if is_constant else type(value).__name__
