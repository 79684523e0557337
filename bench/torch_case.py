"""A spec's case as PyTorch tensors and a Triton kernel.

It reads what the suite uses: plain JSON, contiguous tensors and random or zero fills.
"""

import importlib
import itertools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

Config = dict[str, Any]

FLOAT_NAMES = {
    "fp8e4m3": "float8_e4m3fn",
    "fp8e5m2": "float8_e5m2",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
}
HELPERS = {"cdiv": triton.cdiv, "next_power_of_2": triton.next_power_of_2, "tl": tl}


def format_literals(literals: Config) -> str:
    return ",".join(f"{name}={value}" for name, value in literals.items())


def read_spec(path: Path) -> dict[str, Any]:
    spec: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
    return spec


class TorchCase:
    def __init__(self, path: Path, shape: Config, device: str = "cuda") -> None:
        self.path, self.device = path, device
        self.spec = read_spec(path)
        self.shape = {name: value for name, value in shape.items() if name != "args"}
        self.kernel = self.import_kernel()
        self.entries = self.spec["args"] | shape.get("args", {})
        self.values = dict(self.shape)
        for name, entry in self.entries.items():
            is_tensor = isinstance(entry, dict)
            self.values[name] = self.make_tensor(name, entry) if is_tensor else self.evaluate(entry)
        self.tensors = {n: v for n, v in self.values.items() if isinstance(v, torch.Tensor)}

    def __str__(self) -> str:
        return f"{self.path.stem} {format_literals(self.shape)}"

    def import_kernel(self) -> Any:
        file, function = self.spec["kernel"].rsplit(":", 1)
        source = (self.path.parent / file).resolve()
        if str(source.parent) not in sys.path:
            sys.path.insert(0, str(source.parent))
        return getattr(importlib.import_module(source.stem), function)

    def evaluate(self, expression: Any, config: Config | None = None) -> Any:
        if not isinstance(expression, str):
            return expression
        return eval(expression, HELPERS | self.values | (config or {}))

    def make_tensor(self, name: str, entry: dict[str, Any]) -> torch.Tensor:
        fill = entry.get("fill", "normal")
        if set(entry) - {"dtype", "shape", "fill", "role"} or "file" in fill:
            sys.exit(f"{self.path}: args.{name}: only contiguous, generated tensors are supported")
        sides = [self.evaluate(side) for side in entry["shape"]]
        dtype = getattr(torch, FLOAT_NAMES.get(entry["dtype"], entry["dtype"]))
        if fill == "zeros":
            return torch.zeros(sides, dtype=dtype, device=self.device)
        if fill == "normal":
            return torch.randn(sides, device=self.device).to(dtype)
        low, high = (self.evaluate(limit) for limit in next(iter(fill.values())))
        if "integers" in fill:
            return torch.randint(low, high, sides, device=self.device).to(dtype)
        return torch.empty(sides, device=self.device).uniform_(low, high).to(dtype)

    def configs(self) -> list[Config]:
        space = self.spec["space"]
        if isinstance(space, dict):
            space = [
                dict(zip(space, point, strict=True)) for point in itertools.product(*space.values())
            ]
        conditions = self.spec.get("where", [])
        return [config for config in space if all(self.evaluate(c, config) for c in conditions)]

    def grid(self, config: Config) -> tuple[int, ...]:
        return tuple(self.evaluate(side, config) for side in self.spec["grid"])

    def arguments(self) -> dict[str, Any]:
        return {name: self.values[name] for name in self.kernel.arg_names if name in self.values}

    def precompile(self, config: Config) -> None:
        """Within triton.AsyncCompileMode, this only starts the compilation."""
        self.kernel.warmup(**self.arguments(), **config, grid=(1,))

    def triton_call(self, config: Config) -> Callable[[], object]:
        launch, arguments = self.kernel[self.grid(config)], self.arguments() | config
        return lambda: launch(**arguments)
