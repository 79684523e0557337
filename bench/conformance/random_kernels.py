"""Holds strop against Triton's own interpreter, on random kernels that are written as source.

    python3 random_kernels.py [--count N] [--first SEED] [--target cpu] [--keep DIR]

The Triton is the one that this Python imports. Every variable of a kernel must agree in its bits,
its dtype and its rank. Exits with 1 if one does not.
"""

import argparse
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import triton
from generator import HEADER, INPUTS, SCALARS, SIZE, STATEMENTS, make_inputs, write_kernel

STROP = Path(__file__).resolve().parents[2] / "build" / "strop"
BATCH = 100


def load(path: Path, text: str) -> ModuleType:
    path.write_text(text)
    found = importlib.util.spec_from_file_location(path.stem, path)
    assert found is not None and found.loader is not None
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def write_case(folder: Path, seed: int, helpers: dict[str, Any], inputs: dict[str, Any]) -> Path:
    tensors = [torch.from_numpy(values) for values in inputs.values()]
    name = f"random_{seed}"
    kernel = load(folder / f"{name}.py", write_kernel(seed, helpers, tensors)).kernel
    out = torch.zeros((STATEMENTS, SIZE + 1), dtype=torch.int64)
    kernel[(1,)](out, *tensors, *SCALARS.values())
    np.save(folder / f"{name}.npy", out.numpy())
    filled = {
        key: {"dtype": dtype, "shape": [SIZE], "fill": {"file": f"{key}.npy"}}
        for key, dtype in INPUTS.items()
    }
    spec = {
        "kernel": f"{name}.py:kernel",
        "triton": triton.__version__,
        "args": {
            "out": {"dtype": "int64", "shape": list(out.shape), "fill": "zeros"},
            **filled,
            **SCALARS,
            "enable_fp_fusion": False,
        },
        "grid": [1],
        "tolerance": {"rtol": 0, "atol": 0},
        "reference": {"files": {"out": f"{name}.npy"}},
    }
    (folder / f"{name}.json").write_text(json.dumps(spec))
    return folder / f"{name}.json"


def disagreements(strop: Path, specs: list[Path], target: str) -> list[str]:
    results = specs[0].with_name("results.out")
    results.unlink(missing_ok=True)
    command = [strop, "check", *specs, "--target", target, "--out", results]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    runs = json.loads(results.read_text())["runs"] if results.exists() else []
    if len(runs) != len(specs):
        sys.exit(done.stderr)
    found = []
    for run in runs:
        [candidate] = run["candidates"]
        if candidate["status"] != "ok":
            spec = specs[0].with_name(Path(run["spec"]).stem)
            row = re.search(r"out\[(\d+),", candidate["reason"])
            lines = spec.with_suffix(".py").read_text().splitlines()
            culprits = [line for line in lines if row and re.match(rf" +v{row[1]}\b", line)]
            found.append("\n".join([f"{spec.name}: {candidate['reason']}", *culprits]))
    return found


def compare(strop: Path, folder: Path, seeds: range, target: str) -> int:
    helpers = vars(load(folder / "helpers.py", HEADER))
    failures = 0
    for first in seeds[::BATCH]:
        place = folder / f"from_{first}"
        place.mkdir(exist_ok=True)
        inputs = make_inputs(first)
        for name, values in inputs.items():
            np.save(place / f"{name}.npy", values)
        batch = range(first, min(first + BATCH, seeds.stop))
        specs = [write_case(place, seed, helpers, inputs) for seed in batch]
        for line in disagreements(strop, specs, target):
            print(line, flush=True)
            failures += 1
    print(f"{len(seeds) - failures} of {len(seeds)} kernels agree with Triton {triton.__version__}")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--target", default="cpu", choices=("cpu", "interpreter"))
    parser.add_argument("--keep", type=Path, help="a folder for the kernels and their specs")
    parser.add_argument("--strop", type=Path, default=STROP)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        seeds = range(options.first, options.first + options.count)
        sys.exit(compare(options.strop, folder.resolve(), seeds, options.target) > 0)


if __name__ == "__main__":
    main()
