"""Launches under torch.compile, in three steps.

`trace` is read by Dynamo. The winner is not known yet, so it works out every config's grid.
`dispatch` is opaque to Dynamo and sees fake tensors: it asks the IR which of them are written.
The operator `strop::launch` declares those as mutated, and tunes and launches when the graph runs.
"""

from __future__ import annotations

import ast
import functools
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import triton.language as tl
from torch._dynamo.variables.builder import VariableBuilder

from ..command import StropError
from ..live.native import Binary
from ..live.request import Request, SpecWriter
from ..live.resident import Progress
from ..live.tuning import LOCK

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


def keep_from_dynamo(kind: type) -> None:
    """Dynamo hands Triton's autotuners to Inductor, but is to read this one as Python."""
    VariableBuilder._type_dispatch()[kind] = VariableBuilder.wrap_user_defined


def imitate_triton(tuner: Autotuner) -> None:
    """What PyTorch reads of an autotuner that reaches it through `wrap_triton`."""
    tuner.reset_to_zero, tuner.restore_value = [], []
    tuner.user_defined_pre_hook = tuner.user_defined_post_hook = tuner.use_cuda_graph = False
    tuner.num_warmups = tuner.num_reps = None
    tuner.early_config_prune = tuner.rules.get("early_config_prune")
    tuner.perf_model = tuner.rules.get("perf_model")
    tuner.configs_top_k = tuner.rules.get("top_k", 1.0)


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


def mutated(tuner: Autotuner, named: dict[str, Any]) -> set[str]:
    """The tensors that the kernel or a hook writes under any config."""
    fills: dict[str, float] = {}
    variants = [
        tuner.live.variant(named, (1,), config, tuner.heuristics, fills) for config in tuner.configs
    ]
    for variant in variants:
        variant.arguments = {name: example(each) for name, each in variant.arguments.items()}
    with LOCK, Progress(tuner.__name__) as progress, tempfile.TemporaryDirectory() as folder:
        writer = SpecWriter(Request(tuner.live, variants), Path(folder), "traced")
        return {*writer.lower(progress, every=True)["written"], *fills}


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

    def admit(binary: Binary) -> None:
        if unseen := binary.written.intersection(names[: len(reads)]):
            raise StropError(f"{tuner.__name__} now writes {unseen}, which it did not when traced")

    tuner.launch_slowly(grid, tuner.calls.read((), named), admit)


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
