#!/usr/bin/env python3
"""Measures how often `strop compare` raises a false alarm, and how often it finds 3%.

    bench/alarms.py FOLDER            records on this machine's GPU, then draws
    bench/alarms.py FOLDER --draw     only draws, from the recordings in FOLDER

Each side is the first shape of the eight suite specs, recorded by its own `strop bench` in 40
fresh processes, one side after the other. The head also has rmsnorm with 3% more rows, which
stands in for the usual rmsnorm in the slowed comparisons. A comparison draws as many processes
from each side as `strop bench` takes by default. Fingerprints are removed, or identical binaries
would pass without their times being looked at.
"""

import argparse
import collections
import copy
import json
import math
import random
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SUITE = "attention convert matmul mixed_mm rmsnorm softmax transpose w4a16".split()
SLOWED, SLOWED_VARIABLE, SLOWDOWN = "rmsnorm", "R", 1.03

Run = dict[str, Any]


def load_runs(path: Path) -> list[Run]:
    return json.loads(path.read_text())["runs"]


def save_runs(path: Path, runs: list[Run]) -> None:
    path.write_text(json.dumps({"format": 1, "runs": runs}))


def record(strop: str, folder: Path, scratch: Path, processes: int) -> None:
    shutil.copytree(ROOT / "kernels", scratch / "kernels")
    configs = scratch / "configs"
    configs.mkdir()
    for name in SUITE:
        spec = json.loads((ROOT / f"configs/{name}.json").read_text())
        (configs / f"{name}.json").write_text(json.dumps({**spec, "shapes": spec["shapes"][:1]}))
    winners = folder / "winners.json"
    subprocess.run([strop, "tune", configs, "--out", winners], check=True)
    bench = [strop, "bench", configs, "--processes", str(processes), "--winners"]
    subprocess.run([*bench, winners, "--out", folder / "base.json"], check=True)

    runs = load_runs(winners)
    slowed = copy.deepcopy(next(run for run in runs if run["spec"] == SLOWED))
    slowed["shape"][SLOWED_VARIABLE] = round(slowed["shape"][SLOWED_VARIABLE] * SLOWDOWN / 16) * 16
    spec = json.loads((configs / f"{SLOWED}.json").read_text())
    spec["shapes"].append(slowed["shape"])
    (configs / f"{SLOWED}.json").write_text(json.dumps(spec))
    save_runs(scratch / "winners.json", [*runs, slowed])
    subprocess.run([*bench, scratch / "winners.json", "--out", folder / "head.json"], check=True)


def process_times(run: Run) -> list[float]:
    return [process["time_us"] for process in run["bench"]["processes"]]


def pooled(times: list[float]) -> float:
    """The winner's time as `strop bench` works it out."""
    trimmed = len(times) // 5
    return statistics.geometric_mean(sorted(times)[trimmed : len(times) - trimmed])


def draw_side(runs: list[Run], count: int, generator: random.Random) -> list[Run]:
    chosen = generator.sample(range(len(process_times(runs[0]))), count)
    drawn = []
    for run in runs:
        times = [process_times(run)[index] for index in chosen]
        winner = {"config": run["winner"]["config"], "time_us": pooled(times)}
        bench = {"processes": [{"time_us": time} for time in times]}
        drawn.append({**run, "winner": winner, "bench": bench})
    return drawn


def draw(strop: str, folder: Path, scratch: Path, processes: int, comparisons: int) -> None:
    base, recorded = load_runs(folder / "base.json"), load_runs(folder / "head.json")
    shapes = {run["spec"]: run["shape"] for run in base}
    unchanged = [run for run in recorded if run["shape"] == shapes[run["spec"]]]
    extra = next(run for run in recorded if run not in unchanged)
    slowed = [
        {**extra, "shape": run["shape"]} if run["spec"] == SLOWED else run for run in unchanged
    ]
    print(f"\n{base[0]['device']['name']}\n")
    print("| Spec | Base, µs | Deviation between processes | Head | Slowed head |")
    print("|---|--:|--:|--:|--:|")
    for before, *after in zip(base, unchanged, slowed):
        time = before["winner"]["time_us"]
        deviation = statistics.stdev(map(math.log, process_times(before)))
        changes = " | ".join(f"{run['winner']['time_us'] / time - 1:+.2%}" for run in after)
        print(f"| {before['spec']} | {time:.1f} | {deviation:.2%} | {changes} |")
    print()
    generator = random.Random(0)
    paths = scratch / "base.json", scratch / "head.json"
    for name, head in ("unchanged", unchanged), ("slowed", slowed):
        alarms, verdicts = 0, collections.Counter()
        for _ in range(comparisons):
            for path, runs in zip(paths, (base, head)):
                save_runs(path, draw_side(runs, processes, generator))
            done = subprocess.run([strop, "compare", *paths, "--json", "-"], stdout=subprocess.PIPE)
            alarms += done.returncode == 1
            cases = json.loads(done.stdout)["cases"]
            verdicts.update(
                f"{case['spec']} {case['verdict']}"
                for case in cases
                if case["verdict"] != "unchanged"
            )
        print(f"{name}: {alarms} of {comparisons} comparisons raise an alarm", dict(verdicts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the recordings are kept")
    parser.add_argument("--strop", default=str(ROOT / "build/strop"))
    parser.add_argument("--draw", action="store_true", help="record nothing")
    parser.add_argument("--recorded", type=int, default=40, help="processes a side")
    parser.add_argument("--drawn", type=int, default=10, help="processes a side in a comparison")
    parser.add_argument("--comparisons", type=int, default=100)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if not options.draw:
            record(options.strop, options.folder, Path(scratch), options.recorded)
        draw(options.strop, options.folder, Path(scratch), options.drawn, options.comparisons)


if __name__ == "__main__":
    main()
