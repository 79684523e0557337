"""Turns a call into a library into a spec of the kernel that it launches. Nothing is run.

The call gets fake tensors, which have shapes and strides but no memory, so the library's own host
code works out the arguments and the grid. Contents are given as the fills of a spec.
"""

import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from standalone import standalone_source
from triton.runtime.jit import KernelInterface
from triton.tools.tensor_descriptor import TensorDescriptor

Config = dict[str, Any]
Fill = Any  # as in a spec, or a NumPy array of the contents

OPTIONS = ("num_warps", "num_stages", "maxnreg")
MOST_CONFIGS = 4
SPEC_DTYPES = {torch.float8_e4m3fn: "fp8e4m3", torch.float8_e5m2: "fp8e5m2"}


@dataclass
class Launch:
    """`call` launches `kernel`. Each of `configs` replaces some of that launch's arguments.

    Without `configs`, they are the launch as it is, or an even sample of its autotuner's.
    """

    kernel: str
    call: Callable[[], object]
    configs: Sequence[Config] = ()
    fills: dict[str, Fill] = field(default_factory=dict)  # by parameter
    grid: Any = None  # replaces a grid that the library computes from its one config
    vendor: Sequence[Any] = ()  # a function of vendor.py, and its arguments
    scratch: Sequence[str] = ()  # parameters that the library discards after the launch


@dataclass
class Recorded:
    kernel: Any  # the triton.JITFunction
    variants: list[tuple[Config, Sequence[int]]]  # each config's arguments and grid


class RecordedError(Exception):
    """Ends the library's call at the launch that is wanted."""


def tensor(*shape: int, dtype: torch.dtype = torch.bfloat16, fill: Fill = None) -> torch.Tensor:
    made = torch.empty(shape, dtype=dtype, device="cuda")
    made.untyped_storage().fill = fill
    return made


def indices(contents: Any, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return tensor(*np.shape(contents), dtype=dtype, fill=np.asarray(contents))


def uniform(low: float, high: float) -> Fill:
    return {"uniform": [low, high]}


def table(names: str, *rows: Sequence[Any]) -> list[Config]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def warps(*counts: int) -> list[Config]:
    """The launch as the library makes it, and with each of these numbers of warps."""
    return [{}, *({"num_warps": count} for count in counts)]


def evenly(configs: Sequence[Any]) -> list[Any]:
    count = min(len(configs), MOST_CONFIGS)
    return [configs[(2 * i + 1) * len(configs) // (2 * count)] for i in range(count)]


def layers(kernel: Any) -> list[Any]:
    """Autotuners and heuristics, outermost first, and last the kernel itself."""
    return [kernel] if isinstance(kernel, triton.JITFunction) else [kernel, *layers(kernel.fn)]


def expand(launch: Launch, kernel: Any, grid: Any, named: Config) -> Recorded:
    variants = [named | config for config in launch.configs] or [named]
    *wrappers, kernel = layers(kernel)
    for wrapper in wrappers:
        if not isinstance(wrapper, triton.runtime.Autotuner):
            for name, heuristic in wrapper.values.items():
                variants = [each | {name: heuristic(each)} for each in variants]
        elif not launch.configs:
            wrapper.nargs = variants[0]
            configs = evenly(list(wrapper.prune_configs(variants[0])))
            variants = [variants[0] | config.all_kwargs() for config in configs]
    defaults = {each.name: each.default for each in kernel.params if each.has_default}
    variants = [{"num_warps": 4, "num_stages": 3} | defaults | each for each in variants]
    grid = launch.grid or grid
    return Recorded(kernel, [(each, grid(each) if callable(grid) else grid) for each in variants])


def record(launch: Launch) -> Recorded:
    found = []

    def subscript(kernel: Any, grid: Any) -> Callable[..., None]:
        def run(*args: Any, **kwargs: Any) -> None:
            if layers(kernel)[-1].fn.__name__ == launch.kernel:
                named = dict(zip(kernel.arg_names, args)) | kwargs
                found.append(expand(launch, kernel, grid, named))
                raise RecordedError

        return run

    patch = mock.patch.object(KernelInterface, "__getitem__", subscript)
    with patch, contextlib.suppress(RecordedError):
        returned = launch.call()
        found += [returned] if isinstance(returned, Recorded) else []
    if not found:
        raise RuntimeError(f"the call never launched {launch.kernel}")
    return found[0]


def literal(value: Any) -> Any:
    """As a space holds it."""
    value = value.value if isinstance(value, tl.constexpr) else value
    return repr(value).replace("triton.language", "tl") if isinstance(value, tl.dtype) else value


def expression(value: Any) -> Any:
    """As `args` holds it."""
    value = value.value if isinstance(value, tl.constexpr) else value
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value) if isinstance(value, str) else literal(value)


class SpecWriter:
    def __init__(self, path: Path, launch: Launch, recorded: Recorded) -> None:
        self.path, self.launch, self.recorded = path, launch, recorded
        self.rows: list[Config] = [{} for _ in recorded.variants]
        self.args: dict[str, Any] = {}
        self.owners: dict[tuple[int, int], str] = {}

    def tunable(self, name: str, values: Sequence[Any]) -> str:
        for row, value in zip(self.rows, values, strict=True):
            row[name] = literal(value)
        return name

    def sides(self, name: str, shapes: Sequence[Sequence[int]]) -> list[Any]:
        return [
            side[0] if len(set(side)) == 1 else self.tunable(f"{name}_{axis}", side)
            for axis, side in enumerate(zip(*shapes, strict=True))
        ]

    def tensor(self, name: str, value: torch.Tensor) -> dict[str, Any]:
        dtype = SPEC_DTYPES.get(value.dtype) or str(value.dtype).removeprefix("torch.")
        entry: dict[str, Any] = {"dtype": dtype, "shape": list(value.shape) or [1]}
        if not value.is_contiguous():
            entry["strides"] = list(value.stride())
        if name in self.launch.scratch:
            entry["role"] = "scratch"
        storage = value.untyped_storage()
        owner = self.owners.setdefault((storage._cdata, value.storage_offset()), name)
        if owner != name:
            return entry | {"view": {"of": owner}}
        fill = self.launch.fills.get(name, getattr(storage, "fill", None))
        if isinstance(fill, np.ndarray):
            file = f"{self.path.stem}.{name}.npy"
            np.save(self.path.with_name(file), fill.reshape(entry["shape"]))
            fill = {"file": file}
        return entry | ({"fill": fill} if fill else {})

    def add(self, name: str, values: Sequence[Any]) -> None:
        first = values[0]
        if isinstance(first, torch.Tensor):
            self.args[name] = self.tensor(name, first) if first.numel() else self.placeholder(first)
        elif isinstance(first, TensorDescriptor):
            self.args[f"{name}_base"] = self.tensor(f"{name}_base", first.base)
            block = self.sides(f"{name}_block", [each.block_shape for each in values])
            self.args[name] = {"descriptor_of": f"{name}_base", "block": block}
        elif any(value != first for value in values):
            self.tunable(name, values)
        else:
            self.args[name] = expression(first)

    def placeholder(self, empty: torch.Tensor) -> dict[str, Any]:
        return {"dtype": str(empty.dtype).removeprefix("torch."), "shape": [1]}

    def write(self) -> None:
        kernel, variants = self.recorded.kernel, self.recorded.variants
        for name in kernel.arg_names:
            self.add(name, [arguments[name] for arguments, _ in variants])
        for name in OPTIONS:
            values = [arguments.get(name) for arguments, _ in variants]
            if all(values):
                self.tunable(name, values)
        source = standalone_source(kernel)
        self.path.with_suffix(".py").write_text(source)
        spec = {
            "kernel": f"{self.path.stem}.py:{kernel.fn.__name__}",
            "args": self.args,
            "grid": self.sides("grid", [grid for _, grid in variants]),
            "space": list({repr(row): row for row in self.rows}.values()),
            "$dots": "tl.dot(" in source,
            "$vendor": list(self.launch.vendor),
        }
        self.path.write_text(json.dumps(spec, indent=1))
