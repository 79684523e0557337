"""Restates the numbers of one launch in terms of a few variables, for the sake of other shapes.

All there is to go by is that numbers are equal. So two sizes with one value become one variable,
and a size that anything else might depend on stays the number that it was. Whatever is written,
its value at the captured shape is the captured one.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from .usage import Usage

# As opposed to, say, a head's width, which is a tile's side and a tensor's at once.
BLOCK_NAME = re.compile(r"(?i:block|tile|pad|chunk)|^B[A-Z0-9]{0,2}$")
NUMBER = re.compile(r"(?<![\w.'])\d+(?![\w.'])")


def cdiv(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def next_power_of_2(value: int) -> int:
    return 1 << (value - 1).bit_length()


def product(factors: Sequence[int | str]) -> int | str:
    number = math.prod(factor for factor in factors if isinstance(factor, int))
    words = [f"({f})" if " + " in f else f for f in factors if isinstance(f, str)]
    return " * ".join(words if number == 1 else [*words, str(number)]) if words else number


def products_of_sides(shape: Sequence[int]) -> set[int]:
    ends = range(len(shape) + 1)
    return {math.prod(shape[start:stop]) for start, stop in itertools.combinations(ends, 2)}


class Sizes:
    def __init__(
        self,
        integers: Mapping[str, int],
        shapes: Sequence[Sequence[int]],
        fixed: set[int],
        usage: Usage,
    ) -> None:
        """`integers` are the arguments other than strides. Values in `fixed` must not vary."""
        self.usage = usage
        tiles = {
            name: value
            for name, value in integers.items()
            if name in usage.constants and value > 0 and usage.sizes_a_tile(name)
        }
        self.blocks = {name: value for name, value in tiles.items() if BLOCK_NAME.search(name)}
        self.constants = {n: v for n, v in tiles.items() if n not in self.blocks and v > 1}
        self.fixed = {0, 1, *fixed, *self.constants.values()}
        self.sides = {side for shape in shapes for side in shape}
        extents = {extent for shape in shapes for extent in products_of_sides(shape)}
        self.variables: dict[str, int] = {}
        self.taken = set(integers)
        for name, value in integers.items():
            if name in tiles or BLOCK_NAME.search(name) or value < 2:
                continue
            is_size = value in extents or value + 1 in extents or self.is_factor(value, integers)
            if is_size and value not in self.fixed and value not in self.variables.values():
                self.variables[name] = value
            elif value not in self.variables.values():
                self.constants[name] = value

    def is_factor(self, value: int, integers: Mapping[str, int]) -> bool:
        """Of a side that no argument gives by itself."""
        others = [each for each in integers.values() if each > 1]
        return any(value * other in self.sides - set(others) for other in others)

    def add_variable(self, value: int) -> None:
        """For a side that only the grid gives."""
        numbered = (f"size_{number}" for number in itertools.count(2))
        name = next(n for n in itertools.chain(["size"], numbered) if n not in self.taken)
        self.taken.add(name)
        self.variables[name] = value

    def terms(self) -> Iterator[tuple[str, int]]:
        """Expressions of the variables, the simplest first."""
        yield from self.variables.items()
        named = {**self.variables, **self.constants}
        for count in (2, 3, 4):
            for names in itertools.combinations(named, count):
                if names[0] in self.variables:
                    yield " * ".join(names), math.prod(named[name] for name in names)
        for name, value in self.variables.items():
            yield f"{name} * {name}", value * value
            yield f"{name} + 1", value + 1

    def tile_counts(self) -> Iterator[tuple[str, int]]:
        """A block goes first with the variable that its name ends in, as BLOCK_M does with M."""
        blocks = [name for name in self.blocks if self.usage.steps_the_grid(name)]
        pairs = sorted(
            itertools.product(self.variables, blocks),
            key=lambda pair: (
                not pair[1].lower().endswith(pair[0].lower()),
                -self.variables[pair[0]],
            ),
        )
        for name, block in pairs:
            yield f"cdiv({name}, {block})", cdiv(self.variables[name], self.blocks[block])

    def explain(self, value: int) -> int | str:
        if value in self.fixed:
            return value
        return next((text for text, own in self.terms() if own == value), value)

    def explain_side(self, side: int) -> int | str:
        found = self.explain(side)
        if found != side or side in self.fixed or side in self.constants.values():
            return found
        counts = (text for text, own in self.tile_counts() if own == side)
        # It may or may not follow the variable, and this is large enough either way.
        multiples = (
            f"max({side}, {side // value} * {name})"
            for name, value in self.variables.items()
            if side % value == 0 and side // value <= 8
        )
        return next(itertools.chain(counts, multiples), side)

    def explain_argument(self, name: str, value: int) -> int | str:
        if name in self.blocks or (BLOCK_NAME.search(name) and name in self.usage.constants):
            covered = [n for n, size in self.variables.items() if next_power_of_2(size) == value]
            if not covered or self.usage.steps_the_grid(name):
                return value
            likeliest = max(covered, key=lambda each: name.lower().endswith(each.lower()))
            return f"next_power_of_2({likeliest})"
        if value in self.fixed or value < 2:
            return value
        shares = (
            f"cdiv({one}, {other})"
            for one, other in itertools.permutations(self.variables, 2)
            if cdiv(self.variables[one], self.variables[other]) == value
            and name not in self.usage.constants
            and "per" in name.lower()
        )
        same = (other for other, size in self.variables.items() if size == value)
        counts = (text for text, own in self.tile_counts() if own == value > 2)
        return next(itertools.chain(same, shares, counts), value)

    def explain_programs(self, count: int, used: Sequence[object], is_alone: bool) -> int | str:
        """One axis of a grid, after the axes in `used`."""
        spent = set(re.findall(r"\w+", " ".join(map(str, used)))) & self.blocks.keys()
        tiles = [
            (text, own)
            for text, own in self.tile_counts()
            if not spent & set(re.findall(r"\w+", text))
        ]
        pairs = [
            (f"{one} * {other}", first * second)
            for (one, first), (other, second) in itertools.permutations(tiles, 2)
            if not set(re.findall(r"\w+", one)[1:]) & set(re.findall(r"\w+", other)[1:])
        ]
        wholes = [(text, own) for text, own in self.terms() if own not in self.fixed]
        mixed = [
            (f"{whole} * {tile}", size * own)
            for whole, size in [*wholes, *self.constants.items()]
            for tile, own in tiles
        ]
        # Two counts of tiles, of which one is 1, look like the other alone.
        choices = itertools.chain(pairs if is_alone else (), tiles, wholes, pairs, mixed)
        return next((text for text, own in choices if own == count), count)

    def restate(self, formula: str) -> str:
        """The numbers in a formula of the tunables, such as `cdiv(4096, BM)`."""

        def replace(number: re.Match[str]) -> str:
            found = str(self.explain(int(number[0])))
            return f"({found})" if " " in found else found

        return NUMBER.sub(replace, formula)
