"""Writing files that other processes are reading."""

from __future__ import annotations

import os
import threading
from pathlib import Path


def replace(path: Path, data: bytes) -> None:
    """Readers see the old contents or the new."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        temporary.write_bytes(data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
