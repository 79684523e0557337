"""Sources, winners and verified binaries on disk, in the folder `python` of strop's cache.

A name is a hash of contents: the kernel's source with all that it reaches, the traits of its
arguments, the device, and the releases of strop and Triton.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triton

from .. import command
from .files import replace
from .native import Binary, Device
from .resident import Progress
from .source import Source

FORMAT = 2
# They change what a kernel means, or what it is verified on.
VARIABLES = ("TRITON_DEBUG", "TRITON_F32_DEFAULT", "TRITON_DEFAULT_FP_FUSION", "STROP_EARLY_TRIALS")
POLL_SECONDS = 0.02


@functools.cache
def folder_in(cache: str) -> Path:
    return Path(cache, "python")


def folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return folder_in(os.environ.get("STROP_CACHE") or f"{home}/strop").absolute()


@functools.cache
def strop_identity() -> tuple[int, int]:
    status = command.program("strop").stat()
    return status.st_size, status.st_mtime_ns


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def name(device: Device, *facts: object) -> str:
    variables = [os.environ.get(each) for each in VARIABLES]
    return digest(FORMAT, strop_identity(), triton.__version__, variables, device.model, facts)


def write(file: str, data: bytes) -> bool:
    try:
        (folder() / file).parent.mkdir(parents=True, exist_ok=True)
        replace(folder() / file, data)
    except OSError as problem:
        warnings.warn(f"strop cannot keep winners in {folder()}: {problem.strerror}", stacklevel=1)
        return False
    return True


def read(file: str) -> Any:
    with contextlib.suppress(OSError, ValueError):
        return json.loads((folder() / file).read_bytes())
    return None


@contextlib.contextmanager
def turn(name: str, progress: Progress) -> Iterator[None]:
    """Of the processes that need one entry, the first makes it while the others wait."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # a cache that cannot be written is not shared either
            folder().mkdir(parents=True, exist_ok=True)
            file = stack.enter_context((folder() / f"{name}.turn").open("w"))
            while True:
                try:
                    # Unlike flock's, this lock does not pass to a forked child.
                    fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except (BlockingIOError, PermissionError):
                    progress.show("another process is tuning it")
                    time.sleep(POLL_SECONDS)
        yield


def is_first_to_ask(name: str) -> bool:
    """Of all the processes that share the cache, such as the ranks on one machine."""
    with contextlib.suppress(OSError):  # as above
        try:
            (folder() / f"{name}.asked").touch(exist_ok=False)
        except FileExistsError:
            return False
    return True


def save_source(source: Source, spare_folder: Path) -> Path:
    file, data = f"sources/{source.hash}/{source.function[:200]}_kernel.py", source.text.encode()
    with contextlib.suppress(OSError):
        if (folder() / file).read_bytes() == data:
            return folder() / file
    if write(file, data):
        return folder() / file
    (spare_folder / "kernel.py").write_bytes(data)
    return spare_folder / "kernel.py"


def load_winner(name: str) -> Any:
    return read(f"{name}.winner")


def save_winner(name: str, winner: dict[str, Any]) -> None:
    write(f"{name}.winner", json.dumps(winner).encode())


def load_binaries(name: str) -> Iterator[tuple[Binary, Path]]:
    """Those of one launch, which differ in their preconditions. None of them is loaded yet."""
    with contextlib.suppress(KeyError, TypeError):
        for entry in read(f"{name}.kernel") or ():
            yield Binary(**entry["binary"]), folder() / entry["image"]


def save_binary(name: str, binary: Binary, image: bytes) -> None:
    # Named by its contents, so that two processes cannot pair one's entry with the other's image.
    file = hashlib.sha256(image).hexdigest()[:32] + ".image"
    entries = [
        {"binary": {**vars(each), "scope": {}}, "image": path.name}
        for each, path in [(binary, Path(file)), *load_binaries(name)]
    ]
    if write(file, image):
        write(f"{name}.kernel", json.dumps(entries).encode())
