"""Files that other processes read."""

from __future__ import annotations

import os
import tempfile
import threading
from pathlib import Path

from ..settings import Settings


def replace(path: Path, data: bytes) -> None:
    """Readers see the old contents or the new."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def temporary_folder(settings: Settings) -> tempfile.TemporaryDirectory[str]:
    """Among the tallies if it can be, since `strop exec` removes those even after a kill."""
    parent = settings.tallies if settings.tallies and os.path.isdir(settings.tallies) else None
    return tempfile.TemporaryDirectory(prefix="strop-", dir=parent)
