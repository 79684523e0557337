"""Has the resident process verify or tune a request, on copies of its tensors."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..command import NO_WINNER, StropError
from ..settings import Settings
from .request import Request, SpecWriter
from .resident import Progress, losses
from .storages import Storage, find_storages

FOLLOWS_ADDRESSES = "it follows addresses that it loads, so it cannot run on copies"
OUT_OF_MEMORY = ("cannot allocate", "out of memory")


class CapturingError(StropError):
    """The same launch can be served once it is made outside a CUDA graph's capture."""


class NoRoomError(StropError):
    """The launch is sound, but the device cannot take the runner or its copies."""


@dataclass
class Trial:
    run: dict[str, Any]  # as a results file holds it
    rows: list[dict[str, Any]]  # the config of each variant there
    config: dict[str, Any] | None  # of the winner, or of the first that passed
    parameters: list[dict[str, Any]]
    image: Path
    stages: dict[str, float]  # when each ended, in seconds
    doubt: str  # why nothing was verified

    def refusal(self, name: str) -> StropError:
        failed = [each for each in self.run["candidates"] if each["status"] != "ok"]
        reasons = {(each["status"], each.get("cause")): each.get("reason") for each in failed[::-1]}
        counts = collections.Counter((each["status"], each.get("cause")) for each in failed)
        parts = [f"{count} {key[0]}: {reasons[key]}" for key, count in counts.most_common(3)]
        return StropError(f"no config of {name} passed. " + "; ".join(parts), NO_WINNER)


def choose_fills(
    writer: SpecWriter, storages: Sequence[Storage], effects: Mapping[str, Any], substitute: bool
) -> list[Any]:
    """None stands for the program's contents.

    On zeros every config is right, and a first launch is often a warm-up on them. So with
    `substitute`, floats that are all zero and only read become random.
    """
    request = writer.request
    fills: list[Any] = []
    for storage in storages:
        views = storage.views
        if storage.owner and storage.owner in request.fills:
            fills.append({"constant": request.fills[storage.owner]})
        elif (
            substitute
            and storage.layout()["dtype"].startswith(("fp", "bf"))
            and views.keys() & effects["read"].keys()
            and not views.keys() & effects["written"].keys()
            and storage.is_blank(request.device)
        ):
            fills.append("normal")
        else:
            fills.append(None)
    return fills


def run_with_room(writer: SpecWriter, *arguments: Any) -> dict[str, Any]:
    """Memory that PyTorch only keeps for later is given up if the copies need it."""
    for attempt in range(2):
        try:
            return writer.run(*arguments)
        except StropError as problem:
            if not any(words in str(problem) for words in OUT_OF_MEMORY):
                raise
            if attempt or not writer.request.device.place:
                raise NoRoomError(f"there is no memory to verify it: {problem}") from None
        torch.cuda.empty_cache()
    raise AssertionError


def has_status(reply: Mapping[str, Any], status: str) -> bool:
    return any(each["status"] == status for each in reply["run"]["candidates"])


def run_trial(
    request: Request, action: str, settings: Settings, folder: Path, name: str, progress: Progress
) -> Trial:
    """`action` is "verify" or "tune". The image lasts as long as `folder`."""
    writer = SpecWriter(request, folder, name)
    effects = writer.lower(progress)
    image = folder / "image"
    order: dict[str, Any] = {"action": action, "image": str(image), "out": settings.out or ""}
    order["deterministic"] = settings.deterministic and action == "tune"
    more = {"compiler": settings.compiler} if settings.compiler else {}
    storages = find_storages(writer.views)
    doubt = FOLLOWS_ADDRESSES if effects.get("follows_addresses") else ""
    if doubt:
        order.update(action="build", out="")
        reply = writer.run(order, more, storages, ["zeros"] * len(storages), progress)
    else:
        substitute = settings.mode == "tune" and not request.judge.reference
        fills = choose_fills(writer, storages, effects, substitute)
        reply = run_with_room(writer, order, more, storages, fills, progress)
        # A fault may come of the random values, or of the part of a storage that was left out.
        whole = find_storages(writer.views, whole=True)
        differs = "normal" in fills or [s.span for s in whole] != [s.span for s in storages]
        if differs and "config" not in reply and has_status(reply, "fault"):
            fills = choose_fills(writer, whole, effects, substitute=False)
            reply = run_with_room(writer, order, more, whole, fills, progress)
    for candidate in reply["run"]["candidates"]:
        if "reason" in candidate:
            candidate["reason"] = writer.explain(candidate["reason"])
    parameters = reply.get("parameters", [])
    return Trial(
        reply["run"], writer.rows, reply.get("config"), parameters, image, reply["stages"], doubt
    )


def prepare_device(request: Request, settings: Settings) -> None:
    """Before any wait for another process, which may itself be waiting for this stream."""
    if losses and settings.has_fallback:
        raise StropError(losses[0])
    if request.device.is_capturing():
        raise CapturingError("cannot tune inside a CUDA graph's capture: launch once before it")
    if hazard := request.device.sharing_hazard():
        if settings.has_fallback or "MPS" not in hazard:
            raise NoRoomError(hazard)
        warnings.warn(f"strop: {hazard}", stacklevel=1)
    request.device.wait()
