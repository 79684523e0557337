"""One launch of a kernel, and what it would have been under each of the autotuner's configs."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from . import formulas
from .formulas import Config
from .memory import is_descriptor

OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz"),
    *("debug", "sanitize_overflow", "launch_pdl", "launch_cooperative_grid"),
)


@dataclass
class Call:
    """A call of `run` on a kernel or on what wraps it. `keywords` holds the grid too."""

    callee: Any
    positional: tuple[Any, ...]
    keywords: dict[str, Any]

    def named(self) -> dict[str, Any]:
        return {**dict(zip(self.callee.arg_names, self.positional)), **self.keywords}


class Watched:
    """Stands for a tensor before a config's pre_hook, which must not touch the real one."""

    def __init__(self, name: str, tensor: torch.Tensor, fills: dict[str, float]) -> None:
        self._name, self._tensor, self._fills = name, tensor, fills

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") or name == "data":
            raise AttributeError(name)
        return getattr(self._tensor, name)

    def fill_(self, value: float) -> Watched:
        self._fills[self._name] = value
        return self

    def zero_(self) -> Watched:
        return self.fill_(0)


@dataclass
class Variant:
    arguments: dict[str, Any]
    grid: tuple[Any, ...]


@dataclass
class Launch:
    call: Call  # of the kernel itself
    tuner_call: Call | None
    fills: dict[str, float] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def bind(self, named: Mapping[str, Any]) -> dict[str, Any]:
        parameters = inspect.signature(self.call.callee.fn).parameters
        return {name: named.get(name, parameter.default) for name, parameter in parameters.items()}

    def tuner_configs(self) -> list[Any]:
        assert self.tuner_call is not None
        tuner = self.tuner_call.callee
        if len(tuner.configs) == 1:
            return list(tuner.configs)
        return list(tuner.prune_configs(dict(self.tuner_call.keywords)))

    def row(self, settings: Config) -> dict[str, Any]:
        """The part of a config, or of a launch's keywords, that a spec can hold."""
        known = (*self.call.callee.arg_names, *OPTIONS)
        for name in settings.keys() - {*known, "grid", "warmup"}:
            self.notes[f"the option {name} is left out"] = None
        return {
            name: value
            for name, value in settings.items()
            if name in known and not (name == "num_ctas" and value == 1)
        }

    def heuristics(self) -> dict[str, Any]:
        """Those of the decorators on the kernel's definition, by the argument that each gives."""
        function = self.call.callee.fn
        wrapper = function.__globals__.get(function.__name__)
        found: dict[str, Any] = {}
        while hasattr(wrapper, "fn"):
            found.update(getattr(wrapper, "values", {}))
            wrapper = wrapper.fn
        return found

    def run_hook(self, hook: Any, named: dict[str, Any]) -> None:
        watched = {
            name: Watched(name, value, self.fills)
            for name, value in named.items()
            if isinstance(value, torch.Tensor)
        }
        try:
            hook({**named, **watched})
        except Exception as problem:
            self.notes[f"a pre_hook does more than fill tensors and set blocks ({problem!r})"] = (
                None
            )

    def variant(self, settings: Config, hook: Any = None) -> Variant:
        """Repeats what the autotuner and the heuristics inside it do, short of launching."""
        outer = self.tuner_call or self.call
        named = {
            name: copy.copy(value) if is_descriptor(value) else value
            for name, value in {**outer.named(), **settings}.items()
        }
        if hook is not None:
            self.run_hook(hook, named)
        wrapper = outer.callee
        while wrapper is not self.call.callee:
            for name, heuristic in getattr(wrapper, "values", {}).items():
                named[name] = heuristic(dict(named))
            wrapper = wrapper.fn
        arguments = self.bind(named)
        grid = named["grid"](arguments) if callable(named["grid"]) else named["grid"]
        options = {name: named[name] for name in OPTIONS if name in named}
        return Variant({**arguments, **options}, tuple(grid))

    def traced(self, rows: list[dict[str, Any]], hook: Any) -> Variant | None:
        notes, fills = dict(self.notes), dict(self.fills)
        variant = None
        with contextlib.suppress(Exception):
            variant = self.variant(formulas.symbols(rows), hook)
        self.notes, self.fills = notes, fills
        return variant
