"""The memory that a launch can touch, and how strop's processes get at it while the program waits.

The other side is base/program_memory.h.
"""

from __future__ import annotations

import array
import contextlib
import functools
import math
import os
import secrets
import socket
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ..capture.formulas import dtype_name, unwrap
from ..capture.memory import (
    ALIGNMENT,
    SPEC_DTYPES,
    WHOLE_STORAGE_BYTES,
    extent,
    is_dense,
    is_descriptor,
)
from ..command import StropError
from .native import Device

REQUEST = struct.Struct("=4Q")
CREDENTIALS = struct.Struct("=iII")
STAGING_BYTES = 1 << 20
SAMPLES, SAMPLE_ELEMENTS = 8, 1024
PEER_SECONDS = 10


def is_pointer(value: Any) -> bool:
    """A tensor, or what `triton.reinterpret` makes of one."""
    return isinstance(value, torch.Tensor) or type(value).__name__ == "TensorWrapper"


def holds_fp8e4b15(pointer: Any) -> bool:
    """A spec has no such dtype, so it holds the bytes."""
    return str(pointer.dtype) == "fp8e4b15"


def tensor_of(pointer: Any) -> torch.Tensor:
    return pointer if isinstance(pointer, torch.Tensor) else tensor_of(pointer.base)


def pointers_in(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """By the paths that a spec gives them."""
    value = unwrap(value)
    if is_pointer(value):
        yield path, value
    elif isinstance(value, (tuple, list)):
        for i, item in enumerate(value):
            yield from pointers_in(f"{path}.{i}", item)
    elif is_descriptor(value):
        yield f"{path}.base", value.base


def pointers_of(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {path: each for name in arguments for path, each in pointers_in(name, arguments[name])}


def reach(tensor: Any, shape: Sequence[int], strides: Sequence[int]) -> range:
    """The addresses that a layout spans from the tensor's."""
    start = tensor.data_ptr()
    return range(start, start + extent(shape, strides) * tensor.itemsize)


def own_reach(pointer: Any) -> range:
    tensor = tensor_of(pointer)
    return reach(tensor, tensor.shape, tensor.stride())


def storage_span(tensor: torch.Tensor) -> range:
    storage = tensor.untyped_storage()
    return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def fits_storage(descriptor: Any) -> bool:
    """A ragged descriptor does not: its strides rely on addresses that wrap around."""
    base = tensor_of(descriptor.base)
    return reach(base, descriptor.shape, descriptor.strides).stop <= storage_span(base).stop


def overlaps(pointers: Sequence[Any]) -> tuple[tuple[int, int, bool], ...]:
    """Each pair that shares memory, and whether the two start together."""
    spans = list(map(own_reach, pointers))
    return tuple(
        (i, k, left.start == right.start)
        for k, right in enumerate(spans)
        for i, left in enumerate(spans[:k])
        if max(left.start, right.start) < min(left.stop, right.stop)
    )


@dataclass
class View:
    tensor: torch.Tensor
    dtype: str
    shape: list[int]
    strides: list[int]

    @staticmethod
    def of(value: Any) -> View:
        """Of a pointer or a descriptor."""
        pointer = value if is_pointer(value) else value.base
        tensor = tensor_of(pointer)
        name = "uint8" if holds_fp8e4b15(pointer) else dtype_name(pointer.dtype)
        strides = tensor.stride() if pointer is value else value.strides
        return View(tensor, SPEC_DTYPES.get(name, name), list(value.shape), list(strides))

    @property
    def span(self) -> range:
        return reach(self.tensor, self.shape, self.strides)

    def to_end(self) -> View:
        """All of the storage from where this begins."""
        rest = storage_span(self.tensor).stop - self.span.start
        return (
            View(self.tensor, self.dtype, [rest // self.tensor.itemsize], [1])
            if self.span
            else self
        )

    def layout(self) -> dict[str, Any]:
        return {"dtype": self.dtype, "shape": self.shape, "strides": self.strides}


@dataclass
class Storage:
    """Views that share memory. One owns it in the spec, unless none covers all of it."""

    span: range
    views: dict[str, View] = field(default_factory=dict)

    @functools.cached_property
    def owner(self) -> str | None:
        for path, view in self.views.items():
            if view.span == self.span and "." not in path and is_dense(view.tensor):
                return path
        return None

    @property
    def name(self) -> str:
        return self.owner or next(iter(self.views)).replace(".", "_") + "_storage"

    def layout(self) -> dict[str, Any]:
        if self.owner:
            return self.views[self.owner].layout()
        first = next(iter(self.views.values()))
        count, rest = divmod(len(self.span), first.tensor.itemsize)
        return {
            "dtype": "uint8" if rest else first.dtype,
            "shape": [len(self.span) if rest else count],
        }

    def view_entry(self, path: str) -> dict[str, Any]:
        view = self.views[path]
        offset = (view.span.start - self.span.start) // view.tensor.itemsize if self.span else 0
        return {**view.layout(), "view": {"of": self.name, "offset": offset}}

    def constant(self, device: Device) -> float | None:
        """The one finite value that a storage of floats seems to hold throughout."""
        dtype = next(iter(self.views.values())).tensor.dtype
        count = len(self.span) // dtype.itemsize
        size = min(SAMPLE_ELEMENTS, count)
        first = device.read(self.span.start, min(count, 1) * dtype.itemsize)
        for start in {(count - size) * i // (SAMPLES - 1) for i in range(SAMPLES)}:
            address = self.span.start + start * dtype.itemsize
            if device.read(address, size * dtype.itemsize) != first * size:
                return None
        if not any(first):
            return 0.0
        if not dtype.is_floating_point:  # it is reinterpreted
            return None
        value = float(torch.frombuffer(first, dtype=dtype))
        return value if math.isfinite(value) else None


def kept_span(view: View) -> range:
    """A storage that is not vast is kept whole, so that its slices stay as they lie in it."""
    if not view.span:
        return range(0)
    span = storage_span(view.tensor)
    if len(span) > max(WHOLE_STORAGE_BYTES, 2 * len(view.span)):
        span = view.span
    return range(span.start - span.start % ALIGNMENT, span.stop)


def find_storages(views: Mapping[str, View]) -> list[Storage]:
    storages: list[Storage] = []
    spans = {path: kept_span(view) for path, view in views.items()}
    for path in sorted(spans, key=lambda path: spans[path].start):
        span = spans[path]
        if not storages or span.start >= storages[-1].span.stop:
            storages.append(Storage(span))
        last = storages[-1]
        last.span = range(last.span.start, max(last.span.stop, span.stop))
        last.views[path] = views[path]
    order = list(views)
    for storage in storages:
        storage.views = {path: views[path] for path in order if path in storage.views}
    return sorted(storages, key=lambda storage: order.index(next(iter(storage.views))))


@functools.cache
def staging_buffer() -> memoryview:
    """Kept, since touching new pages costs more than copying does. One thread uses it at a time."""
    return memoryview(bytearray(STAGING_BYTES))


class StorageServer:
    """Listens for as long as one request to the resident process lasts."""

    def __init__(self, device: Device, storages: Sequence[Storage]) -> None:
        self.device = device
        self.spans = [storage.span for storage in storages]
        self.name = f"strop-{secrets.token_hex(12)}"
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(f"\0{self.name}")
        self.listener.listen(socket.SOMAXCONN)

    def close(self) -> None:
        self.listener.close()

    def fill(self, index: int) -> dict[str, str]:
        return {"program": f"{self.name}:{index}"}

    def serve_one(self) -> None:
        """A peer that dies, or that gets no answer, is the resident process's to report."""
        with contextlib.suppress(OSError, EOFError, StropError), self.listener.accept()[0] as peer:
            peer.settimeout(PEER_SECONDS)
            credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
            if CREDENTIALS.unpack(credentials)[1] != os.geteuid():
                return
            request, descriptors, _, _ = socket.recv_fds(peer, REQUEST.size, 1)
            try:
                if len(request) == REQUEST.size:
                    self.answer(peer, descriptors, *REQUEST.unpack(request))
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)

    def answer(self, peer: socket.socket, descriptors: list[int], *request: int) -> None:
        index, size, mapped_size, rows = request
        if index >= len(self.spans) or not (rows == 1 or 0 < rows * size <= STAGING_BYTES):
            return
        with peer.makefile("rb") as rest:
            offsets = array.array("Q")
            offsets.fromfile(rest, rows)
        if max(offsets) + size > len(self.spans[index]):
            return
        start = self.spans[index].start
        if descriptors:
            self.device.fill(descriptors[0], mapped_size, start + offsets[0], size)
        peer.sendall(b"\1", socket.MSG_NOSIGNAL)
        for done in range(0, 0 if descriptors else rows * size, STAGING_BYTES):
            part = staging_buffer()[: rows * size - done]
            self.device.read_into(part, start + done, offsets)
            peer.sendall(part, socket.MSG_NOSIGNAL)
