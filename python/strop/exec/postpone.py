"""Keeps Inductor from compiling its kernels with Triton as it generates them.

Each is only loaded, in this process. If strop later leaves it to Triton, its first launch compiles
it, as Inductor does for any kernel that has no launcher.
"""

from __future__ import annotations

import collections
import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch

from .hooks import replace

# The kernels that have been loaded since strop last looked ahead, in the order of their launches.
loaded: collections.deque[Any] = collections.deque(maxlen=1000)


class Loading(threading.local):
    is_active = False


def postpone_compiling() -> None:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner
    from torch._inductor.virtualized import NullHandler, V

    compiler = sys.modules["torch._inductor.async_compile"].AsyncCompile
    loading = Loading()
    seen: set[int] = set()
    # Inductor's caches hold Triton's binaries and winners, and their keys know nothing of strop.
    config = getattr(torch.compiler, "config", None)
    if config is not None and hasattr(config, "cache_key_tag"):
        config.cache_key_tag += "strop"

    @replace(compiler, "triton")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def triton(*args: Any, **kwargs: Any) -> Any:
            outer, loading.is_active = loading.is_active, True
            try:
                return original(*args, **kwargs)
            finally:
                loading.is_active = outer

        return triton

    # Newer releases go over a module once more, for kernels that have no binary yet.
    replace(compiler, "_precompile_module_level_kernels")(lambda original: lambda *args: None)

    uses_pool = compiler.use_process_pool
    compiler.use_process_pool = staticmethod(lambda: not loading.is_active and uses_pool())

    @replace(CachingAutotuner, "precompile")
    def _(original: Callable[..., Any]) -> Callable[..., Any]:
        def precompile(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not loading.is_active or self.compile_results or reason_to_leave(self):
                return original(self, *args, **kwargs)
            if (likeness := hash((self.fn.src, str(self.triton_meta)))) in seen:
                return None  # each is loaded when it is generated, and again with its graph
            seen.add(likeness)
            loaded.append(self)
            # A graph that was not in Inductor's cache is probably new to strop's too.
            if not isinstance(V.graph, NullHandler):
                importlib.import_module(".inductor", __package__).prefetch_early(self)
            return None

        return precompile


def reason_to_leave(tuner: Any) -> str:
    """Why one of Inductor's kernels is Triton's, whatever its arguments."""
    if tuner.inductor_meta.get("store_cubin"):
        return "Inductor launches it from C++"
    is_fixed = tuner.heuristic_type.name in ("TEMPLATE", "USER_AUTOTUNE", "FIXED")
    if tuner.inductor_meta.get("coordinate_descent_tuning") and not is_fixed:
        return "Inductor tunes it by coordinate descent"
    return ""
