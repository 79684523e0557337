#!/usr/bin/env python3
"""Measures how close the winners of short, raced tunes come to the best of a long measurement.

    bench/steadiness.py FOLDER SPEC...

Each cold tune has an empty cache and no earlier results, so it has no incumbent. The long
measurement times every candidate in shuffled rounds (`strop tune --rounds`), and each winner is
judged by its time there. FOLDER receives the results files.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ALLOWED_SHARE, ALLOWED_US = 0.01, 0.1


def tune(command: list[str], cache: Path, out: Path) -> list[dict[str, Any]]:
    out.unlink(missing_ok=True)
    environment = {**os.environ, "STROP_CACHE": str(cache)}
    subprocess.run(
        [*command, "--out", str(out)], env=environment, stdout=subprocess.DEVNULL, check=True
    )
    runs: list[dict[str, Any]] = json.loads(out.read_text())["runs"]
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--strop", default=str(ROOT / "build/strop"))
    parser.add_argument("--tunes", type=int, default=5)
    parser.add_argument("--rounds", default="40")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    command = [options.strop, "tune", *options.specs]
    with tempfile.TemporaryDirectory() as scratch:
        tunes = [
            tune(command, Path(scratch, str(i)), options.folder / f"cold-{i}.json")
            for i in range(options.tunes)
        ]
        long = [*command, "--fresh", "--rounds", options.rounds]
        truths = tune(long, Path(scratch, "0"), options.folder / "long.json")

    print(f"{truths[0]['device']['name']}\n")
    print("| Case | Best, µs | Different winners | Each winner over the best |")
    print("|---|--:|--:|---|")
    within = 0
    for truth, *runs in zip(truths, *tunes, strict=True):
        times = {str(c["config"]): c["time_us"] for c in truth["candidates"] if "time_us" in c}
        best = min(times.values())
        winners = [str(run["winner"]["config"]) for run in runs]
        within += sum(times[w] - best <= max(ALLOWED_SHARE * best, ALLOWED_US) for w in winners)
        shape = ",".join(f"{name}={value}" for name, value in truth["shape"].items())
        gaps = " ".join(f"{times[winner] / best - 1:.1%}" for winner in winners)
        print(f"| {truth['spec']} {shape} | {best:.1f} | {len(set(winners))} | {gaps} |")
    print(f"\n{within} of {len(truths) * options.tunes} winners are within 1% or 0.1 µs")


if __name__ == "__main__":
    main()
