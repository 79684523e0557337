"""Triton's interpreter, which is the only way in which Triton can run a kernel without a GPU.

The program did not ask for it, so its gaps are closed here: it computes on the bits of a bf16 as if
they were an integer, it cannot see a closure, and it lacks libdevice.
"""

from __future__ import annotations

import contextlib
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from ..live.tuning import LOCK
from . import libdevice

ARITHMETIC = ("binary_op", "unary_op", "ternary_op", "create_fma")


def is_bf16(value: Any) -> bool:
    return isinstance(value, TensorHandle) and value.dtype.scalar == tl.bfloat16


def widen(value: Any) -> Any:
    if not is_bf16(value):
        return value
    return TensorHandle((value.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def narrow(value: Any) -> Any:
    if value.data.dtype == bool:
        return value
    rounded = torch.from_numpy(np.array(value.data, np.float32)).bfloat16()
    return TensorHandle(rounded.view(torch.uint16).numpy(), tl.bfloat16)


def in_fp32(method: Any, gives_bf16: Callable[..., bool]) -> Any:
    def compute(builder: Any, *operands: Any) -> Any:
        result = method(builder, *map(widen, operands))
        return narrow(result) if gives_bf16(*operands) else result

    return compute


def bf16_methods() -> dict[str, Any]:
    methods = {
        name: in_fp32(getattr(InterpreterBuilder, name), lambda *given: any(map(is_bf16, given)))
        for name in ARITHMETIC
    }
    methods["create_dot"] = in_fp32(InterpreterBuilder.create_dot, lambda *given: False)
    cast = InterpreterBuilder.cast_impl

    def cast_impl(builder: Any, value: Any, kind: Any) -> Any:
        if kind.scalar == tl.bfloat16:
            return narrow(cast(builder, widen(value), tl.float32))
        return cast(builder, widen(value), kind)

    methods["get_bf16"] = lambda builder, value: narrow(builder.get_fp32(value))
    return {**methods, "cast_impl": cast_impl}


def sum_in_fp32(add_up: Any) -> Any:
    def total(reduction: Any, tile: Any) -> Any:
        if not is_bf16(tile.handle):
            return add_up(reduction, tile)
        return add_up(reduction, tile.to(tl.float32)).to(tl.bfloat16)

    return total


class Interpreted(interpreter.InterpretedFunction):  # type: ignore[misc]
    def rewrite(self) -> Any:
        rewritten = super().rewrite()
        if rewritten is self.fn:
            return rewritten
        scope = {**rewritten.__globals__, **inspect.getclosurevars(self.fn).nonlocals}
        scope.update(libdevice.replacements(scope))
        closed = types.FunctionType(rewritten.__code__, scope, argdefs=rewritten.__defaults__)
        closed.__annotations__ = rewritten.__annotations__
        return closed


def interpret(jit: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    # Helpers, and Triton's own, were defined for its compiler, and refuse to be called.
    def call(helper: Any, /, *args: Any, **kwargs: Any) -> Any:
        return Interpreted(helper.fn)(*args, **kwargs)

    reductions = interpreter.ReduceOps
    with LOCK, contextlib.ExitStack() as patches:
        for patch in (
            mock.patch.object(triton.JITFunction, "__call__", call),
            mock.patch.multiple(InterpreterBuilder, create=True, **bf16_methods()),
            mock.patch.object(reductions, "sum", sum_in_fp32(reductions.sum)),
            *(
                mock.patch.multiple(each, **libdevice.replacements(vars(each)))
                for each in libdevice.modules()
            ),
        ):
            patches.enter_context(patch)
        run: Any = getattr(Interpreted.run, "__wrapped__", Interpreted.run)
        return run(Interpreted(jit.fn), *args, grid=grid, warmup=False, **kwargs)
