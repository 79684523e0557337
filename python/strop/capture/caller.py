"""What the source of the code that launches a kernel tells of its arguments and its grid."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import torch

from .formulas import unwrap
from .scope import FAILURES, Scope, matching, place, returned, spans
from .terms import Kind, Term


def grids(scope: Scope, node: Any, line: float, meta: Mapping[str, Any]) -> Iterator[list[Term]]:
    """The axes, by each assignment that may have given them."""
    if isinstance(node, ast.Name):
        for binding in scope.bindings_before(node.id, line):
            yield from grids(scope, binding.value, binding.line, meta)
        return
    with contextlib.suppress(*FAILURES):
        if isinstance(node, (ast.Lambda, ast.FunctionDef)):
            scope.meta = node.args.args[0].arg, meta
            node, line = returned(node), scope.line
        yield scope.items(node, line)


def assigned_terms(scope: Scope) -> Iterator[Term]:
    for name, bindings in scope.bindings.items():
        yield from scope.terms_among([ast.Name(name)], scope.line)
        for binding in bindings:
            for sides in scope.allocations(binding.value, binding.line):
                yield from sides


def negated(test: ast.expr) -> ast.expr:
    return ast.copy_location(ast.UnaryOp(ast.Not(), test), test)


def tests_before(line: float, block: Sequence[Any]) -> Iterator[Any]:
    """What had to hold for that line to be reached."""
    for node in (each for each in block if each.lineno <= line):
        match node:
            case ast.Assert(ast.BoolOp(ast.And(), tests)):
                yield from tests
            case ast.Assert(test):
                yield test
            case ast.If(test, [*_, last], _) if node.lineno <= line <= (last.end_lineno or 0):
                yield test
                yield from tests_before(line, node.body)
            case ast.If(test, _, otherwise) if spans(node, line):
                yield negated(test)
                yield from tests_before(line, otherwise)
            case ast.If(test, [*_, ast.Raise() | ast.Return()], _):
                yield negated(test)
            case ast.With() | ast.For() | ast.Try() if spans(node, line):
                yield from tests_before(line, node.body)


def formulas_within(terms: Sequence[Term]) -> list[Term]:
    """Those that give an integer, from values that are the same under every config."""
    return [
        part
        for part in dict.fromkeys(each for term in terms for each in term.within())
        if part.kind is Kind.FORMULA and type(part.value) is int
        if not any(leaf.kind in (Kind.META, Kind.CALL) for leaf in part.leaves())
    ]


class Caller:
    """It knows nothing unless a `kernel[grid](...)` with source is running."""

    def __init__(
        self, names: Sequence[str], values: Mapping[str, Any], grid: Sequence[int]
    ) -> None:
        self.values = {name: v for name in values if isinstance(v := unwrap(values[name]), int)}
        self.frame: FrameType | None = None
        self.arguments: dict[str, Term] = {}
        self.grid: list[Term] = []
        self.sides: dict[str, list[Term]] = {}  # of the tensors that it allocates
        self.shapes_read: set[tuple[int, ...]] = set()
        self.conditions: list[Term] = []
        self.counts: list[Term] = []  # of tiles or groups, that the launch uses
        self.formulas: list[Term] = []  # all that it and its callers worked out on the way
        with contextlib.suppress(Exception):  # what was not read is guessed from the numbers
            self.read(names, values, grid)

    def read(self, names: Sequence[str], values: Mapping[str, Any], grid: Sequence[int]) -> None:
        frame: FrameType | None = sys._getframe()
        while frame and not self.frame:
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            scope = None if package in ("strop", "triton") else Scope.of(frame)
            for call in scope.calls() if scope else []:
                if scope and isinstance(call.func, ast.Subscript):
                    self.frame = frame
                    self.grid = matching(grids(scope, call.func.slice, scope.line, values), grid)
                    self.read_arguments(scope, call, names, values)
                    self.read_surroundings(scope)
                    break
            frame = frame.f_back

    def read_arguments(
        self, scope: Scope, call: ast.Call, names: Sequence[str], values: Mapping[str, Any]
    ) -> None:
        terms = scope.arguments(call, names).items()
        self.arguments = {
            name: term for name, term in terms if self.values.get(name, "") == term.value
        }
        self.shapes_read = set(scope.shapes_read)
        for name, node in scope.argument_nodes(call, names).items():
            if isinstance(values.get(name), torch.Tensor):
                self.sides[name] = matching(scope.allocations(node, scope.line), values[name].shape)

    def read_surroundings(self, scope: Scope | None) -> None:
        assigned: list[Term] = []
        while scope:
            for test in tests_before(int(scope.line), scope.definition.body):
                self.conditions += [t for t in scope.terms_among([test], place(test)) if t.value]
            assigned += assigned_terms(scope)
            scope = scope.outer
        used = formulas_within([*self.arguments.values(), *self.grid, *self.conditions])
        self.counts = [term for term in used if term.is_count()]
        self.formulas = used + formulas_within(assigned)
