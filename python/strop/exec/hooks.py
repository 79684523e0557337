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

from ..command import StropError
from ..live.tally import tally_of
from .head_start import start_triton_with_dynamo
from .session import sessions

# By the id of the program's object, which each keeps alive.
served: dict[int, Any] = {}
undecided: dict[int, Any] = {}  # the autotuners among them whose winners may yet change


class Unserved:
    """For what strop cannot even read, as may happen under a release that it does not know."""

    def __init__(self, subject: Any, reason: str) -> None:
        self.subject = subject
        name = getattr(getattr(subject, "fn", subject), "__name__", type(subject).__name__)
        self.tally = tally_of(name, "", "triton", False, f"strop cannot read it: {reason}")
        if sessions[0].settings.strict:
            raise StropError(f"--strict: {name}: {self.tally.reason}")

    def pass_on(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(self.subject, *args, **kwargs)

    prune_configs = _bench = check_disk_cache = run_checked = pass_on

    def run(self, original: Any, args: Any, kwargs: Any, **more: Any) -> Any:
        self.tally.launches += 1
        return original(self.subject, *args, **kwargs, **more)


def serve(subject: Any, module: str, kind: str) -> Any:
    try:
        made = getattr(importlib.import_module(module, __package__), kind)(subject, sessions[0])
    except Exception as problem:
        made = Unserved(subject, repr(problem))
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
        return kernel.run(original, args, kwargs, grid=grid, warmup=warmup)

    return run


def run_autotuner(original: Callable[..., Any]) -> Callable[..., Any]:
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(self) in undecided:
            undecided[id(self)].reconsider(args, kwargs)
        return original(self, *args, **kwargs)

    return run


def hook_triton() -> None:
    replace(sys.modules["triton.runtime.jit"].JITFunction, "run")(run_kernel)
    if os.environ.get("TRITON_INTERPRET") == "1":
        interpreter = importlib.import_module("triton.runtime.interpreter")
        replace(interpreter.InterpretedFunction, "run")(run_kernel)
    autotuner = sys.modules["triton.runtime.autotuner"].Autotuner

    def delegate(theirs: str, name: str) -> None:
        @replace(autotuner, theirs)
        def _(original: Callable[..., Any]) -> Callable[..., Any]:
            return lambda self, /, *args, **kwargs: getattr(served_autotuner(self), name)(
                original, *args, **kwargs
            )

    for name in ("prune_configs", "_bench", "check_disk_cache"):
        delegate(name, name)
    if sessions[0].settings.mode == "check":
        delegate("run", "run_checked")
    else:
        replace(autotuner, "run")(run_autotuner)


def hook_dynamo() -> None:
    start_triton_with_dynamo()
    # After a graph break, Dynamo would try to compile the frames of a launch.
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        for hook in (run_kernel, run_autotuner):
            frames.set_code_exec_strategy(
                hook(print).__code__, frames._FrameExecStrategy(skip, skip)
            )


def hook_inductor_kernels() -> None:
    autotuner = sys.modules["torch._inductor.runtime.triton_heuristics"].CachingAutotuner

    @replace(autotuner, "run")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def run(self: Any, /, *args: Any, stream: int, **kwargs: Any) -> Any:
            kernel = served.get(id(self)) or serve(self, ".inductor", "ServedInductorKernel")
            return kernel.run(original, args, kwargs, stream=stream)

        return run
