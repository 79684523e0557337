"""Finds a kernel's shared memory before most of its compile time is spent.

Triton allocates it early in its longest stage, and compares it with the limit only at a launch.
"""

import contextlib
import math
import re
from collections.abc import Callable
from typing import Any

from triton._C.libtriton import nvidia

BUFFER = re.compile(r"local_alloc.*-> !ttg\.memdesc<([\dx]+)x[a-z]+(\d+)")


class AllocatedError(BaseException):
    pass


def buffer_bytes(module: Any) -> int:
    """Of the buffers that the IR names. They may share memory, and conversions need more."""
    return sum(
        math.prod(map(int, sides.split("x"))) * int(bits) // 8
        for sides, bits in BUFFER.findall(str(module))
    )


def allocate(stage: Callable[..., Any], module: Any, metadata: dict[str, Any]) -> int:
    """Runs the stage as far as its lowering to LLVM, which leaves the module of no further use."""

    def run_so_far(manager: Any, *_: Any) -> None:
        try:
            manager.run(module, "allocate")
        except TypeError:  # before 3.6, a run has no name
            manager.run(module)
        raise AllocatedError

    passes = nvidia.passes.ttgpuir
    usual, passes.add_to_llvmir = passes.add_to_llvmir, run_so_far
    with contextlib.suppress(AllocatedError):
        try:
            stage(module, metadata)
        finally:
            passes.add_to_llvmir = usual
    return module.get_int_attr("ttg.shared") or 0
