"""Launches strop's kernel images from Python, through bridge.c."""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any


class Error(ctypes.Structure):
    """As in base/error.h."""

    _fields_ = (
        ("kind", c_int),
        ("details", ctypes.c_char * 644),
        ("message", ctypes.c_char * 2044),
    )


MEMBERS = {"base": "base", "shape": "shape", "stride": "strides"}  # of a descriptor
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "bridge_open": (c_void_p, POINTER(Error)),
    "bridge_load": (c_void_p, c_void_p, c_char_p, POINTER(Error)),
    "bridge_parameter_name": (c_char_p, c_void_p, c_int),
    "bridge_set": (None, c_void_p, c_int, c_int64, c_double),
    "bridge_launch": (c_bool, c_void_p, c_int64, c_int64, c_int64, POINTER(Error)),
}


class Bridge:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        for name, (result, *parameters) in SIGNATURES.items():
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, parameters
        self.device = self.checked(self.library.bridge_open)

    @staticmethod
    def checked(function: Callable[..., Any], *arguments: Any) -> Any:
        error = Error()
        result = function(*arguments, ctypes.byref(error))
        if not result:
            raise RuntimeError(error.message.decode(errors="replace"))
        return result

    def bind(
        self, image: Path, arguments: Mapping[str, Any], grid: tuple[int, ...]
    ) -> Callable[[], object]:
        """Returns a call that launches the image. The tensors must outlive it."""
        kernel = self.checked(self.library.bridge_load, self.device, bytes(image))
        index = 0
        while name := self.library.bridge_parameter_name(kernel, index):
            first, *positions = name.decode().split(".")
            value = arguments[first]
            for position in positions:
                value = (
                    getattr(value, MEMBERS[position])
                    if position in MEMBERS
                    else value[int(position)]
                )
            if isinstance(value, float):
                self.library.bridge_set(kernel, index, 0, value)
            else:
                integer = value.data_ptr() if hasattr(value, "data_ptr") else int(value)
                self.library.bridge_set(kernel, index, integer, float(integer))
            index += 1
        sides = (*grid, 1, 1)[:3]
        return lambda: self.checked(self.library.bridge_launch, kernel, *sides)
