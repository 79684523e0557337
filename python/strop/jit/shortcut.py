"""The launch of a call that has been seen before, as straight-line code.

The general path builds several tuples and dictionaries, which together cost more than the driver's
launch does. A shortcut serves one way of calling a kernel with tensors and scalars, and declines
anything else.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch

from .native import Kernel, refuse
from .traits import Form

# Takes the grid, the positional arguments and the keywords. Returns whether it launched.
Shortcut = Callable[[Any, Sequence[Any], Mapping[str, Any]], bool]
# Takes the grid, every argument, and then the address of each tensor.
Sender = Callable[..., None]

SHORTCUT = """
def generated(grid, args, kwargs):
    if len(args) != {positional} or {other_keywords}:
        return False
    {values}, = {given}
    if {other_types}:
        return False
    plan = plans.get({signature})
    if plan is None or plan.sender is None:
        return False
    tuner.best_config = plan.winner.config
    plan.sender(grid, {operands})
    return True
"""

SENDER = """
def generated(grid, {operands}):
    sides = grid({{{arguments}}}) if callable(grid) else grid
    rank = len(sides)
    x, y, z = sides[0], sides[1] if rank > 1 else 1, sides[2] if rank > 2 else 1
    if problem := send(pack(handle, stream(), x, y, z, {parameters})):
        refuse(problem)
"""


def decline(grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    return False


def generate(source: str, scope: dict[str, Any]) -> Any:
    exec(source, scope)
    return scope["generated"]


def is_simple(form: Form) -> bool:
    scalars = (bool, int, float, str, type(None))
    return all(
        issubclass(kind, torch.Tensor) or kind in scalars or kind.__name__ == "dtype"
        for kind in form.types
    )


def operands(form: Form) -> str:
    tensors = (v for v, kind in zip(form.values, form.types) if issubclass(kind, torch.Tensor))
    return ", ".join([*form.values, *(f"address_{value}" for value in tensors)])


def make_shortcut(tuner: Any, form: Form, plans: Mapping[Hashable, Any]) -> Shortcut:
    if not is_simple(form):
        return decline
    source = SHORTCUT.format(
        positional=len(form.names) - len(form.keywords),
        other_keywords=f"(*kwargs,) != {form.keywords!r}" if form.keywords else "kwargs",
        values=", ".join(form.values),
        given="*args, *kwargs.values()" if form.keywords else "args",
        other_types=" or ".join(f"type({value}) is not type_{value}" for value in form.values),
        signature=form.signature,
        operands=operands(form),
    )
    types = {f"type_{value}": kind for value, kind in zip(form.values, form.types)}
    shortcut: Shortcut = generate(source, {**form.scope, **types, "tuner": tuner, "plans": plans})
    return shortcut


def make_sender(form: Form, kernel: Kernel, settings: Mapping[str, Any]) -> Sender | None:
    """`settings` are the arguments that the call lacks."""
    if not is_simple(form) or any("." in each["name"] for each in kernel.parameters):
        return None
    constants = {f"setting{i}": value for i, value in enumerate(settings.values())}
    variables = {**dict(zip(settings, constants)), **dict(zip(form.names, form.values))}
    pointers = {each["name"] for each in kernel.parameters if each["type"] == "pointer"}
    if not pointers <= {*form.names}:
        return None
    source = SENDER.format(
        operands=operands(form),
        arguments=", ".join(f"{name!r}: {variable}" for name, variable in variables.items()),
        parameters=", ".join(
            "address_" * (each["name"] in pointers) + variables[each["name"]]
            for each in kernel.parameters
        ),
    )
    sender: Sender = generate(source, {**kernel.scope, **constants, "refuse": refuse})
    return sender
