"""One call of a kernel that has no binary yet. It is written as a spec, the way `strop capture`
writes one, so the command tunes on copies of the real tensors."""

from __future__ import annotations

import inspect
import json
import tempfile
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import triton

from .. import command
from ..capture import formulas
from ..capture.launch import Call, Launch
from ..capture.memory import ALIGNMENT, raw_bytes, snapshot, tensors_in
from ..capture.spec import Draft, constants
from ..command import StropError
from . import store
from .native import Device, Kernel, device_of

if TYPE_CHECKING:
    from .autotuner import Autotuner


@dataclass
class Winner:
    config: Any  # a triton.Config
    row: dict[str, Any]  # as results hold it, which adds strop's own options

    def __post_init__(self) -> None:
        self.name = json.dumps(self.row, sort_keys=True)


@dataclass
class ChosenLaunch(Launch):
    configs: Sequence[Any] = ()

    def tuner_configs(self) -> list[Any]:
        return list(self.configs)


def only_device(arguments: dict[str, Any]) -> Device:
    places = {t.device for name, each in arguments.items() for t in tensors_in(name, each).values()}
    if len(places) != 1:
        found = " and ".join(sorted(map(str, places))) or "no tensor"
        raise StropError(f"expected tensors on one device, found {found}")
    return device_of(places.pop())


def with_aligned_storage(value: Any) -> Any:
    """A spec's storages are aligned, and foreign memory may not be: the copy keeps its offset."""
    if isinstance(value, tuple):
        return tuple(map(with_aligned_storage, value))
    if not isinstance(value, torch.Tensor):
        return value
    shift = value.untyped_storage().data_ptr() % ALIGNMENT
    if not shift:
        return value
    contents = raw_bytes(value, range(value.untyped_storage().nbytes()))
    padded = torch.cat([contents.new_zeros(shift), contents]).untyped_storage()
    offset = shift // value.itemsize + value.storage_offset()
    return value.detach().new_empty(0).set_(padded, offset, value.shape, value.stride())


class Request:
    def __init__(self, tuner: Autotuner, named: dict[str, Any], grid: Any) -> None:
        self.tuner = tuner
        self.named = named
        self.grid = grid
        self.device = only_device(named)
        function = tuner.kernel.fn
        self.facts = (
            inspect.getfile(function),
            inspect.getsource(function),
            list(constants(function, set())),
            self.device.model,
            triton.__version__,
        )

    def launch(self, configs: Sequence[Any], named: dict[str, Any]) -> ChosenLaunch:
        outer = Call(self.tuner, (), {**named, "grid": self.grid})
        return ChosenLaunch(Call(self.tuner.kernel, (), named), outer, configs=configs)

    def row(self, config: Any) -> dict[str, Any]:
        settings = self.launch((), self.named).row(config.all_kwargs())
        return {name: formulas.literal(value) for name, value in settings.items()}

    def winner(self, row: Any, configs: Sequence[Any]) -> Winner | None:
        """The config that a row of results stands for, if it is among these."""
        if not isinstance(row, dict):
            return None
        own = {name: value for name, value in row.items() if not name.startswith("strop_")}
        return next((Winner(config, row) for config in configs if self.row(config) == own), None)

    def variant(self, config: Any) -> Any:
        launch = self.launch((), self.named)
        return launch.variant(launch.row(config.all_kwargs()), config.pre_hook)

    def traits(self, winner: Winner) -> Hashable:
        return self.tuner.binary_traits(winner, self.variant(winner.config).arguments)

    def stored_kernel(self, winner: Winner) -> Kernel | None:
        return store.load_kernel(store.name(self.facts, self.traits(winner)), self.device)

    def write_spec(self, configs: Sequence[Any], data: Path) -> dict[str, Any]:
        if self.device.target == "cuda" and torch.cuda.is_initialized():  # noqa: SIM102
            if torch.cuda.is_current_stream_capturing():
                raise StropError("cannot tune inside a CUDA graph's capture: launch once before it")
        named = {name: with_aligned_storage(value) for name, value in self.named.items()}
        launch = self.launch(configs, named)
        try:
            draft = Draft(launch, snapshot(named))
            for note in launch.notes:
                warnings.warn(f"strop: {self.tuner.__name__}: {note}", stacklevel=1)
            data.mkdir()
            spec = draft.finish(data)
        except formulas.UnsupportedError as problem:
            raise StropError(f"{self.tuner.__name__}: {problem}") from None
        # Nothing has been launched, so the interpreter gives the reference.
        return {key: part for key, part in spec.items() if key not in ("reference", "description")}

    def tune(self, configs: Sequence[Any], only: Winner | None = None) -> tuple[Winner, Kernel]:
        """With `only`, this just verifies that winner on these arguments."""
        with tempfile.TemporaryDirectory(prefix="strop-") as folder:
            path = Path(folder, f"{self.tuner.__name__}.json")
            results, image = Path(folder, "results"), Path(folder, "image")
            spec = self.write_spec(configs, Path(folder, "tensors.data"))
            rows = [only.row] if only else list({repr(row): row for row in spec["space"]}.values())
            path.write_text(json.dumps({**spec, "space": rows}))
            flags = ("--target", self.device.target, "--out", results)
            command.run("tune", path, *flags, variables=self.device.variables)
            parameters = json.loads(command.run("_image", results, image))
            [run] = self.tuner.runs[:] = json.loads(results.read_text())["runs"]
            winner = self.winner(run["winner"]["config"], configs)
            assert winner is not None
            hollow = {**spec, "args": without_fills(spec["args"]), "space": [winner.row]}
            name = store.name(self.facts, self.traits(winner))
            store.save_kernel(name, hollow, image.read_bytes(), parameters, self.device)
            return winner, Kernel(image, parameters, self.device)


def without_fills(args: dict[str, Any]) -> dict[str, Any]:
    return {
        name: {**entry, "fill": "zeros"} if isinstance(entry, dict) and "fill" in entry else entry
        for name, entry in args.items()
    }
