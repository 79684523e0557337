"""What `@strop.autotune` makes of a kernel.

A config is chosen once for each value of the `key`, as in Triton. It needs a binary for each set of
traits that it meets (see traits.py), and each binary is verified before its first launch.
"""

from __future__ import annotations

import dis
import functools
import inspect
import math
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import triton
from torch.compiler import is_compiling

from ..capture.launch import OPTIONS
from ..capture.memory import tensors_in
from ..command import NO_WINNER, StropError
from . import graph, store
from .native import Kernel
from .shortcut import Sender, Shortcut, decline, make_sender, make_shortcut
from .traits import EXACT, LOOSE, Form, NotPlainError, plain
from .tuning import Request, Winner

MAX_TUNINGS = 32
MAX_PLANS = 1 << 16

# The values of the key's arguments, and then the tensors' dtypes and the device.
Key = tuple[tuple[Any, ...], tuple[Any, ...]]


@dataclass(slots=True)
class Plan:
    """How to launch calls of one signature."""

    winner: Winner
    settings: dict[str, Any]  # what the call lacks: the config, and defaults
    kernel: Kernel | None  # None if heuristics or a hook may call for another at each launch
    sender: Sender | None


def distance(left: Sequence[Any], right: Sequence[Any]) -> float:
    return sum(
        abs(math.log((abs(a) + 1) / (abs(b) + 1))) if type(a) is type(b) is int else a != b
        for a, b in zip(left, right)
    )


def names_read(function: Any) -> set[str]:
    operands = (each.argval for each in dis.get_instructions(function) if "LOAD" in each.opname)
    return {name for each in operands for name in (each if type(each) is tuple else [str(each)])}


class Autotuner:
    def __init__(
        self, fn: Any, configs: Sequence[Any], key: Sequence[str], rules: Mapping[str, Any]
    ) -> None:
        self.fn = self.kernel = fn
        self.heuristics: list[tuple[str, Callable[..., Any]]] = []
        while isinstance(getattr(self.kernel, "values", None), Mapping):
            self.heuristics += self.kernel.values.items()
            self.kernel = self.kernel.fn
        function = getattr(self.kernel, "fn", None)
        if not inspect.isfunction(function) or hasattr(self.kernel, "configs"):
            raise TypeError("@strop.autotune goes above @triton.jit or @triton.heuristics")
        self.__name__: str = function.__name__
        parameters = inspect.signature(function).parameters
        self.arg_names = list(parameters)
        self.defaults = {
            name: plain(each.default)
            for name, each in parameters.items()
            if each.default is not each.empty
        }
        self.configs = list(configs) or [triton.Config({}, num_warps=4, num_stages=3)]
        self.keys = [name for name in key if name in parameters]
        self.rules = rules
        self.traits = {
            name: EXACT if "constexpr" in str(each.annotation) else LOOSE
            for name, each in parameters.items()
        }
        self.forms: dict[Hashable, tuple[Form, Shortcut]] = {}
        self.shortcut: Shortcut = decline  # that of the last call's form
        self.winners: dict[Key, Winner] = {}
        self.kernels: dict[Hashable, Kernel] = {}
        self.plans: dict[Hashable, Plan] = {}
        self.lock = threading.RLock()
        self.best_config: Any = None
        self.runs: list[dict[str, Any]] = []  # of the last tuning, as a results file holds them
        self.identity = graph.register(self, f"{function.__module__}.{function.__qualname__}")

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return functools.partial(self.launch, grid)

    def run(self, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> None:
        """What a `triton.heuristics` above this calls."""
        if warmup:
            raise StropError("strop tunes on real tensors: launch the kernel instead of `warmup`")
        self.launch(grid, *args, **kwargs)

    def launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> None:
        if is_compiling():
            graph.trace(self, self.name_arguments(args, kwargs), grid)
        elif not self.shortcut(grid, args, kwargs) and (found := self.prepare(grid, args, kwargs)):
            kernel, arguments = found
            kernel.launch(arguments, grid(arguments) if callable(grid) else grid)

    def name_arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = {**dict(zip(self.arg_names, args)), **kwargs}
        if len(named) != len(args) + len(kwargs):
            raise TypeError(f"{self.__name__} got too many arguments, or one of them twice")
        for name in kwargs:
            if name not in self.arg_names and name not in OPTIONS:
                raise TypeError(f"{self.__name__} has no parameter {name!r}")
        return named

    def add_form(
        self, key: Hashable, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Form, Shortcut]:
        named = self.name_arguments(args, kwargs)
        traits = [
            (EXACT if name in self.keys else self.traits.get(name, EXACT))[type(value)]
            for name, value in named.items()
        ]
        form = Form(named, tuple(kwargs), traits)
        return self.forms.setdefault(key, (form, make_shortcut(self, form, self.plans)))

    def prepare(
        self, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Kernel, dict[str, Any]] | None:
        """The binary and all of its arguments, or None if there is nothing to launch."""
        values = (*args, *kwargs.values()) if kwargs else args
        key = *map(type, values), *kwargs
        form, self.shortcut = self.forms.get(key) or self.add_form(key, args, kwargs)
        try:
            signature, named = form.read(*values)
        except NotPlainError:
            kwargs = {name: plain(value) for name, value in kwargs.items()}
            return self.prepare(grid, plain(args), kwargs)
        plan = self.plans.get(signature)
        if plan is not None:
            self.best_config = plan.winner.config
            arguments = {**plan.settings, **named}
            kernel = plan.kernel or self.kernels.get(self.derive(plan.winner, arguments))
            if kernel:
                return kernel, arguments
        with self.lock:
            return self.make_plan(form, signature, Request(self, named, grid))

    def derive(self, winner: Winner, arguments: dict[str, Any]) -> Hashable:
        """Runs the config's hook and the heuristics, and names the binary that is then needed."""
        if winner.config.pre_hook:
            winner.config.pre_hook(dict(arguments))
        for name, heuristic in self.heuristics:
            arguments[name] = heuristic(dict(arguments))
        return self.binary_traits(winner, arguments)

    def binary_traits(self, winner: Winner, arguments: dict[str, Any]) -> Hashable:
        options = [(n, arguments[n]) for n in OPTIONS if n in arguments and n not in self.traits]
        try:
            found = [traits.of(arguments[name]) for name, traits in self.traits.items()]
        except NotPlainError:
            arguments.update({name: plain(arguments[name]) for name in self.traits})
            return self.binary_traits(winner, arguments)
        return winner.name, *options, *found

    def make_plan(
        self, form: Form, signature: Hashable, request: Request
    ) -> tuple[Kernel, dict[str, Any]] | None:
        configs = self.prune_configs(request.named)
        self.check_call(request.named, configs)
        if all(0 in request.variant(config).grid for config in configs):
            return None
        winner, kernel = self.choose(request, configs)
        self.best_config = winner.config
        settings = {name: plain(each) for name, each in winner.config.all_kwargs().items()}
        is_fixed = not self.heuristics and not winner.config.pre_hook
        settings = {**self.defaults, **settings}
        sender = make_sender(form, kernel, settings) if is_fixed else None
        plan = Plan(winner, settings, kernel if is_fixed else None, sender)
        arguments = {**plan.settings, **request.named}
        self.kernels[self.derive(winner, arguments)] = kernel
        if len(self.plans) >= MAX_PLANS:
            self.plans.clear()
        self.plans[signature] = plan
        return kernel, arguments

    def check_call(self, named: Mapping[str, Any], configs: Sequence[Any]) -> None:
        for config in configs:
            if twice := named.keys() & config.all_kwargs().keys():
                raise TypeError(f"{self.__name__}: {', '.join(sorted(twice))} is set by a config")
            given = {*named, *self.defaults, *config.all_kwargs(), *dict(self.heuristics)}
            if missing := [name for name in self.arg_names if name not in given]:
                raise TypeError(f"{self.__name__} lacks the argument {', '.join(missing)}")

    def prune_configs(self, named: Mapping[str, Any]) -> list[Any]:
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

    def choose(self, request: Request, configs: Sequence[Any]) -> tuple[Winner, Kernel]:
        named = request.named
        tensors = [t for name, each in named.items() for t in tensors_in(name, each).values()]
        values = tuple(EXACT.of(named.get(name)) for name in self.keys)
        key = values, (*[str(tensor.dtype) for tensor in tensors], request.device.model)
        name = store.name(request.facts, key, [request.row(config) for config in configs])
        known = self.winners[key].row if key in self.winners else store.load_winner(name)
        winner = request.winner(known, configs)
        if winner:
            self.winners[key] = winner
        winner = winner or self.borrow(key, request, configs)
        if winner and (kernel := self.verified(request, winner)):
            return winner, kernel
        self.warn_of_idle_keys(key)
        winner, kernel = request.tune(configs)
        self.winners[key] = winner
        store.save_winner(name, winner.row)
        return winner, kernel

    def verified(self, request: Request, winner: Winner) -> Kernel | None:
        """The winner's binary for these traits, unless it is wrong for them."""
        if kernel := self.kernels.get(request.traits(winner)) or request.stored_kernel(winner):
            return kernel
        try:
            return request.tune([winner.config], only=winner)[1]
        except StropError as problem:
            if problem.status != NO_WINNER:
                raise
            return None

    def borrow(self, key: Key, request: Request, configs: Sequence[Any]) -> Winner | None:
        """Once the kernel has had its share of tunings, the winner of the nearest key."""
        limit = int(os.environ.get("STROP_MAX_TUNINGS") or MAX_TUNINGS)
        alike = [other for other in self.winners if other[1] == key[1]]
        if len(alike) < limit:
            return None
        for other in sorted(alike, key=lambda other: distance(other[0], key[0])):
            if winner := request.winner(self.winners[other].row, configs):
                warnings.warn(
                    f"strop: {self.__name__} is tuned for {limit} values of its key {self.keys}. "
                    "Others get the nearest one's winner, unverified at their own size. Narrow "
                    "the key, or raise STROP_MAX_TUNINGS",
                    stacklevel=1,
                )
                return winner
        return None

    def warn_of_idle_keys(self, key: Key) -> None:
        read = names_read(self.kernel.fn)
        for i, name in enumerate(self.keys):
            if name not in read and any(other[0][i] != key[0][i] for other in self.winners):
                warnings.warn(
                    f"strop: {self.__name__} is tuned again for each {name}, which it never reads",
                    stacklevel=1,
                )
