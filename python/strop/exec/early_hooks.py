"""Tells early.py what Inductor generates, and for how long the GPU is free.

PyTorch is still being imported when these are installed, so that module waits for the first kernel.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .hooks import replace


@dataclass
class Compilation:
    """Of a frame with all its graphs, or of a backward graph. The program waits throughout."""

    is_under_way: bool = False
    trials: dict[Any, Any] = field(default_factory=dict)  # an EarlyTrials for each device


compilation = Compilation()


def early() -> Any:
    return importlib.import_module(".early", __package__)


def end_trials(wait: bool) -> None:
    if compilation.trials and not compilation.is_under_way:
        trials, compilation.trials = compilation.trials, {}
        early().stop(trials.values(), wait)


def hook_compilations() -> None:
    handler = sys.modules["torch._dynamo.callback"].CompilationCallbackHandler

    # A registered callback would not outlast `torch.compiler.reset`.
    @replace(handler, "run_start_callbacks")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def start(*args: Any) -> None:
            original(*args)
            compilation.is_under_way = True

        return start

    @replace(handler, "run_end_callbacks")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def end(*args: Any) -> None:
            compilation.is_under_way = False
            original(*args)

        return end

    # Ctrl-C in a callback would leave Dynamo's count of compilations wrong, so the wait is outside.
    @replace(handler, "install_callbacks")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        @contextlib.contextmanager
        def install(*args: Any, **more: Any) -> Iterator[None]:
            try:
                with original(*args, **more):
                    yield
            except BaseException as problem:
                end_trials(wait=isinstance(problem, Exception))
                raise
            end_trials(wait=True)

        return install


def hook_calls() -> None:
    writer = getattr(sys.modules["torch._inductor.codegen.wrapper"], "PythonWrapperCodegen", None)

    @replace(writer, "generate_kernel_call")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def generate(self: Any, kernel_name: str, call_args: Any, *args: Any, **more: Any) -> Any:
            for trials in list(compilation.trials.values()):
                with contextlib.suppress(Exception):  # the kernel is then tried at its launch
                    trials.foresee(kernel_name, call_args)
            return original(self, kernel_name, call_args, *args, **more)

        return generate


def hook_benchmarks() -> None:
    """Inductor's own timings and a trial's would disturb each other."""
    benchmarker = getattr(sys.modules["torch._inductor.runtime.benchmarking"], "benchmarker", None)

    @replace(benchmarker, "benchmark_gpu")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def benchmark(*args: Any, **more: Any) -> Any:
            with early().LOCK if compilation.trials else contextlib.nullcontext():
                return original(*args, **more)

        return benchmark
