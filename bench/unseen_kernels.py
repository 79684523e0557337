#!/usr/bin/env python3
"""Times strop's code beside Triton's on kernels of Liger, fla and GemLite.

Each compiler gets the library's own configs and picks its best. strop verifies its winner. Both
winners then run on the same tensors, interleaved, with the same timer and flush.

    PYTHONPATH=python bench/unseen_kernels.py
"""

import argparse
import contextlib
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from unittest import mock

import strop
import torch
import triton
from against_triton import AGREEMENT, difference
from gpu_timer import GpuTimer
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import KernelInterface
from unseen_calls import CALLS

OPTIONS = ("num_warps", "num_stages", "maxnreg")


@dataclass
class Launch:
    kernel: Any  # what is under the autotuner, if there is one
    grid: Any
    arguments: dict[str, Any]
    configs: list[triton.Config]

    def tensors(self) -> list[torch.Tensor]:
        return [each.detach() for each in self.arguments.values() if torch.is_tensor(each)]

    def with_triton(self, config: triton.Config, warmup: bool = False) -> Callable[[], object]:
        arguments = self.arguments | config.all_kwargs()
        return lambda: self.kernel.run(grid=self.grid, warmup=warmup, **arguments)


class InterceptedError(Exception):
    """Ends the library's call at the launch that is wanted."""


def describe(kernel: Any, grid: Any, named: dict[str, Any]) -> Launch:
    """Applies the heuristics above the autotuner, and its pruning."""
    wrapper = kernel
    while not isinstance(wrapper, triton.JITFunction):
        if isinstance(wrapper, triton.runtime.Autotuner):
            wrapper.nargs = named
            configs = list(wrapper.prune_configs(named))
            return Launch(wrapper.fn, grid, named, configs)
        for name, heuristic in wrapper.values.items():
            named[name] = heuristic(named)
        wrapper = wrapper.fn
    options = {name: named.pop(name) for name in OPTIONS if name in named}
    return Launch(wrapper, grid, named, [triton.Config({}, **options)])


def intercept(name: str, call: Callable[[], None]) -> Launch:
    found = []

    def subscript(kernel: Any, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            inner = kernel
            while not isinstance(inner, triton.JITFunction):
                inner = inner.fn
            if inner.fn.__name__ != name:
                return kernel.run(*args, grid=grid, warmup=False, **kwargs)
            found.append(describe(kernel, grid, dict(zip(kernel.arg_names, args)) | kwargs))
            raise InterceptedError

        return launch

    patch = mock.patch.object(KernelInterface, "__getitem__", subscript)
    with patch, contextlib.suppress(InterceptedError):
        call()
    launch = found[0]
    names = launch.kernel.arg_names
    launch.arguments = {n: value for n, value in launch.arguments.items() if n in names}
    return launch


class Contest:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.initial = [tensor.clone() for tensor in launch.tensors()]
        self.tuner = strop.autotune(launch.configs, key=[])(launch.kernel)

    def with_strop(self) -> None:
        self.tuner[self.launch.grid](**self.launch.arguments)

    def restore(self) -> None:
        for tensor, initial in zip(self.launch.tensors(), self.initial):
            tensor.copy_(initial)

    def outputs(self, call: Callable[[], object]) -> list[torch.Tensor]:
        self.restore()
        call()
        return [tensor.float().nan_to_num() for tensor in self.launch.tensors()]

    def tritons_best(self) -> Callable[[], object]:
        calls = {}
        for config in self.launch.configs:
            with contextlib.suppress(OutOfResources):
                self.launch.with_triton(config)()
                calls[str(config)] = self.launch.with_triton(config)
        times = GpuTimer(5).medians_us(calls, self.restore)
        return calls[min(times, key=times.__getitem__)]

    def measure(self, timer: GpuTimer) -> tuple[dict[str, float], float]:
        """Also returns how far apart the two sides' outputs are."""
        calls = {"strop": self.with_strop, "Triton": self.tritons_best()}
        pairs = zip(self.outputs(calls["strop"]), self.outputs(calls["Triton"]))
        gap = max(0 if torch.equal(*pair) else difference(*pair) for pair in pairs)
        return timer.medians_us(calls, self.restore), gap


def prepare(names: list[str]) -> dict[str, Contest]:
    """Triton compiles in threads while strop tunes."""
    contests = {}
    with ThreadPoolExecutor(12) as pool, triton.AsyncCompileMode(pool, ignore_errors=True):
        for name in names:
            with reported(name):
                contests[name] = Contest(intercept(name, CALLS[name]))
                for config in contests[name].launch.configs:
                    contests[name].launch.with_triton(config, warmup=True)()
        for name, contest in list(contests.items()):
            del contests[name]
            with reported(name):
                started = time.monotonic()
                contest.with_strop()
                print(f"tuned {name} in {time.monotonic() - started:.1f} s", file=sys.stderr)
                contests[name] = contest
    return contests


@contextlib.contextmanager
def reported(name: str) -> Any:
    """One kernel's failure leaves the others to be measured."""
    try:
        yield
    except Exception as problem:
        print(f"{name} FAILED: {problem!r:.2000}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=list(CALLS), choices=CALLS)
    parser.add_argument("--rounds", type=int, default=30, help="samples of each side")
    options = parser.parse_args()
    torch.manual_seed(0)
    contests, timer, ratios = prepare(options.only), GpuTimer(options.rounds), []
    print(f"{torch.cuda.get_device_name()}, Triton {triton.__version__}\n")
    print("| Kernel | Configs | strop, us | Triton, us | Triton / strop | Outputs |")
    print("|---|--:|--:|--:|--:|---|")
    for name, contest in contests.items():
        with reported(name):
            times, gap = contest.measure(timer)
            ratio, agrees = times["Triton"] / times["strop"], gap <= AGREEMENT
            ratios += [ratio] * agrees
            cells = f"{times['strop']:.1f} | {times['Triton']:.1f} | {ratio:.3f}"
            verdict = "agree" if agrees else f"DIFFER by {gap:.2g}"
            print(f"| {name} | {len(contest.launch.configs)} | {cells} | {verdict} |", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\n{len(ratios)} kernels: geometric mean {mean:.3f}, lowest {min(ratios):.3f}")
    return int(len(ratios) < len(options.only))


if __name__ == "__main__":
    sys.exit(main())
