#!/usr/bin/env python3
"""Compares the processor time that strop and Triton take from source to an sm_90 cubin.

The configs of each spec's first shape are compiled by both, with ptxas included and no cache.
strop's time is the whole command's; Triton's start-up and first compile are left out. Needs
Triton, but neither PyTorch nor a GPU.

    bench/compile_time.py configs/*.json --every 4
"""

import argparse
import importlib
import itertools
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

HELPERS = {"cdiv": triton.cdiv, "next_power_of_2": triton.next_power_of_2, "tl": tl}
OPTIONS = ("num_warps", "num_stages")


@dataclass
class Tensor:
    dtype: str
    shape: list[int]

    def stride(self, axis: int) -> int:
        return math.prod(self.shape[axis + 1 :])


def processor_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def first_case(spec: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = HELPERS | spec["shapes"][0]
    for name, entry in spec["args"].items():
        if isinstance(entry, dict):
            sides = [eval(str(side), values) for side in entry["shape"]]
            values[name] = Tensor(entry["dtype"].replace("int", "i"), sides)
        else:
            values[name] = eval(str(entry), values)
    return values


def specialise(kernel: Any, values: dict[str, Any]) -> ASTSource:
    """As a launch would: aligned pointers, integers divisible by 16, and 1 as a constant."""
    signature, constants, attributes = {}, {}, {}
    for index, parameter in enumerate(kernel.params):
        name, value = parameter.name, values[parameter.name]
        if parameter.is_constexpr or (isinstance(value, int) and value == 1):
            signature[name], constants[name] = "constexpr", value
        elif isinstance(value, float):
            signature[name] = "fp32"
        else:
            signature[name] = f"*{value.dtype}" if isinstance(value, Tensor) else "i32"
            if isinstance(value, Tensor) or value % 16 == 0:
                attributes[(index,)] = [["tt.divisibility", 16]]
    return ASTSource(kernel, signature, constants, attributes)


def time_triton(kernel: Any, values: dict[str, Any]) -> float:
    options = {name: values[name] for name in OPTIONS if name in values}
    start = processor_seconds()
    triton.compile(specialise(kernel, values), GPUTarget("cuda", 90, 32), options)
    return processor_seconds() - start


def time_strop(strop: Path, spec: dict[str, Any]) -> tuple[float, list[dict[str, Any]]]:
    """Also returns the configs that fit: strop drops the others early, Triton afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "spec.json"), Path(folder, "results.json")
        path.write_text(json.dumps(spec))
        command = [strop, "compile", path, "--all", "--jobs", "1", "--arch", "sm_90", "--out", out]
        start = processor_seconds()
        subprocess.run(
            command, env=os.environ | {"STROP_CACHE": folder}, capture_output=True, check=True
        )
        seconds = processor_seconds() - start
        candidates = json.loads(out.read_text())["runs"][0]["candidates"]
    return seconds, [c["config"] for c in candidates if c["status"] == "ok"]


def time_spec(strop: Path, path: Path, every: int, warm_up: bool) -> tuple[int, float, float]:
    spec = json.loads(path.read_text())
    file, function = spec["kernel"].split(":")
    source = (path.parent / file).resolve()
    sys.path.insert(0, str(source.parent))
    kernel = getattr(importlib.import_module(source.stem), function)
    values = first_case(spec)
    configs = [dict(zip(spec["space"], p)) for p in itertools.product(*spec["space"].values())]
    configs = [c for c in configs if all(eval(w, values | c) for w in spec.get("where", []))]
    spec |= {"kernel": f"{source}:{function}", "shapes": spec["shapes"][:1]}
    ours, fitting = time_strop(strop, spec | {"space": configs[::every]})
    if warm_up:
        time_triton(kernel, values | configs[0])
    return len(fitting), ours, sum(time_triton(kernel, values | config) for config in fitting)


def print_row(name: str, count: int, ours: float, theirs: float) -> None:
    cells = f"{1000 * ours / count:.0f} | {1000 * theirs / count:.0f} | {theirs / ours:.2f}"
    print(f"| {name} | {count} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("specs", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every nth config")
    parser.add_argument("--strop", type=Path, default=Path(__file__).parent.parent / "build/strop")
    options = parser.parse_args()
    sys.dont_write_bytecode = True
    print("| Spec | Configs | strop, ms | Triton, ms | Ratio |\n|---|---|---|---|---|")
    rows: list[tuple[int, float, float]] = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"TRITON_CACHE_DIR": cache, "TRITON_ALWAYS_COMPILE": "1"}
        for path in options.specs:
            rows.append(time_spec(options.strop, path, options.every, warm_up=not rows))
            print_row(path.stem, *rows[-1])
    print_row("all", *map(sum, zip(*rows)))


if __name__ == "__main__":
    main()
