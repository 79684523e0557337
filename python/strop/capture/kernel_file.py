"""Decides whether a spec may name the kernel's own file.

That is best, since the spec then follows the kernel's changes. But the file may not say what the
program ran: a helper may have been chosen or replaced at run time, or there may be no file.
"""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from .. import command
from ..live.source import Source


@contextlib.contextmanager
def written(spec: dict[str, Any], folder: Path) -> Iterator[str]:
    """The path of a temporary file that holds it."""
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".", suffix=".tmp") as file:
        json.dump({key: value for key, value in spec.items() if value}, file)
        file.flush()
        yield file.name


def tile_ir(spec: dict[str, Any], folder: Path) -> str | None:
    """Of the first config; None if it does not compile."""
    with written(spec, folder) as path, contextlib.suppress(command.StropError):
        return command.run("compile", path, "--arch=sm_90", "--emit=ir")
    return None


def leave_to_heuristics(
    spec: dict[str, Any], names: Collection[str], expected: str | None, folder: Path
) -> dict[str, Any]:
    """Without the arguments that strop gets from @triton.heuristics, rightly at any shape."""

    def without(spec: dict[str, Any], names: Collection[str]) -> dict[str, Any] | None:
        fewer = {**spec, "args": {n: value for n, value in spec["args"].items() if n not in names}}
        return fewer if tile_ir(fewer, folder) == expected else None

    given = [name for name in names if name in spec["args"]]
    if not given or not expected:
        return spec
    if fewest := without(spec, given):
        return fewest
    for name in given:
        spec = without(spec, [name]) or spec
    return spec


def with_true_kernel(
    spec: dict[str, Any], source: Source, is_adapted: bool, copy: Path, heuristics: Collection[str]
) -> dict[str, Any]:
    """The spec with the kernel's own file, or else naming `copy`, which then holds the live one."""
    copy.write_text(source.text)
    live = {**spec, "kernel": f"{copy.name}:{source.function}", "globals": None}
    if is_adapted:
        return live
    own = tile_ir(spec, copy.parent)
    if tile_ir(live, copy.parent) not in (None, own):
        return live
    copy.unlink()
    return leave_to_heuristics(spec, heuristics, own, copy.parent)
