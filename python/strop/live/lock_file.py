"""The file of `--lock`: winners by a hash of what they won at, with nothing of the machine."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import Any

from ..command import StropError
from .files import replace

FORMAT = 1
EMPTY: dict[str, Any] = {"format": FORMAT, "winners": {}}


class LockFile:
    def __init__(self, path: str) -> None:
        self.path = Path(path).resolve()
        self.winners = self.read()

    def read(self) -> dict[str, Any]:
        try:
            data = self.path.read_bytes()
            contents = json.loads(data) if data.strip() else EMPTY
            if contents["format"] != FORMAT:
                raise ValueError(f"its format is {contents['format']}, and strop reads {FORMAT}")
            return {
                name: {**each, "config": {**each["config"]}}
                for name, each in contents["winners"].items()
            }
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as problem:
            raise StropError(f"{self.path} is not a lock file of strop's: {problem}") from None

    def create(self) -> None:
        """A program with nothing to tune still gets a file, which `--frozen` needs."""
        with contextlib.suppress(OSError), self.path.open("x") as file:
            print(json.dumps(EMPTY), file=file)

    def add(self, name: str, winner: dict[str, Any]) -> None:
        """Keeps what other processes have added. Each winner has a line, in a steady order."""
        descriptor = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self.winners = {name: winner, **self.read()}
            order = sorted(
                self.winners, key=lambda each: (self.winners[each].get("kernel", ""), each)
            )
            lines = ",\n".join(f'  "{each}": {json.dumps(self.winners[each])}' for each in order)
            replace(self.path, f'{{"format": {FORMAT}, "winners": {{\n{lines}\n}}}}\n'.encode())
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
