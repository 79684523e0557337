"""Reads, in the source of a running function, how it worked out a number.

Nothing of the program is run again. A name is followed back to its assignment, and to the caller if
it is a parameter. The frames hold the values, and an expression that does not give the value that
was really passed is dropped, as happens where a branch or a loop took another way.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import linecache
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import torch

from .formulas import unwrap
from .terms import FUNCTIONS, Kind, Term
from .usage import called, names_in

MOST_FRAMES = 12
UNKNOWN = object()
# An expression that cannot be followed raises one of these.
FAILURES = (LookupError, TypeError, ValueError, ArithmeticError, RecursionError)
SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.Pow: "**"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.And: "and", ast.Or: "or", ast.USub: "-", ast.Not: "not", ast.Invert: "~"},
}
ALLOCATIONS = {"empty", "zeros", "ones", "full", "rand", "randn", "view", "reshape"}
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


@functools.cache
def parse_file(path: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def find_definition(code: CodeType) -> ast.Module | ast.FunctionDef | None:
    module = parse_file(code.co_filename)
    if code.co_name == "<module>":
        return module
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first_line = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            if first_line == code.co_firstlineno:
                return node
    return None


def own_nodes(node: ast.AST) -> Iterator[Any]:
    """In the order of the source, without what lies within other definitions."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, DEFINITIONS):
            yield from own_nodes(child)


def place(node: Any) -> float:
    """Its line, with a fraction that orders the statements of one line."""
    return float(node.lineno + node.col_offset / (node.col_offset + 100))


def spans(node: Any, line: float) -> bool:
    return bool(node.lineno <= int(line) <= node.end_lineno)


def matching(choices: Iterator[list[Term]], values: Sequence[int]) -> list[Term]:
    return next((terms for terms in choices if [t.value for t in terms] == list(values)), [])


def returned(function: ast.AST) -> ast.expr:
    """Of a function that does nothing else."""
    if isinstance(function, ast.Lambda):
        return function.body
    *docstring, last = getattr(function, "body", [None])
    if not isinstance(last, ast.Return) or not last.value or len(docstring) > 1:
        raise ValueError
    if docstring and not isinstance(docstring[0], ast.Expr):
        raise ValueError
    return last.value


@dataclass(eq=False)
class Binding:
    line: float
    value: Any  # a node; None for a parameter, or the variable of a loop
    index: int | None = None  # within a value that is unpacked

    def readings(self) -> Iterator[Binding]:
        """Itself, and then each branch, for when the condition cannot be followed."""
        yield self
        if isinstance(self.value, ast.IfExp):
            for branch in (self.value.body, self.value.orelse):
                yield from Binding(self.line, branch, self.index).readings()


@dataclass
class Scope:
    """A function's code, and the values of its names at `line`."""

    definition: Any
    values: Mapping[str, Any]
    line: float
    frame: FrameType | None = None
    given: dict[str, Term] = field(default_factory=dict)  # for a function that is written in
    meta: tuple[str, Mapping[str, Any]] = ("", {})  # the parameter of a grid's function
    terms: dict[tuple[str, Binding | None], Term] = field(default_factory=dict)
    shapes_read: set[tuple[int, ...]] = field(default_factory=set)

    @staticmethod
    def of(frame: FrameType | None) -> Scope | None:
        definition = frame and find_definition(frame.f_code)
        if not frame or not definition:
            return None
        return Scope(
            definition, {**frame.f_globals, **frame.f_locals}, frame.f_lineno + 0.99, frame
        )

    @functools.cached_property
    def outer(self) -> Scope | None:
        """The caller, past the frames of decorators and of autograd."""
        frame = self.frame and self.frame.f_back
        for _ in range(MOST_FRAMES):
            scope = Scope.of(frame)
            if not frame or (scope and scope.call_of(self.definition)):
                return scope
            frame = frame.f_back
        return None

    def calls(self) -> list[ast.Call]:
        """Those that may be running."""
        nodes = own_nodes(self.definition)
        return [node for node in nodes if isinstance(node, ast.Call) and spans(node, self.line)]

    def call_of(self, definition: Any) -> ast.Call | None:
        name = getattr(definition, "name", None)
        names = (name, "apply") if name == "forward" else (name,)
        return next((call for call in self.calls() if called(call) in names), None)

    @functools.cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        found: dict[str, list[Binding]] = {}

        def bind(target: ast.AST, binding: Binding) -> None:
            if isinstance(target, ast.Name):
                found.setdefault(target.id, []).append(binding)
            items = getattr(target, "elts", [])
            for index, item in enumerate(items):
                from_end = any(isinstance(each, ast.Starred) for each in items[:index])
                value = binding.value if binding.index is None else None
                bind(item, Binding(binding.line, value, index - from_end * len(items)))

        for node in own_nodes(self.definition):
            if not isinstance(node, ast.stmt) or node.lineno > self.line:
                continue
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    bind(target, Binding(place(node), node.value))
            elif isinstance(node, ast.AugAssign):
                bind(node.target, Binding(place(node), ast.BinOp(node.target, node.op, node.value)))
            elif isinstance(node, ast.For) and ast.unparse(node.iter).startswith("range("):
                bind(node.target, Binding(place(node), node))
            elif isinstance(node, (ast.AnnAssign, ast.For)):
                bind(node.target, Binding(place(node), getattr(node, "value", None)))
            elif isinstance(node, ast.FunctionDef):
                bind(ast.Name(node.name), Binding(place(node), node))
        return found

    def bindings_before(self, name: str, line: float) -> list[Binding]:
        """The latest first."""
        return [each for each in reversed(self.bindings.get(name, [])) if each.line < line]

    # Values

    def value(self, node: ast.AST) -> Any:
        """Of a name or a plain attribute. No property is run, since it might do something."""
        if isinstance(node, ast.Name):
            return unwrap(self.values[node.id])
        if isinstance(node, ast.Attribute):
            return unwrap(inspect.getattr_static(self.value(node.value), node.attr, UNKNOWN))
        if isinstance(node, ast.Constant):
            return node.value
        raise TypeError

    def tensor(self, node: ast.AST) -> torch.Tensor:
        value = self.value(node)
        if not isinstance(value, torch.Tensor):
            raise TypeError
        return value

    # Terms

    def allocations(self, node: Any, line: float) -> Iterator[list[Term]]:
        """The sides of the tensor that an expression makes, by each assignment that may have."""
        if isinstance(node, ast.Name):
            for binding in self.bindings_before(node.id, line):
                if binding.index is None:
                    yield from self.allocations(binding.value, binding.line)
        elif isinstance(node, ast.IfExp):
            for branch in (node.body, node.orelse):
                yield from self.allocations(branch, line)
        elif isinstance(node, ast.Call) and called(node).endswith("_like") and node.args:
            yield from self.allocations(node.args[0], line)
        elif isinstance(node, ast.Call) and called(node).removeprefix("new_") in ALLOCATIONS:
            for shape in (*node.args[:1], ast.Tuple(node.args)):
                with contextlib.suppress(*FAILURES):
                    yield self.items(shape, line)

    def sides(self, node: ast.AST, line: float) -> list[Term]:
        shape = tuple(self.tensor(node).shape)
        self.shapes_read.add(shape)
        allocated = matching(self.allocations(node, line), shape)
        return [
            term if term and term.kind is Kind.FORMULA else Term(Kind.SIDE, side)
            for side, term in itertools.zip_longest(shape, allocated)
        ]

    def count_elements(self, node: ast.AST, line: float) -> Term:
        sides = self.sides(node, line)
        if any(term.kind is Kind.FORMULA for term in sides):
            return Term.of(" * ".join(["{}"] * len(sides)), *sides)
        return Term(Kind.SIDE, self.tensor(node).numel())

    def argument_of_caller(self, name: str) -> Term:
        call = self.outer.call_of(self.definition) if self.outer else None
        if not self.outer or not call:
            raise LookupError
        names = [each.arg for each in self.definition.args.args]
        names = names[1:] if names[:1] in (["self"], ["ctx"], ["cls"]) else names
        return self.outer.arguments(call, names)[name]

    def name(self, name: str, line: float) -> Term:
        if name in self.given:
            return self.given[name]
        bindings = self.bindings_before(name, line)
        key = (name, bindings[0] if bindings else None)
        if key not in self.terms:
            is_current = len(bindings) == len(self.bindings.get(name, []))
            actual = unwrap(self.values.get(name, UNKNOWN)) if is_current else UNKNOWN
            term = self.terms[key] = self.follow(name, bindings, actual)
            term.label = term.label or name
        return self.terms[key]

    def hands_on(self, name: str) -> bool:
        """To a function that may make a tensor of that size."""
        return any(
            called(node) not in ("", *FUNCTIONS) and name in names_in(node.args)
            for node in own_nodes(self.definition)
            if isinstance(node, ast.Call)
        )

    def follow(self, name: str, bindings: Sequence[Binding], actual: Any) -> Term:
        if actual is not UNKNOWN and not isinstance(actual, (int, float)):
            raise TypeError
        if bindings and isinstance(bindings[0].value, ast.For):
            raise LookupError  # what a loop's counter gives holds for one trip only
        for binding in (*(way for each in bindings for way in each.readings()), None):
            with contextlib.suppress(*FAILURES):
                if not binding:
                    term = self.argument_of_caller(name)
                elif binding.index is None:
                    term = self.term(binding.value, binding.line)
                else:
                    term = self.items(binding.value, binding.line)[binding.index]
                if term.value is None or actual not in (UNKNOWN, term.value):
                    continue
                may_be_size = term.kind is Kind.LITERAL and (not binding or self.hands_on(name))
                return Term(Kind.NAMED, term.value) if may_be_size else term
        if actual is UNKNOWN:
            raise LookupError
        operands = []
        if bindings and isinstance(bindings[0].value, ast.Call):
            operands = list(self.terms_among(bindings[0].value.args, bindings[0].line))
        return Term(Kind.CALL if operands else Kind.NAMED, actual, parts=tuple(operands))

    def terms_among(self, nodes: Sequence[ast.AST], line: float) -> Iterator[Term]:
        for node in nodes:
            with contextlib.suppress(*FAILURES):
                yield self.term(node, line)

    def items(self, node: Any, line: float) -> list[Term]:
        """Of a tuple, such as a shape. One that is no number has the value None."""
        match node:
            case ast.Tuple(items) | ast.List(items):
                parts = (
                    self.items(item.value, line)
                    if isinstance(item, ast.Starred)
                    else [next(self.terms_among([item], line), Term(Kind.LITERAL, None))]
                    for item in items
                )
                return [term for part in parts for term in part]
            case ast.Attribute(owner, "shape") | ast.Call(ast.Attribute(owner, "size"), []):
                return self.sides(owner, line)
            case ast.Call(ast.Attribute(owner, "stride"), []):
                tensor = self.tensor(owner)
                return [Term(Kind.STRIDE, stride, tensor=tensor) for stride in tensor.stride()]
            case ast.Subscript(whole, ast.Slice(lower, upper, None)):
                ends = [self.term(end, line).value if end else None for end in (lower, upper)]
                return self.items(whole, line)[slice(*ends)]
            case ast.BinOp(left, ast.Add(), right):
                return self.items(left, line) + self.items(right, line)
            case ast.Name(name) if isinstance(self.value(node), torch.Size):
                return [Term(Kind.SIDE, side) for side in self.values[name]]
            case ast.Name(name):
                for binding in self.bindings_before(name, line):
                    with contextlib.suppress(*FAILURES):
                        terms = self.items(binding.value, binding.line)
                        if [term.value for term in terms] == list(self.values[name]):
                            return terms
        raise TypeError

    def item(self, whole: ast.AST, index: ast.AST, line: float) -> Term:
        return self.items(whole, line)[int(self.term(index, line).value)]

    def call(self, node: ast.Call, line: float) -> Term:
        name, owner = called(node), getattr(node.func, "value", None)
        match name, node.args:
            case "ceil", [ast.BinOp(dividend, ast.Div(), divisor)]:
                return Term.of("cdiv({}, {})", self.term(dividend, line), self.term(divisor, line))
            case ("size" | "stride", [axis]):
                return self.item(ast.Call(node.func, [], []), axis, line)
            case "len", [tensor]:
                return self.sides(tensor, line)[0]
            case ("numel" | "nelement", []) if owner:
                return self.count_elements(owner, line)
            case "element_size", [] if owner:
                return Term(Kind.LITERAL, self.tensor(owner).element_size())
            case "bit_length", []:
                return Term.of("{}.bit_length()", self.term(owner, line))
        parts = [self.term(each, line) for each in node.args]
        if name in FUNCTIONS and not node.keywords:
            return Term.of(f"{name}({', '.join(['{}'] * len(parts))})", *parts)
        helper = self.value(node.func)
        definition = find_definition(helper.__code__) if inspect.isfunction(helper) else None
        if not isinstance(definition, ast.FunctionDef):
            raise TypeError
        given = self.arguments(node, [each.arg for each in definition.args.args], line)
        if len(given) != len(definition.args.args):
            raise TypeError
        return Scope(definition, helper.__globals__, 0, given=given).term(returned(definition), 0)

    def term(self, node: Any, line: float) -> Term:
        match node:
            case ast.Constant(int() | float()):
                return Term(Kind.LITERAL, node.value)
            case ast.Name(name):
                return self.name(name, line)
            case ast.Attribute() if isinstance(self.value(node), int):
                return Term(Kind.NAMED, self.value(node), label=node.attr)
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))) if name == self.meta[0]:
                return Term(Kind.META, unwrap(self.meta[1][key]), label=key)
            case ast.Subscript(whole, index):
                return self.item(whole, index, line)
            case ast.Call():
                return self.call(node, line)
            case ast.UnaryOp(sign, operand):
                return Term.of(f"{SIGNS[type(sign)]} {{}}", self.term(operand, line))
            case ast.IfExp(test, first, second):
                return self.choice(test, first, second, line)
            case ast.BinOp(left, sign, right):
                return self.infix([left, right], [sign], line)
            case ast.Compare(left, signs, others):
                return self.infix([left, *others], signs, line)
            case ast.BoolOp(sign, operands):
                return self.infix(operands, [sign] * (len(operands) - 1), line)
        raise TypeError

    def infix(self, operands: Sequence[ast.AST], signs: Sequence[Any], line: float) -> Term:
        if isinstance(signs[0], (ast.Is, ast.IsNot)):
            same = self.value(operands[0]) is self.value(operands[1])
            return Term(Kind.LITERAL, same == isinstance(signs[0], ast.Is))
        template = "{}" + "".join(f" {SIGNS[type(sign)]} {{}}" for sign in signs)
        return Term.of(template, *(self.term(each, line) for each in operands))

    def choice(self, test: ast.AST, first: ast.AST, second: ast.AST, line: float) -> Term:
        condition = self.term(test, line)
        if any(leaf.kind is not Kind.LITERAL for leaf in condition.leaves()):
            with contextlib.suppress(*FAILURES):
                branches = self.term(first, line), self.term(second, line)
                return Term.of("{} if {} else {}", branches[0], condition, branches[1])
        return self.term(first if condition.value else second, line)

    def argument_nodes(self, call: ast.Call, names: Sequence[str]) -> dict[str, ast.AST | Term]:
        positional: list[ast.AST | Term] = []
        with contextlib.suppress(*FAILURES):  # those after a tuple of unknown length are lost
            for node in call.args:
                is_starred = isinstance(node, ast.Starred)
                positional += self.items(node.value, self.line) if is_starred else [node]  # type: ignore[attr-defined]
        return {**dict(zip(names, positional)), **{k.arg: k.value for k in call.keywords if k.arg}}

    def arguments(self, call: ast.Call, names: Sequence[str], line: float = 0) -> dict[str, Term]:
        found = {}
        for name, node in self.argument_nodes(call, names).items():
            with contextlib.suppress(*FAILURES):
                found[name] = node if isinstance(node, Term) else self.term(node, line or self.line)
        return found
