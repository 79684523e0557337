"""Rewrites the integers of a captured spec as formulas, given the same launch at other sizes."""

import functools
import itertools
import re
from typing import Any

Json = dict[str, Any]
Sizes = dict[str, int]

BLOCKS = (*(2**power for power in range(1, 15)), 132)
INTEGER = re.compile(r"(?<![\w.])(\d+)(?![\w.])")
FUNCTIONS = {
    "cdiv": lambda n, d: -(-n // d),
    "next_power_of_2": lambda n: 1 << (n - 1).bit_length(),
}


class NoFormulaError(Exception):
    """The launches differ in a way that no known formula describes."""


def probes(sizes: Sizes) -> list[Sizes]:
    """Smaller and larger values of each variable in turn."""
    return [
        {**sizes, name: other}
        for name, value in sizes.items()
        for other in (value // 3 | 1, value // 2 + 2, value + 67)
    ]


@functools.cache
def terms(names: tuple[str, ...]) -> list[tuple[str, Any]]:
    """Simple ones first."""

    def forms(x: str) -> list[str]:
        return [x, f"next_power_of_2({x})", *(f"cdiv({x}, {block})" for block in BLOCKS)]

    texts = [form for name in names for form in forms(name)]
    if len(names) == 2:
        texts += [" * ".join(pair) for pair in itertools.product(*map(forms, names))]
        texts += forms(" * ".join(names))
    texts += [f"cdiv({n} * {name}, {b})" for name in names for n in (2, 4, 8) for b in BLOCKS]
    return [(text, compile(text, "<formula>", "eval")) for text in texts]


def fit_integer(points: list[Sizes], values: list[int]) -> int | str:
    if len(set(values)) == 1:
        return values[0]
    for text, code in terms(tuple(points[0])):
        found = [eval(code, FUNCTIONS.copy(), point) for point in points]
        factor = values[0] // found[0]
        if [factor * each for each in found] == values:
            return text if factor == 1 else f"{factor} * {text}"
    raise NoFormulaError


def fit(points: list[Sizes], values: list[Any]) -> Any:
    first = values[0]
    if all(value == first for value in values):
        return first
    if all(type(value) is int for value in values):
        return fit_integer(points, values)
    if any(type(value) is not type(first) for value in values):
        raise NoFormulaError
    if isinstance(first, float):  # a scale, such as 1 / WIDTH
        return first
    if isinstance(first, dict) and all(value.keys() == first.keys() for value in values):
        return {
            key: part if key == "fill" else fit(points, [value[key] for value in values])
            for key, part in first.items()
        }
    if isinstance(first, list) and all(len(value) == len(first) for value in values):
        return [fit(points, list(parts)) for parts in zip(*values)]
    if isinstance(first, str):
        pieces = [INTEGER.split(value) for value in values]
        if all(each[::2] == pieces[0][::2] for each in pieces):
            fitted = [fit_integer(points, list(map(int, n))) for n in list(zip(*pieces))[1::2]]
            pieces[0][1::2] = [f"({f})" if " " in str(f) else str(f) for f in fitted]
            return "".join(pieces[0])
    raise NoFormulaError


def launch_of(spec: Json) -> Json:
    """The integer arguments join the others."""
    return {"args": {**spec.get("shapes", [{}])[0], **spec["args"]}, "grid": spec["grid"]}


def generalise(sizes: Sizes, spec: Json, traces: list[tuple[Sizes, Json | None]]) -> Json:
    """With as many of the variables as have formulas."""
    plain = {key: value for key, value in spec.items() if key != "shapes"}
    for names in dict.fromkeys([tuple(sizes), *((name,) for name in sizes)]):
        fixed = sizes.keys() - set(names)
        used = [(at, trace) for at, trace in traces if all(at[n] == sizes[n] for n in fixed)]
        launches = [launch_of(each) for each in (spec, *(trace for _, trace in used)) if each]
        points = [{name: at[name] for name in names} for at in (sizes, *(at for at, _ in used))]
        if len(launches) < len(points):
            continue
        try:
            launch = fit(points, launches)
        except NoFormulaError:
            continue
        shape = {name: sizes[name] for name in names if name in str(launch)}
        if shape:
            return {**plain, "shapes": [shape], **launch}
    return {**plain, **launch_of(spec)}
