#!/usr/bin/env python3
"""Times strop beside Triton and the vendor's library on the specs that write_specs.py wrote.

strop tunes and verifies while Triton compiles the same configs. Then, in one process and on the
same tensors, strop's winner, all of Triton's configs and the vendor's call take turns under one
timer. Exits with 1 if a case cannot be measured, or the compilers' outputs differ.

    bench/real/measure.py FOLDER/*.json --out results
"""

import argparse
import contextlib
import json
import multiprocessing
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))

import torch
import triton
import vendor
from against_triton import AGREEMENT, build_image, difference, find_file, format_time
from bridge import Bridge
from gpu_timer import GpuTimer
from hosts import use_absent_gpu
from torch_case import Config, TorchCase, format_literals, read_spec
from triton.backends.nvidia.driver import CudaLauncher
from triton.runtime.errors import OutOfResources

Call = Callable[[], object]
EXIT_USAGE = 2  # strop's, for a mistake in a spec


@dataclass
class Row:
    name: str
    dots: bool
    strop_us: float
    triton_us: float
    vendor_us: float | None
    strop_config: Config
    triton_times_us: dict[str, float]
    difference: float

    def ratio(self) -> float:
        return self.triton_us / self.strop_us

    def __str__(self) -> str:
        remark = "" if self.difference <= AGREEMENT else f" OUTPUTS DIFFER by {self.difference:.2g}"
        times = " | ".join(map(format_time, (self.strop_us, self.triton_us, self.vendor_us)))
        return f"| `{self.name}`{' •' * self.dots} | {times} | {self.ratio():.2f} |{remark}"


def compile_with_triton(path: Path, shape: Config, index: int, capability: int) -> None:
    """Fills Triton's cache, from a process that opens no GPU."""
    use_absent_gpu(capability)
    case = TorchCase(path, shape, "meta")
    compiled = case.precompile(case.configs()[index])
    CudaLauncher(compiled.src, compiled.metadata)


def shapes_of(path: Path) -> list[Config]:
    shapes: list[Config] = read_spec(path).get("shapes", [{}])
    return shapes


def count_configs(path: Path, shape: Config) -> int:
    return len(TorchCase(path, shape, "meta").configs())


def usable_specs(options: argparse.Namespace) -> list[Path]:
    """Reports the others, any of which would stop the whole tune."""
    usable = []
    for path in options.specs:
        try:
            for shape in shapes_of(path):
                count_configs(path, shape)
            command = [options.strop, "compile", path, "--target", "cuda", "--emit", "ir"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode == EXIT_USAGE:
                raise ValueError(done.stderr.strip())
            usable.append(path)
        except Exception as problem:
            print(f"{path.stem} FAILED: {problem!r:.600}", flush=True)
    return usable


def build_winner(
    options: argparse.Namespace, path: Path, shape: Config, winner: Config, out: Path
) -> Path:
    case = TorchCase(path, shape, "meta")
    return build_image(options.strop, case, winner, f"sm_{options.capability}", out)


def tune(options: argparse.Namespace) -> list[dict[str, Any]]:
    results = options.out / "strop-results.json"
    if not options.tuned:
        command = [options.strop, "tune", *options.specs, "--profile", "--out", results]
        with (options.out / "tune.log").open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
            try:
                process.wait(options.seconds)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT)
                process.wait()
    runs: list[dict[str, Any]] = json.loads(results.read_text())["runs"]
    return runs


def is_same(left: torch.Tensor, right: torch.Tensor) -> bool:
    return torch.equal(*(whole(each).view(torch.uint8) for each in (left, right)))


def whole(tensor: torch.Tensor) -> torch.Tensor:
    """All of its storage, gaps included."""
    return tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)


def compare(case: TorchCase, ours: Call, theirs: Call) -> tuple[float, Call]:
    """How far apart the outputs are, and a call that undoes a launch."""
    tensors = {name: whole(tensor) for name, tensor in case.tensors.items()}
    initial = {name: tensor.clone() for name, tensor in tensors.items()}
    theirs()
    expected = {n: each.clone() for n, each in tensors.items() if not is_same(each, initial[n])}
    if not expected:
        raise RuntimeError("Triton's kernel changed no tensor")

    def restore() -> None:
        for name in expected:
            tensors[name].copy_(initial[name])

    restore()
    torch.cuda.synchronize()
    ours()
    gaps = [
        difference(tensors[name], other)
        for name, other in expected.items()
        if case.entries[name].get("role") != "scratch" and not is_same(tensors[name], other)
    ]
    return max(gaps, default=0.0), restore


def measure(case: TorchCase, winner: Config, image: Path, bridge: Bridge, timer: GpuTimer) -> Row:
    own = {name: value for name, value in winner.items() if not name.startswith("strop_")}
    ours = bridge.bind(image, case.arguments(own), case.grid(own))
    configs = [own, *(config for config in case.configs() if config != own)]
    calls: dict[str, Call] = {}
    for config in configs:
        with contextlib.suppress(OutOfResources):
            case.precompile(config)._init_handles()
            calls[format_literals(config)] = case.triton_call(config)
    gap, restore = compare(case, ours, next(iter(calls.values())))
    peers = {"strop": ours}
    if problem := case.spec.get("$vendor"):
        peers["vendor"] = getattr(vendor, problem[0])(*problem[1:])
    times = timer.medians_us(calls | peers, restore)
    theirs = {name: times[name] for name in calls}
    return Row(
        *(str(case).strip(), case.spec.get("$dots", False)),
        *(times["strop"], min(theirs.values()), times.get("vendor"), winner, theirs, gap),
    )


def summarise(rows: list[Row]) -> None:
    groups = {
        "all": rows,
        "with dots": [row for row in rows if row.dots],
        "without": [row for row in rows if not row.dots],
    }
    print()
    for name, group in groups.items():
        if ratios := [row.ratio() for row in group]:
            print(
                f"{name}: {len(ratios)} launches, geometric mean "
                f"{statistics.geometric_mean(ratios):.3f}, median {statistics.median(ratios):.2f}, "
                f"from {min(ratios):.2f} to "
                f"{max(ratios):.2f}; {sum(ratio < 0.95 for ratio in ratios)} under 0.95"
            )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("specs", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="a folder for results and logs")
    parser.add_argument("--strop", type=Path, default=find_file("strop"))
    parser.add_argument("--bridge", type=Path, default=find_file("libstrop-bridge.so"))
    parser.add_argument("--rounds", type=int, default=15, help="samples of each side")
    parser.add_argument("--capability", type=int, default=90, help="of the GPU")
    parser.add_argument("--seconds", type=float, help="interrupt the tune after this")
    parser.add_argument("--tuned", action="store_true", help="take the winners already in --out")
    return parser.parse_args()


def main() -> int:
    options, started = parse_options(), time.monotonic()
    options.out.mkdir(parents=True, exist_ok=True)
    given, options.specs = options.specs, usable_specs(options)
    cases = [(path, shape) for path in options.specs for shape in shapes_of(path)]
    work = [(*case, i) for case in cases for i in range(count_configs(*case))]
    # A config that fails here fails again when it is measured, and is reported then.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as compilers:
        for each in work:
            compilers.submit(compile_with_triton, *each, options.capability)
        runs = tune(options)
        print(f"strop had tuned after {time.monotonic() - started:.0f} s", flush=True)
    print(f"Triton had compiled after {time.monotonic() - started:.0f} s", flush=True)
    winners = {
        (run["spec"], format_literals(run["shape"])): run["winner"]["config"]
        for run in runs
        if run["winner"]
    }
    rows: list[Row] = []
    with ThreadPoolExecutor(8) as builders:
        ready = []
        for i, (path, shape) in enumerate(cases):
            if (winner := winners.get((path.stem, format_literals(shape)))) is None:
                print(f"{path.stem} {format_literals(shape)} FAILED: no winner; see tune.log")
                continue
            out = options.out / f"{i}.image"
            image = builders.submit(build_winner, options, path, shape, winner, out)
            ready.append((path, shape, winner, image))
        torch.manual_seed(0)
        # Triton wants memory for the descriptors that a kernel makes.
        triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
        bridge, timer = Bridge(options.bridge), GpuTimer(options.rounds)
        print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}\n")
        print("| Launch | strop, µs | Triton, µs | Vendor, µs | Triton / strop |")
        print("|---|--:|--:|--:|--:|")
        for path, shape, winner, image in ready:
            try:
                rows.append(measure(TorchCase(path, shape), winner, image.result(), bridge, timer))
                print(rows[-1], flush=True)
                image.result().unlink()
            except Exception as problem:
                print(f"{path.stem} FAILED: {problem!r:.600}", flush=True)
            times = options.out / f"times-triton-{triton.__version__}.json"
            times.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    agreed = [row for row in rows if row.difference <= AGREEMENT]
    summarise(agreed)
    print(f"took {time.monotonic() - started:.0f} s")
    return int(len(agreed) < len(cases) or options.specs != given)


if __name__ == "__main__":
    sys.exit(main())
