"""Each check_ function passes in CPython, and must pass in strop's evaluator."""

import copy
import functools
import itertools
import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


def raises(kind, action):
    try:
        action()
    except kind:
        return True
    return False


def check_integers():
    assert (-7 // 2, -7 % 2, 7 // -2, 7 % -2, divmod(9, 4)) == (-4, 1, -4, -1, (2, 1))
    assert 2**100 >> 98 == 4 and -1 >> 200 == -1 and ~5 == -6 and -(2**2) == -2**2
    assert (0x_ff, 0o17, 0b101, 1_000) == (255, 15, 5, 1000)
    assert 2**3**2 == 512 and 2**-1 == 0.5 and 7 / 2 == 3.5
    assert (255).bit_length() == 8 and (0).bit_length() == 0 and True + True == 2
    assert (True & False) is False and 6 & 3 | 8 ^ 1 == 11
    assert raises(ZeroDivisionError, lambda: 1 % 0) and raises(ArithmeticError, lambda: 1.0 / 0)


def check_floats():
    assert (-7.5 // 2, -7.5 % 2, 1e3, 1.0.is_integer()) == (-4.0, 0.5, 1000, True)
    assert float("-inf") < -1e308 and float("nan") != float("nan")
    assert 2**53 + 1 != float(2**53) and int(-2.9) == -2 and int(" 12 ") == 12
    assert (round(2.5), round(3.5), round(1.256, 2), round(1250, -2)) == (2, 4, 1.26, 1200)
    assert [str(x) for x in (0.1, 1e16, 1e-5, 100.0, -0.0)] == ["0.1", "1e+16", "1e-05", "100.0", "-0.0"]
    assert math.log2(8) == 3 and math.ceil(2.1) == 3 and math.prod([2, 3]) == 6
    assert math.gcd(12, 18) == 6 and raises(ValueError, lambda: math.sqrt(-1))


def check_logic():
    assert (0 or "a") == "a" and (1 and []) == [] and 1 < 2 <= 2 != 3 and not 3 < 2 < 1 / 0
    assert 2 in (1, 2) and 5 not in range(5) and "b" in "abc" and None is None
    assert (1, 2) < (1, 3) and [1] < [1, 0] and (1, 2) != [1, 2] and {1, 2} == {2, 1}
    assert (n := 4) + n == 8 and not range(0) and isinstance(True, int | str)


def check_strings():
    assert "a" 'b' == "ab" and "\x41\101\u00e9\n" == "AAé\n" and r"\n" == "\\n" and len("é") == 1
    width = 5
    assert f"{width=} {1.5:.2f} {'a'!r} {{}} {7:0{width}d}|{'x':>3}" == "width=5 1.50 'a' {} 00007|  x"
    assert "3.6.0".split(".") == ["3", "6", "0"] and " a  b".split() == ["a", "b"]
    assert "-".join(["a", "b"]) == "a-b" and "Ab".lower() == "ab" and "abc"[::-1] == "cba"
    assert "abc".endswith("bc") and "abc".startswith(("x", "a")) and not "abc".endswith("ac")
    assert "{}:{n}".format(1, n=2) == "1:2" and "%d%% %s" % (1, "a") == "1% a"
    assert str((1, "a", [None], {2: (3,)})) == "(1, 'a', [None], {2: (3,)})"


def check_containers():
    items = [3, 1]
    alias = items
    items += [2]
    items.append(0)
    items.insert(1, 9)
    assert alias == [3, 9, 1, 2, 0] and items[-2:] == [2, 0] and items[::-2] == [0, 1, 3]
    assert sorted(items, reverse=True) == [9, 3, 2, 1, 0] and items.pop() == 0
    assert sorted(["bb", "a", "cc"], key=len, reverse=True) == ["bb", "cc", "a"]
    first, *middle, last = range(4)
    assert (first, middle, last) == (0, [1, 2], 3) and [0] * 2 + [*"a"] == [0, 0, "a"]
    table = dict(a=1) | {"b": 2, **{"a": 3}}
    assert table.items() and list(table.items()) == [("a", 3), ("b", 2)] and table.get("c") is None
    assert table.pop("a") == 3 and table.setdefault("c", 4) == 4 and table == {"c": 4, "b": 2}
    assert raises(KeyError, lambda: table["z"]) and raises(LookupError, lambda: items[9])
    assert {1, 2} - {2} == {1} and len({1, 1.0, True}) == 1
    assert max([1, 5, 3], key=lambda x: -x) == 1 and min([], default=7) == 7
    assert list(zip("ab", range(9))) == [("a", 0), ("b", 1)] and sum(x for x in (1, 2)) == 3
    assert copy.deepcopy(table) == table and copy.copy(table) is not table


def check_comprehensions():
    x = "outer"
    assert [(x, y) for x in (1, 2) for y in range(x) if y != 1] == [(1, 0), (2, 0)] and x == "outer"
    assert {k: v for v, k in enumerate("ab", 1)} == {"a": 1, "b": 2}
    assert [f() for f in [lambda i=i: i for i in range(2)]] == [0, 1]
    assert list(itertools.product((1, 2), "a")) == [(1, "a"), (2, "a")]


def check_functions():
    def spread(a, /, b=2, *rest, c, **more):
        return a, b, rest, c, more

    assert spread(1, c=3) == (1, 2, (), 3, {})
    assert spread(*[1, 2, 3], **{"c": 4, "a": 5}) == (1, 2, (3,), 4, {"a": 5})
    assert raises(TypeError, lambda: spread(1)) and raises(TypeError, lambda: spread(1, 2, b=2, c=1))
    count = 0

    @functools.lru_cache(maxsize=None)
    def bump():
        nonlocal count
        count += 1

    bump()
    assert count == 1 and functools.partial(spread, 1, c=0)(5)[:2] == (1, 5)

    def numbers():
        yield 1
        yield from (2, 3)
        return

    assert list(numbers()) == [1, 2, 3]


def check_control():
    trail = []
    for i in range(5):
        if i == 1:
            continue
        elif i == 3:
            break
        trail.append(i)
    else:
        trail.append("never")
    while len(trail) < 3:
        trail.append("w")
    try:
        try:
            raise NotImplementedError("no")
        except KeyError:
            trail.append("never")
        finally:
            trail.append("finally")
    except (ValueError, RuntimeError) as problem:
        trail.append(str(problem))
    assert trail == [0, 2, "w", "finally", "no"]
    match (1, "a"):
        case (0, _):
            assert False
        case (1 | 2, name) if name:
            trail = name
    assert trail == "a"


class Colour(Enum):
    RED = 4
    BLUE = auto()


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int = 8
    tags: list = field(default_factory=list)

    @property
    def area(self):
        return self.rows * self.columns

    @classmethod
    def square(cls, side):
        return cls(side, columns=side)


class Pair(NamedTuple):
    left: int
    right: int = 2


def check_classes():
    assert Colour.BLUE.value == 5 and Colour(4) is Colour.RED and Colour["RED"].name == "RED"
    assert [colour.name for colour in Colour] == ["RED", "BLUE"] and Colour.RED != Colour.BLUE
    assert Tile(2).area == 16 and Tile.square(3) == Tile(3, 3) and isinstance(Tile(1), Tile)
    left, right = Pair(1)
    assert (left, right, Pair(1)[1]) == (1, 2, 2) and not hasattr(Tile, "missing")
