"""Early trials: while Inductor compiles the rest of a graph, a thread verifies and tunes the
kernels that it has generated, on random values in the layouts of their first launches.

What passes goes into the cache, where the launch finds it. Anything else is tried at its launch.
The thread makes no call to the GPU, since Inductor may be capturing a CUDA graph.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config

from ..live import resident
from ..live.files import temporary_folder
from ..live.native import Device, device_of
from ..live.resident import Progress
from ..live.trial import is_ample
from ..live.tuning import LOCK
from . import head_start
from .early_hooks import compilation
from .hooks import served
from .inductor import ServedInductorKernel, prefetch
from .placeholders import Placeholder, foresee_arguments
from .postpone import loaded
from .session import sessions

POLL_SECONDS = 0.025


def is_usable(device: Device) -> bool:
    """On the CPU, work on other cores would disturb the timing."""
    return bool(device.architecture) and not (
        resident.is_given_up(device) or device.sharing_hazard()
    )


def prefetch_now(device: Device) -> None:
    with contextlib.suppress(Exception), LOCK:  # a launch will meet the same failure
        if is_usable(device):
            with temporary_folder(sessions[0].settings) as folder, Progress("") as progress:
                prefetch(device, Path(folder), progress)


class EarlyTrials:
    """Of one compilation, on one device."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.free_bytes = torch.cuda.mem_get_info(device.place)[0] if device.place else None
        self.generated: dict[str, ServedInductorKernel] = {}  # by name, until they are called
        self.foreseen: list[tuple[ServedInductorKernel, dict[str, Any]]] = []
        self.current: ServedInductorKernel | None = None
        self.is_over = False
        self.woken = threading.Event()
        threading.Thread(target=self.work, name="strop", daemon=True).start()

    # ---- On Inductor's thread

    def add(self, tuner: Any) -> None:
        kernel = ServedInductorKernel(tuner, sessions[0])
        _ = kernel.kernel.source  # some releases of Python cannot parse on two threads at once
        served.setdefault(id(tuner), kernel)
        self.generated[tuner.inductor_meta["kernel_name"]] = kernel
        loaded.append((tuner, False))
        self.woken.set()

    def foresee(self, name: str, passed: Sequence[Any]) -> None:
        if kernel := self.generated.pop(name, None):
            types = {each: kernel.kernel.types.get(each, "") for each in kernel.calls.names}
            named = foresee_arguments(types, passed)
            size = sum(each.size for each in named.values() if isinstance(each, Placeholder))
            if self.free_bytes is None or is_ample(self.free_bytes, size):
                self.foreseen.append((kernel, named))
                self.woken.set()

    # ---- On its own

    def work(self) -> None:
        head_start.await_triton()
        with contextlib.suppress(Exception), temporary_folder(sessions[0].settings) as folder:
            while True:
                self.woken.clear()
                with LOCK, head_start.brief_switches():
                    if self.is_over or resident.is_given_up(self.device):
                        return
                    has_tried = self.try_next(Path(folder))
                if not has_tried:
                    self.woken.wait(POLL_SECONDS if self.foreseen else None)

    def try_next(self, folder: Path) -> bool:
        """A kernel that is still being built would hold up the others."""
        foreseen, progress = list(self.foreseen), Progress("", is_awaited=False)
        prefetch(self.device, folder, progress)
        building = resident.ask(self.device, {"prefetch": {}}, None, progress)["building"]
        for i, (kernel, named) in enumerate(foreseen):
            if kernel.kernel.source.hash not in building:
                self.current = self.foreseen.pop(i)[0]
                with contextlib.suppress(Exception):  # it is then tried at its launch
                    tensors = {n: v.tensor() for n, v in named.items() if type(v) is Placeholder}
                    kernel.try_early({**named, **tensors}, self.device)
                self.current = None
                return True
        return False


def may_try_early(device: Device) -> bool:
    """Nothing else may be using the GPU, or timing on it out of strop's sight."""
    if os.environ.get("STROP_EARLY_TRIALS") == "0" or sessions[0].settings.compiler:
        return False
    if not compilation.is_under_way or config.autotune_in_subproc:
        return False
    if not is_usable(device) or device.is_capturing():
        return False
    return not device.place or torch.cuda.current_stream(device.place).query()


def work_ahead(tuner: Any, is_candidate: bool) -> None:
    """For a kernel that has just been loaded, while Inductor goes on with its graph."""
    device = None
    with contextlib.suppress(Exception):  # its launch will meet the same failure
        device = device_of(torch.device(tuner.device_props.type, tuner.device_props.index))
        if not is_candidate and device not in compilation.trials and may_try_early(device):
            compilation.trials[device] = EarlyTrials(device)
        if not is_candidate and device in compilation.trials:
            compilation.trials[device].add(tuner)
            return
    loaded.append((tuner, is_candidate))
    if device:
        prefetch_now(device)


def stop(trials: Collection[EarlyTrials], wait: bool) -> None:
    """If it waits, the program gets its GPU back as soon as the current trial has ended."""
    for each in trials:
        each.is_over = True
        each.woken.set()
    if not wait:
        return
    kernel, start = next((each.current for each in trials if each.current), None), time.monotonic()
    with Progress(kernel.kernel.name if kernel else "") as progress:
        while not LOCK.acquire(timeout=POLL_SECONDS):
            progress.show("tuning")
    LOCK.release()
    if kernel:
        kernel.tuning.waited += time.monotonic() - start
    for each in trials:
        if loaded:
            prefetch_now(each.device)
