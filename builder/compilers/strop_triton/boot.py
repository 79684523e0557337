"""Run by `python -c`: imports the other files here from the first message, so none is installed."""

import importlib.machinery
import json
import os
import sys
import types
from typing import Any

PACKAGE = "strop_triton"
CHANNEL = 3
ALIGNMENT = 16

if not sys.path[0]:
    del sys.path[0]  # the current folder, where `triton` may be anything
os.set_inheritable(CHANNEL, False)
incoming = os.fdopen(CHANNEL, "rb", closefd=False)
outgoing = os.fdopen(CHANNEL, "wb", closefd=False)


def receive() -> Any:
    """The JSON of the next message, or None at the end. base/wire.h describes the encoding."""
    message = incoming.read(int.from_bytes(incoming.read(8), "little"))
    length = int.from_bytes(message[:8], "little")
    return json.loads(message[ALIGNMENT : ALIGNMENT + length]) if message else None


def send(answer: dict[str, Any], product: bytes) -> None:
    message = b"".join(
        len(text).to_bytes(ALIGNMENT, "little") + text + bytes(ALIGNMENT - len(text) % ALIGNMENT)
        for text in (json.dumps(answer).encode(), product)
    )
    outgoing.write(len(message).to_bytes(8, "little") + message)
    outgoing.flush()


sources = receive()


class Embedded:
    def find_spec(self, name: str, *_: object) -> Any:
        if name.partition(".")[0] != PACKAGE:
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=name == PACKAGE)

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        source = sources.get(module.__name__.rpartition(".")[2], "")
        exec(compile(source, f"<{module.__name__}>", "exec"), vars(module))


sys.meta_path.insert(0, Embedded())
importlib.import_module(f"{PACKAGE}.server").serve(receive, send)
