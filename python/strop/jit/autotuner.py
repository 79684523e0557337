"""What `@strop.autotune` makes of a kernel."""

from __future__ import annotations

import dataclasses
import dis
import functools
import inspect
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import triton
from torch.compiler import is_compiling

from ..capture.formulas import UnsupportedError
from ..command import NO_WINNER, StropError
from ..exec.session import current_session
from ..live.dispatch import Call, Dispatcher, Plan
from ..live.kernel import LiveKernel, heuristics_around
from ..live.native import Binary
from ..live.request import Judge, Request
from ..live.source import is_jit
from ..live.storages import pointers_of
from ..live.tally import tally_of
from ..live.traits import describe_key
from ..live.trial import NoRoomError
from ..live.tuning import LOCK, Tuning, Winner, spell
from ..settings import Settings
from . import graph

MAX_TUNINGS = 32
COARSE_RESOLUTION = 0.05  # as in results/resolution.h

# The values of the key's arguments, and then the tensors' dtypes and the device.
Key = tuple[tuple[Any, ...], tuple[Any, ...]]


def distance(left: Sequence[Any], right: Sequence[Any]) -> float:
    return sum(
        abs(math.log((abs(a) + 1) / (abs(b) + 1))) if type(a) is type(b) is int else a != b
        for a, b in zip(left, right)
    )


def names_read(function: Any) -> set[str]:
    operands = (each.argval for each in dis.get_instructions(function) if "LOAD" in each.opname)
    return {name for each in operands for name in (each if type(each) is tuple else [str(each)])}


def hashable(value: Any) -> Any:
    return tuple(map(hashable, value)) if isinstance(value, list) else value


class Autotuner(triton.runtime.Autotuner):  # type: ignore[misc]
    """One of Triton's for those who ask, such as `wrap_triton`, though it shares no code."""

    def __init__(
        self,
        fn: Any,
        configs: Sequence[Any],
        key: Sequence[str],
        rules: Mapping[str, Any],
        judge: Judge,
        reset: Sequence[str] = (),
    ) -> None:
        self.fn = fn
        self.kernel, self.heuristics = heuristics_around(fn)
        if not is_jit(self.kernel):
            raise TypeError("@strop.autotune goes above @triton.jit or @triton.heuristics")
        self.live = LiveKernel(self.kernel)
        self.base_fn = self.kernel.fn
        self.__name__ = self.live.name
        self.arg_names, self.defaults = self.live.arg_names, self.live.defaults
        self.configs = list(configs) or [triton.Config({}, num_warps=4, num_stages=3)]
        self.keys = [name for name in key if name in self.arg_names]
        if stale := [name for name in key if name not in self.arg_names]:
            warnings.warn(
                f"strop: the key of {self.__name__} names {stale}, which it does not take",
                stacklevel=3,
            )
        self.rules, self.judge, self.reset = rules, judge, reset
        graph.imitate_triton(self)

        session = current_session()
        settings = (
            dataclasses.replace(session.settings, mode="tune", tallies=None)
            if session
            else Settings()
        )
        self.tuning = Tuning(self.live, settings, session.lock if session else None)
        self.calls = Dispatcher(self.live, exact=self.keys)
        # A hook or a heuristic may call for another binary at each launch.
        self.derived_calls = Dispatcher(self.live)
        self.winners: dict[Key, Winner] = {}
        self.cache: dict[tuple[Any, ...], Any] = {}  # as in Triton: each key's config
        self.best_config: Any = None
        self.runs = self.tuning.runs  # of the last tuning, as a results file holds them
        self.identity = graph.register(
            self, f"{self.base_fn.__module__}.{self.base_fn.__qualname__}"
        )

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return functools.partial(self.launch, grid)

    def run(self, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        """What a `triton.heuristics` above this calls."""
        if warmup:
            return self.warmup(*args, grid=grid, **kwargs)
        return self.launch(grid, *args, **kwargs)

    def warmup(self, /, *args: Any, grid: Any, **kwargs: Any) -> list[Any]:
        """Launches nothing. Given real tensors it tunes; given dtypes, the first launch will."""
        named = self.calls.name_arguments(args, kwargs)
        if pointers_of(named) and not any(map(is_placeholder, named.values())):
            self.plan_for(self.calls.read(args, kwargs), grid)
        return []

    def launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> None:
        if is_compiling():
            graph.trace(self, self.calls.name_arguments(args, kwargs), grid)
            return
        plan = self.calls.shortcut(grid, args, kwargs)
        if plan is None or plan.sender is None:
            self.launch_slowly(grid, self.calls.read(args, kwargs))
        else:
            self.best_config = plan.config

    def launch_slowly(self, grid: Any, call: Call, admit: Any = None) -> None:
        """`admit` is shown the binary before it is launched."""
        plan = self.plan_for(call, grid)
        if plan is None:
            return
        self.best_config = config = plan.config
        if plan.sender is None:
            arguments = {**self.defaults, **call.named, **config.all_kwargs()}
            if config.pre_hook:
                config.pre_hook(dict(arguments))
            for name, heuristic in self.heuristics:
                arguments[name] = heuristic(dict(arguments))
            if plan.binary is None:
                plan.tally.launches += 1
                self.kernel[grid](**arguments)
                return
            call, plan = self.derived_plan(call, plan, arguments, grid)
        if admit:
            admit(plan.binary)
        call.send_by(plan, grid)

    def derived_plan(
        self, call: Call, plan: Plan, arguments: dict[str, Any], grid: Any
    ) -> tuple[Call, Plan]:
        derived = self.derived_calls.read((), arguments)
        derived.signature = derived.signature, plan.result
        if known := self.derived_calls.plans.get(derived.signature):
            return derived, known
        with LOCK:
            variant = self.live.variant(derived.named, grid)
            request = Request(self.live, [variant], {}, self.judge, dict(plan.result))
            binary = self.tuning.binary(request)
            sender = derived.form.sender(binary, derived.named, {})
            return derived, self.derived_calls.remember(
                derived, Plan(self.tuning.tally(binary), sender, binary)
            )

    def plan_for(self, call: Call, grid: Any) -> Plan | None:
        """None if there is nothing to launch."""
        if plan := self.calls.plans.get(call.signature):
            return plan
        with LOCK:
            configs = self.choose_configs(call.named)
            for config in configs:
                if twice := call.named.keys() & config.all_kwargs().keys():
                    names = ", ".join(sorted(twice))
                    raise TypeError(f"{self.__name__}: {names} is set by a config")
            try:
                plan = self.make_plan(call, grid, configs)
            except UnsupportedError as problem:
                raise StropError(f"{self.__name__}: {problem}") from None
            except NoRoomError as problem:
                plan = self.leave_to_triton(configs[0], problem)
            if plan is None or (plan.binary and plan.binary.is_provisional):
                return plan
            return self.calls.remember(call, plan)

    def leave_to_triton(self, config: Any, problem: NoRoomError) -> Plan:
        if self.tuning.settings.strict:
            raise problem
        warnings.warn(
            f"strop: Triton runs the first config of {self.__name__}: {problem}", stacklevel=1
        )
        tally = tally_of(self.__name__, self.live.source.hash, "triton", False, str(problem))
        return Plan(tally, config=config)

    def make_plan(self, call: Call, grid: Any, configs: Sequence[Any]) -> Plan | None:
        fills: dict[str, float] = {}
        variants = [
            self.live.variant(call.named, grid, each, self.heuristics, fills) for each in configs
        ]
        request = Request(self.live, variants, fills, self.judge, reset=self.reset)
        if request.device and all(0 in variant.grid for variant in variants):
            return None
        key = self.key_of(call.named, request)
        winner, binary = self.choose(request, key)
        if binary.doubt:
            warnings.warn(f"strop: {self.__name__} runs unverified: {binary.doubt}", stacklevel=1)
        if binary.resolution and binary.resolution > COARSE_RESOLUTION:
            warnings.warn(
                f"strop: the check of {self.__name__} is coarse: an element passes if it is off "
                f"by {binary.resolution:.0%} of the typical one",
                stacklevel=1,
            )
        config = configs[[spell(each.config) for each in variants].index(winner.config)]
        self.cache[(*key[0], *key[1][:-1])] = config
        plan = Plan(self.tuning.tally(binary), None, binary, config, tuple(winner.extras.items()))
        if not self.heuristics and not config.pre_hook:
            settings = {**self.defaults, **config.all_kwargs()}
            plan.sender = call.form.sender(binary, call.named, settings)
        return plan

    def choose_configs(self, named: Mapping[str, Any]) -> list[Any]:
        """Every argument is offered both in `named_args` and by keyword."""
        configs = self.configs
        if len(configs) > 1 and (prune := self.rules.get("early_config_prune")):
            spec = inspect.getfullargspec(prune)
            takes = {*spec.args[2:], *spec.kwonlyargs, *(named if spec.varkw else ())}
            keywords = {name: named[name] for name in takes - {*spec.args[:2]} if name in named}
            configs = list(prune(list(configs), dict(named), **keywords))
        if not configs:
            raise StropError(f"{self.__name__}: early_config_prune left no config")
        top = self.rules.get("top_k", 1.0)
        top = max(1, int(len(self.configs) * top) if isinstance(top, float) and top <= 1 else top)
        if (model := self.rules.get("perf_model")) and len(configs) > top:
            return sorted(configs, key=lambda config: model(**named, **config.all_kwargs()))[:top]
        return configs

    def key_of(self, named: Mapping[str, Any], request: Request) -> Key:
        values = tuple(hashable(describe_key(named.get(name))) for name in self.keys)
        dtypes = [str(pointer.dtype) for pointer in pointers_of(named).values()]
        return values, (*dtypes, request.device.model)

    def choose(self, request: Request, key: Key) -> tuple[Winner, Binary]:
        stored_key = [*key[0], *key[1][:-1]]
        configs = [spell(variant.config) for variant in request.variants]
        winner = self.winners.get(key)
        if winner and winner.is_provisional:
            winner = self.tuning.winner(request, stored_key)
        elif winner is None or winner.config not in configs:
            winner = self.tuning.known_winner(request, stored_key)
        if winner:
            self.winners[key] = winner
        winner = winner or self.borrow(key, configs)
        try:
            if winner:
                return winner, self.tuning.binary(self.tuning.narrow(request, winner))
        except StropError as problem:
            if problem.status != NO_WINNER or len(configs) == 1:
                raise
        self.warn_of_idle_keys(key)
        winner = self.winners[key] = self.tuning.winner(request, stored_key, again=bool(winner))
        return winner, self.tuning.binary(self.tuning.narrow(request, winner))

    def borrow(self, key: Key, configs: Sequence[Any]) -> Winner | None:
        """Once the kernel has had its share of tunings, the winner of the nearest key."""
        limit = int(os.environ.get("STROP_MAX_TUNINGS") or MAX_TUNINGS)
        alike = [other for other in self.winners if other[1] == key[1]]
        if len(alike) < limit:
            return None
        for other in sorted(alike, key=lambda other: distance(other[0], key[0])):
            if self.winners[other].config in configs:
                warnings.warn(
                    f"strop: {self.__name__} is tuned for {limit} values of its key {self.keys}. "
                    "Others get the nearest one's winner, unverified at their own size. Narrow "
                    "the key, or raise STROP_MAX_TUNINGS",
                    stacklevel=1,
                )
                return self.winners[other]
        return None

    def warn_of_idle_keys(self, key: Key) -> None:
        read = names_read(self.base_fn)
        for i, name in enumerate(self.keys):
            if name not in read and any(other[0][i] != key[0][i] for other in self.winners):
                warnings.warn(
                    f"strop: {self.__name__} is tuned again for each {name}, which it never reads",
                    stacklevel=1,
                )


def is_placeholder(value: Any) -> bool:
    """What Triton's `warmup` takes instead of a tensor."""
    kind = type(value)
    return kind.__name__ == "MockTensor" or (kind.__name__, kind.__module__) == ("dtype", "torch")


graph.keep_from_dynamo(Autotuner)
