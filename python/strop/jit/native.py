"""Devices, and a kernel image loaded on one. The other side is python/native/launch.c."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import torch

from ..command import StropError, program

CPU_LOCK = threading.Lock()


@dataclass(frozen=True)
class Device:
    target: str
    ordinal: int  # -1 for the CPU
    architecture: int  # 0 for the CPU
    model: str
    stream: Callable[[], int]  # the caller's current one
    variables: dict[str, str] = field(default_factory=dict)  # make the command use this device


def processor_model() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    return " ".join(line for line in lines if line.startswith(("model name", "flags")))


@functools.cache
def device_of(place: torch.device) -> Device:
    if place.type == "cpu":
        return Device("cpu", -1, 0, processor_model(), int)
    if place.type != "cuda" or torch.version.hip:
        raise StropError(f"strop runs on the CPU and on NVIDIA GPUs, not on {place}")
    gpu = torch.cuda.get_device_properties(place)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return Device(
        "cuda",
        place.index,
        10 * gpu.major + gpu.minor,
        gpu.name,
        # The public way to the stream takes microseconds. Triton uses this one too.
        functools.partial(torch._C._cuda_getCurrentRawStream, place.index),
        {"CUDA_VISIBLE_DEVICES": visible.split(",")[place.index] if visible else str(place.index)},
    )


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(program("libstrop-python.so")))
    loaded.strop_python_open.restype = loaded.strop_python_launch.restype = ctypes.c_char_p
    return loaded


def launch_on_cpu(call: bytes) -> Any:
    with CPU_LOCK:
        return library().strop_python_launch(call)


def access(parameter: Mapping[str, Any]) -> str:
    """The expression that reads a parameter, such as "a.stride.0", from the arguments."""
    name, *steps = parameter["name"].split(".")
    members = {"base": ".base", "shape": ".shape", "stride": ".strides"}
    path = "".join(members.get(step) or f"[{int(step)}]" for step in steps)
    return f"arguments[{name!r}]{path}" + (".data_ptr()" if parameter["type"] == "pointer" else "")


def packing(parameter: Mapping[str, Any]) -> str:
    kind = parameter["type"]
    return "Q" if kind in ("pointer", "uint64") else "d" if kind.startswith(("fp", "bf")) else "q"


def refuse(problem: bytes) -> NoReturn:
    raise StropError(problem.decode(errors="replace"))


class Kernel:
    def __init__(
        self, image: Path, parameters: Sequence[Mapping[str, Any]], device: Device
    ) -> None:
        handle = ctypes.c_void_p()
        problem = library().strop_python_open(bytes(image), device.ordinal, ctypes.byref(handle))
        if problem:
            refuse(problem)
        self.parameters = parameters
        self.written = {each["name"].partition(".")[0] for each in parameters if each["written"]}
        # What generated code launches with: straight-line code is several times faster than a loop.
        self.scope: dict[str, Any] = {
            "send": launch_on_cpu if device.target == "cpu" else library().strop_python_launch,
            "pack": struct.Struct("=QQqqq" + "".join(map(packing, parameters))).pack,
            "handle": handle.value,
            "stream": device.stream,
        }
        values = ", ".join(map(access, parameters))
        self.send = eval(
            f"lambda arguments, x, y=1, z=1: send(pack(handle, stream(), x, y, z, {values}))",
            {**self.scope},
        )

    def launch(self, arguments: Mapping[str, Any], grid: Sequence[int]) -> None:
        if problem := self.send(arguments, *grid):
            refuse(problem)
