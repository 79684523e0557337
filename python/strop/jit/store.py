"""Winners and their verified binaries on disk, in the folder `python` of strop's cache.

A name covers what Python can see: the kernel's own source, its arguments, the device and strop
itself. A helper in another file may have changed all the same, so a binary is used only if its spec
still lowers to the IR that it was built from.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

from .. import command
from .native import Device, Kernel

FORMAT = 1


def folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("STROP_CACHE") or home / "strop", "python")


@functools.cache
def strop_identity() -> tuple[int, int]:
    status = command.program("strop").stat()
    return status.st_size, status.st_mtime_ns


def name(*facts: object) -> str:
    return hashlib.sha256(repr((FORMAT, strop_identity(), facts)).encode()).hexdigest()[:32]


def write(file: str, data: bytes) -> None:
    try:
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as work:
            Path(work, file).write_bytes(data)
            Path(work, file).replace(folder() / file)
    except OSError as problem:
        warnings.warn(f"strop cannot keep winners in {folder()}: {problem.strerror}", stacklevel=1)


def lower(spec: dict[str, Any], device: Device) -> Any:
    """The `hash` of a spec's IR, and the parameters that are `written`."""
    with tempfile.TemporaryDirectory(prefix="strop-") as work:
        path = Path(work, "spec.json")
        path.write_text(json.dumps(spec))
        return json.loads(command.run("_lower", path, "--arch", device.architecture))


def read(file: str) -> Any:
    with contextlib.suppress(OSError, ValueError):
        return json.loads((folder() / file).read_bytes())
    return None


def load_winner(name: str) -> Any:
    return read(f"{name}.winner")


def save_winner(name: str, config: dict[str, Any]) -> None:
    write(f"{name}.winner", json.dumps(config).encode())


def load_kernel(name: str, device: Device) -> Kernel | None:
    """None if it is absent, damaged or stale."""
    entry = read(f"{name}.kernel")
    with contextlib.suppress(command.StropError, KeyError, TypeError):
        if lower(entry["spec"], device)["hash"] == entry["hash"]:
            return Kernel(folder() / entry["image"], entry["parameters"], device)
    return None


def save_kernel(
    name: str, spec: dict[str, Any], image: bytes, parameters: object, device: Device
) -> None:
    # Named by its contents, so that two processes cannot pair one's entry with the other's image.
    file = hashlib.sha256(image).hexdigest()[:32] + ".image"
    entry = {
        "spec": spec,
        "hash": lower(spec, device)["hash"],
        "image": file,
        "parameters": parameters,
    }
    write(file, image)
    write(f"{name}.kernel", json.dumps(entry).encode())
