#!/usr/bin/env python3
"""Compares strop's code with Triton's on shapes whose rows have an odd length.

    bench/odd_rows.py FOLDER

Every config is built by both compilers, verified, and timed in the same shuffled rounds. FOLDER
receives the results files.
"""

import argparse
import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CASES = (
    ("convert", "n=134217727"),
    ("matmul", "M=4096,N=4097,K=4096"),
    ("matmul", "M=4096,N=4097,K=4095"),
    ("rmsnorm", "R=16384,C=4099"),
    ("softmax", "R=16384,C=3001"),
    ("softmax", "R=4096,C=12345"),
    ("transpose", "R=8191,C=8193"),
)


def best_us(results: Path, compiler: str) -> float:
    candidates = json.loads(results.read_text())["runs"][0]["candidates"]
    own = (each for each in candidates if each["config"]["strop_compiler"] == compiler)
    return float(min(each["time_us"] for each in own if "time_us" in each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--strop", default=str(ROOT / "build/strop"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    print("| Case | strop, µs | Triton, µs | Triton / strop |\n|---|--:|--:|--:|")
    for name, shape in CASES:
        spec, out = ROOT / f"configs/{name}.json", options.folder / f"{name}-{shape}.json"
        flags = ["--shape", shape, "--compiler", "strop,triton", "--rounds", "10", "--out", out]
        subprocess.run([options.strop, "tune", spec, *flags], check=True, capture_output=True)
        ours, theirs = best_us(out, "strop"), best_us(out, "triton")
        print(f"| {name} {shape} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
