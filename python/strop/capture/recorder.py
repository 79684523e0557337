"""Decides which launches to record, and gives their specs names in the output folder."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from .formulas import UnsupportedError, unwrap
from .launch import OPTIONS, Call, Launch
from .memory import ALIGNMENT, is_descriptor, snapshot
from .spec import Draft, dumps


def say(message: str) -> None:
    print(f"strop: {message}", file=sys.stderr, flush=True)


def outline(value: Any) -> object:
    """What makes two launches different cases. Floats and the contents of tensors do not."""
    value = unwrap(value)
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), value.data_ptr() % ALIGNMENT
    if is_descriptor(value):
        return value.base.dtype, tuple(value.shape), tuple(value.strides)
    if isinstance(value, (tuple, list)):
        return tuple(map(outline, value))
    is_constant = isinstance(value, (int, str)) or type(value).__name__ == "dtype"
    return str(value) if is_constant else type(value).__name__


class Recorder:
    def __init__(self, folder: Path, tally: Path, per_kernel: int) -> None:
        self.folder = folder
        self.tally = tally  # gets a file for each spec, which all processes of this run can see
        self.per_kernel = per_kernel
        self.seen: dict[object, set[str]] = {}

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        descriptor = os.open(self.tally, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def claim(self, kernel: str, signature: str) -> str:
        """A free name, or the one that an earlier run gave to the same case."""
        for number in itertools.count(1):
            name = kernel if number == 1 else f"{kernel}-{number}"
            data = self.folder / f"{name}.data"
            if (data / signature).exists():
                shutil.rmtree(data)
                break
            if not data.exists() and not (self.folder / f"{name}.json").exists():
                break
        data.mkdir()
        (data / signature).touch()
        return name

    def write(self, draft: Draft, kernel: str, signature: str) -> None:
        with self.locked():
            if (self.tally / signature).exists():
                return
            name = self.claim(kernel, signature)
            data = self.folder / f"{name}.data"
            (data / "spec").write_text(dumps(draft.finish(data)))
            (data / "spec").replace(self.folder / f"{name}.json")
            (self.tally / signature).touch()
        say("; ".join([f"captured {name}", *draft.launch.notes]))

    def new_signature(self, function: Any, call: Call) -> str | None:
        seen = self.seen.setdefault(function.__code__, set())
        if len(seen) > self.per_kernel:
            return None
        names = (*call.callee.arg_names, *OPTIONS)
        facts = [(name, outline(value)) for name, value in call.named().items() if name in names]
        facts += [("closure", outline([cell.cell_contents for cell in function.__closure__ or ()]))]
        place = (function.__code__.co_filename, function.__qualname__)
        signature = "case-" + hashlib.sha256(repr((place, facts)).encode()).hexdigest()[:16]
        if signature in seen:
            return None
        if len(seen) == self.per_kernel:
            seen.add(signature)
            say(f"{function.__name__} has more than {self.per_kernel} cases; see --per-kernel")
            return None
        return signature

    @staticmethod
    @contextlib.contextmanager
    def harmless(kernel: str) -> Iterator[None]:
        """Whatever goes wrong in recording, the program goes on."""
        try:
            yield
        except (UnsupportedError, OSError) as problem:
            say(f"skipped {kernel}: {problem}")
        except Exception as problem:
            say(f"skipped {kernel}: {problem!r}")

    def run(self, launch: Launch, perform: Callable[[], Any]) -> Any:
        function = launch.call.callee.fn
        signature = draft = None
        with self.harmless(function.__name__):
            in_graph = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
            if not in_graph:
                signature = self.new_signature(function, launch.tuner_call or launch.call)
            if signature:
                draft = Draft(launch, snapshot(launch.bind(launch.call.named())))
        result = perform()
        # Only now, because a config that fails to launch leaves the case to the next one.
        if signature:
            self.seen[function.__code__].add(signature)
        if signature and draft:
            with self.harmless(function.__name__):
                self.write(draft, function.__name__, signature)
        return result
