"""Estimates all the time that a program's kernels take on the GPU, for each Triton kernel's share.

PyTorch's profiler runs from the first Triton launch. It slows launches, so it stops after a number
of them, and the rest of the run is taken to be like that part. A process has only one profiler, so
it also stops when the program wants its own.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from .imports import after_import

PROFILED_LAUNCHES = 5000
PROFILER = "torch.autograd.profiler"


class GpuTime:
    def __init__(self, counted_elsewhere: Callable[[], int] | None = None) -> None:
        self.launches = 0
        self.count = counted_elsewhere or (lambda: self.launches)
        self.may_start = True
        self.profile: Any = None
        self.first_launch = 0  # of those that are profiled
        self.left_out_ns: list[range] = []
        self.us_per_launch = 0.0
        after_import(PROFILER, self.give_way_to_program)
        os.register_at_fork(after_in_child=self.forget)

    def give_way_to_program(self) -> None:
        def after_stopping(start: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            self.stop()
            return start(*args, **kwargs)

        module = sys.modules[PROFILER]
        for name in ("_prepare_profiler", "_enable_profiler"):
            if not hasattr(module, name):  # then two profilers might meet
                self.may_start = False
                continue
            setattr(module, name, functools.partial(after_stopping, getattr(module, name)))

    def forget(self) -> None:
        self.launches, self.profile, self.us_per_launch = 0, None, 0.0

    def count_launch(self) -> None:
        """Call it at each Triton launch, or now and then if they are counted elsewhere."""
        is_due = self.profile and self.count() - self.first_launch >= PROFILED_LAUNCHES
        if (self.may_start or is_due) and can_switch():
            (self.stop if is_due else self.start)()
        self.launches += 1

    def start(self) -> None:
        self.may_start = False
        with contextlib.suppress(RuntimeError, AssertionError):  # reports then say what they lack
            profile = sys.modules[PROFILER].profile(
                use_device="cuda", use_cpu=False, use_kineto=True
            )
            self.profile, self.first_launch = profile.__enter__(), self.count()

    def stop(self) -> None:
        self.may_start = False
        if not self.profile or threading.current_thread() is not threading.main_thread():
            return
        profile, self.profile = self.profile, None
        with contextlib.suppress(RuntimeError):  # as after a fault on the GPU
            profile.__exit__(None, None, None)
            total_ns = sum(
                event.duration_ns()
                for event in profile.kineto_results.events()
                if event.device_type().name == "CUDA"
                and not event.name().startswith("Memcpy")
                and not any(event.start_ns() in span for span in self.left_out_ns)
            )
            self.us_per_launch = total_ns / 1e3 / max(self.count() - self.first_launch, 1)

    @contextlib.contextmanager
    def left_out(self) -> Iterator[None]:
        """For work that is not the program's own, such as an autotuner's trial."""
        launches, may_start, self.may_start = self.launches, self.may_start, False
        synchronize = sys.modules["torch"].cuda.synchronize if self.profile else lambda: None
        synchronize()
        start = time.time_ns()
        try:
            yield
            synchronize()
        finally:
            self.left_out_ns.append(range(start, time.time_ns()))
            self.launches, self.may_start = launches, may_start

    def total_us(self) -> float:
        """Call it at the end. 0 if it is not known."""
        self.stop()
        return self.us_per_launch * self.count()


def can_switch() -> bool:
    """The profiler belongs to a thread, and waits for the GPU, which a graph's capture forbids."""
    cuda: Any = getattr(sys.modules.get("torch"), "cuda", None)
    return (
        cuda is not None
        and threading.current_thread() is threading.main_thread()
        and cuda.is_initialized()
        and not cuda.is_current_stream_capturing()
    )
