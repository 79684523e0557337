#!/usr/bin/env python3
"""Kills the resident process at random moments of a small program, which must still be right, end
by itself, and leave no process behind. It needs the strop package on its path."""

from __future__ import annotations

import argparse
import multiprocessing
import os
import random
import tempfile
import threading
import time
from pathlib import Path

import strop
import torch
import triton
import triton.language as tl
from strop.live import resident

DEADLINE_SECONDS = 60
N = 1 << 20


@triton.jit
def scale(x, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 3 * tl.load(x + at) + 1)


@triton.autotune(
    [triton.Config({"BLOCK": size}) for size in (1 << 13, 1 << 14)], [], reset_to_zero=["y"]
)
@triton.jit
def total(x, y, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    tl.atomic_add(y, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


def kill_residents() -> None:
    for each in list(resident.residents.values()):
        each.kill()


def program(device: str, delay: float | None, folder: str) -> tuple[float, bool]:
    """Returns the time of its launches, and whether the kill came before their end."""
    os.environ["STROP_CACHE"] = tempfile.mkdtemp(dir=folder)
    x, y = torch.rand(N, device=device), torch.zeros(1, device=device)
    expected = 3 * x + 1
    start = time.monotonic()
    if delay is not None:
        threading.Timer(delay, kill_residents).start()
    scale[(N >> 13,)](x, 1 << 13)
    total[lambda meta: (N // meta["BLOCK"],)](x, y)
    torch.testing.assert_close(x, expected)
    torch.testing.assert_close(y[0], expected.sum(), rtol=1e-4, atol=0)
    seconds = time.monotonic() - start
    resident.stop_all()
    return seconds, bool(resident.losses)


def survivors(folder: str) -> list[str]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if folder.encode() in (process / "environ").read_bytes():
                found.append(process.name)
        except OSError:
            continue
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=4)
    options = parser.parse_args()
    strop.install()
    with tempfile.TemporaryDirectory() as folder:
        with multiprocessing.get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
            seconds, _ = pool.apply(program, (options.device, None, folder))
            delays = [random.Random(i).uniform(0.02, 1) * seconds for i in range(options.kills)]
            runs = [pool.apply_async(program, (options.device, each, folder)) for each in delays]
            lost = sum(each.get(DEADLINE_SECONDS)[1] for each in runs)
        left = survivors(folder)
    print(f"{len(runs)} runs were right; {lost} lost the resident process; {len(left)} left behind")
    raise SystemExit(bool(left))


if __name__ == "__main__":
    main()
