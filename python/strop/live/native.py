"""Devices, and a kernel image loaded on one. The other side is python/native/."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import torch

from ..command import StropError, program
from .forking import lock_that_forks_await

OMP_PAUSE_SOFT = 1
CPU_LOCK = lock_that_forks_await()


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(program("libstrop-python.so")))
    address, size = ctypes.c_void_p, ctypes.c_size_t
    for name, parameters in {
        "open_gpu": [ctypes.c_int, address],
        "sharing_hazard": [address],
        "download": [address, address, address, address, size, size],
        "fill": [address, ctypes.c_int, size, address, size],
        "open": [ctypes.c_char_p, address, address],
        "launch": None,
    }.items():
        function = getattr(loaded, f"strop_python_{name}")
        function.restype = ctypes.c_char_p
        if parameters:
            function.argtypes = parameters
    return loaded


def refuse(problem: bytes) -> NoReturn:
    raise StropError(problem.decode(errors="replace"))


@dataclass(eq=False)
class Device:
    ordinal: int  # -1 for the CPU
    architecture: int  # 0 for the CPU
    model: str
    stream: Callable[[], int]  # the caller's current one
    variables: dict[str, str] = field(default_factory=dict)  # make the command use this device
    place: Any = None  # the torch.device of a GPU

    @functools.cached_property
    def gpu(self) -> int | None:
        handle = ctypes.c_void_p()
        if self.architecture and (
            problem := library().strop_python_open_gpu(self.ordinal, ctypes.byref(handle))
        ):
            refuse(problem)
        return handle.value

    def sharing_hazard(self) -> str | None:
        hazard = library().strop_python_sharing_hazard(self.gpu) if self.gpu else None
        return hazard.decode() if hazard else None

    def is_capturing(self) -> bool:
        return bool(self.place and torch.cuda.is_current_stream_capturing())

    def wait(self) -> None:
        """Until the tensors hold what the next launch would find."""
        if self.place:
            torch.cuda.current_stream(self.place).synchronize()

    def read(self, address: int, size: int) -> bytearray:
        data = bytearray(size)
        self.read_into(memoryview(data), address)
        return data

    def read_into(self, data: memoryview, address: int, offsets: Sequence[int] = (0,)) -> None:
        """Packs rows of equal size, one from each offset."""
        rows = len(offsets)
        target, size = (ctypes.c_char * len(data)).from_buffer(data), len(data) // rows
        if not self.place or not size:
            for row, offset in enumerate(offsets):
                ctypes.memmove(ctypes.byref(target, row * size), address + offset, size)
        elif problem := library().strop_python_download(
            self.gpu, target, address, (ctypes.c_uint64 * rows)(*offsets), rows, size
        ):
            refuse(problem)

    def fill(self, descriptor: int, mapped_size: int, address: int, size: int) -> None:
        """Copies into the device memory of another process."""
        if problem := library().strop_python_fill(self.gpu, descriptor, mapped_size, address, size):
            refuse(problem)


def processor_model() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    return " ".join(line for line in lines if line.startswith(("model name", "flags")))


@functools.cache
def device_of(place: torch.device) -> Device:
    if place.type == "cpu":
        # Or a forked child's first launch would wait for OpenMP's threads, which it lacks.
        if end_threads := getattr(library(), "omp_pause_resource_all", None):
            os.register_at_fork(before=functools.partial(end_threads, OMP_PAUSE_SOFT))
        return Device(-1, 0, processor_model(), int)
    if place.type != "cuda" or torch.version.hip:
        raise StropError(f"strop runs on the CPU and on NVIDIA GPUs, not on {place}")
    gpu = torch.cuda.get_device_properties(place)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return Device(
        place.index,
        10 * gpu.major + gpu.minor,
        gpu.name,
        # The public way to the stream takes microseconds. Triton uses this one too.
        functools.partial(torch._C._cuda_getCurrentRawStream, place.index),
        {"CUDA_VISIBLE_DEVICES": visible.split(",")[place.index] if visible else str(place.index)},
        place,
    )


def launch_on_cpu(call: bytes) -> Any:
    with CPU_LOCK:
        return library().strop_python_launch(call)


def packing(parameter: Mapping[str, Any]) -> str:
    kind = parameter["type"]
    return "Q" if kind in ("pointer", "uint64") else "d" if kind.startswith(("fp", "bf")) else "q"


@dataclass
class Binary:
    """All but `scope` is stored with the image."""

    parameters: list[dict[str, Any]]  # with their preconditions
    aliasing: list[list[Any]]  # that it was verified with: see `tuning.aliasing_of`
    compiler: str
    spec: str  # as the run that verified it is named
    doubt: str = ""  # why it is not verified
    is_provisional: bool = False  # it is to be verified again, on later inputs
    notes: list[str] = field(default_factory=list)
    resolution: float | None = None
    time_us: float | None = None
    registers: int = 0
    spill_bytes: int = 0
    shared_bytes: int = 0
    scope: dict[str, Any] = field(default_factory=dict)  # what generated code launches with

    @property
    def written(self) -> set[str]:
        return {each["name"].partition(".")[0] for each in self.parameters if each["written"]}

    def load(self, image: Path, device: Device) -> None:
        handle = ctypes.c_void_p()
        if problem := library().strop_python_open(bytes(image), device.gpu, ctypes.byref(handle)):
            refuse(problem)
        self.scope = {
            "send": library().strop_python_launch if device.gpu else launch_on_cpu,
            "pack": struct.Struct("=QQqqq" + "".join(map(packing, self.parameters))).pack,
            "handle": handle.value,
            "stream": device.stream,
            "refuse": refuse,
        }
