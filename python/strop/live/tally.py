"""What became of each kernel, for the closing table: see reports/program.h."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(slots=True)
class Tally:
    """The launches of one kernel that had one outcome, and one binary if they were strop's."""

    name: str
    source_hash: str
    compiler: str
    verified: bool
    reason: str
    spec: str  # the name of the run that verified the binary, or ""
    launches: int = 0
    resolution: float | None = None
    time_us: float | None = None
    wait_s: float = 0.0
    stages_s: dict[str, float] = field(default_factory=dict)  # how much of it each stage needed
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


tallies: dict[tuple[str, str, str, bool, str, str], Tally] = {}


def tally_of(
    name: str, source_hash: str, compiler: str, verified: bool, reason: str, spec: str = ""
) -> Tally:
    key = name, source_hash, compiler, verified, reason, spec
    return tallies.setdefault(key, Tally(*key))


def withdraw_note(source_hash: str, note: str) -> None:
    for tally in tallies.values():
        if tally.source_hash == source_hash and note in tally.notes:
            tally.notes.remove(note)


@contextlib.contextmanager
def uncounted(name: str) -> Iterator[None]:
    """For launches of a kernel that are not the program's own, but an autotuner's."""
    before = {key: each.launches for key, each in list(tallies.items()) if each.name == name}
    try:
        yield
    finally:
        for key, each in list(tallies.items()):
            if each.name == name:
                each.launches = before.get(key, 0)


def start_again() -> None:
    for tally in tallies.values():
        tally.launches, tally.wait_s, tally.faults = 0, 0.0, []


os.register_at_fork(after_in_child=start_again)
