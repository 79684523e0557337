"""The loop at the other end of triton_process.c. Each answer is JSON, and then a product."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import release
from .release import RefusalError

Answer = tuple[dict[str, Any], bytes]
Request = dict[str, Any]

# Standard error is a file, which the parent empties before each request.
LOG = Path("/proc/self/fd/2")


def open_session(first: Request) -> Callable[[Request], Answer]:
    try:
        from .session import Session

        return Session(first).answer
    except Exception as problem:
        raise RefusalError("missing", f"cannot use Triton: {problem!r}") from None


def refuse(problem: RefusalError) -> Answer:
    message = str(problem)
    # A pass that fails says why only on standard error.
    complaint = re.search(r"^.*error: .*", LOG.read_text(errors="replace"), re.MULTILINE)
    if complaint and "PassManager::run failed" in message:
        message = complaint[0]
        problem.fields["cause"] = "one of Triton's passes failed"
    answer = {"error": problem.kind, "message": message, **problem.fields}
    # A lone surrogate, as in an undecodable path, is not valid JSON.
    return {
        key: value.encode(errors="replace").decode() if isinstance(value, str) else value
        for key, value in answer.items()
    }, b""


def serve(receive: Callable[[], Any], send: Callable[[dict[str, Any], bytes], None]) -> None:
    os.dup2(2, 1)

    def reply(make: Callable[[], Answer]) -> None:
        try:
            answer, product = make()
        except RefusalError as problem:
            answer, product = refuse(problem)
        send(answer, product)

    session: Callable[[Request], Answer] | None = None

    def work() -> Answer:
        nonlocal session
        session = session or open_session(request)
        return session(request)

    reply(lambda: (release.describe(), b""))
    while request := receive():
        reply(work)
