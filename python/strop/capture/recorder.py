"""Decides which launches to record, and gives their specs names in the output folder."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import hashlib
import inspect
import itertools
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..gpu_time import GpuTime
from . import probe
from .formulas import UnsupportedError, literal
from .kernel_file import with_true_kernel
from .launch import OPTIONS, Call, Launch
from .memory import snapshot
from .outline import outline
from .portable import Portable, kernel_place, package_around, project_around
from .spec import Draft, dumps


def say(message: str) -> None:
    print(f"strop: {message}", file=sys.stderr, flush=True)


@dataclass
class Case:
    """A distinct launch, and what this process went on to do with it."""

    signature: str
    launches: int = 0
    default: dict[str, Any] | None = None  # the config that Triton's autotuner chose


class Recorder:
    def __init__(
        self, folder: Path, tally: Path, per_kernel: int, real_contents: bool, gpu_time: GpuTime
    ) -> None:
        self.folder = folder
        # Gets a file for each spec, holding its name, which all processes of this run can see.
        self.tally = tally
        self.per_kernel = per_kernel
        self.real_contents = real_contents
        self.gpu_time = gpu_time
        self.cases: dict[object, dict[str, Case]] = {}  # by the kernel's code, and by its facts
        self.overflowed: set[object] = set()
        atexit.register(self.add_launches)
        os.register_at_fork(after_in_child=self.forget_launches)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        descriptor = os.open(self.tally, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def claim(self, kernel: str, signature: str) -> str:
        """The name that an earlier run gave to the same case, or else a free one."""
        for path in (*self.folder.glob(f"{kernel}.json"), *self.folder.glob(f"{kernel}-*.json")):
            if signature in path.read_text(errors="replace"):
                shutil.rmtree(path.with_suffix(".data"), ignore_errors=True)
                return path.stem
        names = itertools.chain([kernel], (f"{kernel}-{number}" for number in itertools.count(2)))
        return next(
            name
            for name in names
            if not any((self.folder / f"{name}.{kind}").exists() for kind in ("json", "data"))
        )

    def save(self, name: str, spec: dict[str, Any]) -> None:
        unfinished = self.folder / f".{name}.tmp"
        unfinished.write_text(dumps({key: value for key, value in spec.items() if value}))
        unfinished.replace(self.folder / f"{name}.json")

    def name_kernel(self, spec: dict[str, Any], draft: Draft, copy: Path) -> dict[str, Any]:
        place = kernel_place(draft.launch.call.callee.fn, self.folder)
        spec = {**spec, "kernel": f"{place}:{spec['kernel'].rpartition(':')[2]}"}
        heuristics = draft.launch.heuristics()
        return with_true_kernel(spec, draft.source, draft.is_adapted, copy, heuristics)

    def describe_portably(self, draft: Draft, data: Path, copy: Path) -> dict[str, Any]:
        portable = Portable(draft)
        is_small = sum(len(storage.span) for storage in draft.storages) <= probe.MOST_BYTES
        while True:
            restated = portable.describe(data)
            spec = self.name_kernel({**draft.describe(), **restated}, draft, copy)
            if not is_small or not portable.is_guessed():
                return spec
            if not (name := probe.find_false_variable(spec, self.folder)):
                return spec
            portable.fix({portable.sizes.variables[name]})

    def describe(self, draft: Draft, data: Path) -> dict[str, Any]:
        copy = data.with_name(f"{data.stem}_kernel.py")
        if self.real_contents:
            data.mkdir()
            spec = self.name_kernel(draft.finish(data), draft, copy)
        else:
            spec = self.describe_portably(draft, data, copy)
        file = Path(inspect.getfile(draft.launch.call.callee.fn)).resolve()
        is_copied = copy.exists()
        home = project_around(self.folder)
        if not is_copied and home not in file.parents:
            home = package_around(file)
        origins = draft.origins(home, is_copied).describe(self.folder if is_copied else file.parent)
        return {**spec, "captured_from": origins}

    def write(self, draft: Draft, kernel: str, signature: str) -> None:
        with self.locked():
            if (self.tally / signature).exists():
                return
            name = self.claim(kernel, signature)
            spec = self.describe(draft, self.folder / f"{name}.data")
            self.save(name, {**spec, "$case": signature})
            (self.tally / signature).write_text(name)
        say("; ".join([f"captured {name}", *draft.launch.notes]))

    def all_cases(self) -> list[Case]:
        return [case for cases in self.cases.values() for case in cases.values()]

    def forget_launches(self) -> None:
        for case in self.all_cases():
            case.launches = 0

    def add_launches(self) -> None:
        gpu_time_us = round(self.gpu_time.total_us())
        for case in self.all_cases():
            with contextlib.suppress(FileNotFoundError), self.locked():  # it was skipped
                name = (self.tally / case.signature).read_text()
                spec = json.loads((self.folder / f"{name}.json").read_text())
                own = {"launches": case.launches, "gpu_time_us": gpu_time_us}
                sums = {key: spec.get(key, 0) + amount for key, amount in own.items()}
                self.save(name, {**spec, "default": case.default, **sums})

    def find_case(self, function: Any, call: Call) -> tuple[str, Case | None]:
        names = (*call.callee.arg_names, *OPTIONS)
        facts = [(name, outline(value)) for name, value in call.named().items() if name in names]
        facts += [("closure", outline([cell.cell_contents for cell in function.__closure__ or ()]))]
        return repr(facts), self.cases.setdefault(function.__code__, {}).get(repr(facts))

    def new_case(self, function: Any, facts: str) -> Case | None:
        if len(self.cases[function.__code__]) < self.per_kernel:
            identity = (kernel_place(function, self.folder), function.__qualname__, facts)
            return Case(hashlib.sha256(repr(identity).encode()).hexdigest()[:16])
        if function.__code__ not in self.overflowed:
            self.overflowed.add(function.__code__)
            say(f"{function.__name__} has more than {self.per_kernel} cases; see --per-kernel")
        return None

    def note_tuned(self, launch: Launch, config: Any) -> None:
        """After a call of an autotuner, which is one launch however many trials it made."""
        assert launch.tuner_call is not None
        with contextlib.suppress(Exception):
            _, case = self.find_case(launch.call.callee.fn, launch.tuner_call)
            if case:
                case.launches += 1
            if case and config and not case.default:
                row = launch.row(config.all_kwargs())
                case.default = {name: literal(value) for name, value in row.items()}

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
        case = new = draft = None
        with self.harmless(function.__name__):
            facts, case = self.find_case(function, launch.tuner_call or launch.call)
            in_graph = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
            if not case and not in_graph:
                new = self.new_case(function, facts)
            if new:
                draft = Draft(launch, snapshot(launch.bind(launch.call.named())))
        result = perform()
        # Only now, because a config that fails to launch leaves the case to the next one.
        if new:
            case = self.cases[function.__code__][facts] = new
        if case and not launch.tuner_call:
            case.launches += 1
        if new and draft:
            with self.harmless(function.__name__):
                self.write(draft, function.__name__, new.signature)
        return result
