#!/usr/bin/env python3
"""The cost of a first launch on large tensors. Run it with and without `strop exec`.

With --full, PyTorch's allocator holds all but 1.2 GiB of the GPU; with --taken, tensors do.
"""

from __future__ import annotations

import argparse
import resource
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl

GIB = 1 << 30


@triton.jit
def scale(x, y, n, BLOCK: tl.constexpr):  # noqa: ANN001, ANN201
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 3 * tl.load(x + at, at < n) + 1, at < n)


@triton.jit
def append(cache, slots, tokens, WIDTH: tl.constexpr):  # noqa: ANN001, ANN201
    at = tl.arange(0, WIDTH)
    slot = tl.load(slots + tl.program_id(0))
    tl.store(cache + slot * WIDTH + at, tl.load(tokens + tl.program_id(0) * WIDTH + at))


def time_first(name: str, launch: Callable[[], object]) -> None:
    torch.cuda.synchronize()
    start, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    launch()
    torch.cuda.synchronize()
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024
    print(
        f"{name}: {time.perf_counter() - start:.2f} s, {grown:.0f} MB more host memory", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--taken", action="store_true")
    options = parser.parse_args()
    torch.set_default_device("cuda")
    x, y = torch.randn(GIB // 4), torch.empty(GIB // 4)
    cache = torch.empty(40 * GIB // 2048, 1024, dtype=torch.float16)
    tokens, slots = torch.randn(8, 1024).half(), torch.arange(8) * (len(cache) // 8) + 5
    held = []
    if options.full or options.taken:
        held.append(torch.empty(torch.cuda.mem_get_info()[0] - int(1.2 * GIB), dtype=torch.uint8))
    if options.full:
        held.clear()
    time_first("elementwise on 1 GiB", lambda: scale[(len(x) // 1024,)](x, y, len(x), 1024))
    time_first("8 tokens into 40 GiB", lambda: append[(8,)](cache, slots, tokens, 1024))
    torch.testing.assert_close(y[::9973], 3 * x[::9973] + 1)
    assert torch.equal(cache[slots], tokens)


if __name__ == "__main__":
    main()
