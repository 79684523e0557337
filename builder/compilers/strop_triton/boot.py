"""Run by `python -c`: imports the other files here from the first message, so none is installed."""

import importlib.machinery
import json
import os
import sys
import types
from typing import Any

PACKAGE = "strop_triton"
CHANNEL = 3

if not sys.path[0]:
    del sys.path[0]  # the current folder, where `triton` may be anything
os.set_inheritable(CHANNEL, False)
incoming = os.fdopen(CHANNEL, "rb", closefd=False)
sources = json.loads(incoming.read(int.from_bytes(incoming.read(8), "little")))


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
importlib.import_module(f"{PACKAGE}.server").serve(incoming, CHANNEL, sys.argv.pop())
