"""strop from Python: `strop.tune(spec)`, and `@strop.autotune` over a Triton kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .command import StropError, tune

if TYPE_CHECKING:
    from .jit.autotuner import Autotuner

__all__ = ["StropError", "autotune", "tune"]


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., None] | None = None,
    post_hook: Callable[..., None] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Like `triton.autotune`, but strop compiles, verifies, times and launches the kernel.

    The arguments after `prune_configs_by` steer Triton's trial launches on the caller's tensors.
    strop makes none there, so it accepts them and has no need of them.
    """
    from .jit.autotuner import Autotuner

    return lambda kernel: Autotuner(kernel, configs, key, prune_configs_by or {})
