"""The loop at the other end of triton_process.c. Each answer is JSON, and then a product."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from . import release
from .release import RefusalError

Answer = tuple[dict[str, Any], bytes]
Request = dict[str, Any]


def open_session(first: Request) -> Callable[[Request], Answer]:
    try:
        from .session import Session

        return Session(first).answer
    except Exception as problem:
        raise RefusalError("missing", f"cannot use Triton: {problem!r}") from None


def refuse(problem: RefusalError, log: Path) -> Answer:
    message = str(problem)
    # A pass that fails says why only on standard error.
    complaint = re.search(r"^.*error: .*", log.read_text(errors="replace"), re.MULTILINE)
    if complaint and "PassManager::run failed" in message:
        message = complaint[0]
    return {"error": problem.kind, "message": message.encode(errors="replace").decode()}, b""


def serve(incoming: BinaryIO, channel: int, log_path: str) -> None:
    log = os.open(log_path, os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    outgoing = os.fdopen(channel, "wb", closefd=False)

    def reply(make: Callable[[], Answer]) -> None:
        os.ftruncate(log, 0)
        try:
            answer, product = make()
        except RefusalError as problem:
            answer, product = refuse(problem, Path(log_path))
        for message in (json.dumps(answer).encode(), product):
            outgoing.write(len(message).to_bytes(8, "little") + message)
        outgoing.flush()

    session: Callable[[Request], Answer] | None = None

    def work() -> Answer:
        nonlocal session
        session = session or open_session(request)
        return session(request)

    reply(lambda: (release.describe(), b""))
    while length := incoming.read(8):
        request = json.loads(incoming.read(int.from_bytes(length, "little")))
        reply(work)
