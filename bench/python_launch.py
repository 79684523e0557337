"""The host's time for one tuned launch: @strop.autotune beside @triton.autotune.

    PYTHONPATH=python python3 bench/python_launch.py [--stand-in]

--stand-in needs no GPU. It times strop alone, down to a driver that does nothing.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import strop
import torch
import triton
import triton.language as tl
from strop.live import native, request

LAUNCHES, ROUNDS = 500, 41


@triton.jit
def count(a, b, c, M, N, K, a_row, b_row, c_row, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    """Takes a matmul's arguments. It changes nothing, so it is right on the stand-in too."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(c + at, tl.zeros([BLOCK], tl.int32), mask=at < M)


def use_stand_in() -> None:
    path = str(strop.command.program("stand-in.so"))
    os.environ.update(STROP_DRIVER=path, STROP_CUPTI=path, STROP_NVML=path, STROP_PTXAS="none")
    request.device_of = lambda place: native.Device(0, 90, "stand-in", int)


def microseconds(kernel: Any, tensors: list[torch.Tensor], wait: Callable[[], Any]) -> float:
    a, b, c = tensors
    wait()
    started = time.perf_counter()
    for _ in range(LAUNCHES):
        kernel[lambda meta: (128 // meta["BLOCK"],)](a, b, c, 128, 128, 128, 128, 128, 128)
    return (time.perf_counter() - started) / LAUNCHES * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stand-in", action="store_true")
    on_gpu = not parser.parse_args().stand_in
    if not on_gpu:
        use_stand_in()
    configs = [triton.Config({"BLOCK": size}) for size in (64, 128)]
    tuners = {"strop": strop.autotune, **({"triton": triton.autotune} if on_gpu else {})}
    kernels = {name: tuner(configs, key=["M", "N", "K"])(count) for name, tuner in tuners.items()}
    device, wait = ("cuda", torch.cuda.synchronize) if on_gpu else ("cpu", int)
    tensors = [torch.zeros(128, 128, dtype=torch.int32, device=device) for _ in range(3)]
    rounds = [[microseconds(k, tensors, wait) for k in kernels.values()] for _ in range(ROUNDS)]
    for name, times in zip(kernels, zip(*rounds)):
        print(f"{name}.autotune: median {statistics.median(times):.1f} us, least {min(times):.1f}")


if __name__ == "__main__":
    main()
