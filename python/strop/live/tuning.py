"""Finds a launch's winner and its binary: in this process, in the lock file, in the cache, or by a
trial.

A winner is chosen once for each value of an autotuner's key. It needs a binary for each description
of the arguments (see traits.py), and another whenever they break that binary's preconditions or
share memory in a new way. Each binary is verified before its first launch.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..capture.formulas import UnsupportedError, unwrap
from ..command import NO_WINNER, StropError
from ..settings import Settings
from . import store
from .dispatch import meets_preconditions
from .files import temporary_folder
from .forking import lock_that_forks_await
from .kernel import LiveKernel, Variant
from .lock_file import LockFile
from .native import Binary, Device
from .request import Judge, Request
from .resident import Progress
from .source import fingerprint
from .storages import overlaps, pointers_of
from .tally import Tally, tally_of, withdraw_note
from .traits import describe
from .trial import FOLLOWS_ADDRESSES, Trial, prepare_device, run_early_trial, run_trial

# Held by whoever makes a plan.
LOCK = lock_that_forks_await()
# If a kernel's first inputs proved nothing, these launches are tried as well.
RETRIED_LAUNCHES = (2, 4, 8, 16)
# This one waits for the configs that the first did not. It is the same on every rank.
DECIDING_LAUNCH = 4
DEFERRED_NOTE = f"its slowest configs to compile are not timed before launch {DECIDING_LAUNCH}"


@dataclass
class Winner:
    config: dict[str, str]  # from `spell`
    extras: dict[str, Any]  # strop's own tunables
    times_us: list[float]  # of each config that raced; infinite if it failed or was not timed
    is_timed: bool = True  # or else it is only the first that would do
    is_provisional: bool = False
    has_deferred: bool = False  # some configs have yet to race it


def spell(config: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON can hold it."""
    plain = {name: unwrap(value) for name, value in config.items()}
    return {n: v if type(v) in (int, bool, str) else fingerprint(v) for n, v in plain.items()}


def split_extras(row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    extras = {name: value for name, value in row.items() if name.startswith("strop_")}
    return {name: value for name, value in row.items() if name not in extras}, extras


def aliasing_of(arguments: Mapping[str, Any], written: set[str]) -> list[list[Any]]:
    """The pairs of tensors that overlap, where one is written."""
    pointers = pointers_of(arguments)
    paths = list(pointers)
    return [
        [paths[i], paths[k], is_same]
        for i, k, is_same in overlaps(list(pointers.values()))
        if {paths[i].partition(".")[0], paths[k].partition(".")[0]} & written
    ]


def suits(binary: Binary, variant: Variant) -> bool:
    if not meets_preconditions(binary, variant.arguments):
        return False
    aliasing = aliasing_of(variant.arguments, binary.written)
    return binary.doubt == FOLLOWS_ADDRESSES or not aliasing or aliasing == binary.aliasing


def load(binary: Binary, image: Path, request: Request) -> None:
    if not request.early_on:
        binary.load(image, request.device)


def describe_launch(kernel: LiveKernel, variant: Variant) -> list[Any]:
    arguments = [
        fingerprint(unwrap(value))
        if name in kernel.constexprs
        else describe(value, name not in kernel.unspecialised)
        for name, value in variant.arguments.items()
    ]
    return [arguments, sorted(spell(variant.options).items())]


def describe_judge(judge: Judge) -> Any:
    code = getattr(judge.reference, "__code__", None)
    return judge.tolerance, code and (code.co_code, code.co_names, str(code.co_consts))


class Tuning:
    """Of one kernel."""

    def __init__(self, kernel: LiveKernel, settings: Settings, lock: LockFile | None) -> None:
        self.kernel, self.settings, self.lock = kernel, settings, lock
        self.binaries: dict[tuple[Device, str], list[Binary]] = {}
        self.runs: list[dict[str, Any]] = []  # of the last trial
        self.provisional_winners: dict[str, Winner] = {}
        self.undecided: dict[str, Winner] = {}  # that have deferred some configs
        self.launches: collections.Counter[str] = collections.Counter()  # of what is provisional
        # Is told of each wait, and may use it to start on other kernels.
        self.look_ahead: Callable[[Device, Path, Progress], None] | None = None
        self.waited = 0.0  # since a tally was last told
        self.stages: collections.Counter[str] = collections.Counter()  # likewise

    @contextlib.contextmanager
    def waiting(self, request: Request, name: str) -> Iterator[tuple[Path, Progress]]:
        if not request.early_on:
            prepare_device(request, self.settings)
        start = time.monotonic()
        try:
            with (
                Progress(self.kernel.name, is_awaited=not request.early_on) as progress,
                store.turn(name, progress),
                temporary_folder(self.settings) as folder,
            ):
                if self.look_ahead:
                    self.look_ahead(request.device, Path(folder), progress)
                yield Path(folder), progress
        except UnsupportedError as problem:
            raise StropError(f"{self.kernel.name}: {problem}") from None
        finally:
            self.waited += time.monotonic() - start

    def facts(self, request: Request) -> Any:
        settings = self.settings
        facts = self.kernel.source.hash, settings.compiler or "strop", settings.deterministic
        return *facts, describe_judge(request.judge)

    # ---- Binaries

    def binary_name(self, request: Request, variant: Variant, extras: Mapping[str, Any]) -> str:
        launch = describe_launch(self.kernel, variant)
        return store.name(request.device, self.facts(request), launch, sorted(extras.items()))

    def find_binary(self, request: Request, name: str, variant: Variant) -> Binary | None:
        known = self.binaries.setdefault((request.device, name), [])
        for binary in known:
            if suits(binary, variant):
                return binary
        for binary, image in store.load_binaries(name):
            with contextlib.suppress(StropError, KeyError, TypeError):  # it is damaged
                if suits(binary, variant):
                    load(binary, image, request)
                    known.append(binary)
                    return binary
        return None

    def keep_binary(self, request: Request, variant: Variant, trial: Trial) -> Binary:
        assert trial.config is not None
        entry = next(each for each in trial.run["candidates"] if each["config"] == trial.config)
        _, extras = split_extras(trial.config)
        binary = Binary(
            trial.parameters,
            [],
            extras.get("strop_compiler") or trial.run["compiler"]["name"],
            trial.run["spec"],
            trial.doubt,
            trial.is_provisional,
            [*trial.notes, *trial.rejections],
            (trial.run.get("reference") or {}).get("resolution"),
            **{
                n: entry[n]
                for n in ("time_us", "registers", "spill_bytes", "shared_bytes")
                if n in entry
            },
        )
        binary.aliasing = aliasing_of(variant.arguments, binary.written)
        load(binary, trial.image, request)
        name = self.binary_name(request, variant, extras)
        if self.launches[name] >= RETRIED_LAUNCHES[-1]:
            binary.is_provisional = False
        if not trial.is_provisional:
            store.save_binary(name, binary, trial.image.read_bytes())
        self.binaries.setdefault((request.device, name), []).insert(0, binary)
        return binary

    def passed_trial(self, request: Request, action: str, name: str, *means: Any) -> Trial:
        folder, progress = means
        run = run_early_trial if request.early_on else run_trial
        trial = run(request, action, self.settings, folder, name, progress)
        self.runs[:] = [trial.run]
        self.stages.update(trial.stages)
        if trial.config is None:
            raise trial.refusal(self.kernel.name)
        return trial

    def binary(self, request: Request) -> Binary:
        """For a request of one variant."""
        [variant] = request.variants
        name = self.binary_name(request, variant, request.extras)
        known = self.find_binary(request, name, variant)
        if known and not (known.is_provisional and self.is_due(request, name)):
            return known
        with self.waiting(request, name) as means:
            if not known and (stored := self.find_binary(request, name, variant)):
                return stored
            binary = self.keep_binary(
                request, variant, self.passed_trial(request, "verify", name, *means)
            )
        self.launches[name] += binary.is_provisional and not known
        return binary

    def is_due(self, request: Request, name: str) -> bool:
        """Counts a launch of something provisional."""
        if request.device.is_capturing():
            return False
        self.launches[name] += 1
        return self.launches[name] in RETRIED_LAUNCHES

    @staticmethod
    def narrow(request: Request, winner: Winner) -> Request:
        variant = next(each for each in request.variants if spell(each.config) == winner.config)
        return dataclasses.replace(request, variants=[variant], extras=winner.extras)

    def tally(self, binary: Binary) -> Tally:
        kernel = self.kernel
        tally = tally_of(
            kernel.name,
            kernel.source.hash,
            binary.compiler,
            not binary.doubt,
            binary.doubt,
            binary.spec,
        )
        if binary.resolution is not None:
            tally.resolution = max(tally.resolution or 0.0, binary.resolution)
        notes = [*binary.notes, *[DEFERRED_NOTE] * bool(self.undecided)]
        tally.notes += [note for note in notes if note not in tally.notes]
        tally.time_us = binary.time_us or tally.time_us
        return self.charge(tally)

    def charge(self, tally: Tally) -> Tally:
        tally.wait_s, self.waited = tally.wait_s + self.waited, 0.0
        for stage, seconds in self.stages.items():
            tally.stages_s[stage] = tally.stages_s.get(stage, 0.0) + seconds
        self.stages.clear()
        return tally

    # ---- Winners

    def winner_names(self, request: Request, key: Any) -> tuple[str, str]:
        """In the lock file, and in the cache."""
        configs = [sorted(spell(variant.config).items()) for variant in request.variants]
        portable = store.digest(self.facts(request)[:3], request.device.architecture, key, configs)
        return portable, store.name(request.device, self.facts(request), portable)

    def known_winner(self, request: Request, key: Any) -> Winner | None:
        portable, name = self.winner_names(request, key)
        configs = [spell(variant.config) for variant in request.variants]
        if self.lock and portable in self.lock.winners:
            config, extras = split_extras(self.lock.winners[portable]["config"])
            if config in configs:
                return Winner(config, extras, [0.0 if c == config else math.inf for c in configs])
        with contextlib.suppress(TypeError):
            winner = Winner(**store.load_winner(name))
            will_do = request.may_defer or not winner.has_deferred
            if winner.config in configs and will_do and not self.settings.frozen:
                return self.publish(request, key, winner)
        return None

    def publish(self, request: Request, key: Any, winner: Winner) -> Winner:
        if self.lock and not self.settings.frozen and winner.is_timed:
            architecture = request.device.architecture
            entry = {
                "kernel": self.kernel.name,
                "target": f"sm_{architecture}" if architecture else "cpu",
                "key": key,
                "config": {**winner.config, **winner.extras},
            }
            self.lock.add(self.winner_names(request, key)[0], entry)
        return winner

    def winner_so_far(self, request: Request, key: Any) -> Winner:
        """For a caller that asks at every launch, until none of the configs is deferred."""
        _, name = self.winner_names(request, key)
        known = self.undecided.pop(name, None)
        if known and not request.device.is_capturing():
            self.launches[name] += 1
        if known and self.launches[name] < DECIDING_LAUNCH:
            self.undecided[name] = known
            return known
        may_defer = not (known or self.lock or self.settings.deterministic)
        try:
            winner = self.winner(dataclasses.replace(request, may_defer=may_defer), key)
        except StropError as problem:
            if not known or problem.status == NO_WINNER:
                raise
            return dataclasses.replace(known, has_deferred=False)  # nothing speaks against it
        if winner.has_deferred:
            self.undecided[name], self.launches[name] = winner, 1
        elif known and not self.undecided:
            withdraw_note(self.kernel.source.hash, DEFERRED_NOTE)
        return winner

    def winner(self, request: Request, key: Any, again: bool = False) -> Winner:
        """`key` is anything that JSON holds. With `again`, a winner that is known will not do."""
        if not again and (winner := self.known_winner(request, key)):
            return winner
        _, name = self.winner_names(request, key)
        if name in self.provisional_winners and not self.is_due(request, name):
            return self.provisional_winners[name]
        with self.waiting(request, name) as means:
            if not again and (winner := self.known_winner(request, key)):
                return winner
            action = "verify" if self.settings.frozen else "tune"
            trial = self.passed_trial(request, action, name, *means)
            config, extras = split_extras(trial.config or {})
            variant = request.variants[trial.rows.index(config)]
            self.keep_binary(request, variant, trial)
            is_timed = trial.run.get("winner") is not None
            winner = Winner(spell(variant.config), extras, times_of(trial), is_timed)
            winner.has_deferred = trial.has_deferred
            if trial.is_provisional:
                self.launches[name] = max(self.launches[name], 1)
                winner.is_provisional = self.launches[name] < RETRIED_LAUNCHES[-1]
                self.provisional_winners[name] = winner
                return winner
            self.provisional_winners.pop(name, None)
            if not self.settings.frozen:
                store.save_winner(name, dataclasses.asdict(winner))
            return self.publish(request, key, winner)


def times_of(trial: Trial) -> list[float]:
    times = [math.inf] * len(trial.rows)
    for candidate in trial.run["candidates"]:
        config, _ = split_extras(candidate["config"])
        for i, row in enumerate(trial.rows):
            if row == config and candidate["status"] == "ok":
                times[i] = min(times[i], candidate.get("time_us", math.inf))
    return times
