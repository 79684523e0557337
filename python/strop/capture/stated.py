"""Finds the constants that strop can work out from the source.

A spec leaves those to the source, and so follows their edits.
"""

from __future__ import annotations

import ast
import types
from typing import Any

from . import formulas
from .origins import Globals, imported, setters, tree_of

# What gives the same results everywhere.
PURE_MODULES = ("triton.language", "constexpr", "math")
PURE_BUILTINS = {each.__name__: each for each in (abs, bool, float, int, max, min, round)}
EMPTY_ENVIRONMENT = types.SimpleNamespace(environ={}, getenv={}.get)


def work_out(module: Globals, name: str) -> Any:
    """As strop does, with no environment variable set. Raises if it would take more than that."""
    if name not in module:
        return PURE_BUILTINS[name]
    if (own_name := getattr(module[name], "__name__", None)) in (*PURE_MODULES, "os"):
        return EMPTY_ENVIRONMENT if own_name == "os" else module[name]
    tree = tree_of(module)
    [statement] = setters(tree, name)
    if statement not in tree.body:
        raise LookupError(name)
    if isinstance(statement, ast.ImportFrom):
        return work_out(*imported(module, statement, name))
    [target] = getattr(statement, "targets", None) or [statement.target]
    used = {node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)}
    names = {each: work_out(module, each) for each in used}
    return {target.id: eval(ast.unparse(statement.value), {"__builtins__": {}}, names)}[name]


def is_stated(module: Globals, name: str, literal: Any) -> bool:
    try:
        return bool(formulas.literal(work_out(module, name)) == literal)
    except Exception:
        return False
