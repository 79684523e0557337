"""Restates the numbers of one launch in terms of a few variables, for the sake of other shapes.

Where the launching code shows how it worked a number out, that formula is used. Otherwise all there
is to go by is that numbers are equal. So two sizes with one value become one variable, a side in
doubt is made large enough for each reading, and a size that something unknown depends on stays the
number that it was. Whatever is written, its value at the captured shape is the captured one.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .caller import Caller
from .terms import Kind, Term, cdiv, next_power_of_2
from .usage import Usage

# As opposed to, say, a head's width, which is a tile's side and a tensor's at once.
BLOCK_NAME = re.compile(r"(?i:block|tile|pad|chunk)|^B[A-Z0-9]{0,2}$")
NUMBER = re.compile(r"(?<![\w.'])\d+(?![\w.'])")
# A side this many times a size, or this far from it, is taken to follow it.
NEAR = 8


def words_in(text: object) -> set[str]:
    return set(re.findall(r"\w+", str(text)))


def product(factors: Sequence[int | str]) -> int | str:
    number = math.prod(factor for factor in factors if isinstance(factor, int))
    texts = [factor for factor in factors if isinstance(factor, str)]
    if len(texts) == 1 and number == 1:
        return texts[0]
    words = [f if re.fullmatch(r"\w+(\(.*\))?( \* \w+)*", f) else f"({f})" for f in texts]
    return " * ".join(words if number == 1 else [*words, str(number)]) if words else number


def largest(choices: Iterable[int | str]) -> int | str:
    first, *others = dict.fromkeys(choices)
    return f"max({', '.join(map(str, (first, *others)))})" if others else first


def runs_of_sides(shape: Sequence[int]) -> Iterator[Sequence[int]]:
    return (shape[start:stop] for start, stop in itertools.combinations(range(len(shape) + 1), 2))


def products_of_sides(shape: Sequence[int]) -> set[int]:
    return set(map(math.prod, runs_of_sides(shape)))


class Sizes:
    def __init__(
        self,
        integers: Mapping[str, int],
        shapes: Sequence[Sequence[int]],
        rigid: set[int],
        usage: Usage,
        caller: Caller,
    ) -> None:
        """`integers` are the arguments other than strides. Values in `rigid` must not vary."""
        self.usage, self.caller, self.shapes, self.rigid = usage, caller, shapes, rigid
        self.sides = {side for shape in shapes for side in shape}
        self.extents = {extent for shape in shapes for extent in products_of_sides(shape)}
        self.origins = {n: term for n, term in caller.arguments.items() if n in integers}
        self.passed = {term: name for name, term in reversed(self.origins.items())}
        # Arguments such as `half = x.shape[1] // 2` that stand for the side that they divide.
        # Each has the factor and that side.
        self.multiples = {
            name: (self.passed.get(term.parts[1], term.parts[1].value), term.parts[0].value)
            for name, term in self.origins.items()
            if self.is_quotient(term, integers)
        }
        self.derived = {
            name: term
            for name, term in self.origins.items()
            if name not in self.multiples and term.parts and self.follows_a_size(term)
        }
        self.tiles = tiles = {
            name: value
            for name, value in integers.items()
            if name in usage.constants and value > 0 and usage.sizes_a_tile(name)
        }
        self.blocks = {name: value for name, value in tiles.items() if BLOCK_NAME.search(name)}
        self.constants = {
            name: value
            for name, value in tiles.items()
            if name not in self.blocks and value > 1 and not self.has_formula(name)
        }
        self.fixed = {0, 1, *rigid, *self.constants.values()}
        self.variables: dict[str, int] = {}
        self.taken = {*integers, *usage.parameters}
        self.unexplained: list[Term] = []  # what they were made of must not vary either
        self.free = {n: v for n, v in integers.items() if n not in tiles and n not in self.derived}
        self.choose_variables(integers)

    # Variables

    def has_formula(self, name: str) -> bool:
        return name in self.derived and self.derived[name].kind is Kind.FORMULA

    def is_size(self, leaf: Term) -> bool:
        return leaf.may_be_size() and leaf.value > 1 and leaf.value in self.extents

    def follows_a_size(self, term: Term) -> bool:
        return any(self.is_size(each) or each in self.passed for each in term.within())

    def is_quotient(self, term: Term, integers: Mapping[str, int]) -> bool:
        if term.template != "{} // {}":
            return False
        whole, divisor = term.parts
        return (
            self.is_size(whole)
            and whole.value not in {*integers.values(), *self.rigid}
            and whole.value == term.value * divisor.value
            and (divisor in self.passed or not self.is_size(divisor))
        )

    def is_factor(self, value: int, integers: Mapping[str, int]) -> bool:
        """Of a side that no argument gives by itself."""
        others = [each for each in integers.values() if each > 1]
        return any(value * other in self.sides - set(others) for other in others)

    def choose_variables(self, integers: Mapping[str, int]) -> None:
        """Sides come first, since a product of them follows from them."""
        for name, value in sorted(self.free.items(), key=lambda item: item[1] not in self.sides):
            origin = self.origins.get(name)
            if value < 2 or (BLOCK_NAME.search(name) and value not in self.sides):
                continue
            is_size = name in self.multiples or bool({value, value + 1} & self.extents)
            is_size = is_size or self.is_factor(value, integers)
            if origin and origin.kind is Kind.NAMED and origin.is_divisor:
                self.constants[name] = value
            elif BLOCK_NAME.search(name) and name in self.usage.constants and name != "B":
                continue  # by itself, B is a batch
            elif is_size and value not in self.fixed:
                self.add_variable(value, name)
            elif value not in self.variables.values():
                self.constants[name] = value
        self.multiples = {n: each for n, each in self.multiples.items() if n in self.variables}
        self.tie_multiples()
        for term in (*self.derived.values(), *self.caller.grid):
            for leaf in (each for each in term.leaves() if each not in self.passed):
                is_whole = any(leaf.value == value for _, value in self.multiples.values())
                is_own_side = leaf.kind is Kind.SIDE and leaf.value in self.sides and not is_whole
                is_unknown = self.explain(leaf.value, by_formulas=False) == leaf.value
                if self.is_size(leaf) and (is_own_side or is_unknown):
                    self.add_variable(leaf.value, leaf.label)

    def tie_multiples(self) -> None:
        """Of two bare numbers, one may be a few times the other by design, as a gated layer's
        input is twice as wide as its output. Sizes that meet in a tensor are taken to be free."""
        for small, large in itertools.permutations(list(self.variables), 2):
            if not {small, large} <= self.variables.keys() or large in self.multiples:
                continue
            both = {self.variables[small], self.variables[large]}
            factor, rest = divmod(self.variables[large], self.variables[small])
            kinds = {self.origins[n].kind if n in self.origins else None for n in (small, large)}
            is_apart = not any(both <= set(shape) for shape in self.shapes)
            if not rest and factor <= NEAR and is_apart and kinds <= {None, Kind.LITERAL}:
                self.multiples.setdefault(small, (factor, self.variables[large]))
                if self.multiples[small][1] == self.variables[large]:
                    del self.variables[large]

    def add_variable(self, value: int, name: str = "") -> None:
        """A product of sides, one of which is a variable, makes variables of the others instead."""
        if value in self.fixed or value in self.variables.values():
            return
        runs = (run for shape in self.shapes for run in runs_of_sides(shape))
        for run in runs if value not in self.sides else ():
            if math.prod(run) == value and set(run) & set(self.variables.values()):
                for side in run:
                    if self.explain(side) == side:
                        self.add_variable(side)
                return
        if name in self.taken and self.caller.values.get(name) != value:
            name = ""
        numbered = (f"size_{number}" for number in itertools.count(2))
        name = name or next(n for n in itertools.chain(["size"], numbered) if n not in self.taken)
        self.taken.add(name)
        self.variables[name] = value

    def varies(self, text: object) -> bool:
        equal = {name for name, value in self.free.items() if value in self.variables.values()}
        return bool(words_in(text) & {*self.variables, *self.derived, *equal - {*self.constants}})

    # By the launching code

    def name_part(self, term: Term) -> int | str | None:
        if term in self.passed:
            return self.passed[term]
        if term.kind is Kind.META:
            return term.label
        if term.kind is Kind.CALL and not term.is_divisor:
            self.unexplained.append(term)
        if term.may_be_size() or term.kind is Kind.STRIDE:
            return self.explain(term.value, by_formulas=False)
        return None

    def spell(self, term: Term) -> int | str:
        found = self.name_part(term)
        return term.spell(self.name_part) if found is None else found

    def formulas_for(self, value: int, counts_only: bool) -> list[int | str]:
        """Those of the program that gave this value."""
        terms = self.caller.counts if counts_only else self.caller.formulas
        texts = [self.spell(each) for each in terms if each.value == value]
        return [text for text in texts if self.varies(text)]

    def conditions(self) -> list[str]:
        """What the kernel and the launching code demand of the sizes, unless it always holds."""
        texts = [
            f"{name} > 0 and {name} & ({name} - 1) == 0"
            for name, value in self.tiles.items()
            if self.has_formula(name) and value == next_power_of_2(value)
            if self.varies(text := self.explain_argument(name, value))
            if not words_in(text) & {"next_power_of_2", "bit_length", *self.blocks}
        ]
        # One size that the kernel divides by another is made of it, as heads are of groups.
        texts += [
            f"{whole} % {part} == 0"
            for whole, part in self.usage.quotients()
            if {whole, part} <= self.variables.keys()
            and self.variables[whole] % self.variables[part] == 0
        ]
        for term in self.caller.conditions:
            leaves = [leaf for leaf in term.leaves() if leaf not in self.passed]
            sizes = [leaf.value for leaf in leaves if leaf.kind is Kind.SIDE]
            if any(leaf.kind is Kind.CALL for leaf in leaves) or any(
                self.explain(size, by_formulas=False) == size and size not in self.fixed
                for size in sizes
            ):
                continue
            text = self.spell(term)
            if self.varies(text) and not re.fullmatch(r"(not )?(.+?)( [=!]= \2)+", str(text)):
                texts.append(str(text))
        return list(dict.fromkeys(texts))

    def sizes_to_fix(self) -> set[int]:
        """Call it last: variables that something follows which the spec could only give as is."""
        terms = [*self.derived.values(), *self.caller.grid]
        pinned = [term for term in terms if term.value > 1 and term.value in self.rigid]
        within = (each for term in (*self.unexplained, *pinned) for each in term.within())
        return {each.value for each in within if each.may_be_size()} & {*self.variables.values()}

    # By equal values

    def terms(self, by_formulas: bool = True) -> Iterator[tuple[str, int]]:
        """Expressions of the variables, the simplest first."""
        yield from self.variables.items()
        for name, (factor, value) in self.multiples.items():
            yield f"{name} * {factor}", value
        for name, term in self.derived.items():
            if by_formulas and name not in self.blocks:
                yield name, term.value
        named = {**self.variables, **self.constants}
        for count in (2, 3, 4):
            for names in itertools.combinations(named, count):
                if names[0] in self.variables:
                    yield " * ".join(names), math.prod(named[name] for name in names)
        for name, value in self.variables.items():
            if value > NEAR:  # small numbers are so related by chance
                yield f"{name} * {name}", value * value
                yield f"{name} + 1", value + 1

    def tile_counts(self, axis: int | None = None) -> Iterator[tuple[str, int]]:
        """A block goes first with the variable that its name ends in, as BLOCK_M does with M."""
        blocks = [name for name in self.blocks if self.usage.steps_the_grid(name, axis)]
        pairs = sorted(
            itertools.product(self.variables, blocks),
            key=lambda pair: (
                not pair[1].lower().endswith(pair[0].lower()),
                not self.usage.masks_with(pair[1], pair[0]),
                -self.variables[pair[0]],
            ),
        )
        for name, block in pairs:
            yield f"cdiv({name}, {block})", cdiv(self.variables[name], self.blocks[block])

    def explain(self, value: int, by_formulas: bool = True) -> int | str:
        if value in self.fixed:
            return value
        return next((text for text, own in self.terms(by_formulas) if own == value), value)

    def guesses(self, side: int) -> Iterator[str]:
        """What a side might follow."""
        divisors = {*self.constants.values(), *self.blocks.values()}
        divisors |= {*self.usage.numbers, 2, 4, 8} if side > 2 else set()
        for name, value in self.variables.items():
            if side % value == 0 and (side // value <= NEAR or side // value in divisors):
                yield f"{side // value} * {name}"
            elif abs(side - value) <= min(NEAR, side // 4):
                yield f"{name} {'+' if side > value else '-'} {abs(side - value)}"
            else:
                fitting = sorted(d for d in divisors if d > 1 and cdiv(value, d) == side)
                yield from (f"cdiv({name}, {divisor})" for divisor in fitting[:1])
        for one, other in itertools.combinations(self.variables, 2):
            if self.variables[one] + self.variables[other] == side:
                yield f"{one} + {other}"

    def explain_side(self, side: int, is_source: bool = False) -> int | str:
        """`is_source`: the launching code takes its sizes from a tensor of this shape."""
        if side < 2 or side in self.rigid:
            return side
        found = self.explain(side)
        is_plain = found in self.variables or side in self.fixed
        blocks = [name for name, value in self.blocks.items() if value == side]
        read = [n for n in blocks if n in self.origins and self.origins[n].kind is Kind.SIDE]
        formulas = self.formulas_for(side, counts_only=is_plain)
        others = [] if is_source else [*formulas, *self.groups(side)]
        if is_plain:
            return largest([found, *read, *others])
        if found != side:
            return largest([found, *blocks, *others])
        if read or side in self.constants.values():
            return largest([*read, *others] if read else [side, *others])
        counts = [text for text, own in self.tile_counts() if own == side]
        guessed: list[int | str] = [] if formulas else [side, *counts[:1], *self.guesses(side)]
        return largest([*formulas, *blocks, *guessed, *self.groups(side)])

    def groups(self, side: int) -> Iterator[str]:
        """A kernel that divides offsets by a constant, as for its scales, needs that many."""
        divisors = {**self.constants, **self.blocks}
        for offsets, divisor in self.usage.quotients():
            for name in sorted(self.usage.bounds_of({offsets})) if divisor in divisors else ():
                if name in self.variables and cdiv(self.variables[name], divisors[divisor]) == side:
                    yield f"cdiv({name}, {divisor})"

    def explain_argument(self, name: str, value: int) -> int | str:
        if self.has_formula(name):
            return self.derived[name].spell(self.name_part)
        found = self.guess_argument(name, value)
        is_block = name in self.blocks and (
            self.usage.steps_the_grid(name) or self.usage.steps_a_loop(name)
        )
        if name in self.derived and found == value and not is_block:
            self.unexplained.append(self.derived[name])
        return found

    def guess_argument(self, name: str, value: int) -> int | str:
        if name in self.blocks or (BLOCK_NAME.search(name) and name in self.usage.constants):
            covered = [n for n, size in self.variables.items() if next_power_of_2(size) == value]
            if not covered or self.usage.steps_the_grid(name) or self.usage.steps_a_loop(name):
                return value
            likeliest = max(covered, key=lambda each: name.lower().endswith(each.lower()))
            return f"next_power_of_2({likeliest})"
        origin = self.origins.get(name)
        if (
            value in self.fixed
            or value < 2
            or (name in self.constants and origin and origin.is_divisor)
        ):
            return value
        if name not in self.constants and value in self.extents:
            return self.explain(value, by_formulas=False)
        shares = (
            f"cdiv({one}, {other})"
            for one, other in itertools.permutations(self.variables, 2)
            if cdiv(self.variables[one], self.variables[other]) == value
            and name not in self.usage.constants
            and "per" in name.lower()
        )
        same = (other for other, size in self.variables.items() if size == value)
        may_count = name not in self.usage.constants or name[0] in "nN"
        counts = (text for text, own in self.tile_counts() if own == value > 2 and may_count)
        return next(itertools.chain(same, shares, counts), value)

    def explain_programs(self, count: int, used: Sequence[object], is_alone: bool) -> int | str:
        """One axis of a grid, after the axes in `used`."""
        spent = words_in(used) & self.blocks.keys()
        tiles = [
            (text, own) for text, own in self.tile_counts(len(used)) if not spent & words_in(text)
        ]
        pairs = [
            (f"{one} * {other}", first * second)
            for (one, first), (other, second) in itertools.permutations(tiles, 2)
            if words_in(one) & words_in(other) == {"cdiv"}
        ]
        wholes = [(text, own) for text, own in self.terms() if own not in self.fixed]
        mixed = [
            (f"{whole} * {tile}", size * own)
            for whole, size in [*wholes, *self.constants.items()]
            for tile, own in tiles
            if "+" not in whole
        ]
        # A program may take several blocks.
        groups = [
            (f"cdiv({name}, {block} * {many})", cdiv(size, self.blocks[block] * many))
            for (name, size), block in itertools.product(self.variables.items(), self.blocks)
            if self.usage.masks_with(block, name) and not self.usage.is_persistent()
            for many in (2, 4, 8, 16)
            if count > 2 and count not in self.extents
        ]
        # Two counts of tiles, of which one is 1, look like the other alone.
        choices = itertools.chain(pairs if is_alone else (), tiles, wholes, pairs, mixed, groups)
        return next((text for text, own in choices if own == count), count)

    def restate(self, formula: str) -> str:
        """The numbers in a formula of the tunables, such as `cdiv(4096, BM)`."""

        def replace(number: re.Match[str]) -> str:
            found = str(self.explain(int(number[0])))
            return f"({found})" if " " in found else found

        return NUMBER.sub(replace, formula)
