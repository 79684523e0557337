"""The client of tuner/resident/resident.h. One thread uses it at a time."""

from __future__ import annotations

import atexit
import contextlib
import json
import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any

from .. import command
from .native import Device
from .storages import StorageServer

PATIENCE_SECONDS = 1
LOG_INTERVAL_SECONDS = 10  # between two lines, unless they go to a terminal
# It reports progress several times a second, except while it starts the device or lowers.
SILENCE_SECONDS = 150
EXIT_SECONDS = 2
MOST_LOSSES_ON_CPU = 3


class Progress:
    """A line that shows any wait of over a second."""

    def __init__(self, subject: str, is_awaited: bool = True) -> None:
        self.subject = subject
        self.start = time.monotonic()
        self.due = self.start + (PATIENCE_SECONDS if is_awaited else math.inf)
        self.in_place = bool(sys.stderr and sys.stderr.isatty())
        self.is_shown = False

    def show(self, state: str) -> None:
        now = time.monotonic()
        if now < self.due or not sys.stderr:
            return
        line = f"strop: {self.subject}: {state} ({now - self.start:.0f} s)"
        print(
            f"\r{line}\033[K" if self.in_place else f"{line}\n", end="", file=sys.stderr, flush=True
        )
        self.due = now + (0 if self.in_place else LOG_INTERVAL_SECONDS)
        self.is_shown = True

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *problem: object) -> None:
        if self.is_shown and self.in_place:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def settings_in_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith(("STROP_", "TRITON_"))}


class Resident:
    def __init__(self, device: Device) -> None:
        self.variables = settings_in_environment()
        self.channel, theirs = socket.socketpair()
        flags = [f"--channel={theirs.fileno()}"]
        flags += [f"--arch={device.architecture}"] if device.architecture else []
        with theirs:
            starter = subprocess.Popen(
                [command.program("strop"), "_resident", *flags],
                env={**command.environment(), **device.variables, "STROP_EXEC": ""},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # where a kernel's device_print would go
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the program's to handle
            )
        starter.wait()
        self.group = starter.pid  # which the resident process now has to itself
        self.received = b""

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.group, signal.SIGKILL)

    def stop(self) -> None:
        """It closes its end once its children have gone."""
        with self.channel, contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)
            self.channel.settimeout(EXIT_SECONDS)
            try:
                while self.channel.recv(1 << 20):
                    continue
            except TimeoutError:
                self.kill()

    def exchange(
        self, request: Mapping[str, Any], server: StorageServer | None, progress: Progress
    ) -> dict[str, Any]:
        self.channel.sendall(json.dumps(request).encode() + b"\n", socket.MSG_NOSIGNAL)
        poller = select.poll()
        for each in (self.channel, server.listener) if server else (self.channel,):
            poller.register(each, select.POLLIN)
        state, heard = "starting", time.monotonic()
        while time.monotonic() - heard < SILENCE_SECONDS:
            for descriptor, _ in poller.poll(250):
                if server and descriptor != self.channel.fileno():
                    server.serve_one()
                    continue
                if not (data := self.channel.recv(1 << 20)):
                    raise OSError("it has ended")
                *lines, self.received = (self.received + data).split(b"\n")
                heard = time.monotonic()
                for message in map(json.loads, lines):
                    if "progress" not in message:
                        return dict(message)
                    state = "{} of {} configs done".format(*message["progress"])
            progress.show(state)
        raise OSError(f"it was silent for {SILENCE_SECONDS} s")


residents: dict[Device, Resident] = {}
losses: list[str] = []


def is_given_up(device: Device) -> bool:
    """On the CPU it is worth another try, since Triton has only its interpreter there."""
    return len(losses) >= (1 if device.architecture else MOST_LOSSES_ON_CPU)


def ask(
    device: Device, request: Mapping[str, Any], server: StorageServer | None, progress: Progress
) -> dict[str, Any]:
    """Starts the device's resident process, unless one with these settings is there."""
    if device in residents and residents[device].variables != settings_in_environment():
        residents.pop(device).stop()
    resident = None
    try:
        resident = residents[device] = residents.get(device) or Resident(device)
        return resident.exchange(request, server, progress)
    except BaseException as problem:
        if failed := residents.pop(device, None):
            failed.stop()
        elif resident:  # `stop_all` came in the middle of an early trial
            raise command.StropError("the program is ending") from None
        if isinstance(problem, OSError):
            losses.append(f"strop's resident process was lost: {problem}")
            print(f"strop: the resident process was lost: {problem}", file=sys.stderr)
            if is_given_up(device):
                raise command.StropError(losses[-1]) from None
            return ask(device, request, server, progress)
        raise


@atexit.register
def stop_all() -> None:
    while residents:
        residents.popitem()[1].stop()


def disown_all() -> None:
    """A forked child must neither use its parent's, nor keep them alive."""
    for resident in residents.values():
        resident.channel.close()
    residents.clear()


os.register_at_fork(after_in_child=disown_all)
