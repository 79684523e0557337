"""A spec's case as PyTorch tensors and a Triton kernel.

It reads what the benchmarks use: plain JSON, with one kernel to a spec.
"""

import importlib
import itertools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

Config = dict[str, Any]

FLOAT_NAMES = {
    "fp8e4m3": "float8_e4m3fn",
    "fp8e5m2": "float8_e5m2",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
}
OPTIONS = ("num_warps", "num_stages", "maxnreg")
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
        self.descriptors = {}
        for name, entry in self.entries.items():
            if not isinstance(entry, dict):
                self.values[name] = self.evaluate(entry)
            elif "descriptor_of" in entry:
                self.descriptors[name] = entry
            else:
                self.values[name] = self.make_tensor(entry)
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

    def contents(self, fill: Any, count: int) -> torch.Tensor:
        if fill in ("zeros", "ones"):
            return torch.full([count], float(fill == "ones"), device=self.device)
        if fill == "normal":
            return torch.randn(count, device=self.device)
        if "file" in fill:
            return torch.from_numpy(np.load(self.path.parent / fill["file"])).to(self.device)
        low, high = (self.evaluate(limit) for limit in next(iter(fill.values())))
        if "integers" in fill:
            return torch.randint(low, high, [count], dtype=torch.int32, device=self.device)
        return torch.empty(count, device=self.device).uniform_(low, high)

    def make_tensor(self, entry: dict[str, Any]) -> torch.Tensor:
        dtype = getattr(torch, FLOAT_NAMES.get(entry["dtype"], entry["dtype"]))
        sides = [self.evaluate(side) for side in entry["shape"]]
        strides = [self.evaluate(stride) for stride in entry.get("strides", ())]
        strides = strides or list(torch.empty(sides, device="meta").stride())
        if "view" in entry:
            owner = self.values[entry["view"]["of"]]
            return torch.as_strided(owner, sides, strides, entry["view"].get("offset", 0))
        count = 1 + sum((side - 1) * stride for side, stride in zip(sides, strides, strict=True))
        if self.device == "meta":
            return torch.empty_strided(sides, strides, dtype=dtype, device="meta")
        fill = entry.get("fill", "normal" if dtype.is_floating_point else {"integers": [0, 8]})
        return self.contents(fill, count).to(dtype).as_strided(sides, strides)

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

    def arguments(self, config: Config) -> dict[str, Any]:
        """With the launch's options, and without tunables that only expressions read."""
        values = self.values | config
        for name, entry in self.descriptors.items():
            block = [self.evaluate(side, config) for side in entry["block"]]
            values[name] = TensorDescriptor.from_tensor(values[entry["descriptor_of"]], block)
        return {name: values[name] for name in (*self.kernel.arg_names, *OPTIONS) if name in values}

    def precompile(self, config: Config) -> Any:
        """Within triton.AsyncCompileMode, this only starts the compilation."""
        return self.kernel.warmup(**self.arguments(config), grid=(1,))

    def triton_call(self, config: Config) -> Callable[[], object]:
        launch, arguments = self.kernel[self.grid(config)], self.arguments(config)
        return lambda: launch(**arguments)
