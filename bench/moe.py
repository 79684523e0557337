#!/usr/bin/env python3
"""Tunes a mixture of experts at vLLM's batch sizes, and judges the time, winners and export.

    bench/moe.py FOLDER

1. A tune of every size from an empty cache, by the wall clock.
2. Its export, against what vLLM's loader looks for.
3. For each of a few sizes, an exhaustive search that reuses only the builds. Its fastest configs
   and the tune's winner are then timed side by side in shuffled rounds, since times from different
   tunes differ by more than winners do.

FOLDER receives the results, the logs and the export. Each line is printed as soon as it is known,
and the exit status is 1 if any of them says MISSED.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
ALLOWED_SECONDS, ALLOWED_GAP = 8 * 60, 0.02
RIVALS, ROUNDS = 5, 30
VLLM_SIZES = [1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 1536, 2048, 3072, 4096]
VLLM_KEYS = set("BLOCK_SIZE_M BLOCK_SIZE_N BLOCK_SIZE_K GROUP_SIZE_M num_warps num_stages".split())

Json = dict[str, Any]


class Strop:
    def __init__(self, program: str, flags: list[str], folder: Path, cache: str) -> None:
        self.program, self.flags, self.folder = program, flags, folder
        self.environment = {**os.environ, "STROP_CACHE": cache}

    def call(self, name: str, *arguments: str | Path) -> None:
        path = self.folder / f"{name}.log"
        with path.open("w") as log:
            command = [self.program, *map(str, arguments)]
            status = subprocess.call(command, env=self.environment, stdout=log, stderr=log)
        if status:
            sys.exit(f"{path.read_text()[-3000:]}\nstrop exited with {status}; see {path}")

    def tune(self, name: str, spec: Path, *flags: str) -> tuple[list[Json], float]:
        out = self.folder / f"{name}.json"
        out.unlink(missing_ok=True)
        start = time.monotonic()
        self.call(name, "tune", spec, *self.flags, *flags, "--profile", "--out", out)
        seconds = time.monotonic() - start
        return json.loads(out.read_text())["runs"], seconds


def say(met: bool, text: str) -> bool:
    print(f"{'met   ' if met else 'MISSED'} {text}", flush=True)
    return met


def literals(values: Json) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


def tally(runs: list[Json]) -> str:
    statuses = [candidate["status"] for run in runs for candidate in run["candidates"]]
    return ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))


def judge_tune(runs: list[Json], seconds: float, budget: str) -> bool:
    print(f"{runs[0]['device']['name']}, {len(os.sched_getaffinity(0))} cores")
    for run in runs:
        winner = run["winner"]
        print(f"  M={run['shape']['M']:<5}{winner['time_us']:9.1f} µs", literals(winner["config"]))
    configs = runs[0]["space"]["total"] - runs[0]["space"]["excluded"]
    return say(
        seconds < ALLOWED_SECONDS,
        f"{configs} configs at {len(runs)} sizes, budget {budget}: {seconds:.1f} s; {tally(runs)}",
    )


def judge_export(strop: Strop, runs: list[Json]) -> bool:
    """Looks the table up and reads it as vLLM does for fp16 weights."""
    out = strop.folder / "vllm"
    results = strop.folder / "tuned.json"
    strop.call("export", "export", results, "--format=vllm", "--keys=dtype=fp16", "--out", out)
    shape, device = runs[0]["shape"], re.sub("[ /]", "_", runs[0]["device"]["name"])
    device = "NVIDIA_H200" if "H200" in device.split("_") else device
    path = out / f"E={shape['E']},N={shape['N']},device_name={device}.json"
    rows = json.loads(path.read_text()) if path.exists() else {}
    table = {int(size): config for size, config in rows.items()}
    winners = {
        run["shape"]["M"]: {key: run["winner"]["config"][key] for key in VLLM_KEYS} for run in runs
    }
    return say(
        list(table) == VLLM_SIZES and table == winners,
        f"{path.name}: {len(table)} rows, each a winner's {', '.join(sorted(VLLM_KEYS))}",
    )


def write_final(spec: Path, shape: Json, configs: list[Json], path: Path) -> None:
    """A spec of these configs alone, each with the schedule that it was timed with."""
    final = json.loads(spec.read_text())
    for step in final["steps"]:
        step["kernel"] = str(spec.resolve().parent / step["kernel"])
    path.write_text(json.dumps({**final, "shapes": [shape], "space": configs}))


def judge_winner(strop: Strop, spec: Path, run: Json) -> bool:
    size, shape = run["shape"]["M"], literals(run["shape"])
    [whole], seconds = strop.tune(
        f"exhaustive-{size}", spec, "--shape", shape, "--search", "exhaustive", "--fresh"
    )
    timed = sorted((c for c in whole["candidates"] if "time_us" in c), key=lambda c: c["time_us"])
    configs = [
        {**entry["config"], "strop_schedule": entry["config"].get("strop_schedule", "automatic")}
        for entry in [run["winner"], whole["winner"], *timed[:RIVALS]]
    ]
    distinct = [config for i, config in enumerate(configs) if config not in configs[:i]]
    path = strop.folder / f"final-{size}.spec.json"
    write_final(spec, run["shape"], distinct, path)
    [final], _ = strop.tune(f"final-{size}", path, "--rounds", str(ROUNDS), "--fresh")
    times = [candidate["time_us"] for candidate in final["candidates"]]
    gap = times[0] / min(times) - 1
    return say(
        gap <= ALLOWED_GAP,
        f"M={size}: the winner takes {times[0]:.1f} µs, {gap:.2%} over the best, and exhaustive "
        f"search's {times[distinct.index(configs[1])]:.1f} µs ({tally([whole])}; {seconds:.1f} s)",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--strop", default=str(ROOT / "build/strop"))
    parser.add_argument("--spec", type=Path, default=ROOT / "bench/moe_vllm.json")
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--budget", default="200", help="candidates for each size, or 'default'")
    parser.add_argument("--sizes", type=int, nargs="*", default=[1, 64, 1024])
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        strop = Strop(options.strop, ["--target", options.target], options.folder, cache)
        budget = [] if options.budget == "default" else ["--budget", options.budget]
        runs, seconds = strop.tune("tuned", options.spec, *budget)
        verdicts = [judge_tune(runs, seconds, options.budget), judge_export(strop, runs)]
        by_size = {run["shape"]["M"]: run for run in runs}
        verdicts += [judge_winner(strop, options.spec, by_size[size]) for size in options.sizes]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
