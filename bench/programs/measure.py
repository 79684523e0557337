#!/usr/bin/env python3
"""Times the programs of train.py under `strop exec` and under Triton, each with empty caches.

    bench/programs/measure.py --strop build/strop --out FOLDER liger deltanet compiled

Every process is started first, so imports are left out, and then they take turns on the GPU.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

TRAIN = Path(__file__).with_name("train.py")
PARTS = ("triton", "second", "gradients", "steps", "lengths")
ROUNDS, STEPS = 3, 7
# The driver keeps what cuDNN compiles, so whichever process came second would gain from the first.
CACHES = ("STROP_CACHE", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH")


class Process:
    def __init__(self, options: argparse.Namespace, program: str, role: str, caches: Path) -> None:
        compiler, stem = role.partition("-")[0], options.out / f"{program}-{role}"
        words = [sys.executable, TRAIN, program]
        if compiler == "strop":
            files = ["--summary", f"{stem}.json", "--out", f"{stem}-results.json"]
            words = [options.strop, "exec", *files, *["--strict"] * options.strict, "--", *words]
        elif compiler == "fp32":
            words += ["--exact", "--untuned"]
        elif program in options.untuned:
            words += ["--untuned", "--winners", options.out / f"{program}-strop-results.json"]
        with open(f"{stem}.log", "w") as log:
            self.process = subprocess.Popen(
                words,
                env={**os.environ, **{n: str(caches / program / compiler / n) for n in CACHES}},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def get_ready(self) -> None:
        """The run in fp32 is not timed, so it is over before any other takes a step."""
        self.answer()
        if "--exact" in self.process.args:
            self.ask("step")
            self.gradients = self.ask("gradients")
            self.process.stdin.close()

    def answer(self) -> Any:
        return json.loads(self.process.stdout.readline())

    def ask(self, *command: Any) -> Any:
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return self.answer()


def distance(found: dict[str, list[float]], exact: dict[str, list[float]]) -> float:
    """The mean, over the weights, of a gradient's relative error."""
    return statistics.mean(
        math.dist(found[name], values) / (math.hypot(*values) or 1)
        for name, values in exact.items()
    )


def measure(options: argparse.Namespace, program: str, processes: dict[str, Process]) -> None:
    def say(what: str, figures: dict[str, float]) -> None:
        print(
            f"{program}: {what}:", ", ".join(f"{k} {v:.4g}" for k, v in figures.items()), flush=True
        )

    rivals = {role: processes[role] for role in ("strop", "triton") if role in processes}
    for role in ("strop", "triton", "strop-second", "triton-second"):
        if role in processes:
            say("first step, s", {role: processes[role].ask("step")})
            if role == "strop":
                say("second step, s", {role: processes[role].ask("step")})
    if "steps" in options.parts:
        times: dict[str, list[float]] = {role: [] for role in rivals}
        for role in list(rivals) * ROUNDS:
            times[role].append(rivals[role].ask("steps", STEPS) * 1e3)
        say("step, ms", {role: statistics.median(each) for role, each in times.items()})
        kernels = {role: each.ask("kernels") for role, each in rivals.items()}
        (options.out / f"{program}-kernels.json").write_text(json.dumps(kernels))
        say("GPU time, ms", {role: sum(each.values()) / 1e3 for role, each in kernels.items()})
    if hasattr(processes.get("fp32"), "gradients"):
        exact = processes["fp32"].gradients
        say(
            "gradients' error",
            {role: distance(each.ask("gradients"), exact) for role, each in rivals.items()},
        )
    for length in (2000, 1999) if "lengths" in options.parts else ():
        say(
            f"first step at {length}, s",
            {role: each.ask("step", length) for role, each in rivals.items()},
        )

    for each in processes.values():
        each.process.stdin.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+")
    parser.add_argument("--strop", default="strop")
    parser.add_argument("--out", type=Path, required=True, help="for logs, summaries and results")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument(
        "--untuned",
        nargs="*",
        default=(),
        metavar="PROGRAM",
        help="Triton takes strop's winners instead of tuning",
    )
    parser.add_argument("--overlap", action="store_true", help="run the programs at the same time")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    roles = ["strop", *["triton"] * ("triton" in options.parts)]
    roles += [f"{role}-second" for role in roles if "second" in options.parts]
    roles += ["fp32"] * ("gradients" in options.parts)
    with tempfile.TemporaryDirectory() as caches:
        started = {
            program: {role: Process(options, program, role, Path(caches)) for role in roles}
            for program in options.programs
        }
        everyone = [each for processes in started.values() for each in processes.values()]
        with ThreadPoolExecutor(len(everyone)) as pool:
            for ready in [pool.submit(each.get_ready) for each in everyone]:
                if ready.exception():
                    print("a process failed to start: see the logs", flush=True)
        with ThreadPoolExecutor(len(started) if options.overlap else 1) as pool:
            jobs = [pool.submit(measure, options, *each) for each in started.items()]
        for each in everyone:
            each.process.stdin.close()
            each.process.wait()
    for job in jobs:
        job.result()


if __name__ == "__main__":
    main()
