"""Integer expressions of a program's host code, each with the value that it had."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any


def cdiv(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def next_power_of_2(value: int) -> int:
    return 1 << (value - 1).bit_length()


FUNCTIONS = {each.__name__: each for each in (cdiv, next_power_of_2, min, max, abs, int, bool)}
DIVISIONS = ("{} // {}", "{} % {}", "cdiv({}, {})")


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    return eval(text, {"__builtins__": {}, **FUNCTIONS}, dict(names))


def tidy(text: str) -> str:
    """Without needless brackets."""
    return ast.unparse(ast.parse(text, mode="eval"))


class Kind(enum.Enum):
    LITERAL = enum.auto()
    SIDE = enum.auto()  # read from a tensor's shape
    STRIDE = enum.auto()
    NAMED = enum.auto()  # any other value, which may be a size or a constant
    META = enum.auto()  # what a grid's function looks up, under the name `label`
    CALL = enum.auto()  # what an unknown function made of `parts`
    FORMULA = enum.auto()  # `template`, filled with `parts`


@dataclass(eq=False)
class Term:
    kind: Kind
    value: Any
    template: str = ""
    parts: tuple[Term, ...] = ()
    label: str = ""  # the program's name for it
    is_divisor: bool = False
    tensor: Any = None  # whose stride it is

    @staticmethod
    def of(template: str, *parts: Term) -> Term:
        if template in DIVISIONS:
            for leaf in parts[1].leaves():
                leaf.is_divisor = True
        value = evaluate(template.format(*(f"({part.value!r})" for part in parts)), {})
        return Term(Kind.FORMULA, value, template, parts)

    def leaves(self) -> Iterator[Term]:
        if self.kind is not Kind.FORMULA:
            yield self
            return
        for part in self.parts:
            yield from part.leaves()

    def within(self) -> Iterator[Term]:
        """Itself, and all that it was made of."""
        yield self
        for part in self.parts:
            yield from part.within()

    def may_be_size(self) -> bool:
        """What the program divides by is a block or a group, unless a shape gave it."""
        return self.kind is Kind.SIDE or (self.kind is Kind.NAMED and not self.is_divisor)

    def is_count(self) -> bool:
        """Of tiles or groups."""
        return self.template in DIVISIONS and "%" not in self.template

    def spell(self, name: Callable[[Term], int | str | None]) -> int | str:
        """`name` is asked about each part. Where it has no answer, the part is written out."""
        operands = self.parts if self.kind is Kind.FORMULA else ()
        parts = [found if (found := name(p)) is not None else p.spell(name) for p in operands]
        if not any(isinstance(part, str) for part in parts):
            return self.value  # type: ignore[no-any-return]
        if self.template == "{} * {}" and 1 in parts:
            return parts[1 - parts.index(1)]
        return tidy(self.template.format(*(f"({part})" for part in parts)))
