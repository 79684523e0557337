"""Launches under torch.compile, in three steps.

`trace` is read by Dynamo. The winner is not known yet, so it works out every config's grid.
`dispatch` is opaque to Dynamo and sees fake tensors: it asks the IR which of them are written.
The operator `strop::launch` declares those as mutated, and tunes and launches when the graph runs.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
import triton.language as tl

from ..capture import formulas
from ..capture.launch import Watched
from ..capture.memory import SPEC_DTYPES
from ..capture.spec import constants
from ..command import StropError
from . import store
from .native import Device, device_of

if TYPE_CHECKING:
    from .autotuner import Autotuner

# Stands for a size that depends on data. It is neither 1 nor a multiple of 16.
UNKNOWN_SIZE = 17
SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)

tuners: dict[str, Autotuner] = {}


def register(tuner: Autotuner, name: str) -> str:
    """A graph holds a kernel by a name, which is the same in every run of the program."""
    identity = next(f"{name}#{n}" for n in itertools.count() if f"{name}#{n}" not in tuners)
    tuners[identity] = tuner
    return identity


def trace(tuner: Autotuner, named: dict[str, Any], grid: Any) -> None:
    grids = []
    for config in tuner.configs:
        sides = grid
        if callable(grid):
            arguments = {**tuner.defaults, **named, **config.all_kwargs()}
            for name, heuristic in tuner.heuristics:
                arguments[name] = heuristic(arguments)
            sides = grid(arguments)
        grids += [*sides, 1, 1][:3]
    values, dtypes = {}, {}
    for name, value in named.items():
        value = value.value if isinstance(value, tl.constexpr) else value
        if isinstance(value, tl.dtype):
            dtypes[name] = value.name
        else:
            values[name] = value
    dispatch(tuner.identity, values, dtypes, grids)


def example(value: Any) -> Any:
    """A symbol's present value, without making the graph depend on it."""
    if not isinstance(value, SYMBOLS):
        return value
    return UNKNOWN_SIZE if value.node.hint is None else value.node.pytype(value.node.hint)


@functools.cache
def written_by(spec: str, place: torch.device) -> set[str]:
    device: Device = device_of(place)
    return set(store.lower(json.loads(spec), device)["written"])


def mutated(tuner: Autotuner, named: dict[str, Any]) -> set[str]:
    """The tensors that the kernel or a hook writes under any config."""
    tensors = {name: each for name, each in named.items() if isinstance(each, torch.Tensor)}
    filled: dict[str, float] = {}
    rows = []
    for config in tuner.configs:
        arguments = {**tuner.defaults, **named, **config.all_kwargs()}
        if config.pre_hook:
            watched = {name: Watched(name, each, filled) for name, each in tensors.items()}
            config.pre_hook({**arguments, **watched})
        for name, heuristic in tuner.heuristics:
            arguments[name] = heuristic(arguments)
        scalars = [name for name in tuner.arg_names if name not in tensors]
        rows.append({name: example(arguments[name]) for name in scalars})
    varying = [name for name in rows[0] if any(row[name] != rows[0][name] for row in rows)]
    args = {name: formulas.entry(each) for name, each in rows[0].items() if name not in varying}
    for name, tensor in tensors.items():
        dtype = formulas.dtype_name(tensor.dtype)
        args[name] = {"dtype": SPEC_DTYPES.get(dtype, dtype), "shape": [1]}
    space = [{name: formulas.literal(row[name]) for name in varying} for row in rows]
    function = tuner.kernel.fn
    path = os.path.realpath(inspect.getfile(function))
    spec = {
        "kernel": f"{path}:{function.__qualname__.replace('<locals>.', '')}",
        "globals": dict(constants(function, set())),
        "args": args,
        "grid": [1],
        "space": list({repr(row): {**row, "num_ctas": 1} for row in space}.values()),
    }
    return written_by(json.dumps(spec), next(iter(tensors.values())).device) | filled.keys()


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def dispatch(
    identity: str, values: dict[str, Any], dtypes: dict[str, str], grids: list[int]
) -> None:
    written = mutated(tuners[identity], {**values, **{n: tl.dtype(d) for n, d in dtypes.items()}})
    groups: list[dict[str, Any]] = [{}, {}, {}, {}]
    reads, writes, integers, reals = groups
    fixed: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            (writes if name in written else reads)[name] = value
        elif isinstance(value, (bool, torch.SymBool)):
            fixed[name] = bool(value)
        elif isinstance(value, (int, torch.SymInt)):
            integers[name] = value
        elif isinstance(value, (float, torch.SymFloat)):
            reals[name] = float(value)
        elif value is None or isinstance(value, str):
            fixed[name] = value
        else:
            raise StropError(f"under torch.compile, {name} cannot be a {type(value).__name__}")
    site = repr((identity, [name for group in groups for name in group], fixed, dtypes))
    torch.ops.strop.launch(site, *[list(group.values()) for group in groups], list(grids))


@functools.cache
def read_site(site: str) -> tuple[Autotuner, list[str], dict[str, Any]]:
    identity, names, fixed, dtypes = ast.literal_eval(site)
    return tuners[identity], names, {**fixed, **{n: tl.dtype(d) for n, d in dtypes.items()}}


def launch(
    site: str,
    reads: list[torch.Tensor],
    writes: list[torch.Tensor],
    integers: list[int],
    reals: list[float],
    grids: list[int],
) -> None:
    tuner, names, fixed = read_site(site)

    def grid(arguments: dict[str, Any]) -> Sequence[int]:
        for i, config in enumerate(tuner.configs):
            if all(arguments[name] == value for name, value in config.kwargs.items()):
                return grids[3 * i : 3 * i + 3]
        raise StropError("under torch.compile, early_config_prune cannot make new configs")

    named = dict(zip(names, (*reads, *writes, *integers, *reals)), **fixed)
    found = tuner.prepare(grid, (), named)
    if found:
        kernel, arguments = found
        if unseen := kernel.written.intersection(names[: len(reads)]):
            raise StropError(f"{tuner.__name__} now writes {unseen}, which it did not when traced")
        kernel.launch(arguments, grid(arguments))


# The caller passes strides as integers, so the compiler must not choose others.
KEEP_STRIDES = getattr(torch.Tag, "needs_exact_strides", None) or torch.Tag.needs_fixed_stride_order

torch.library.define(
    "strop::launch",
    "(str site, Tensor[] reads, Tensor(a!)[] writes, SymInt[] integers, float[] reals, "
    "SymInt[] grids) -> ()",
    tags=(KEEP_STRIDES,),
)
torch.library.impl("strop::launch", ("cpu", "cuda"), launch)
torch.library.register_fake("strop::launch", lambda *arguments: None)
