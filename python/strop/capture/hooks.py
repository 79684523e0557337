"""Wraps the `run` methods through which Triton launches every kernel.

Under an autotuner, the launch that is recorded is its first trial that works. By the time of the
final launch the outputs already hold the answer, and would prove nothing as a reference.
"""

from __future__ import annotations

import functools
import importlib
import math
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..gpu_time import GpuTime


class Tuning(threading.local):
    """The call of an autotuner that this thread is inside."""

    call: tuple[Any, tuple[Any, ...], dict[str, Any]] | None = None
    has_working_config = False
    launch: Any = None  # its latest


tuning = Tuning()
gpu_time = GpuTime()


@functools.cache
def recorder() -> Any:
    """Made at the first launch, since it needs PyTorch, which may be what is importing Triton."""
    from .recorder import Recorder

    return Recorder(
        Path(os.environ["STROP_CAPTURE_OUT"]),
        Path(os.environ["STROP_CAPTURE_TALLY"]),
        int(os.environ["STROP_CAPTURE_PER_KERNEL"]),
        bool(os.environ.get("STROP_CAPTURE_REAL_CONTENTS")),
        gpu_time,
    )


def wraps_kernel(wrapper: Any, kernel: Any) -> bool:
    while wrapper is not None and wrapper is not kernel:
        wrapper = getattr(wrapper, "fn", None)
    return wrapper is kernel


def run_kernel(original: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("warmup"):
        return original(kernel, *args, **kwargs)
    from .launch import Call, Launch

    outer = Call(*tuning.call) if tuning.call and wraps_kernel(tuning.call[0], kernel) else None
    launch = Launch(Call(kernel, args, kwargs), outer)
    if outer:
        tuning.launch = launch
    gpu_time.count_launch()
    return recorder().run(launch, lambda: original(kernel, *args, **kwargs))


def run_autotuner(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    outer = tuning.call
    tuning.call, tuning.has_working_config = (tuner, args, kwargs), False
    first_config = os.environ.get("STROP_CAPTURE_FIRST_CONFIG")
    if first_config:
        # Such a choice must not be remembered on disk as the best one.
        tuner.cache_results = False
        tuner.do_bench = launch_once
    try:
        result = original(tuner, *args, **kwargs)
        if tuning.launch:
            recorder().note_tuned(tuning.launch, not first_config and tuner.best_config)
        return result
    finally:
        tuning.call, tuning.launch = outer, None


def launch_once(launch: Callable[[], None], **unused: Any) -> list[float]:
    if tuning.has_working_config:
        return [math.inf] * 3
    launch()
    tuning.has_working_config = True
    return [0.0] * 3


def run_trials(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    with gpu_time.left_out():
        return original(tuner, *args, **kwargs)


def wrap(module: str, name: str, wrapper: Callable[..., Any], method: str = "run") -> None:
    owner = getattr(importlib.import_module(module), name)
    original = getattr(owner, method)

    @functools.wraps(original)
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return wrapper(original, self, *args, **kwargs)

    setattr(owner, method, run)


def modernise(interpreted: Any) -> None:
    """Older releases give each interpreted kernel its own `run`, which indexing bypasses."""
    create, index = interpreted.__init__, interpreted.__getitem__

    def initialise(self: Any, /, *args: Any, **kwargs: Any) -> None:
        create(self, *args, **kwargs)
        del self.run

    interpreted.__init__ = initialise
    interpreted.run = lambda self, /, *args, **kwargs: index(self, kwargs["grid"])(*args, **kwargs)
    interpreted.__getitem__ = lambda self, grid: functools.partial(self.run, grid=grid)


def install() -> None:
    wrap("triton.runtime.jit", "JITFunction", run_kernel)
    wrap("triton.runtime.autotuner", "Autotuner", run_autotuner)
    wrap("triton.runtime.autotuner", "Autotuner", run_trials, "_bench")
    if os.environ.get("TRITON_INTERPRET") == "1":
        interpreted = importlib.import_module("triton.runtime.interpreter").InterpretedFunction
        if not hasattr(interpreted, "run"):
            modernise(interpreted)
        wrap("triton.runtime.interpreter", "InterpretedFunction", run_kernel)
