"""Decides whether a spec may name the kernel's own file.

That is best, since the spec then follows the kernel's changes. But the file may not say what the
program ran: a helper may have been chosen or replaced at run time, or there may be no file.
"""

from __future__ import annotations

import contextlib
import json
import tempfile
from pathlib import Path
from typing import Any

from .. import command
from ..live.source import Source


def tile_ir(spec: dict[str, Any], folder: Path) -> str | None:
    """Of the first config; None if it does not compile."""
    with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".", suffix=".tmp") as file:
        json.dump({key: value for key, value in spec.items() if value}, file)
        file.flush()
        with contextlib.suppress(command.StropError):
            return command.run("compile", file.name, "--arch=sm_90", "--emit=ir")
    return None


def with_true_kernel(
    spec: dict[str, Any], source: Source, is_adapted: bool, copy: Path
) -> dict[str, Any]:
    """The spec as it is, or else naming `copy`, which then holds the live kernel."""
    copy.write_text(source.text)
    live = {**spec, "kernel": f"{copy.name}:{source.function}", "globals": None}
    if is_adapted or tile_ir(live, copy.parent) not in (None, tile_ir(spec, copy.parent)):
        return live
    copy.unlink()
    return spec
