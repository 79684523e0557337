#!/usr/bin/env python3
"""Measures how long cold tunes take, and how close their winners come to the true best.

    bench/steadiness.py FOLDER SPEC...

Each cold tune has a seed of its own, an empty cache and no earlier results, so it has no incumbent.
The long measurement times every candidate, and the leading ones under every schedule, in 40
shuffled rounds (`strop tune --rounds`). That leaves an error of up to 0.7% on short kernels, so the
winners and all within 5% of the best then run 400 more, and each winner is judged by those. They
are spread over eight processes: in one, seconds of unbroken load would bring the power cap down
and measure a slower GPU. FOLDER receives the results files and the profiles.
"""

import argparse
import collections
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
ALLOWED_SHARE, ALLOWED_US = 0.01, 0.1
OPTION, SCHEDULES = "strop_schedule", ("copies", "producer", "persistent", "paired")
LEADERS, CLOSE_FACTOR = 8, 1.05
ALL_ROUNDS, CLOSE_ROUNDS, CLOSE_PROCESSES = 40, 50, 8

Run = dict[str, Any]
Config = dict[str, Any]


class Tune(NamedTuple):
    runs: list[Run]
    seconds: float


def tune(label: str, command: list[str], cache: Path, out: Path) -> Tune:
    environment = {**os.environ, "STROP_CACHE": str(cache)}
    started = time.perf_counter()
    printed = subprocess.check_output([*command, "--profile", "--out", out], env=environment)
    seconds = time.perf_counter() - started
    out.with_suffix(f".{label}.txt").write_bytes(printed)
    runs: list[Run] = json.loads(out.read_text())["runs"]
    statuses = collections.Counter(c["status"] for run in runs for c in run["candidates"])
    memory = next(line for line in printed.decode().splitlines() if "peak memory" in line)
    print(f"{label}: {seconds:.2f} s; {dict(statuses)}; {memory.strip()}", flush=True)
    return Tune(runs, seconds)


def scheduled(config: Config, schedule: str | None = None) -> Config:
    return {**config, OPTION: schedule or config.get(OPTION, "automatic")}


def key(config: Config) -> str:
    return json.dumps(scheduled(config), sort_keys=True)


def winners_of(runs: list[Run]) -> list[Config]:
    return [scheduled(run["winner"]["config"]) for run in runs]


def all_configs(runs: list[Run]) -> list[Config]:
    """Every config that the cold tunes of one case timed, and the schedules that they did not."""
    timed = sorted((c for c in runs[0]["candidates"] if "time_us" in c), key=lambda c: c["time_us"])
    configs = [scheduled(each["config"], "automatic") for each in timed]
    leaders = configs[:LEADERS] + winners_of(runs)
    configs += leaders
    if "num_stages" in configs[0]:
        configs += [scheduled(config, schedule) for config in leaders for schedule in SCHEDULES]
    return configs


def close_configs(runs: list[Run], truth: Run) -> list[Config]:
    limit = truth["winner"]["time_us"] * CLOSE_FACTOR
    timed = (each for each in truth["candidates"] if "time_us" in each)
    return [each["config"] for each in timed if each["time_us"] <= limit] + winners_of(runs)


def write_spec(run: Run, configs: list[Config], path: Path) -> str:
    source = Path(run["spec_path"]).resolve()
    spec = json.loads(source.read_text())
    spec["kernel"] = str(source.parent / spec["kernel"])
    spec["shapes"] = [run["shape"]]
    spec["space"] = list({key(config): config for config in configs}.values())
    path.write_text(json.dumps(spec))
    return str(path)


def mean_times(measurements: tuple[Run, ...]) -> dict[str, float]:
    times = collections.defaultdict(list)
    for run in measurements:
        for candidate in run["candidates"]:
            times[key(candidate["config"])].append(candidate["time_us"])
    return {config: statistics.mean(each) for config, each in times.items()}


def report(truths: list[dict[str, float]], cases: list[list[Run]]) -> None:
    print(f"\n{cases[0][0]['device']['name']}\n")
    print("| Case | Best, µs | Different winners | Each winner over the best |")
    print("|---|--:|--:|---|")
    within = 0
    for times, runs in zip(truths, cases, strict=True):
        best = min(times.values())
        winners = [key(config) for config in winners_of(runs)]
        within += sum(times[w] - best <= max(ALLOWED_SHARE * best, ALLOWED_US) for w in winners)
        shape = ",".join(f"{name}={value}" for name, value in runs[0]["shape"].items())
        gaps = " ".join(f"{times[winner] / best - 1:.1%}" for winner in winners)
        print(f"| {runs[0]['spec']} {shape} | {best:.1f} | {len(set(winners))} | {gaps} |")
    print(f"\n{within} of {sum(map(len, cases))} winners are within 1% or 0.1 µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("specs", nargs="+", help="in plain JSON, with no reference")
    parser.add_argument("--strop", default=str(ROOT / "build/strop"))
    parser.add_argument("--tunes", type=int, default=5)
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        tunes = []
        for seed in map(str, range(options.tunes)):
            command = [options.strop, "tune", *options.specs, "--seed", seed]
            cache, out = Path(scratch, seed), folder / f"seed-{seed}.json"
            tunes.append(tune("cold", command, cache, out).runs)
        tune("repeat", command, cache, out)
        cases = [list(runs) for runs in zip(*tunes, strict=True)]

        def measure(label: str, spaces: list[list[Config]], rounds: int, seed: int) -> list[Run]:
            specs = [
                write_spec(cases[i][0], space, Path(scratch, f"{label}-{i:03}.json"))
                for i, space in enumerate(spaces)
            ]
            command = [options.strop, "tune", *specs, "--rounds", str(rounds), "--seed", str(seed)]
            return tune(label, command, cache, folder / f"{label}-{seed}.json").runs

        truths = measure("all", list(map(all_configs, cases)), ALL_ROUNDS, 0)
        close = list(map(close_configs, cases, truths))
        parts = [measure("close", close, CLOSE_ROUNDS, seed) for seed in range(CLOSE_PROCESSES)]
        report(list(map(mean_times, zip(*parts, strict=True))), cases)


if __name__ == "__main__":
    main()
