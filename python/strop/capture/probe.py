"""Tries the guesses of a spec, by launching it on the CPU with one size doubled at a time.

Doubling keeps what divides a size, so a kernel that lacks a mask fares as it did at the captured
shape. A new fault is then the spec's: something follows that size which was not seen to.
"""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .. import command
from .kernel_file import written

# Larger launches would hold the program up.
MOST_BYTES = 256 << 20
AT_ONCE = 4
# As opposed to a size that does not compile, which `--vary` passes over.
STRAY_ACCESS = re.compile(r"outside its tensors|wrote element")


def find_false_variable(spec: dict[str, Any], folder: Path) -> str | None:
    shape = {name: size for name, size in (spec["shapes"] or [{}])[0].items() if name != "args"}
    trials = [(name, 2 * size) for name, size in shape.items()]
    if any(isinstance(axis, int) and axis > 1 for axis in spec["grid"]):  # it may have to shrink
        trials += [(name, size // 2) for name, size in shape.items()]
    with written(spec, folder) as path:

        def launch(trial: tuple[str, int]) -> str:
            """What went wrong."""
            flags = "--target=cpu", "--timeout=2", "--shape={}={}".format(*trial)
            try:
                command.run("run", path, *flags)
            except command.StropError as problem:
                return str(problem)
            return ""

        if not shape or launch(next(iter(shape.items()))):
            return None
        with ThreadPoolExecutor(AT_ONCE) as pool:
            outcomes = list(pool.map(launch, trials))
    return next(
        (name for (name, _), said in zip(trials, outcomes) if STRAY_ACCESS.search(said)), None
    )
