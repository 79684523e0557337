#!/usr/bin/env python3
"""Measures how the coordinator's processor time and memory grow with the number of cases.

    bench/scaling.py [--cases 200]

Each scenario runs with that many cases and with ten times as many, on the CPU. The kernel is tiny,
so that the coordinator has as much to do for each second of its children as it ever will. Its
time and peak memory are those of the process alone, without compilers and runners. The exit status
is 1 if either grows more than about tenfold.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
GROWTH, ALLOWED = 10, 12
FLAGS = ["--target", "cpu", "--cache", "warm", "--rounds", "1", "--profile"]
KERNEL = """
import triton
import triton.language as tl

@triton.jit
def add(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    wall_seconds: float


def write_spec(path: Path, sizes: range, blocks: list[int]) -> None:
    tensor = {"dtype": "fp32", "shape": ["n"]}
    spec = {
        "kernel": "kernel.py:add",
        "shapes": [{"n": 64, "case": size} for size in sizes],
        "args": {"x": tensor, "y": tensor},
        "grid": ["cdiv(n, BLOCK)"],
        "space": {"BLOCK": blocks},
    }
    path.write_text(json.dumps(spec))


def tune(strop: str, folder: Path, *flags: str) -> Cost:
    start = time.monotonic()
    output = subprocess.run(
        [strop, "tune", "specs", *FLAGS, *flags],
        cwd=folder,
        env={**os.environ, "STROP_CACHE": str(folder / "cache")},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    found = re.search(r"([\d.]+) of the coordinator's own.*\n.*memory: (\d+) MB", output)
    assert found, output
    return Cost(float(found[1]), float(found[2]), time.monotonic() - start)


def many_shapes(strop: str, folder: Path, cases: int) -> dict[str, Cost]:
    write_spec(folder / "specs/add.json", range(cases), [16, 24, 32, 64])  # 24 does not compile
    searched = ["--budget", "3", "--out", "results.json"]
    return {
        "One spec, a model search for each shape": tune(strop, folder, *searched),
        "The same again, from the journals": tune(strop, folder, *searched),
    }


def many_specs(strop: str, folder: Path, cases: int) -> dict[str, Cost]:
    for case in range(0, cases, 3):
        write_spec(folder / f"specs/add{case}.json", range(case, min(case + 3, cases)), [16, 32])
    kept = ["--out-dir", "tuned", "--max-variants", "1"]
    return {
        "Specs of three shapes, `--out-dir --max-variants 1`": tune(strop, folder, *kept),
        "The same again, all unchanged": tune(strop, folder, *kept),
    }


def measure(scenario: Callable[..., dict[str, Cost]], strop: str, cases: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "specs").mkdir()
        (folder / "specs/kernel.py").write_text(KERNEL)
        return scenario(strop, folder, cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--strop", default=str(ROOT / "build/strop"))
    parser.add_argument("--cases", type=int, default=200)
    options = parser.parse_args()
    strop, counts = os.path.abspath(options.strop), [options.cases, GROWTH * options.cases]
    print(f"From {counts[0]} to {counts[1]} cases, on {len(os.sched_getaffinity(0))} cores\n")
    print("| Scenario | Processor, s | Memory, MB | The whole command, s |\n|---|--:|--:|--:|")
    linear = True
    for scenario in many_shapes, many_specs:
        few, many = (measure(scenario, strop, count) for count in counts)
        for name in few:
            pairs = list(zip(few[name], many[name]))
            cells = [f"{low:.3g} → {high:.3g} (×{high / low:.1f})" for low, high in pairs]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            linear &= all(high <= ALLOWED * low for low, high in pairs[:2])
    sys.exit(not linear)


if __name__ == "__main__":
    main()
