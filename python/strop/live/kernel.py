"""A `@triton.jit` function as strop sees it, and its launches under one config."""

from __future__ import annotations

import copy
import enum
import functools
import importlib
import inspect
import numbers
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..capture.formulas import UnsupportedError, unwrap
from ..capture.launch import OPTIONS, Watched
from ..capture.memory import is_descriptor
from .source import MISSING, Source, Writer, is_dtype, is_named_tuple
from .storages import fits_storage, holds_fp8e4b15, is_pointer


@functools.cache
def other_options() -> frozenset[str]:
    """The installed Triton's that strop lacks. It serves a launch that leaves them off."""
    known = importlib.import_module("triton.backends.nvidia.compiler").CUDAOptions
    of_forks = "num_consumer_groups", "num_buffers_warp_spec"
    return frozenset((*known.__dataclass_fields__, *of_forks)).difference(OPTIONS)


@dataclass
class Variant:
    """A launch under one config."""

    config: dict[str, Any]  # what the config sets
    arguments: dict[str, Any]  # for every parameter
    options: dict[str, Any]
    grid: tuple[int, ...]


def is_holdable(value: Any) -> bool:
    """Whether a spec can hold this constant."""
    if isinstance(value, (tuple, list)) and not is_named_tuple(value):
        return all(map(is_holdable, value))
    if is_dtype(value):
        return type(value).__name__ == "dtype"
    return isinstance(value, (numbers.Real, str, type(None))) and not isinstance(value, enum.Enum)


class LiveKernel:
    """`types` and `unspecialised` are for a caller that fixes the signature, as Inductor does."""

    def __init__(
        self, jit: Any, types: Mapping[str, str] | None = None, unspecialised: Collection[str] = ()
    ) -> None:
        self.jit = jit
        self.name: str = jit.fn.__name__
        self.parameters = inspect.signature(jit.fn).parameters
        self.arg_names = list(self.parameters)
        self.defaults = {
            name: each.default
            for name, each in self.parameters.items()
            if each.default is not each.empty
        }
        self.constexprs = {
            name for name, each in self.parameters.items() if "constexpr" in str(each.annotation)
        }
        self.types = types or {}
        self.unspecialised = self.listed("do_not_specialize", unspecialised)
        self.unaligned = self.listed("do_not_specialize_on_alignment", ())
        self.known_source: Source | None = None

    def jit_option(self, name: str) -> Any:
        return getattr(self.jit, "kwargs", vars(self.jit)).get(name)

    def listed(self, option: str, more: Collection[str]) -> list[str]:
        given = [*(self.jit_option(option) or ()), *more]
        return [name for i, name in enumerate(self.arg_names) if name in given or i in given]

    def decorator(self) -> str:
        options = {
            "do_not_specialize": self.unspecialised,
            "do_not_specialize_on_alignment": self.unaligned,
            "debug": bool(self.jit_option("debug")),
        }
        given = ", ".join(f"{name}={value}" for name, value in options.items() if value)
        return f"@triton.jit({given})" if given else "@triton.jit"

    def has_changed(self) -> bool:
        """Whether the program has bound one of the names that the kernel reads to another value."""
        for scope, name, value in self.known_source.bindings if self.known_source else ():
            if scope.get(name, MISSING) is not value:
                return True
        return False

    @property
    def source(self) -> Source:
        if self.known_source is None:
            if getattr(self.jit, "is_gluon", bool)():
                raise UnsupportedError("it is written in Gluon")
            writer = Writer()
            self.known_source = writer.finish(
                writer.function(self.jit, self.decorator(), self.types)
            )
        return self.known_source

    def variant(
        self,
        named: Mapping[str, Any],
        grid: Any,
        config: Any = None,
        heuristics: Sequence[tuple[str, Any]] = (),
        fills: dict[str, float] | None = None,
    ) -> Variant:
        """Repeats what an autotuner and its heuristics do, short of touching a tensor.

        What the config's hook would fill is noted in `fills`.
        """
        settings = config.all_kwargs() if config else {}
        given = {
            name: copy.copy(value) if is_descriptor(value) else value
            for name, value in {**self.defaults, **named, **settings}.items()
        }
        if config and config.pre_hook:
            run_hook(config.pre_hook, given, {} if fills is None else fills)
        for name, heuristic in heuristics:
            given[name] = heuristic(dict(given))
        if missing := [name for name in self.arg_names if name not in given]:
            raise TypeError(f"{self.name} lacks the argument {', '.join(missing)}")
        sides = tuple(int(unwrap(side)) for side in (grid(given) if callable(grid) else grid))
        options = {name: given[name] for name in OPTIONS if given.get(name) is not None}
        for name in other_options():
            if given.get(name) and name not in self.parameters:
                raise UnsupportedError(f"strop lacks the option {name}")
        if options.get("num_ctas") == 1:
            del options["num_ctas"]
        known = {*self.arg_names, *options}
        return Variant(
            {name: value for name, value in settings.items() if name in known},
            {name: given[name] for name in self.arg_names},
            {"num_warps": 4, "num_stages": 3, **options},
            sides,
        )

    def check_keywords(self, keywords: Collection[str]) -> None:
        for name in keywords:
            if name not in self.parameters and name not in (*OPTIONS, *other_options()):
                raise TypeError(f"{self.name} has no parameter {name!r}")

    def adapt(self, variants: Sequence[Any]) -> tuple[Source, list[dict[str, Any]]]:
        """The source for a spec, and each variant's arguments as the spec holds them.

        A spec cannot hold a function, an enum or a named tuple. The kernel is then called by one
        that takes what a spec can hold, and puts the rest in.
        """
        writer = Writer()
        writer.locals = self.arg_names
        entry, _ = writer.claim(self.name, self)
        held: list[dict[str, Any]] = [{} for _ in variants]
        passed = []
        for name in self.arg_names:
            values = [variant.arguments[name] for variant in variants]
            hold = hold_constant if name in self.constexprs else hold_argument
            pairs = [hold(writer, name, value) for value in values]
            spellings = list(dict.fromkeys(spelling for _, spelling in pairs))
            if len(spellings) > 1:
                if name not in self.constexprs:
                    raise UnsupportedError(f"the configs give {name} values of different kinds")
                constants = [writer.expression(unwrap(value)) for value in values]
                choices = list(dict.fromkeys(constants))
                pairs = [(choices.index(each), "") for each in constants]
                spellings = [f"({', '.join(choices)},)[{name}]"]
            passed.append(spellings[0])
            for arguments, (value, _) in zip(held, pairs):
                arguments[name] = value
        if passed == self.arg_names:
            return self.source, held
        call = f"{writer.function(self.jit)}({', '.join(passed)})"
        declared = ", ".join(self.declare(writer, name) for name in self.arg_names)
        writer.definitions.append(
            (f"{self.decorator()}\ndef {entry}({declared}):\n    {call}\n", None)
        )
        return writer.finish(entry), held

    def declare(self, writer: Writer, name: str) -> str:
        annotation = self.types.get(name, self.parameters[name].annotation)
        if annotation is inspect.Parameter.empty:
            return name
        return f"{name}: {writer.annotation(annotation)}"


def run_hook(hook: Any, named: dict[str, Any], fills: dict[str, float]) -> None:
    watched = {
        name: Watched(name, value, fills)
        for name, value in named.items()
        if isinstance(value, torch.Tensor)
    }
    try:
        hook({**named, **watched})
    except (AttributeError, TypeError) as problem:
        raise UnsupportedError(
            f"a config's pre_hook does more than fill tensors and set blocks ({problem!r})"
        ) from None


def python_number(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(python_number, value))
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value


def hold_constant(writer: Writer, path: str, value: Any) -> tuple[Any, str]:
    """What the spec holds, and what turns that into the kernel's argument."""
    value = unwrap(value)
    return (python_number(value), path) if is_holdable(value) else (None, writer.expression(value))


def hold_argument(writer: Writer, path: str, value: Any) -> tuple[Any, str]:
    """The same for a parameter that is not a constexpr."""
    if is_pointer(value):
        cast = f"{path}.to(tl.pointer_type(tl.float8e4b15))"
        return value, cast if holds_fp8e4b15(value) else path
    if is_descriptor(value):
        padding = getattr(value, "padding", "zero")
        if holds_fp8e4b15(value.base):
            raise UnsupportedError(f"the descriptor {path} holds float8e4b15")
        if getattr(value, "round_f32_to_tf32", False):
            raise UnsupportedError(f"the descriptor {path} rounds to tf32")
        if padding == "zero" and fits_storage(value):
            return value, path
        axes = range(len(value.shape))
        shape = ", ".join(f"{path}[1][{axis}]" for axis in axes)
        strides = "".join(f"{path}[2][{axis}], " for axis in axes[:-1])
        return (value.base, tuple(value.shape), tuple(value.strides)), (
            f"tl.make_tensor_descriptor({path}[0], [{shape}], [{strides}1], "
            f"{list(value.block_shape)}, {padding!r})"
        )
    if isinstance(value, (tuple, list)):
        pairs = [hold_argument(writer, f"{path}[{i}]", item) for i, item in enumerate(value)]
        held, items = tuple(each for each, _ in pairs), [spelling for _, spelling in pairs]
        if is_named_tuple(value):
            kind: Any = type(value)
            return held, f"{writer.record_class(kind, kind._fields)}({', '.join(items)})"
        is_whole = items == [f"{path}[{i}]" for i in range(len(items))]
        return held, path if is_whole else f"({', '.join(items)},)"
    if isinstance(value, numbers.Real) or is_holdable(value):
        return python_number(value), path
    return None, writer.expression(value)


def heuristics_around(wrapper: Any) -> tuple[Any, list[tuple[str, Any]]]:
    """What is inside any `triton.heuristics`, and their functions, outermost first."""
    heuristics: list[tuple[str, Any]] = []
    while isinstance(getattr(wrapper, "values", None), Mapping):
        heuristics += wrapper.values.items()
        wrapper = wrapper.fn
    return wrapper, heuristics
