"""Finds the constants that source code states outright.

A spec that pinned one would hide every later edit of it, from a gate too.
"""

from __future__ import annotations

import ast
import importlib.util
import linecache
import sys
from typing import Any

from . import formulas


def bindings(tree: ast.Module, name: str) -> list[ast.AST]:
    return [
        node
        for node in ast.walk(tree)
        if (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.alias) and (node.asname or node.name) == name)
    ]


def is_plain(expression: ast.expr, module: dict[str, Any]) -> bool:
    """Whether it names nothing but Triton's language and `math`, so is the same everywhere."""
    return all(
        getattr(module.get(node.id), "__name__", None) in ("triton.language", "constexpr", "math")
        for node in ast.walk(expression)
        if isinstance(node, ast.Name)
    )


def is_stated(module: dict[str, Any], name: str, literal: Any) -> bool:
    """Whether the module with these globals, or one of its package, sets the name once, to this."""
    tree = ast.parse("".join(linecache.getlines(module.get("__file__") or "")))
    found = bindings(tree, name)
    if len(found) != 1:
        return False
    for statement in tree.body:
        if found[0] not in ast.iter_child_nodes(statement):
            continue
        if isinstance(statement, ast.ImportFrom) and isinstance(found[0], ast.alias):
            package = module.get("__package__") or ""
            path = "." * statement.level + (statement.module or "")
            origin = importlib.util.resolve_name(path, package)
            if origin.partition(".")[0] == package.partition(".")[0] and origin in sys.modules:
                return is_stated(vars(sys.modules[origin]), found[0].name, literal)
        elif (
            isinstance(statement, (ast.Assign, ast.AnnAssign))
            and statement.value
            and is_plain(statement.value, module)
        ):
            value = eval(ast.unparse(statement.value), dict(module))
            return bool(formulas.literal(value) == literal)
    return False
