"""strop from Python: `strop.tune(spec)`, `@strop.autotune` over a Triton kernel, and
`strop.install()` for all of a program's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .command import StropError, tune
from .exec.session import install

if TYPE_CHECKING:
    from .jit.autotuner import Autotuner

__all__ = ["StropError", "autotune", "install", "tune"]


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
    reference: Callable[..., Mapping[str, Any]] | None = None,
    tolerance: Mapping[str, Any] | None = None,
) -> Callable[[Any], Autotuner]:
    """Like `triton.autotune`, but strop compiles, verifies, times and launches the kernel.

    `reference` gets the arguments that it names, and returns the right outputs by name.
    `tolerance` is as in a spec. The arguments between `prune_configs_by` and these steer Triton's
    trial launches on the caller's tensors. strop makes none there, and only takes it that configs
    may write different parts of the tensors in `reset_to_zero` and `restore_value`.
    """
    from .jit.autotuner import Autotuner
    from .live.request import Judge

    judge, reset = Judge(reference, tolerance), (*(reset_to_zero or ()), *(restore_value or ()))
    return lambda kernel: Autotuner(kernel, configs, key, prune_configs_by or {}, judge, reset)
