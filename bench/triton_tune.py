#!/usr/bin/env python3
"""Times Triton's own autotuner on specs, from an empty cache, and optionally strop's beside it.

Triton's time leaves out Python's start-up and making the inputs; strop's is the whole command's.
Needs PyTorch, Triton and an NVIDIA GPU.

    bench/triton_tune.py configs/*.json --strop build/strop --winners winners.json
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import triton
from torch_case import Config, TorchCase, format_literals, read_spec

LAUNCH_OPTIONS = {"num_warps", "num_stages", "maxnreg"}


def to_triton(config: Config) -> triton.Config:
    options = {name: config[name] for name in config.keys() & LAUNCH_OPTIONS}
    return triton.Config({n: v for n, v in config.items() if n not in options}, **options)


def tune(case: TorchCase, threads: int) -> tuple[Config, float]:
    """Returns the winner, and the seconds until its first launch has ended."""
    configs = case.configs()
    candidates = [to_triton(config) for config in configs]
    zeroed = [name for name in case.tensors if case.entries[name].get("fill") == "zeros"]
    tuner = triton.autotune(candidates, key=[], reset_to_zero=zeroed)(case.kernel)
    torch.cuda.synchronize()
    start = time.perf_counter()
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool, triton.AsyncCompileMode(pool):
            for config in configs:
                case.precompile(config)
    tuner[case.grid](**case.arguments({}))
    torch.cuda.synchronize()
    return configs[candidates.index(tuner.best_config)], time.perf_counter() - start


def time_strop(strop: Path, specs: list[Path], compiler: str, folder: Path) -> float:
    command = [strop, "tune", *specs, "--target", "cuda", "--out", folder / "results.json"]
    command += ["--compiler", compiler]
    environment = os.environ | {
        "STROP_CACHE": str(folder / "strop"),
        "STROP_PYTHON": sys.executable,
    }
    start = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def time_triton(specs: list[Path], threads: int, winners_path: Path | None) -> float:
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}, {threads} threads\n")
    print("| Case | Configs | Seconds | Winner |\n|---|---|---|---|")
    winners, total = [], 0.0
    for path in specs:
        for shape in read_spec(path)["shapes"]:
            case = TorchCase(path, shape)
            winner, seconds = tune(case, threads)
            total += seconds
            winners.append({"spec": path.stem, "shape": case.shape, "config": winner})
            cells = (case, len(case.configs()), f"{seconds:.1f}", format_literals(winner))
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            if winners_path:
                winners_path.write_text(json.dumps(winners, indent=1))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("specs", nargs="+", type=Path)
    add("--threads", type=int, default=1, help="compile ahead on this many, with AsyncCompileMode")
    add("--winners", type=Path, help="write Triton's winners here, for against_triton.py")
    add("--strop", type=Path, help="first time this program's tune, cold and repeated")
    add("--compiler", default="strop", help="that program's --compiler")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = str(Path(folder, "triton"))
        strop_times = [
            time_strop(options.strop.resolve(), options.specs, options.compiler, Path(folder))
            for _ in range(2 if options.strop else 0)
        ]
        total = time_triton(options.specs, options.threads, options.winners)
    print(f"\nTriton: {total:.1f} s")
    if strop_times:
        cold, repeated = strop_times
        print(f"strop: {cold:.1f} s, {total / cold:.1f} times sooner; repeated, {repeated:.2f} s")


if __name__ == "__main__":
    main()
