"""A launch under one or more configs, written as a spec for the resident process."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import triton

from ..capture import formulas
from ..capture.memory import is_descriptor, save
from ..command import StropError
from . import resident, store
from .kernel import LiveKernel, Variant
from .native import Device, device_of
from .storages import Storage, StorageServer, View, find_storages, is_pointer, pointers_of

SPEC_ADVICE = re.compile('; name the right one under "reference" in the spec.*')


@dataclass(frozen=True)
class Judge:
    """What the user says is right, where the interpreter is not to."""

    reference: Callable[..., Mapping[str, torch.Tensor]] | None = None
    tolerance: Mapping[str, Any] | None = None


def only_device(arguments: Mapping[str, Any]) -> Device:
    places = {pointer.device for pointer in pointers_of(arguments).values()}
    if len(places) > 1:
        found = " and ".join(sorted(map(str, places)))
        raise StropError(f"expected tensors on one device, found {found}")
    if not places and torch.cuda.is_available():
        places = {torch.device("cuda", torch.cuda.current_device())}
    return device_of(places.pop() if places else torch.device("cpu"))


def views_in(path: str, value: Any) -> dict[str, View]:
    if is_pointer(value):
        return {path: View.of(value)}
    if is_descriptor(value):
        return {f"{path}.base": View.of(value)}
    items = enumerate(value) if isinstance(value, tuple) else ()
    return {at: view for i, item in items for at, view in views_in(f"{path}.{i}", item).items()}


@dataclass
class Request:
    kernel: LiveKernel
    variants: Sequence[Variant]
    fills: Mapping[str, float] = field(default_factory=dict)  # that precede each launch
    judge: Judge = Judge()
    extras: Mapping[str, Any] = field(default_factory=dict)  # strop's own tunables, if they are set
    may_defer: bool = False  # a winner will do that the slowest configs to compile have not raced
    scratch: Collection[str] = ()  # tensors that nothing reads after the launch
    reset: Collection[str] = ()  # those that an autotuner resets or restores between its configs
    # For an early trial, the GPU. The tensors are then placeholders, which hold nothing.
    early_on: Device | None = None

    @functools.cached_property
    def device(self) -> Device:
        return self.early_on or only_device(self.variants[0].arguments)


class SpecWriter:
    def __init__(self, request: Request, folder: Path, name: str) -> None:
        """`folder` is a temporary one. `name` tells the kernel's cases apart in results."""
        self.request, self.folder = request, folder
        self.path = folder / f"{request.kernel.name}-{name[:6]}.json"
        self.source, self.held = request.kernel.adapt(request.variants)
        self.scratch = set(request.scratch)
        self.kernel_file = store.save_source(self.source, folder)
        self.rows = [
            {
                **{n: formulas.literal(held.get(n, value)) for n, value in variant.config.items()},
                **request.extras,
            }
            for variant, held in zip(request.variants, self.held)
        ]

    @functools.cached_property
    def views(self) -> dict[str, View]:
        first = self.held[0]
        return {at: view for name in first for at, view in views_in(name, first[name]).items()}

    def express(self, values: Sequence[Any]) -> Any:
        return formulas.express(None, self.rows, values)

    def entry(self, path: str, values: Sequence[Any], tensor: Callable[[str], Any]) -> Any:
        """For an argument that has these values under the configs."""
        if is_pointer(values[0]):
            return tensor(path)
        if is_descriptor(values[0]):
            sides = zip(*(value.block_shape for value in values))
            return {"descriptor_of": tensor(f"{path}.base"), "block": [*map(self.express, sides)]}
        if isinstance(values[0], tuple) and len({len(value) for value in values}) == 1:
            return [self.entry(f"{path}.{i}", each, tensor) for i, each in enumerate(zip(*values))]
        return self.express(values)

    def spec(self, owners: Mapping[str, Any], tensor: Callable[[str], Any]) -> dict[str, Any]:
        variants = self.request.variants
        given = [{**variant.options, **held} for variant, held in zip(variants, self.held)]
        tunables = {name for row in self.rows for name in row}
        shape, args = {}, dict(owners)
        for name in dict.fromkeys(name for each in given for name in each):
            if name not in tunables and name not in owners:
                args[name] = self.entry(name, [each.get(name) for each in given], tensor)
                is_size = name in self.held[0] and "stride" not in name.lower()
                is_taken = name == "args" or name in variants[0].options
                if type(args[name]) is int and is_size and not is_taken:
                    shape[name] = args.pop(name)
        rows = list({json.dumps(row): row for row in self.rows}.values())
        spec = {
            "kernel": f"{self.kernel_file}:{self.source.function}",
            "triton": triton.__version__,
            "shapes": [shape] if shape else None,
            "args": args,
            "grid": [
                self.express(sides) for sides in zip(*((*v.grid, 1, 1)[:3] for v in variants))
            ],
            "space": rows if any(rows) else None,
            "$early": bool(self.request.early_on),
        }
        return {key: value for key, value in spec.items() if value}

    def hollow_spec(self) -> dict[str, Any]:
        """Enough to compile: of each tensor it has only the dtype."""
        return self.spec({}, lambda path: {"dtype": self.views[path].dtype, "shape": [1]})

    def spec_on(self, storages: Sequence[Storage], fills: Sequence[Any]) -> dict[str, Any]:
        def role(storage: Storage) -> dict[str, str]:
            return {"role": "scratch"} if storage.views.keys() <= self.scratch else {}

        def tensor(path: str) -> dict[str, Any]:
            storage = next(each for each in storages if path in each.views)
            return {**storage.view_entry(path), **role(storage)}

        owners = {s.name: {**s.layout(), **role(s), "fill": f} for s, f in zip(storages, fills)}
        return self.spec(owners, tensor)

    def ask(
        self,
        spec: Mapping[str, Any],
        request: Mapping[str, Any],
        server: StorageServer | None,
        progress: resident.Progress,
    ) -> dict[str, Any]:
        self.path.write_text(json.dumps(spec))
        reply = resident.ask(
            self.request.device, {**request, "spec": str(self.path)}, server, progress
        )
        if "error" in reply:
            raise StropError(self.explain(reply["error"]))
        return reply

    def explain(self, message: str) -> str:
        """In the program's terms."""
        message = SPEC_ADVICE.sub("", self.source.locate(message, str(self.kernel_file)))
        return message.replace(f"{self.path}: ", "").replace(str(self.path), "the launch")

    def lower(self, progress: resident.Progress, every: bool = False) -> dict[str, Any]:
        """With `every`, the tensors may be those that torch.compile traces with."""
        if every:
            spec = self.hollow_spec()
        else:
            storages = find_storages(self.views)
            spec = self.spec_on(storages, ["zeros"] * len(storages))
        return self.ask(spec, {"action": "lower", "every": every}, None, progress)

    def reference_files(self) -> dict[str, Any]:
        """The user's function runs here, on copies, as it may need anything of the program's."""
        reference = self.request.judge.reference
        assert reference is not None
        arguments = self.request.variants[0].arguments
        signature = inspect.getfullargspec(reference)
        named = {
            name: value.detach().clone() if isinstance(value, torch.Tensor) else value
            for name, value in arguments.items()
            if signature.varkw or name in (*signature.args, *signature.kwonlyargs)
        }
        for name, value in self.request.fills.items():
            if name in named:
                named[name].fill_(value)
        outputs = reference(**named)
        if not isinstance(outputs, Mapping) or not outputs.keys() <= self.views.keys():
            raise TypeError("a reference returns a dict of tensors, by their parameters' names")
        for name, output in outputs.items():
            save(self.folder / f"{name}.npy", output.detach().cpu())
        return {"files": {name: str(self.folder / f"{name}.npy") for name in outputs}}

    def run(
        self,
        request: Mapping[str, Any],
        more: Mapping[str, Any],
        storages: Sequence[Storage],
        fills: Sequence[Any],
        progress: resident.Progress,
    ) -> dict[str, Any]:
        """A storage whose fill is None has the program's contents. `more` goes into the spec."""
        judge = self.request.judge
        with contextlib.closing(StorageServer(self.request.device, storages)) as server:
            spec = self.spec_on(storages, [f or server.fill(i) for i, f in enumerate(fills)])
            if judge.tolerance:
                spec["tolerance"] = judge.tolerance
            if judge.reference:
                spec["reference"] = self.reference_files()
            return self.ask({**spec, **more}, request, server, progress)
