"""Has the resident process verify or tune a request, on copies of its tensors."""

from __future__ import annotations

import collections
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..command import NO_WINNER, StropError
from ..settings import Settings
from .fills import early_fill, random_fill, substitutes
from .request import Judge, Request, SpecWriter
from .resident import Progress, is_given_up, losses
from .storages import Storage, find_storages

FOLLOWS_ADDRESSES = "it follows addresses that it loads, so it cannot run on copies"
SPARSE_NOTE = "verified only on the parts of vast tensors that it touches, and not timed"
RANDOM_NOTE = "verified on random values, since the program's own proved nothing"
EARLY_NOTE = "verified on random values, while its graph was being compiled"
SLICE_NOTE = "it reaches past the end of a slice, into the rest of its storage"
UNEVEN_NOTE = "its configs write different parts of {}, so they were not compared there"
# In the reason of a dispute.
UNEVEN_STORAGE = re.compile(r"\((?:only one writes|they write different elements of) (\w+)")
VOID = "the inputs prove nothing"  # the cause of such a verdict
DEFERRED = "still compiling"  # likewise
# Tensors of this size, with this much for each program, are unlikely to be touched throughout.
VAST_BYTES, VAST_BYTES_PER_PROGRAM = 128 << 20, 2 << 20
# A GPU with this many times their size free takes copies of them in no time, and will not miss it.
AMPLE_ROOM = 16
UNVERIFIABLE = "nothing can be verified"  # in an error
OUT_OF_MEMORY = ("cannot allocate", "out of memory")


class CapturingError(StropError):
    """The same launch can be served once it is made outside a CUDA graph's capture."""


class NoRoomError(StropError):
    """The launch is sound, but the device cannot take the runner or its copies."""


class WrongError(StropError):
    """An early trial has found every config wrong that it could run."""


@dataclass
class Trial:
    run: dict[str, Any]  # as a results file holds it
    rows: list[dict[str, Any]]  # the config of each variant there
    config: dict[str, Any] | None  # of the winner, or of the first that passed
    parameters: list[dict[str, Any]]
    image: Path
    stages: dict[str, float]  # when each ended, in seconds
    doubt: str  # why nothing was verified
    is_provisional: bool  # later inputs may prove more

    @property
    def notes(self) -> list[str]:
        """The program itself is the other process on the GPU, and it waits."""
        return [note for note in self.run.get("notes", ()) if "GPU was shared" not in note]

    @property
    def has_deferred(self) -> bool:
        return any(each.get("cause") == DEFERRED for each in self.run["candidates"])

    def failures(self, statuses: Callable[[str], bool]) -> list[str]:
        """The commonest, each with the reason of its first config."""
        failed = [each for each in self.run["candidates"] if statuses(each["status"])]
        reasons = {(each["status"], each.get("cause")): each.get("reason") for each in failed[::-1]}
        counts = collections.Counter((each["status"], each.get("cause")) for each in failed)
        return [f"{count} {key[0]}: {reasons[key]}" for key, count in counts.most_common(3)]

    @property
    def rejections(self) -> list[str]:
        """Of configs that Triton might have chosen."""
        failures = self.failures(lambda status: status in ("wrong", "fault"))
        return [f"of its configs, {each.splitlines()[0]}" for each in failures]

    def refusal(self, name: str) -> StropError:
        failures = self.failures(lambda status: status != "ok")
        return StropError(f"no config of {name} passed. " + "; ".join(failures), NO_WINNER)


def with_status(reply: Mapping[str, Any], status: str, cause: str | None = None) -> list[Any]:
    candidates = reply["run"]["candidates"]
    return [c for c in candidates if c["status"] == status and cause in (None, c.get("cause"))]


def is_ample(free_bytes: int, size: int) -> bool:
    return max(size, VAST_BYTES) * AMPLE_ROOM < free_bytes


class Examiner:
    def __init__(self, writer: SpecWriter, settings: Settings, progress: Progress) -> None:
        self.writer, self.settings, self.progress = writer, settings, progress
        self.effects = writer.lower(progress)
        self.storages = find_storages(writer.views)
        self.image = writer.folder / "image"
        self.stages: collections.Counter[str] = collections.Counter()  # of all its attempts

    @property
    def size(self) -> int:
        return sum(len(storage.span) for storage in self.storages)

    def has_room(self) -> bool:
        request = self.writer.request
        if request.early_on:  # or else there would be no early trial
            return True
        place = request.device.place
        return bool(place) and is_ample(torch.cuda.mem_get_info(place)[0], self.size)

    def ask(self, action: str, fills: Sequence[Any], **more: Any) -> dict[str, Any]:
        """`more` goes into the spec."""
        settings = self.settings
        order = {
            "action": action,
            "image": str(self.image),
            "out": "" if action in ("build", "sparse") or "space" in more else settings.out or "",
            "has_room": self.has_room(),
            "may_defer": self.writer.request.may_defer,
            "deterministic": settings.deterministic and action == "tune",
        }
        more.update({"compiler": settings.compiler} if settings.compiler else {})
        reply = self.writer.run(order, more, self.storages, fills, self.progress)
        self.stages.update(reply["stages"])
        return reply

    def fills(self, substitute: bool = False) -> list[Any]:
        """For each storage. None stands for the program's contents."""
        request = self.writer.request
        fills = substitutes(self.storages, self.effects, request.device) if substitute else {}
        fills.update({name: {"constant": value} for name, value in request.fills.items()})
        return [fills.get(storage.name) for storage in self.storages]

    def build(self, **more: Any) -> dict[str, Any]:
        return self.ask("build", ["zeros"] * len(self.storages), **more)

    def on_copies(self, action: str, fills: Sequence[Any], **more: Any) -> dict[str, Any]:
        """Memory that PyTorch only keeps for later is given up if the copies need it."""
        attempts = 2 if self.writer.request.device.place else 1
        while True:
            try:
                return self.ask(action, fills, **more)
            except StropError as problem:
                if not any(words in str(problem) for words in OUT_OF_MEMORY):
                    raise
                if not (attempts := attempts - 1):
                    raise NoRoomError(f"there is no memory to verify it: {problem}") from None
            torch.cuda.empty_cache()

    def on_touched_parts(self) -> dict[str, Any] | None:
        """None unless the launch touches little of vast tensors, which are not worth copying."""
        request = self.writer.request
        programs = max(math.prod(variant.grid) for variant in request.variants)
        is_vast = self.size >= max(VAST_BYTES, programs * VAST_BYTES_PER_PROGRAM)
        if not is_vast or request.judge != Judge() or self.has_room():
            return None
        try:
            reply = self.ask("sparse", self.fills())
        except StropError:
            return None
        for candidate in reply["run"]["candidates"]:
            candidate.update(
                next((c for c in reply["failed"] if c["config"] == candidate["config"]), {})
            )
        reply["run"].update(reference={"resolution": reply.get("resolution")}, notes=[SPARSE_NOTE])
        return reply

    def verify(self, action: str, **more: Any) -> dict[str, Any]:
        def attempt(fills: Sequence[Any]) -> dict[str, Any]:
            return self.on_copies(action, fills, **more)

        fills = self.fills(substitute=action != "check" and not self.writer.request.judge.reference)
        reply = attempt(fills)
        # The failure may come of the random values, or of a kernel that reaches past its slices.
        faulted, is_void = with_status(reply, "fault"), with_status(reply, "disputed", VOID)
        if "config" not in reply and fills != self.fills() and (faulted or is_void):
            reply = attempt(self.fills())
        if "config" not in reply and faulted and action != "check" and self.extend_slices():
            reply = attempt(self.fills())
            reply["run"].setdefault("notes", []).append(SLICE_NOTE)
        if "config" not in reply and with_status(reply, "disputed", VOID):
            return self.on_random_values(attempt, fills) or reply
        return reply

    def uneven_storage(self, reply: Mapping[str, Any]) -> Storage | None:
        """One that configs write differently, as their autotuner expects. There must be another
        output to compare them by."""
        reasons = " ".join(each["reason"] for each in with_status(reply, "disputed"))
        names = UNEVEN_STORAGE.findall(reasons)
        reset = {*self.writer.request.reset} - self.writer.scratch
        compared = self.effects["written"].keys() - self.writer.scratch
        for storage in self.storages if "config" not in reply else ():
            paths = storage.views.keys()
            if storage.name in names and paths <= reset and compared - paths:
                return storage
        return None

    def verify_uneven(self, action: str) -> dict[str, Any]:
        """Configs may differ in where they leave partial sums, or in whether they use an input as
        scratch. Each is then right if it does as its own source says."""
        reply, uneven = self.verify(action), set[str]()
        while storage := self.uneven_storage(reply):
            uneven.update(storage.views)
            self.writer.scratch |= uneven
            reply = self.verify(action)
        if not uneven or "config" not in reply:
            return reply
        self.writer.scratch -= uneven
        alone = self.verify("verify", space=[reply["config"]])
        reply["run"].setdefault("notes", []).append(UNEVEN_NOTE.format(", ".join(sorted(uneven))))
        return reply if "config" in alone else alone

    def extend_slices(self) -> bool:
        """To the ends of their storages. False if there is none, or the user names the outputs."""
        views = self.writer.views
        longer = {path: view.to_end() for path, view in views.items() if not path.endswith(".base")}
        longer = {path: view for path, view in longer.items() if view.span != views[path].span}
        if not longer or self.writer.request.judge.reference:
            return False
        views.update(longer)
        self.storages = find_storages(views)
        return True

    def on_random_values(
        self, attempt: Callable[[Sequence[Any]], dict[str, Any]], tried: Sequence[Any]
    ) -> dict[str, Any] | None:
        """For inputs that prove nothing, such as terms that cancel. None unless a config passes."""
        own = self.fills()
        fills = [fill or random_fill(each, self.effects) for each, fill in zip(self.storages, own)]
        if fills in (tried, own) or self.writer.request.judge.reference:
            return None
        reply = attempt(fills)
        reply["run"].setdefault("notes", []).append(RANDOM_NOTE)
        return reply if "config" in reply else None

    def conclude(
        self, reply: Mapping[str, Any], doubt: str = "", is_provisional: bool = False
    ) -> Trial:
        for candidate in reply["run"]["candidates"]:
            if "reason" in candidate:
                candidate["reason"] = self.writer.explain(candidate["reason"])
        return Trial(
            reply["run"],
            self.writer.rows,
            reply.get("config"),
            reply.get("parameters", []),
            self.image,
            dict(self.stages),
            doubt,
            is_provisional,
        )


def run_trial(
    request: Request, action: str, settings: Settings, folder: Path, name: str, progress: Progress
) -> Trial:
    """`action` is "verify", "check" or "tune". The image lasts as long as `folder`."""
    examiner = Examiner(SpecWriter(request, folder, name), settings, progress)
    doubt, is_provisional = "", False
    if examiner.effects.get("follows_addresses"):
        reply, doubt = examiner.build(), FOLLOWS_ADDRESSES
    else:
        try:
            reply = examiner.on_touched_parts() or examiner.verify_uneven(action)
        except StropError as problem:
            if settings.has_fallback or UNVERIFIABLE not in str(problem):
                raise
            reply, doubt = examiner.build(), str(problem)
    if "config" not in reply and (void := with_status(reply, "disputed", VOID)):
        reply = examiner.build(**({"space": [void[0]["config"]]} if void[0]["config"] else {}))
        doubt, is_provisional = f"{VOID}: {void[0]['reason'].partition(';')[0]}", True
    return examiner.conclude(reply, doubt, is_provisional)


def run_early_trial(
    request: Request, action: str, settings: Settings, folder: Path, name: str, progress: Progress
) -> Trial:
    """As `run_trial`, on random values. Fails wherever the program's own might prove more."""
    examiner = Examiner(SpecWriter(request, folder, name), settings, progress)
    fills = [
        fill or early_fill(storage, examiner.effects)
        for storage, fill in zip(examiner.storages, examiner.fills())
    ]
    if None in fills or examiner.effects.get("follows_addresses"):
        raise StropError("it needs the program's values")
    reply = examiner.ask(action, fills)
    reply["run"].setdefault("notes", []).append(EARLY_NOTE)
    trial = examiner.conclude(reply)
    if "weaknesses" in reply or with_status(reply, "fault") or with_status(reply, "disputed"):
        raise StropError("random values do not suit it")
    if trial.config is None and with_status(reply, "wrong"):
        raise WrongError(f"on random values, {trial.refusal(request.kernel.name)}")
    return trial


def prepare_device(request: Request, settings: Settings) -> None:
    """Before any wait for another process, which may itself be waiting for this stream."""
    if is_given_up(request.device) and settings.has_fallback:
        raise StropError(losses[0])
    if request.device.is_capturing():
        raise CapturingError("cannot tune inside a CUDA graph's capture: launch once before it")
    if hazard := request.device.sharing_hazard():
        if settings.has_fallback or "MPS" not in hazard:
            raise NoRoomError(hazard)
        warnings.warn(f"strop: {hazard}", stacklevel=1)
    request.device.wait()
