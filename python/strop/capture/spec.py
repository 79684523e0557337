"""Writes a launch as a spec."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import triton

from ..live.kernel import LiveKernel
from ..live.source import Source, is_jit
from . import formulas
from .caller import Caller
from .formulas import UnsupportedError
from .launch import OPTIONS, Launch, Variant
from .memory import Storage, is_descriptor, layout
from .origins import Origins
from .stated import is_stated

MAX_WARPS = 32

# Finds the same value in each variant of a launch.
Pick = Callable[[Variant], Any]


def item(pick: Pick, key: Any) -> Pick:
    return lambda variant: pick(variant)[key]


def module_name(function: Any) -> str:
    """As strop names it: by the packages around the file, however the program imported it."""
    path = Path(inspect.getfile(function)).resolve()
    names = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        names.insert(0, folder.name)
    return ".".join(names)


def constants(function: Any, seen: set[Any]) -> Iterator[tuple[Any, str, Any]]:
    """The values that a kernel and its helpers read from outside, if host code may set them.
    Each comes after the function that reads it, and its name."""
    seen.add(function)
    names = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    nonlocals = inspect.getclosurevars(function).nonlocals
    for name, value in {**names, **nonlocals}.items():
        helper = getattr(value, "fn", None) if hasattr(type(value), "run") else None
        if inspect.isfunction(helper):
            if helper not in seen and not helper.__module__.startswith("triton.language"):
                yield from constants(helper, seen)
        elif isinstance(value, (int, float)) or type(value).__name__ in ("constexpr", "dtype"):
            with contextlib.suppress(UnsupportedError):
                literal = formulas.literal(value)
                if name in nonlocals or not is_stated(function.__globals__, name, literal):
                    yield function, name, literal


class Draft:
    """All that must be read before the kernel runs."""

    def __init__(self, launch: Launch, storages: list[Storage]) -> None:
        self.launch = launch
        self.storages = storages
        configs = launch.tuner_configs() if launch.tuner_call else []
        hooks = [config.pre_hook for config in configs] or [None]
        self.rows = [launch.row(config.all_kwargs()) for config in configs] or [{}]
        self.variants = [launch.variant(row, hook) for row, hook in zip(self.rows, hooks)]
        self.source, self.is_adapted = self.read_kernel()
        self.traced = launch.traced(self.rows, hooks[0]) if configs else None
        launch.row(launch.call.keywords)
        self.pinned = list(constants(launch.call.callee.fn, set()))
        first = self.variants[0]
        self.caller = Caller(launch.call.callee.arg_names, first.arguments, first.grid)
        self.space = self.make_space()
        self.shape: dict[str, int] = {}
        self.owners = {storage.name: storage for storage in storages}
        self.args = self.make_args()
        self.grid = [
            self.express(item(lambda variant: (*variant.grid, 1, 1), axis))
            for axis in range(max(len(variant.grid) for variant in self.variants))
        ]

    def read_kernel(self) -> tuple[Source, bool]:
        """Also whether it takes arguments that no spec holds, which the variants then lose."""
        kernel = LiveKernel(self.launch.call.callee)
        source, held = kernel.adapt(self.variants)
        if source is not kernel.source:
            for variant, arguments in zip(self.variants, held):
                variant.arguments.update(arguments)
        return source, source is not kernel.source

    def express(self, pick: Pick) -> Any:
        traced = pick(self.traced) if self.traced else None
        return formulas.express(traced, self.rows, [pick(variant) for variant in self.variants])

    def make_space(self) -> Any:
        if self.launch.tuner_call:
            return [{k: formulas.literal(v) for k, v in row.items()} for row in self.rows]
        # With no autotuner, only the number of warps is known to be free.
        launched = self.variants[0].arguments
        options = [n for n in OPTIONS if n != "debug" or n not in self.launch.call.callee.arg_names]
        space = {name: [launched[name]] for name in options if launched.get(name) is not None}
        if "num_warps" not in self.launch.call.callee.arg_names:
            warps = launched.get("num_warps") or 4
            space["num_warps"] = [n for n in (warps, warps // 2, warps * 2) if 1 <= n <= MAX_WARPS]
        return space

    def tensor_entry(self, path: str) -> dict[str, Any]:
        return next(storage for storage in self.storages if path in storage.members).view_entry(
            path
        )

    def argument(self, path: str, pick: Pick) -> Any:
        value = pick(self.variants[0])
        if isinstance(value, torch.Tensor):
            return self.tensor_entry(path)
        if is_descriptor(value):
            sides = [
                self.express(item(lambda variant: pick(variant).block_shape, i))
                for i in range(len(value.block_shape))
            ]
            return {"descriptor_of": self.tensor_entry(f"{path}.base"), "block": sides}
        if isinstance(value, (tuple, list)):
            return [self.argument(f"{path}.{i}", item(pick, i)) for i in range(len(value))]
        return self.express(pick)

    def make_args(self) -> dict[str, Any]:
        tunables = (
            {name for row in self.rows for name in row} if self.launch.tuner_call else self.space
        )
        args = {}
        for name in self.variants[0].arguments:
            if name in tunables or name in self.owners:
                continue
            try:
                value = self.argument(name, item(lambda variant: variant.arguments, name))
            except UnsupportedError as problem:
                raise UnsupportedError(f"argument {name}: {problem}") from None
            if type(value) is int and "stride" not in name.lower() and name not in OPTIONS:
                self.shape[name] = value
            else:
                args[name] = value
        return args

    def describe(self) -> dict[str, Any]:
        """The spec but for its tensors' contents, with None or nothing under keys that it lacks."""
        function = self.launch.call.callee.fn
        path = os.path.realpath(inspect.getfile(function))
        return {
            "description": "; ".join(["captured from a launch", *self.launch.notes]),
            "kernel": f"{path}:{function.__qualname__.replace('<locals>.', '')}",
            "triton": triton.__version__,
            "globals": {f"{module_name(user)}.{name}": value for user, name, value in self.pinned},
            "shapes": [self.shape] if self.shape else None,
            "args": self.args,
            "grid": self.grid,
            "space": self.space,
        }

    def origins(self, home: Path, is_copied: bool) -> Origins:
        origins = Origins(home)
        call = self.launch.call
        origins.add_launch(call.callee.fn, self.caller.frame)
        for value in (call.callee, *map(formulas.unwrap, call.named().values())):
            if is_copied and is_jit(value):
                origins.add_copied(value.fn)
        for user, name, _ in self.pinned:
            origins.add(user.__globals__, name)
        return origins

    def finish(self, data: Path) -> dict[str, Any]:
        """Call it after the launch. Writes the tensors into `data`, which lies beside the spec."""
        owners = {
            name: {
                **layout(storage.owner),
                "fill": storage.write_input(data, self.launch.fills.get(name)),
            }
            for name, storage in self.owners.items()
        }
        outputs = {name: storage.write_output(data) for name, storage in self.owners.items()}
        files = {name: file for name, file in outputs.items() if file}
        if not files:
            self.launch.notes["the launch changed no tensor, so there is no reference"] = None
        spec = {
            **self.describe(),
            "args": {**owners, **self.args},
            "reference": {"files": files} if files else None,
        }
        return {key: value for key, value in spec.items() if value}


def dumps(spec: dict[str, Any]) -> str:
    """JSON with a line for each argument, config and file."""

    def block(value: Any) -> str:
        if isinstance(value, dict):
            lines = [f"    {json.dumps(key)}: {json.dumps(part)}" for key, part in value.items()]
            return "{\n" + ",\n".join(lines) + "\n  }"
        if isinstance(value, list) and isinstance(value[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(part)}" for part in value) + "\n  ]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'  "{key}": {block(value)}' for key, value in spec.items()) + "\n}\n"
