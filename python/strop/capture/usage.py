"""What a kernel's source does with its parameters, as far as a glance at it can tell."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterable
from typing import Any

# These write through a pointer or derive another from it. Any other call may read it.
NOT_READING = {"store", "make_block_ptr", "advance", "make_tensor_descriptor", "multiple_of", "to"}
# A constant that one of these gets is the side of a tile, which must be a power of two.
MAKING_TILES = {"arange", "zeros", "full", "reshape", "broadcast_to"}
BUILT_IN = {"range", "min", "max", "float", "int"}


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def operands(call: ast.Call) -> list[ast.AST]:
    return [call.func, *call.args, *(keyword.value for keyword in call.keywords)]


def paired(target: ast.expr, value: ast.expr) -> Iterable[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        return zip(target.elts, value.elts)
    return [(target, value)]


def asks_number(node: ast.AST, axis: int | None) -> bool:
    return any(
        called(call) == "program_id" and (axis is None or str(axis) in ast.unparse(call))
        for call in ast.walk(node)
        if isinstance(call, ast.Call)
    )


class Usage:
    def __init__(self, function: Any) -> None:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
        [definition] = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        self.nodes = [node for statement in definition.body for node in ast.walk(statement)]
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        self.parameters = [each.arg for each in definition.args.args]
        self.numbers = {
            node.value
            for node in self.nodes
            if isinstance(node, ast.Constant) and type(node.value) is int
        }
        self.constants = {
            each.arg
            for each in definition.args.args
            if each.annotation and "constexpr" in ast.unparse(each.annotation)
        }

    def derived_from(self, names: set[str]) -> set[str]:
        """Those names, and all that are assigned something made of them."""
        assignments = [
            (names_in(getattr(node, "targets", None) or [node.target]), names_in([node.value]))  # type: ignore[union-attr]
            for node in self.nodes
            if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value
        ]
        while more := {n for made, used in assignments if used & names for n in made} - names:
            names = names | more
        return names

    def quotients(self) -> list[tuple[str, str]]:
        """Each `a // b` of two names."""
        return [
            (node.left.id, node.right.id)
            for node in self.nodes
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)
            if isinstance(node.left, ast.Name) and isinstance(node.right, ast.Name)
        ]

    def may_read(self, pointer: str) -> bool:
        pointers = self.derived_from({pointer})
        return any(
            called(call) not in NOT_READING and names_in(operands(call)) & pointers
            for call in self.calls
        )

    def sizes_a_tile(self, name: str) -> bool:
        names = self.derived_from({name})
        for call in self.calls:
            is_helper = isinstance(call.func, ast.Name) and called(call) not in BUILT_IN
            if called(call) in MAKING_TILES and names_in(call.args) & names:
                return True
            if called(call) in ("make_block_ptr", "make_tensor_descriptor"):
                place = 4 if called(call) == "make_block_ptr" else 3
                sides = [each.value for each in call.keywords if each.arg == "block_shape"]
                if name in names_in([*call.args[place : place + 1], *sides]):
                    return True
            if is_helper and name in names_in(operands(call)):
                return True
        return False

    def numbered(self, axis: int | None) -> set[str]:
        """The names that depend on a program's number, along that axis or any."""
        assignments = (node for node in self.nodes if isinstance(node, ast.Assign))
        return self.derived_from(
            {
                name
                for node in assignments
                for target, value in paired(node.targets[0], node.value)
                if asks_number(value, axis)
                for name in names_in([target])
            }
        )

    def steps_the_grid(self, name: str, axis: int | None = None) -> bool:
        """Whether a program's number is multiplied by it."""
        numbered, steps = self.numbered(axis), {name} | self.multiples_of(name)
        return any(
            steps & names_in([one]) and (asks_number(other, axis) or names_in([other]) & numbered)
            for node in self.nodes
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
            for one, other in ((node.left, node.right), (node.right, node.left))
        )

    def bounds_of(self, offsets: set[str]) -> set[str]:
        """The names that these are compared with."""
        comparisons = (node for node in self.nodes if isinstance(node, ast.Compare))
        return names_in(
            bound
            for node in comparisons
            if names_in([node.left]) & offsets
            for bound in node.comparators
        )

    def masks_with(self, block: str, size: str) -> bool:
        return size in self.bounds_of(self.derived_from({block}))

    def is_persistent(self) -> bool:
        return any(called(call) == "num_programs" for call in self.calls)

    def steps_a_loop(self, name: str) -> bool:
        return any(
            name in names_in([node.iter]) for node in self.nodes if isinstance(node, ast.For)
        )

    def multiples_of(self, name: str) -> set[str]:
        """Constants such as `PAIRS = BLOCK * 2`."""
        return {
            node.target.id
            for node in self.nodes
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
            if node.value and name in names_in([node.value])
        }
