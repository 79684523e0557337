"""Triton's `Autotuner`, and its subclasses, with strop's times in place of their own.

The autotuner keeps its keys, its cache and its hooks. It prunes, and then asks for the time of each
config. At the first question strop tunes them all, on copies. If that leaves the winner open, later
launches tune again, and change the autotuner's cache.
"""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..live.kernel import heuristics_around
from ..live.request import Request
from ..live.source import is_jit
from ..live.storages import pointers_of
from ..live.tally import uncounted
from ..live.traits import describe_key, plain
from ..live.trial import CapturingError
from ..live.tuning import Winner, spell
from .hooks import served_kernel, undecided
from .kernels import ServedKernel, needs_interpreter
from .session import Session

QUANTILES = 3


def ranking(winner: Winner, configs: Sequence[Mapping[str, Any]]) -> list[float]:
    """In milliseconds. The winner may be only tied with the fastest, so it is put first."""
    best = min(winner.times_us) if min(winner.times_us) < math.inf else 0.0
    return [
        (best if config == winner.config else max(time, best * 1.001 + 1e-6)) / 1000
        for config, time in zip(configs, winner.times_us)
    ]


def split_launch(
    positional: Mapping[str, Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], Any]:
    """Into the kernel's arguments and the grid."""
    named = {**positional, **kwargs}
    named.pop("warmup", None)
    return named, named.pop("grid")


@dataclass
class OpenChoice:
    configs: Sequence[Any]
    values: list[Any]  # of the autotuner's keys
    entries: set[Any]  # its keys in the autotuner's cache


class ServedAutotuner:
    def __init__(self, tuner: Any, session: Session) -> None:
        self.tuner = tuner
        self.jit, self.heuristics = heuristics_around(tuner.fn)
        # Behind a wrapper of a library's own, only the launches of the configs can be served.
        served = served_kernel(self.jit) if is_jit(self.jit) else None
        self.served = served if isinstance(served, ServedKernel) else None
        self.is_checked = session.settings.mode == "check"
        self.pruned: list[Any] = []
        self.times: dict[int, float] | None = None  # by the config's id; None until it is tuned
        self.open: dict[str, OpenChoice] = {}  # by strop's key
        self.newest: tuple[OpenChoice, set[Any]] | None = None  # and the cache's keys before it

    def request(self, named: Mapping[str, Any], grid: Any, configs: Sequence[Any]) -> Request:
        assert self.served is not None
        kernel = self.served.kernel
        fills = dict.fromkeys(self.tuner.reset_to_zero, 0.0)
        given = {name: plain(value) for name, value in named.items()}
        variants = [kernel.variant(given, grid, each, self.heuristics, fills) for each in configs]
        return Request(kernel, variants, fills, reset={*fills, *self.tuner.restore_value})

    def prune_configs(self, original: Any, kwargs: dict[str, Any]) -> Any:
        configs = original(self.tuner, kwargs)
        self.pruned, self.times = list(configs), None
        return configs

    def values_of(self, named: Mapping[str, Any]) -> list[Any]:
        return [describe_key(named[name]) for name in self.tuner.keys if name in named]

    def key_of(self, named: Mapping[str, Any]) -> list[Any]:
        return self.values_of(named) + [str(each.dtype) for each in pointers_of(named).values()]

    def tune(self, named: Mapping[str, Any], grid: Any, configs: Sequence[Any]) -> dict[int, float]:
        """Empty if Triton is to time them."""
        assert self.served is not None
        request = self.request(named, grid, configs)
        if all(0 in variant.grid for variant in request.variants):
            return dict.fromkeys(map(id, configs), 0.0)
        key = self.key_of(named)
        winner = self.served.tuning.winner_so_far(request, key)
        self.served.take_winner(winner)
        if winner.is_provisional or winner.has_deferred:
            self.leave_open(repr(key), OpenChoice(configs, self.values_of(named), set()))
        else:
            self.open.pop(repr(key), None)
            if not winner.is_timed and not self.served.session.settings.frozen:
                return {}  # it was not run on whole copies, but the autotuner can time it as it is
        times = ranking(winner, [spell(variant.config) for variant in request.variants])
        return dict(zip(map(id, configs), times))

    def try_to_tune(self, *launch: Any) -> dict[int, float]:
        assert self.served is not None
        times = self.served.attempt(lambda: self.tune(*launch))
        if not isinstance(times, Exception):
            return times
        tally = self.served.insist(self.served.triton_tally(str(times)))
        # Its tuning may take minutes, without a word.
        print(f"strop: {tally.name} is left to Triton's autotuner: {tally.reason}", file=sys.stderr)
        self.served.refusal = "" if isinstance(times, CapturingError) else str(times)
        return {}

    def leave_open(self, key: str, choice: OpenChoice) -> None:
        if key not in self.open:
            self.open[key] = choice
            self.newest = choice, {*self.tuner.cache}
        undecided[id(self.tuner)] = self

    def reconsider(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Before each launch, while any choice is open. The autotuner must not tune by itself, as
        that would reset tensors."""
        assert self.served is not None
        cache = self.tuner.cache
        if self.newest:
            self.newest[0].entries, self.newest = cache.keys() - self.newest[1], None
        choice = None
        with contextlib.suppress(Exception):  # the launch will meet the same failure
            named, grid = split_launch(dict(zip(self.tuner.arg_names, args)), kwargs)
            values = self.values_of(named)  # which is quicker to read than the whole key
            if any(each.values == values for each in self.open.values()):
                choice = self.open.get(key := repr(self.key_of(named)))
        if choice is None or kwargs.get("warmup") or not choice.entries & cache.keys():
            return
        times = self.try_to_tune(named, grid, choice.configs)
        for entry in choice.entries & cache.keys():
            if times and any(times.values()):
                cache[entry] = min(choice.configs, key=lambda config: times[id(config)])
        if self.served.refusal:
            self.open.pop(key, None)
            self.served.calls.plans.clear()
        if not self.open:
            undecided.pop(id(self.tuner), None)

    def time_of(self, config: Any, kwargs: Mapping[str, Any]) -> float | None:
        if self.served is None or self.served.refusal or self.is_checked or kwargs.get("warmup"):
            return None
        if not any(config is each for each in self.pruned):
            self.pruned, self.times = [config], None
        if self.times is None:
            self.times = self.try_to_tune(*split_launch(self.tuner.nargs, kwargs), self.pruned)
        return self.times.get(id(config))

    def _bench(self, original: Any, /, *args: Any, config: Any, **kwargs: Any) -> Any:
        time = self.time_of(config, kwargs)
        if time is None and not needs_interpreter(self.jit):
            with uncounted(self.tuner.base_fn.__name__):
                return original(self.tuner, *args, config=config, **kwargs)
        return [time or 0.0] * QUANTILES  # without a GPU, Triton times nothing and takes the first

    def check_disk_cache(self, original: Any, key: Any, configs: Any, benchmark: Any) -> Any:
        """Triton's cache is for Triton's times."""
        is_tritons = self.is_checked or (self.served is not None and self.served.refusal)
        if is_tritons and not needs_interpreter(self.jit):
            return original(self.tuner, key, configs, benchmark)
        benchmark()
        return False

    def run_checked(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Under --mode check, every config is checked, and then the autotuner does as it likes."""
        if self.served is None or kwargs.get("warmup"):
            return original(self.tuner, *args, **kwargs)
        positional = dict(zip(self.tuner.arg_names, args))
        named, grid = split_launch(positional, kwargs)

        def request() -> Request:
            self.tuner.nargs = positional
            configs = self.tuner.configs
            return self.request(
                named, grid, self.tuner.prune_configs(kwargs) if configs[1:] else configs
            )

        self.served.check(named, request)
        self.served.inside.autotuner = True
        try:
            return original(self.tuner, *args, **kwargs)
        finally:
            self.served.inside.autotuner = False
