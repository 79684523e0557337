"""Lists the host code whose results a spec holds, so that strop notices edits of it.

spec/origins.h describes the key `captured_from`, and computes its digests.
"""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import json
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from .. import command
from ..live.source import is_jit
from .scope import DEFINITIONS, own_nodes, parse_file, spans

MODULE_CODE = "<module>"
Globals = dict[str, Any]


def is_installed(path: Path) -> bool:
    return Path(sysconfig.get_path("stdlib")).resolve() in path.parents or any(
        part in ("site-packages", "dist-packages") for part in path.parts
    )


def tree_of(module: Globals) -> ast.Module:
    return parse_file(module.get("__file__") or "")


def setters(block: ast.AST, name: str) -> Iterator[Any]:
    """The statements that give it a value."""
    for node in own_nodes(block):
        targets = getattr(node, "targets", None) or [getattr(node, "target", ast.Pass())]
        names = [getattr(each, "id", None) for target in targets for each in ast.walk(target)]
        if isinstance(node, ast.ImportFrom):
            names = [alias.asname or alias.name for alias in node.names]
        if name in names or (isinstance(node, DEFINITIONS) and getattr(node, "name", "") == name):
            yield node


def imported(module: Globals, statement: ast.ImportFrom, name: str) -> tuple[Globals, str]:
    """The module that a name comes from, and the name that it has there."""
    path = "." * statement.level + (statement.module or "")
    origin = sys.modules.get(importlib.util.resolve_name(path, module.get("__package__") or ""))
    [*_, own] = (alias.name for alias in statement.names if (alias.asname or alias.name) == name)
    return vars(origin) if origin else {}, own


def holds_kernel(value: Any) -> bool:
    while value is not None and not is_jit(value):
        value = getattr(value, "__dict__", {}).get("fn")
    return value is not None


class Origins:
    def __init__(self, home: Path) -> None:
        self.home = home  # of the files that count: the kernel's project, or else its package
        self.files: dict[Path, set[str]] = {}

    def note(self, module: Globals, name: str) -> bool:
        """False if it is known already, or nobody edits its file."""
        path = Path(module.get("__file__") or os.devnull).resolve()
        if self.home not in path.parents or is_installed(path) or name in self.files.get(path, ()):
            return False
        if path.suffix != ".py" or module["__name__"].partition(".")[0] in ("torch", "triton"):
            return False
        self.files.setdefault(path, set()).add(name)
        return True

    def add_uses(self, module: Globals, code: ast.AST, with_kernels: bool = False) -> None:
        parts = [code.args, *code.body] if isinstance(code, ast.FunctionDef) else [code]
        nodes = [node for part in parts for node in ast.walk(part)]
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        if isinstance(code, DEFINITIONS):
            own |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id not in own:
                self.add(module, node.id, with_kernels)
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                owner = module.get(node.value.id)
                if isinstance(owner, ModuleType):
                    self.add(vars(owner), node.attr, with_kernels)

    def add(self, module: Globals, name: str, with_kernels: bool = False) -> None:
        """A name at the top of a module, and what it is made from."""
        value = module.get(name)
        if name not in module or name.startswith("__") or isinstance(value, (ModuleType, type)):
            return
        if (holds_kernel(value) and not with_kernels) or not self.note(module, name):
            return
        for statement in setters(tree_of(module), name):
            if isinstance(statement, ast.ImportFrom):
                self.add(*imported(module, statement, name), with_kernels)
            else:
                self.add_uses(module, statement, with_kernels)
        for node in own_nodes(tree_of(module)):
            if isinstance(node, ast.If) and any(setters(node, name)):
                self.add_uses(module, node.test)

    def add_members(self, module: Globals, owner: Any, code: ast.AST) -> None:
        """What a method takes from its class. Any other attribute is taken to be `__init__`'s."""
        for node in ast.walk(code):
            match node:
                case ast.Attribute(ast.Name(holder), name) if holder in ("self", "cls", owner.name):
                    name = name if any(setters(owner, name)) else "__init__"
                    for member in setters(owner, name):
                        if self.note(module, f"{owner.name}.{name}"):
                            self.add_uses(module, member)
                            self.add_members(module, owner, member)

    def add_definition_at(self, module: Globals, line: int) -> None:
        """The function or the method around that line, or else the module's own code."""
        tree = tree_of(module)
        around = [n for n in own_nodes(tree) if isinstance(n, DEFINITIONS) and spans(n, line)]
        if around and isinstance(around[0], ast.ClassDef):
            around += [n for n in around[0].body if isinstance(n, DEFINITIONS) and spans(n, line)]
        self.note(module, ".".join(getattr(node, "name", "") for node in around) or MODULE_CODE)
        if len(around) > 1:
            self.add_members(module, around[0], around[-1])
        others = (*DEFINITIONS, ast.Assign, ast.AnnAssign)
        top_level = [node for node in tree.body if not isinstance(node, others)]
        for node in around[-1:] if around else top_level:
            self.add_uses(module, node)

    def add_copied(self, function: Any) -> None:
        """A spec follows its kernel's edits, unless it names a copy."""
        self.add(function.__globals__, function.__name__, with_kernels=True)

    def add_launch(self, function: Any, frame: FrameType | None) -> None:
        module, name = function.__globals__, function.__name__
        if frame:
            self.add_definition_at(frame.f_globals, frame.f_lineno)
        for definition in setters(tree_of(module), name):
            if len(getattr(definition, "decorator_list", [])) > 1 and self.note(module, f"@{name}"):
                for decorator in definition.decorator_list:
                    self.add_uses(module, decorator)

    def describe(self, folder: Path) -> dict[str, Any]:
        """With paths from `folder`, which is the kernel's."""
        entries = {}
        for path, names in sorted(self.files.items()):
            with contextlib.suppress(command.StropError):
                digests = json.loads(command.run("_origins", path, *sorted(names)))
                entries[os.path.relpath(path, folder)] = digests
        return entries
