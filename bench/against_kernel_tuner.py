#!/usr/bin/env python3
"""Tunes the library's CUDA convolution in strop and in Kernel Tuner, then times both winners.

Both start from empty caches, try every config and check each one's output. strop's time is the
whole command's, its reference included; Kernel Tuner's leaves out Python's start-up, the inputs and
the answer. Each winner is then built by its own tuner's means, and the two are timed in turns by
PyTorch's profiler. Needs kernel_tuner, CuPy, PyTorch and an NVIDIA GPU.

    bench/against_kernel_tuner.py
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.signal
from bridge import Bridge

ROOT = Path(__file__).resolve().parent.parent
SPEC = ROOT / "configs/library/convolution.json"
SOURCE = ROOT / "kernels/convolution.cu"
KERNEL = "convolution"

Config = dict[str, int]


def format_literals(literals: Config) -> str:
    return ",".join(f"{name}={value}" for name, value in literals.items())


def parse_literals(text: str) -> Config:
    return {name: int(value) for name, value in (each.split("=") for each in text.split(","))}


class Problem:
    def __init__(self, shape: Config, pins: Config) -> None:
        self.spec = json.loads(SPEC.read_text())
        self.shape, self.pins = self.spec["shapes"][0] | shape, pins
        self.space = self.spec["space"] | {name: [value] for name, value in pins.items()}
        self.tolerance = self.spec["tolerance"]["atol"]
        height, width, side = (self.shape[name] for name in ("height", "width", "F"))
        random = np.random.default_rng(0)
        image = random.standard_normal((height + side - 1, width + side - 1), np.float32)
        weights = random.standard_normal((side, side), np.float32)
        exact = scipy.signal.correlate(image.astype(float), weights.astype(float), "valid", "fft")
        self.answer = exact.astype(np.float32)
        self.arguments = {
            "output": np.zeros_like(self.answer),
            "image": image,
            "filter": weights,
            "height": np.int32(height),
            "width": np.int32(width),
        }
        self.options = [f"-DFILTER={side}"]

    def sides(self, key: str, config: Config) -> tuple[int, ...]:
        names = {"cdiv": lambda a, b: -(-a // b)} | self.shape | config
        return tuple(eval(side, names) for side in self.spec[key])


@dataclass
class Tuning:
    tuner: str
    seconds: float
    configs: int
    winner: Config

    def __str__(self) -> str:
        winner = format_literals(self.winner)
        return f"| {self.tuner} | {self.configs} | {self.seconds:.1f} | {winner} |"


def tune_in_strop(problem: Problem, strop: Path, folder: Path) -> Tuning:
    out = folder / "results.json"
    command = [strop, "tune", SPEC, "--shape", format_literals(problem.shape), "--out", out]
    command += ["--config", format_literals(problem.pins)] if problem.pins else []
    start = time.perf_counter()
    subprocess.run([*command, "--profile"], stdout=sys.stderr, check=True)
    seconds = time.perf_counter() - start
    [run] = json.loads(out.read_text())["runs"]
    timed = sum(each["status"] == "ok" for each in run["candidates"])
    return Tuning("strop", seconds, timed, run["winner"]["config"])


def tune_in_kernel_tuner(problem: Problem) -> Tuning:
    import kernel_tuner

    side = str(problem.shape["F"])
    start = time.perf_counter()
    results, environment = kernel_tuner.tune_kernel(
        KERNEL,
        SOURCE.read_text(),
        (problem.shape["width"], problem.shape["height"]),
        list(problem.arguments.values()),
        problem.space,
        block_size_names=["BLOCK_X", "BLOCK_Y"],
        grid_div_x=["BLOCK_X", "TILE_X"],
        grid_div_y=["BLOCK_Y", "TILE_Y"],
        restrictions=[re.sub(r"\bF\b", side, each) for each in problem.spec["where"]],
        answer=[problem.answer if name == "output" else None for name in problem.arguments],
        atol=problem.tolerance,
        compiler_options=problem.options,
        lang="cupy",
        quiet=True,
    )
    seconds = time.perf_counter() - start
    for part in ("compile", "verification", "benchmark"):
        spent = sum(each.get(f"{part}_time", 0) for each in results) / 1000
        print(f"Kernel Tuner's {part} time: {spent:.1f} s", file=sys.stderr)
    winner = {name: int(environment["best_config"][name]) for name in problem.space}
    return Tuning("Kernel Tuner", seconds, sum("times" in each for each in results), winner)


def strop_call(
    problem: Problem, config: Config, arguments: dict[str, Any], build: Path, folder: Path
) -> Any:
    image = folder / "winner.image"
    flags = ["--shape", format_literals(problem.shape), "--config", format_literals(config)]
    command = [build / "strop", "compile", SPEC, *flags, "--emit", "image", "--out", image]
    subprocess.run(command, check=True)
    values = {name: each.data.ptr if each.ndim else each for name, each in arguments.items()}
    return Bridge(build / "libstrop-bridge.so").bind(image, values, problem.sides("grid", config))


def cupy_call(problem: Problem, config: Config, arguments: dict[str, Any]) -> Any:
    import cupy

    macros = [f"-D{name}={value}" for name, value in config.items()]
    options = ("--std=c++11", *problem.options, *macros)
    module = cupy.RawModule(code=SOURCE.read_text(), options=options, name_expressions=[KERNEL])
    kernel = module.get_function(KERNEL)
    grid, block = problem.sides("grid", config), problem.sides("block", config)
    return lambda: kernel(grid, block, tuple(arguments.values()))


def time_winners(
    problem: Problem, ours: Tuning, theirs: Tuning, options: argparse.Namespace, folder: Path
) -> dict[str, float]:
    import cupy
    from gpu_timer import GpuTimer

    timer = GpuTimer(options.rounds)
    arguments = {
        n: cupy.asarray(each) if each.ndim else each for n, each in problem.arguments.items()
    }
    calls = {
        ours.tuner: strop_call(problem, ours.winner, arguments, options.build, folder),
        theirs.tuner: cupy_call(problem, theirs.winner, arguments),
    }
    for tuner, call in calls.items():
        arguments["output"].fill(np.nan)
        call()
        errors = np.abs(cupy.asnumpy(arguments["output"]) - problem.answer)
        if not errors.max() <= problem.tolerance:
            sys.exit(f"{tuner}'s winner is wrong")
    return timer.medians_us(calls)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--shape", type=parse_literals, default={}, help="such as height=512,width=512")
    add("--config", type=parse_literals, default={}, help="pin these tunables in both tuners")
    add("--rounds", type=int, default=50, help="samples of each winner")
    add("--build", type=Path, default=ROOT / "build", help="has strop and libstrop-bridge.so")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for variable in ("STROP_CACHE", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[variable] = str(folder / variable)
        problem = Problem(options.shape, options.config)
        ours = tune_in_strop(problem, options.build / "strop", folder)
        print("| Tuner | Configs timed | Seconds | Winner |\n|---|---|---|---|")
        print(ours, flush=True)
        theirs = tune_in_kernel_tuner(problem)
        print(f"{theirs}\n\nstrop is {theirs.seconds / ours.seconds:.1f} times sooner", flush=True)
        times = time_winners(problem, ours, theirs, options, folder)
    for tuner, time_us in times.items():
        print(f"{tuner}'s winner: {time_us:.1f} us")
    print(f"Kernel Tuner's time over strop's: {times[theirs.tuner] / times[ours.tuner]:.3f}")


if __name__ == "__main__":
    main()
