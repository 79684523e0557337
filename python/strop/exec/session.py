"""Switches strop on for a process, and closes its books. Every Python that the program starts
imports this, so it imports nothing heavy."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .. import command
from ..gpu_time import GpuTime
from ..imports import after_import
from ..live.forking import lock_that_forks_await
from ..live.lock_file import LockFile
from ..live.tally import Tally, tallies
from ..settings import Settings

MODES = ("tune", "check")
# A module of the program's, and the function of this package that is to follow its import.
HOOKS = {
    "triton": "hooks.hook_triton",
    "torch._dynamo": "hooks.hook_dynamo",
    "torch._inductor.runtime.triton_heuristics": "hooks.hook_inductor_kernels",
}
TUNING_HOOKS = {
    "torch._dynamo.callback": "early_hooks.hook_compilations",
    "torch._inductor.codegen.wrapper": "early_hooks.hook_calls",
    "torch._inductor.runtime.benchmarking": "early_hooks.hook_benchmarks",
    "torch._inductor.async_compile": "postpone.postpone_compiling",
    "torch._inductor.codegen.triton": "postpone.load_as_generated",
    "torch._inductor.select_algorithm": "postpone.postpone_templates",
}


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.saving = lock_that_forks_await()
        self.lock = LockFile(settings.lock) if settings.lock else None
        if self.lock:
            self.lock.create()
        self.tally_file: tuple[int, str] = 0, ""  # and the process that it is of
        self.gpu_time = None
        if settings.gpu_time:
            self.gpu_time = GpuTime(lambda: sum(each.launches for each in list(tallies.values())))
            atexit.register(self.save_gpu_time)

    def save_gpu_time(self) -> None:
        if self.gpu_time and self.tally_file[1] and (total_us := self.gpu_time.total_us()):
            with contextlib.suppress(OSError):
                Path(f"{self.tally_file[1]}.gpu").write_text(str(total_us))

    def save_tally(self) -> None:
        """At each new kernel as well as at the end, since a process may end without warning."""
        if self.gpu_time:
            self.gpu_time.count_launch()
        entries = [
            {n: getattr(each, n) for n in Tally.__slots__} for each in list(tallies.values())
        ]
        entries = [each for each in entries if each["launches"] or each["reason"] or each["faults"]]
        for entry in entries:
            spec = entry.pop("spec")
            entry["specs"] = {spec: entry["launches"]} if spec else {}
        folder = self.settings.tallies
        if not entries or not folder or not os.path.isdir(folder):
            return
        if self.tally_file[0] != os.getpid():
            if "multiprocessing.util" in sys.modules:  # whose forked processes skip atexit
                sys.modules["multiprocessing.util"].Finalize(None, self.save_tally, exitpriority=0)
            self.tally_file = (
                os.getpid(),
                os.path.join(folder, f"{os.getpid()}-{os.urandom(4).hex()}"),
            )
        with self.saving, contextlib.suppress(OSError):  # a full disk must not stop the program
            Path(self.tally_file[1]).write_text(json.dumps(entries))
            os.replace(self.tally_file[1], self.tally_file[1] + ".json")


sessions: list[Session] = []  # at most one


def current_session() -> Session | None:
    return sessions[0] if sessions else None


def run_hook(path: str) -> None:
    module, _, name = path.partition(".")
    getattr(importlib.import_module(f".{module}", __package__), name)()


def begin(settings: Settings) -> None:
    if settings.mode not in MODES:
        raise command.StropError(f"the mode is tune or check, not {settings.mode!r}")
    if settings.frozen and not (settings.lock and os.path.exists(settings.lock)):
        raise command.StropError("`frozen` needs a lock file that exists")
    if not settings.tallies:
        settings = dataclasses.replace(settings, tallies=tempfile.mkdtemp(prefix="strop-"))
        atexit.register(conclude, settings, os.getpid())
    # The processes that this one starts take part, if they have strop installed.
    os.environ["STROP_EXEC"] = settings.mode
    os.environ["STROP_EXEC_SETTINGS"] = json.dumps(dataclasses.asdict(settings))
    sessions.append(Session(settings))
    atexit.register(sessions[0].save_tally)
    for module, path in {**HOOKS, **(TUNING_HOOKS if settings.mode == "tune" else {})}.items():
        after_import(module, functools.partial(run_hook, path))


def conclude(settings: Settings, owner: int) -> None:
    """Does for a program that switched strop on itself what `strop exec` does at the end."""
    if os.getpid() != owner or not settings.tallies:
        return
    status = 0
    if os.listdir(settings.tallies) or settings.summary:
        names = ("strict", "summary", "out")
        flags = [word for name in names for word in command.flag(name, getattr(settings, name))]
        sys.stdout.flush()
        sys.stderr.flush()
        status = subprocess.call([command.program("strop"), "_conclude", settings.tallies, *flags])
    shutil.rmtree(settings.tallies, ignore_errors=True)
    if status:
        os._exit(status)  # nothing else changes the status this late


def install_from_environment() -> None:
    if not sessions:
        given = json.loads(os.environ.get("STROP_EXEC_SETTINGS") or "{}")
        begin(Settings(**{**given, "mode": os.environ["STROP_EXEC"]}))


def install(
    *,
    mode: str = "tune",
    compiler: str | None = None,
    out: str | os.PathLike[str] | None = None,
    lock: str | os.PathLike[str] | None = None,
    frozen: bool = False,
    strict: bool = False,
    deterministic: bool = False,
    summary: str | os.PathLike[str] | None = None,
    gpu_time: bool = False,
) -> None:
    """From here on, as if the program ran under `strop exec` with these flags.

    It does nothing if strop is already on: the command's flags come first.
    """
    if not sessions:
        files = {"out": out, "lock": lock, "summary": summary}
        paths: dict[str, Any] = {
            name: os.path.abspath(path) for name, path in files.items() if path
        }
        settings = Settings(
            mode,
            compiler,
            frozen=frozen,
            strict=strict,
            deterministic=deterministic,
            gpu_time=gpu_time,
            **paths,
        )
        begin(settings)
