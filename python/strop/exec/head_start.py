"""Does Triton's start-up on another core while Dynamo traces a program's first graph.

Inductor hashes Triton's library for its caches' keys, and has Triton build its driver's module,
even if Triton then compiles nothing. Both remember their results.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator

from ..live.forking import lock_that_forks_await

# A thread waits this long for the interpreter's lock each time that it has given that up.
SWITCH_SECONDS = 0.00025
LOCK = lock_that_forks_await()


@contextlib.contextmanager
def brief_switches() -> Iterator[None]:
    """For work that makes many system calls while another thread runs Python."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    brief = sys.getswitchinterval()
    try:
        yield
    finally:
        if sys.getswitchinterval() == brief:  # or else the program has set its own
            sys.setswitchinterval(usual)


def start_triton() -> None:
    """A failure is left for Inductor to meet."""
    with LOCK, contextlib.suppress(Exception), brief_switches():
        sys.modules["triton.runtime.cache"].triton_key()
        if sys.modules["torch"].cuda.is_initialized():
            _ = sys.modules["triton.runtime"].driver.default


def await_triton() -> None:
    """Two threads that shortened the switches at once could leave them so."""
    with LOCK:
        pass


@functools.cache
def start_triton_once() -> None:
    threading.Thread(target=start_triton, name="strop").start()


def start_triton_with_dynamo() -> None:
    sys.modules["torch._dynamo"].on_compile_start(lambda *event: start_triton_once())
