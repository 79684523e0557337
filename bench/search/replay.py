#!/usr/bin/env python3
"""Replays strop's searches and Kernel Tuner's strategies over fully measured spaces.

    make build/search-replay && pip install kernel_tuner
    bench/search/replay.py FOLDER

FOLDER holds Kernel Tuner cache files (*.json.gz). Trying a config costs its recorded compile,
verification and benchmark time; a strategy's own thinking is free. Every run is scored by the
same code, from the order of its trials: the best time among those that end within the budget,
over the best of the space.
"""

import argparse
import contextlib
import gzip
import io
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
OURS = {"model": ("model", 1), "model-16": ("model", 16), "random": ("random", 1)}
THEIRS = (
    "genetic_algorithm dual_annealing simulated_annealing pso diff_evo greedy_ils greedy_mls mls "
    "ordered_greedy_mls hybrid_vndx adaptive_tabu_greywolf firefly_algorithm basinhopping "
    "minimize random_sample bayes_opt"
).split()
# Stops a strategy that has asked only for configs it has already seen for this much CPU time.
STUCK_SECONDS = 2


class Space:
    def __init__(self, path: Path, share: float) -> None:
        self.name = path.name.removesuffix(".json.gz")
        with gzip.open(path) as file:
            self.file = json.load(file)
        self.names = self.file["tune_params_keys"]
        self.axes = [self.file["tune_params"][name] for name in self.names]
        entries = list(self.file["cache"].values())
        self.index = {self.key(entry): point for point, entry in enumerate(entries)}
        self.times = [e["time"] if isinstance(e["time"], float) else math.inf for e in entries]
        parts = ("compile_time", "verification_time", "benchmark_time")
        self.seconds = [sum(entry[part] for part in parts) / 1000 for entry in entries]
        self.budget = share * sum(self.seconds)

    def key(self, config: dict[str, Any]) -> tuple:
        return tuple(config[name] for name in self.names)

    def score(self, trials: Iterable[int]) -> float:
        best, spent = math.inf, 0.0
        for point in dict.fromkeys(trials):
            spent += self.seconds[point]
            if spent > self.budget:
                break
            best = min(best, self.times[point])
        return best / min(self.times)


def run_ours(space: Space, strategy: str, seeds: range) -> list[float]:
    kind, batch = OURS[strategy]
    points = [
        [space.times[point] if math.isfinite(space.times[point]) else None, space.seconds[point]]
        + [axis.index(value) for axis, value in zip(space.axes, key)]
        for key, point in space.index.items()
    ]
    command = [ROOT / "build/search-replay", kind, batch, space.budget, seeds.start, len(seeds)]
    output = subprocess.check_output(
        list(map(str, command)), input=json.dumps({"axes": space.axes, "points": points}), text=True
    )
    return [space.score(map(int, line.split())) for line in output.splitlines()]


class KernelTuner:
    """Its simulation mode, with the cache read and the space built once for all runs."""

    def __init__(self, space: Space) -> None:
        from kernel_tuner import interface, util

        self.space, self.interface, self.util = space, interface, util
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "cache.json")
        self.path.write_text(json.dumps(space.file))
        self.cache = util.read_cache(str(self.path), open_cache=False)
        self.parameters = dict(zip(space.names, space.axes))

        def is_measured(config: dict[str, Any]) -> bool:
            return space.key(config) in space.index

        self.restriction = is_measured
        self.searchspace = interface.Searchspace(self.parameters, self.restriction, 10**9)

    def run(self, strategy: str, seed: int) -> float:
        import numpy

        random.seed(seed)
        numpy.random.seed(seed)
        reached: dict[int, float] = {}

        def simulated_time(budget: Any) -> timedelta:
            now = time.process_time()
            stuck = now - reached.setdefault(budget.num_fevals, now) > STUCK_SECONDS
            return budget.time_spent_extra + timedelta(days=stuck)

        # Several strategies stop after 100 trials unless they are allowed more.
        trials = int(2 * self.space.budget / statistics.mean(self.space.seconds))
        with (
            mock.patch.object(self.util, "read_cache", return_value=self.cache),
            mock.patch.object(self.interface, "Searchspace", return_value=self.searchspace),
            mock.patch.object(self.util, "close_cache"),
            mock.patch.object(self.util.TuningBudget, "get_time_spent", simulated_time),
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            name = self.space.file["kernel_name"]
            results, _ = self.interface.tune_kernel(
                name,
                f"__global__ void {name}() {{}}",
                self.space.file["problem_size"],
                [],
                self.parameters,
                restrictions=self.restriction,
                strategy=strategy,
                strategy_options={"time_limit": self.space.budget, "max_fevals": trials},
                cache=str(self.path),
                simulation_mode=True,
                quiet=True,
                seed=seed,
            )
        keys = (self.space.key(result) for result in results if result)
        return self.space.score(self.space.index[key] for key in keys if key in self.space.index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=0.05, help="of a space's total time")
    parser.add_argument("--strategies", nargs="+", default=[*OURS, *THEIRS])
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    spaces = [Space(path, options.share) for path in sorted(options.folder.glob("*.json.gz"))]
    if not spaces:
        sys.exit(f"{options.folder} holds no *.json.gz")
    peers = {}
    print("Best time found over the space's best: median (mean) of", len(seeds), "seeds\n")
    print("| Strategy |", " | ".join(space.name for space in spaces), "|")
    print("|---" * (len(spaces) + 1) + "|")
    for strategy in options.strategies:
        cells = []
        for space in spaces:
            if strategy in OURS:
                scores = run_ours(space, strategy, seeds)
            else:
                peer = peers[space.name] = peers.get(space.name) or KernelTuner(space)
                scores = [peer.run(strategy, seed) for seed in seeds]
            cells.append(f"{statistics.median(scores):.3f} ({statistics.mean(scores):.3f})")
        owner = "strop" if strategy in OURS else "Kernel Tuner"
        print(f"| {owner} `{strategy}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
