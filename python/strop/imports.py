"""Hooks a module only if and when the program imports it."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType


class Finder(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, hook: Callable[[], None]) -> None:
        self.name, self.hook = name, hook

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self.name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                self.hook()

        spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def after_import(name: str, hook: Callable[[], None]) -> None:
    if name in sys.modules:
        hook()
    else:
        sys.meta_path.insert(0, Finder(name, hook))
