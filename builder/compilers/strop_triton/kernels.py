"""Imports a kernel from its file, under a spec's `globals`."""

import ast
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .release import RefusalError

ENVIRONMENT = "os.environ."


class Deferred(ModuleType):
    """Stands for a module until something in it is used."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def defer(name: str) -> None:
    if name not in sys.modules and (found := importlib.util.find_spec(name)):
        sys.modules[name] = module = Deferred(name)
        module.__spec__, module.__file__ = found, found.origin


def pin_globals(values: dict[str, Any], constexpr: type) -> None:
    """Sets each name again after every statement of a module, so that later ones derive from it."""
    loader = importlib.machinery.SourceFileLoader
    usual = loader.exec_module

    def exec_module(self: Any, module: ModuleType) -> None:
        own = {
            name: value
            for key, value in values.items()
            for owner, _, name in [key.rpartition(".")]
            if owner in ("", module.__name__)
        }
        source = self.get_source(module.__name__) if own else ""
        if not any(name in source for name in own):
            return usual(self, module)
        names = vars(module)

        def pin() -> None:
            for name in own.keys() & names.keys():
                names[name] = constexpr(own[name]) if type(names[name]) is constexpr else own[name]

        tree = ast.parse(source)
        for i in range(len(tree.body), 0, -1):
            following = tree.body[i] if i < len(tree.body) else None
            if getattr(following, "module", None) != "__future__":
                tree.body[i:i] = ast.parse("__strop_pin__()").body
        names["__strop_pin__"] = pin
        exec(compile(tree, self.path, "exec"), names)

    loader.exec_module = exec_module  # type: ignore[method-assign]


def apply_globals(values: dict[str, Any], constexpr: type) -> None:
    for key in [key for key in values if key.startswith(ENVIRONMENT)]:
        os.environ[key.removeprefix(ENVIRONMENT)] = str(values.pop(key))
    if values:
        pin_globals(values, constexpr)


def import_file(path: Path) -> ModuleType:
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").exists():
        root, parts = root.parent, [root.name, *parts]
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    name = ".".join(parts)
    if root != path.parent:
        return importlib.import_module(name)
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return sys.modules[name]
    # The file may be named like a module that is imported already.
    name = f"strop_kernel_{name}" if name in sys.modules else name
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    found = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert found is not None
    sys.modules[name] = module = importlib.util.module_from_spec(found)
    loader.exec_module(module)
    return module


def find_kernel(path: Path, name: str, jit_class: type) -> Any:
    """The function under @triton.jit: strop has applied the decorators around it."""
    try:
        found: Any = import_file(path)
    except (Exception, SystemExit) as problem:
        kind = "missing" if isinstance(problem, ModuleNotFoundError) else "input"
        raise RefusalError(
            kind, f"{sys.executable} cannot import {path}: {type(problem).__name__}: {problem}"
        ) from None
    for part in name.split("."):
        found = getattr(found, part, None)
    while found is not None and not isinstance(found, jit_class):
        found = getattr(found, "fn", None) or getattr(found, "__wrapped__", None)
    if found is None:
        raise RefusalError("input", f"once imported, {path} has no @triton.jit function {name}")
    return found
