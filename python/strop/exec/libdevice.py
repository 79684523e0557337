"""libdevice's functions of floats for Triton's interpreter, which has none of them."""

from __future__ import annotations

import functools
import importlib
import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

MODULES = ("triton.language.extra.libdevice", "triton.language.extra.cuda.libdevice")
# Those that PyTorch lacks under the same name, or means otherwise.
FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "cbrt": lambda x: x.sign() * x.abs() ** (1 / 3),
    "cyl_bessel_i0": torch.special.i0,
    "cyl_bessel_i1": torch.special.i1,
    "div": torch.div,
    "divide": torch.div,
    "exp10": lambda x: 10**x,
    "finitef": torch.isfinite,
    "fma": lambda x, y, z: x * y + z,
    "isfinited": torch.isfinite,
    "llrint": lambda x: x.round().long(),
    "nearbyint": torch.round,
    "nextafter": torch.nextafter,
    "normcdf": torch.special.ndtr,
    "normcdfinv": torch.special.ndtri,
    "rcp": torch.reciprocal,
    "rint": torch.round,
    "round": lambda x: x.trunc() + (2 * x.frac()).trunc().nan_to_num(),
    "saturatef": lambda x: x.nan_to_num().clamp(0, 1),
}
SAME_NAMES = """abs acos acosh add asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc
erfinv exp exp2 expm1 floor fmod hypot isinf isnan ldexp lgamma log log10 log1p log2 mul pow rsqrt
signbit sin sinh sqrt sub tan tanh trunc"""
FUNCTIONS.update({name: getattr(torch, name) for name in SAME_NAMES.split()})
RESULTS = {torch.bool: tl.int1, torch.int64: tl.int64}


def compute(name: str, *operands: Any) -> Any:
    function = FUNCTIONS.get(re.sub(r"^fast_(.*)f$|_rn$", r"\1", name))
    tiles = [each for each in operands if isinstance(each, tl.tensor)]
    if not function or not tiles or tiles[0].dtype not in (tl.float32, tl.float64):
        raise NotImplementedError(f"Triton's interpreter lacks libdevice.{name} for these types")
    data = [
        each.handle.data if isinstance(each, tl.tensor) else getattr(each, "value", each)
        for each in operands
    ]
    kind = tiles[0].handle.data.dtype
    result = function(*(torch.from_numpy(np.array(each, kind)) for each in data))
    dtype = RESULTS.get(result.dtype, tiles[0].dtype)
    is_block = any(each.type.is_block() for each in tiles)
    whole = tl.block_type(dtype, list(result.shape)) if is_block else dtype
    return tl.tensor(TensorHandle(result.numpy(), dtype), whole)


def replacement(value: Any) -> Any:
    """The value itself, unless it is one of libdevice's functions."""
    is_theirs = inspect.isfunction(value) and value.__module__ in MODULES
    return functools.partial(compute, value.__name__) if is_theirs else value


def replacements(scope: dict[str, Any]) -> dict[str, Any]:
    return {name: new for name, old in scope.items() if (new := replacement(old)) is not old}


def modules() -> list[Any]:
    return list(map(importlib.import_module, MODULES))
