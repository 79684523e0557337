"""Replaces the methods through which Triton and Inductor compile, time and launch. Their types, and
all else that a program can see of them, stay.

PyTorch may be what is importing Triton, so the modules that need it wait for the first launch.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from .session import sessions

# By the id of the program's object, which each keeps alive.
served: dict[int, Any] = {}


def serve(subject: Any, module: str, kind: str) -> Any:
    made = getattr(importlib.import_module(module, __package__), kind)(subject, sessions[0])
    return served.setdefault(id(subject), made)


def replace(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function takes the original method, and returns the new one."""

    def install(make: Callable[..., Any]) -> None:
        if hasattr(owner, name):
            original = getattr(owner, name)
            setattr(owner, name, functools.wraps(original)(make(original)))

    return install


def served_kernel(kernel: Any) -> Any:
    return served.get(id(kernel)) or serve(kernel, ".kernels", "ServedKernel")


def served_autotuner(tuner: Any) -> Any:
    return served.get(id(tuner)) or serve(tuner, ".autotuners", "ServedAutotuner")


def run_kernel(original: Callable[..., Any]) -> Callable[..., Any]:
    def run(self: Any, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        kernel = served.get(id(self)) or served_kernel(self)
        if warmup or self.pre_run_hooks or kernel.is_checked:
            return kernel.run_slowly(original, grid, warmup, args, kwargs)
        return kernel.run(original, grid, args, kwargs)

    return run


def hook_triton() -> None:
    replace(sys.modules["triton.runtime.jit"].JITFunction, "run")(run_kernel)
    if os.environ.get("TRITON_INTERPRET") == "1":
        interpreter = importlib.import_module("triton.runtime.interpreter")
        replace(interpreter.InterpretedFunction, "run")(run_kernel)
    autotuner = sys.modules["triton.runtime.autotuner"].Autotuner

    def delegate(name: str) -> None:
        @replace(autotuner, name)
        def _(original: Callable[..., Any]) -> Callable[..., Any]:
            return lambda self, /, *args, **kwargs: getattr(served_autotuner(self), name)(
                original, *args, **kwargs
            )

    for name in ("prune_configs", "_bench", "check_disk_cache"):
        delegate(name)
    if sessions[0].settings.mode == "check":
        delegate("run")


def hook_dynamo() -> None:
    """After a graph break, Dynamo would try to compile the frames of a launch."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(
            run_kernel(print).__code__, frames._FrameExecStrategy(skip, skip)
        )


def hook_inductor_kernels() -> None:
    autotuner = sys.modules["torch._inductor.runtime.triton_heuristics"].CachingAutotuner

    @replace(autotuner, "run")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def run(self: Any, /, *args: Any, stream: int, **kwargs: Any) -> Any:
            kernel = served.get(id(self)) or serve(self, ".inductor", "ServedInductorKernel")
            return kernel.run(original, args, stream, kwargs)

        return run


def hook_inductor_compiling() -> None:
    if sessions[0].settings.mode == "tune":
        importlib.import_module(".postpone", __package__).postpone_compiling()
