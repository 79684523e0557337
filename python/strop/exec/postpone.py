"""Keeps Inductor from compiling its kernels with Triton as it generates them.

Each is only loaded, in this process, and as early as can be, so that strop builds it while Inductor
goes on. If strop later leaves it to Triton, its first launch compiles it, as Inductor does for any
kernel that has no launcher.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .early_hooks import early
from .hooks import replace

# The kernels that have been loaded since strop last looked ahead, in the order of their launches,
# and whether each is a template's candidate.
loaded: collections.deque[tuple[Any, bool]] = collections.deque(maxlen=1000)


class Activity(enum.Enum):
    OTHER = enum.auto()
    GENERATING = enum.auto()  # a kernel of a graph
    LOADING = enum.auto()  # one, as it is generated or with its graph
    OFFERING = enum.auto()  # one of a template's candidates, which Inductor will time
    COMPILING = enum.auto()  # with Triton, for a launch from C++


class Current(threading.local):
    activity = Activity.OTHER


current = Current()


@contextlib.contextmanager
def doing(activity: Activity) -> Iterator[None]:
    outer, current.activity = current.activity, activity
    try:
        yield
    finally:
        current.activity = outer


def postpone_compiling() -> None:
    compiler = sys.modules["torch._inductor.async_compile"].AsyncCompile
    # Inductor's caches hold Triton's binaries and winners, and their keys know nothing of strop.
    config = getattr(torch.compiler, "config", None)
    if config is not None and hasattr(config, "cache_key_tag"):
        config.cache_key_tag += "strop"

    @replace(compiler, "triton")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def triton(self: Any, kernel_name: str, source_code: str, *args: Any, **more: Any) -> Any:
            is_tritons = "'store_cubin': True" in source_code
            with doing(Activity.COMPILING if is_tritons else Activity.LOADING):
                return original(self, kernel_name, source_code, *args, **more)

        return triton

    # Newer releases go over a module once more, for kernels that have no binary yet.
    replace(compiler, "_precompile_module_level_kernels")(lambda original: lambda *args: None)

    # Inductor hands a kernel over as it is generated only if it has a pool of workers. Its other
    # callers would expect a future from one.
    uses_pool = compiler.use_process_pool
    compiler.use_process_pool = staticmethod(
        lambda: (
            current.activity is Activity.GENERATING
            or (current.activity is Activity.COMPILING and uses_pool())
        )
    )
    postpone_precompiling()


def postpone_precompiling() -> None:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    from torch._inductor.virtualized import NullHandler, V

    seen: set[int] = set()

    @replace(CachingAutotuner, "precompile")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def precompile(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            is_loading = current.activity in (Activity.LOADING, Activity.OFFERING)
            if not is_loading or self.compile_results:
                return original(self, *args, **kwargs)
            likeness = hash((self.fn.src, str(self.triton_meta), *map(str, self.configs or ())))
            if likeness in seen:
                return None  # each is loaded when it is generated, and again with its graph
            seen.add(likeness)
            is_candidate = current.activity is Activity.OFFERING
            # A graph that was not in Inductor's cache is probably new to strop's too.
            if is_candidate or not isinstance(V.graph, NullHandler):
                early().work_ahead(self, is_candidate)
            else:
                loaded.append((self, False))
            return None

        return precompile


def load_as_generated() -> None:
    @replace(sys.modules["torch._inductor.codegen.triton"].TritonScheduling, "define_kernel")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        return doing(Activity.GENERATING)(original)


def postpone_templates() -> None:
    from torch._inductor import config
    from torch._inductor.codecache import PyCodeCache

    @replace(sys.modules["torch._inductor.select_algorithm"].TritonTemplateCaller, "precompile")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def precompile(self: Any) -> None:
            if not config.benchmark_epilogue_fusion:  # Inductor then goes by Triton's registers
                original(self)
                return
            request = self.bmreq
            module = PyCodeCache.load_by_key_path(request.module_cache_key, request.module_path)
            with doing(Activity.OFFERING):
                getattr(module, request.kernel_name).precompile()

        return precompile
