"""Writes a launch as a spec that can be committed: small, free of this machine's paths, and with
sizes that `--shape` can change."""

from __future__ import annotations

import contextlib
import graphlib
import inspect
import itertools
import math
import os
import re
import sys
from pathlib import Path
from typing import Any

import torch

from . import contents
from .formulas import Symbol
from .memory import Storage, is_dense, layout, reach, save
from .origins import is_installed
from .sizes import NUMBER, Sizes, product, products_of_sides, words_in
from .spec import Draft
from .terms import Kind, Term, evaluate
from .usage import Usage

Json = dict[str, Any]


def project_around(folder: Path) -> Path:
    repositories = (each for each in (folder, *folder.parents) if (each / ".git").exists())
    return next(repositories, Path.cwd())


def package_around(file: Path) -> Path:
    """The outermost, or else the file's folder."""
    packages = itertools.takewhile(lambda each: (each / "__init__.py").exists(), file.parents)
    return [file.parent, *packages][-1]


def kernel_place(function: Any, folder: Path) -> str:
    """A library's kernel by its module, and the project's own by a path from the specs."""
    path = Path(inspect.getfile(function)).resolve()
    is_own = project_around(folder) in path.parents and not is_installed(path)
    parts = function.__module__.split(".")
    # The first folder on the path is the program's, where strop will not look.
    for root in () if is_own else sys.path[1:]:
        stem = Path(root, *parts)
        if path in (stem.with_suffix(".py").resolve(), (stem / "__init__.py").resolve()):
            return str(function.__module__)
    return os.path.relpath(path, folder)


def is_simple(storage: Storage) -> bool:
    """Whether its tensors are all the same view of the whole of it."""
    first = next(iter(storage.members.values()))
    return (
        is_dense(first)
        and first.dtype == storage.owner.dtype
        and all(
            reach(tensor) == storage.span and layout(tensor) == layout(first)
            for tensor in storage.members.values()
        )
    )


def shared_rows(storage: Storage) -> tuple[int, int] | None:
    """The count and the stride of the rows, if its tensors are one, or parts of the same rows."""
    rows = set()
    for tensor in storage.members.values():
        if not tensor.ndim or tensor.dtype != storage.owner.dtype:
            return None
        start = (reach(tensor).start - storage.span.start) // tensor.itemsize
        apart = len(storage.members) > 1 and start >= tensor.stride(0)
        if apart or tensor.stride(0) < max(1, *tensor.stride()):
            return None
        rows.add((tensor.shape[0], tensor.stride(0)))
    return rows.pop() if len(rows) == 1 else None


def likeness(one: str, other: str) -> int:
    """How surely `stride_am` or `x_row_stride` is about `a_ptr` or `x`."""
    words = re.sub(r"stride|_ptr|ptr_", " ", one.lower()).replace("_", " ").split()
    stem = re.sub(r"_ptr|ptr_", "", other.lower())
    return max((2 * (word == stem) + word.startswith(stem) for word in words), default=0)


class Portable:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.usage = Usage(draft.launch.call.callee.fn)
        self.contents = {each.name: self.choose_contents(each) for each in draft.storages}
        self.tensors = {
            path: tensor for each in draft.storages for path, tensor in each.members.items()
        }
        self.caller = draft.caller
        terms = self.caller.arguments
        self.integers = {
            name: value
            for name, value in draft.shape.items()
            if name not in terms or terms[name].kind is not Kind.STRIDE
        }
        self.strides: dict[str, list[tuple[int, int | str]]] = {}
        self.sizes = self.make_sizes(self.fixed_values())

    def make_sizes(self, fixed: set[int]) -> Sizes:
        shapes = [tuple(tensor.shape) for tensor in self.tensors.values()]
        sizes = Sizes(self.integers, shapes, fixed, self.usage, self.caller)
        sizes.taken |= {name for row in self.draft.rows for name in row}
        return sizes

    def choose_contents(self, storage: Storage) -> contents.Contents:
        hooked = self.draft.launch.fills.get(storage.name)
        if hooked is not None:
            return contents.Contents(contents.constant(hooked))
        is_read = any(self.usage.may_read(path.split(".")[0]) for path in storage.members)
        return contents.choose(
            storage.name, storage.as_owner(storage.before), is_read, storage.has_changed
        )

    def fixed_values(self) -> set[int]:
        fixed: set[int] = set()
        is_table = any(isinstance(axis, str) and "{" in axis for axis in self.draft.grid)
        is_table &= not self.caller.grid
        for storage in self.draft.storages:
            own = self.contents[storage.name]
            if own.fill is None and own.largest is not None:
                fixed |= {own.largest, own.largest + 1}
            rigid = is_table or own.fill is None
            for tensor in storage.members.values():
                if rigid or not (is_simple(storage) or shared_rows(storage)):
                    fixed |= products_of_sides(tensor.shape) | {tensor.numel() - 1}
                elif not is_simple(storage):
                    fixed |= {*tensor.shape[1:], *tensor.stride()}  # the rows stay as they are
        if any(own.fill is None for own in self.contents.values()):
            # Indices that cannot be drawn again reach into the other tensors as they were.
            fixed |= {t.shape[0] for t in self.tensors.values() if t.ndim}
            fixed |= {t.shape[1] for t in self.tensors.values() if t.ndim > 2}
        return fixed

    def axis_from_source(self, axis: int) -> int | str | None:
        """If the launching code gives it, under every config, by more than bare numbers."""
        if axis >= len(self.caller.grid) or self.caller.grid[axis].kind is Kind.CALL:
            return None
        term, sizes = self.caller.grid[axis], self.sizes
        text = sizes.spell(term)
        for variant in self.draft.variants:
            names = {**variant.arguments, **sizes.variables}
            if evaluate(str(text), names) != (*variant.grid, 1, 1)[axis]:
                return None
        is_table = "{" in str(self.draft.grid[axis])
        return text if sizes.varies(text) or term.is_divisor or is_table else None

    def add_sides_of_grid(self) -> None:
        sizes = self.sizes
        for index, axis in enumerate(self.draft.grid):
            if self.axis_from_source(index) is not None:
                continue
            if isinstance(axis, str):
                unknown = [n for n in map(int, NUMBER.findall(axis)) if sizes.explain(n) == n > 2]
            elif sizes.explain_programs(axis, [1] * index, False) == axis:
                steps = [v for n, v in sizes.blocks.items() if self.usage.steps_the_grid(n, index)]
                unknown = [axis * step for step in steps or [1]][:1]
            else:
                continue
            for value in unknown:
                if value in sizes.extents - {*sizes.constants.values()}:
                    sizes.add_variable(value)

    def uncovered(self, axis: int) -> list[Term]:
        """Sizes that an axis of fixed length would cover only in part, once they grow."""
        is_meant = self.axis_from_source(axis) is not None or self.usage.is_persistent()
        if is_meant or self.draft.grid[axis] in self.sizes.sides:
            return []
        names = self.usage.bounds_of(self.usage.numbered(axis)) & self.sizes.variables.keys()
        return [Term(Kind.SIDE, self.sizes.variables[name]) for name in names]

    def grid(self) -> list[Any]:
        axes, sizes = self.draft.grid, self.sizes
        grid: list[Any] = []
        for index, axis in enumerate(axes):
            found = self.axis_from_source(index)
            if found is None and isinstance(axis, str):
                found = axis if "{" in axis else sizes.restate(axis)
            elif found is None:
                found = sizes.explain_programs(axis, grid, len(axes) == 1)
            if not sizes.varies(found):
                sizes.unexplained += self.caller.grid[index : index + 1] + self.uncovered(index)
            grid.append(found)
        return grid

    def sides(self, path: str, may_merge: bool) -> list[tuple[int, int | str]]:
        """Each side with its expression. Neighbours that are known only together become one."""
        sides, shape, sizes = [], list(self.tensors[path].shape), self.sizes
        is_source = tuple(shape) in self.caller.shapes_read
        terms = self.caller.sides.get(path, [])
        allocated = [sizes.spell(term) for term in terms]
        if any(map(sizes.varies, allocated)):
            for side, text, term in zip(shape, allocated, terms):
                is_guess = term.kind is Kind.NAMED and term not in sizes.passed
                in_doubt = term.may_be_size() and (text == side or is_guess)
                sides.append((side, sizes.explain_side(side) if in_doubt else text))
            return sides
        while shape:
            taken = 1
            if may_merge and sizes.explain(shape[0]) == shape[0]:
                lengths = range(2, len(shape) + 1)
                known = {*sizes.variables.values(), *(t.value for t in sizes.derived.values())}
                known -= set(self.tensors[path].shape)
                merged = (n for n in lengths if math.prod(shape[:n]) in known and shape[0] > 1)
                taken = next(merged, 1)
            value, shape = math.prod(shape[:taken]), shape[taken:]
            sides.append((value, sizes.explain_side(value, is_source)))
        return sides

    def simple_layout(self, path: str, tensor: torch.Tensor, may_merge: bool) -> Json:
        contiguous = "strides" not in layout(tensor)
        sides = self.sides(path, may_merge and contiguous)
        order = list(range(len(sides)))
        if not contiguous:
            order.sort(key=tensor.stride, reverse=True)
        strides = []
        for axis in range(len(sides)):
            inner = [sides[other] for other in order[order.index(axis) + 1 :]]
            value = math.prod(size for size, _ in inner)
            kept = not contiguous and value != tensor.stride(axis)  # any, for a side of 1
            strides.append(
                (tensor.stride(axis),) * 2 if kept else (value, product([t for _, t in inner]))
            )
        self.strides[path] = strides
        entry = {**layout(tensor), "shape": [text for _, text in sides]}
        return entry if contiguous else {**entry, "strides": [text for _, text in strides]}

    def describe_storage(self, storage: Storage) -> dict[str, Json]:
        """The entries of its owner and of each of its tensors."""
        entries = {path: storage.view_entry(path) for path in storage.members}
        owner = layout(storage.owner)
        if is_simple(storage):
            may_merge = not self.contents[storage.name].is_real and "." not in "".join(entries)
            for path, tensor in storage.members.items():
                entries[path] |= self.simple_layout(path, tensor, may_merge)
                owner["shape"] = [product(entries[path]["shape"])]
        elif rows := shared_rows(storage):
            count = self.sizes.explain_side(rows[0])
            for entry in entries.values():
                entry["shape"][0] = count
            rest = storage.owner.numel() - rows[0] * rows[1]
            if count != rows[0]:
                owner["shape"] = [f"{product([count, rows[1]])} + {rest}".removesuffix(" + 0")]
        if storage.name in entries:
            owner = {key: part for key, part in entries[storage.name].items() if key != "view"}
        return {**entries, storage.name: owner}

    def fill(self, name: str) -> Any:
        own = self.contents[name]
        if own.largest is None:
            return own.fill
        # Indices follow the smallest variable that they stay below.
        above = {n: v for n, v in self.sizes.variables.items() if v / 2 <= own.largest < v}
        if not above:
            return own.fill
        return {"integers": [0, min(above, key=above.__getitem__)]}

    def stride(self, name: str, value: int) -> int | str:
        term = self.caller.arguments.get(name)
        address = term.tensor.data_ptr() if term and term.kind is Kind.STRIDE else None
        matches = [
            ((self.tensors[path].data_ptr() == address, likeness(name, path)), text)
            for path, strides in self.strides.items()
            for own, text in strides
            if own == value > 1
        ]
        return max(matches, key=lambda match: match[0])[1] if matches else value

    def argument(self, path: str, entry: Any, tensors: dict[str, Json]) -> Any:
        if isinstance(entry, list):
            return [self.argument(f"{path}.{i}", item, tensors) for i, item in enumerate(entry)]
        if isinstance(entry, dict):
            return tensors.get(path) or {**entry, "descriptor_of": tensors[f"{path}.base"]}
        if type(entry) is int and "stride" in path.lower():
            return self.stride(path, entry)
        if type(entry) is int and "." in path:
            return self.sizes.explain(entry)
        if type(entry) is bool and path in self.caller.arguments:
            text = self.sizes.spell(self.caller.arguments[path])
            return text if self.sizes.varies(text) else entry
        is_formula = isinstance(entry, str) and not re.search(r"['{]", entry)
        return self.sizes.restate(entry) if is_formula else entry

    def heuristics(self) -> Json:
        """Those whose formulas can be traced. One that stayed a value would be false elsewhere."""
        named = self.draft.variants[0].arguments
        symbols = {n: Symbol(n) if n in self.draft.shape else v for n, v in named.items()}
        traced = {}
        launch = self.draft.launch
        for name, heuristic in () if launch.tuner_call else launch.heuristics().items():
            with contextlib.suppress(Exception):
                traced[name] = heuristic(dict(symbols)).text
        return traced

    def restate(self) -> Json:
        """All but the tensors' fills."""
        draft, sizes = self.draft, self.sizes
        self.add_sides_of_grid()
        tensors: dict[str, Json] = {}
        for storage in draft.storages:
            tensors |= self.describe_storage(storage)
        integers = {
            name: sizes.explain_argument(name, value)
            for name, value in self.integers.items()
            if name not in sizes.variables
        }
        uses = {name: sorted(words_in(text) & integers.keys()) for name, text in integers.items()}
        args = {
            **{name: integers[name] for name in graphlib.TopologicalSorter(uses).static_order()},
            **{name: tensors[name] for name in draft.owners},
            **{
                n: self.stride(n, value)
                for n, value in draft.shape.items()
                if n not in self.integers
            },
            **{name: self.argument(name, entry, tensors) for name, entry in draft.args.items()},
        }
        traced = {n: text for n, text in self.heuristics().items() if n not in sizes.variables}
        args = {**{name: v for name, v in args.items() if name not in traced}, **traced}
        return {"args": args, "grid": self.grid(), "where": sizes.conditions()}

    def is_guessed(self) -> bool:
        """Whether the launching code gives the grid as bare numbers, or could not be read."""
        axes = [index for index, axis in enumerate(self.draft.grid) if axis != 1] or [0]
        return any(self.axis_from_source(index) is None for index in axes)

    def fix(self, values: set[int]) -> None:
        for name, value in self.sizes.variables.items():
            if value in values:
                self.draft.launch.notes[f"{name} stays {value}: it is unclear what follows it"] = (
                    None
                )
        self.sizes = self.make_sizes(self.sizes.rigid | values)

    def describe(self, data: Path) -> Json:
        """The keys that differ from the draft's. Real contents go into `data`."""
        notes = self.draft.launch.notes
        spec = self.restate()
        while more := self.sizes.sizes_to_fix():
            self.fix(more)
            spec = self.restate()
        real = {}
        for storage in self.draft.storages:
            name, own = storage.name, self.contents[storage.name]
            if own.is_real:
                data.mkdir(exist_ok=True)
                save(data / f"{name}.in.npy", storage.as_owner(storage.before))
                real[name] = {"fill": {"file": f"{data.name}/{name}.in.npy"}}
            spec["args"][name] |= real.pop(name) if own.fill is None else {"fill": self.fill(name)}
            if own.fill is None:
                notes[f"sizes that the values of {name} depend on are fixed"] = None
            if own.note:
                notes[own.note] = None
        shape = {**self.sizes.variables, **({"args": real} if real else {})}
        return {"shapes": [shape] if shape else None, **spec}
