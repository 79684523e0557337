"""The tensors of a launch: how they share memory, and their contents as .npy files."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from .formulas import UnsupportedError, dtype_name

# Kernels are specialised on whether an address is a multiple of this.
ALIGNMENT = 16
# A kernel may be handed a slice and reach past it, so a storage up to this size is kept whole.
WHOLE_STORAGE_BYTES = 16 << 20

SPEC_DTYPES = {
    "int1": "bool",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "float8e4nv": "fp8e4m3",
    "float8e5": "fp8e5m2",
}


def save(path: Path, tensor: torch.Tensor) -> None:
    """NumPy has no bf16 or fp8, so they are widened, which loses nothing."""
    if tensor.dtype == torch.bfloat16 or (tensor.is_floating_point() and tensor.itemsize == 1):
        tensor = tensor.float()
    tensor = tensor.contiguous()
    kind = "f" if tensor.is_floating_point() else "i" if tensor.dtype.is_signed else "u"
    code = "|b1" if tensor.dtype == torch.bool else f"<{kind}{tensor.itemsize}"
    header = repr({"descr": code, "fortran_order": False, "shape": tuple(tensor.shape)})
    header += " " * (-(len(header) + 11) % 64) + "\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode())
        if tensor.numel():
            file.write((ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()))


def extent(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements a layout spans, with its gaps."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides)) if all(shape) else 0


def reach(tensor: torch.Tensor) -> range:
    """The bytes of its storage that a tensor spans."""
    start = int(tensor.storage_offset()) * tensor.itemsize
    return range(start, start + extent(tensor.shape, tensor.stride()) * tensor.itemsize)


def is_dense(tensor: torch.Tensor) -> bool:
    axes = sorted((stride, size) for size, stride in zip(tensor.shape, tensor.stride()) if size > 1)
    ends = [1, *(stride * size for stride, size in axes)]
    return not tensor.numel() or all(stride == end for (stride, _), end in zip(axes, ends))


def layout(tensor: torch.Tensor) -> dict[str, Any]:
    name = dtype_name(tensor.dtype)
    entry: dict[str, Any] = {"dtype": SPEC_DTYPES.get(name, name), "shape": list(tensor.shape)}
    if tensor.stride() != torch.empty(tensor.shape, device="meta").stride():
        entry["strides"] = list(tensor.stride())
    return entry


def raw_bytes(tensor: torch.Tensor, span: range) -> torch.Tensor:
    flat = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    return flat.set_(tensor.untyped_storage(), span.start, (len(span),))


def kept_span(tensors: list[torch.Tensor]) -> range:
    size = tensors[0].untyped_storage().nbytes() if tensors[0].numel() else 0
    start = min(reach(tensor).start for tensor in tensors)
    stop = max(reach(tensor).stop for tensor in tensors)
    if size <= max(WHOLE_STORAGE_BYTES, 2 * (stop - start)):
        return range(size)
    return range(start - start % ALIGNMENT, stop)


class Storage:
    """Tensors that share memory. One owns it in the spec, and the others are its views.

    The owner is an argument that covers all of it, or else an extra flat tensor.
    """

    def __init__(self, members: Mapping[str, torch.Tensor]) -> None:
        self.members = members
        tensors = list(members.values())
        self.span = kept_span(tensors)
        self.bytes = raw_bytes(tensors[0], self.span)
        self.before = self.bytes.to("cpu", copy=True)
        owners = [
            name
            for name, tensor in members.items()
            if reach(tensor) == self.span and is_dense(tensor) and "." not in name
        ]
        if owners:
            self.name, self.owner = owners[0], members[owners[0]]
        else:
            self.name = next(iter(members)).replace(".", "_") + "_storage"
            fits = len(self.span) % tensors[0].itemsize == 0 and len(self.span) > 0
            self.owner = self.bytes.view(tensors[0].dtype) if fits else self.bytes

    def view_entry(self, name: str) -> dict[str, Any]:
        tensor = self.members[name]
        offset = (reach(tensor).start - self.span.start) // tensor.itemsize if self.span else 0
        return {**layout(tensor), "view": {"of": self.name, "offset": offset}}

    def as_owner(self, contents: torch.Tensor) -> torch.Tensor:
        return contents.view(self.owner.dtype).as_strided(self.owner.shape, self.owner.stride())

    def write_input(self, folder: Path, constant: float | None) -> Any:
        """Returns the `fill`."""
        if constant is not None and self.span:
            self.as_owner(self.before).fill_(constant)
            return {"constant": constant}
        if not self.before.any():
            return "zeros"
        save(folder / f"{self.name}.in.npy", self.as_owner(self.before))
        return {"file": f"{folder.name}/{self.name}.in.npy"}

    def has_changed(self) -> bool:
        return not torch.equal(self.bytes.cpu(), self.before)

    def write_output(self, folder: Path) -> str | None:
        """Returns the file, or None if the launch changed nothing here."""
        after = self.bytes.cpu()
        if torch.equal(after, self.before):
            return None
        save(folder / f"{self.name}.out.npy", self.as_owner(after))
        return f"{folder.name}/{self.name}.out.npy"


def is_descriptor(value: object) -> bool:
    return all(hasattr(value, name) for name in ("base", "block_shape", "strides"))


def tensors_in(name: str, value: Any) -> dict[str, torch.Tensor]:
    """By the paths that a spec gives them."""
    if isinstance(value, torch.Tensor):
        return {name: value.detach()}
    if is_descriptor(value):
        if getattr(value, "padding", "zero") != "zero":
            raise UnsupportedError(f"the descriptor {name} pads with {value.padding}")
        return {f"{name}.base": value.base.detach().as_strided(value.shape, value.strides)}
    items = enumerate(value) if isinstance(value, (tuple, list)) else ()
    return {path: t for i, item in items for path, t in tensors_in(f"{name}.{i}", item).items()}


def snapshot(arguments: Mapping[str, Any]) -> list[Storage]:
    groups: dict[object, dict[str, torch.Tensor]] = {}
    for name, value in arguments.items():
        for path, tensor in tensors_in(name, value).items():
            key = tensor.untyped_storage().data_ptr() if tensor.numel() else path
            groups.setdefault(key, {})[path] = tensor
    return [Storage(members) for members in groups.values()]
