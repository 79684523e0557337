"""The launch of a call that has been seen before, as straight-line code.

Building tuples and dictionaries in a loop costs more than the driver's launch does. So each *form*
of calling a kernel gets a function that finds the call's *plan*, and each plan one that launches.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..capture.formulas import unwrap
from ..capture.memory import ALIGNMENT, is_descriptor
from .kernel import LiveKernel
from .native import Binary
from .storages import overlaps, pointers_of
from .tally import Tally
from .traits import EXACT, LOOSE, NotPlainError, of_integer, of_tensor, plain

MAX_PLANS = 1 << 16
SCALARS = (bool, int, float, str, type(None))

# The commonest traits, as source that spares a call.
INLINE: dict[object, str] = {
    of_tensor: f"$.dtype, (address_$ := $.data_ptr()) % {ALIGNMENT}, $.get_device()",
    of_integer: "$ & -$ & 15 if 1 < $ < 0x8000_0000 else of_$($)",
    int: "$",
}

FORM = """
def read({values}):
    return {signature}

def shortcut(grid, args, kwargs):
    if len(args) != {positional} or {other_keywords}:
        return None
    ({values}) = {given}
    if {other_types} or has_changed():
        return None
    try:
        plan = plans.get({signature})
    except (NotPlainError, TypeError):
        return None
    if plan is not None and plan.sender is not None:
        plan.sender(grid, {operands})
        plan.tally.launches += 1
    return plan

def send_by(plan, grid, {values}):
    {addresses}
    plan.sender(grid, {operands})
    plan.tally.launches += 1
"""

SENDER = """
def sender(grid, {operands}):
    sides = grid({{{arguments}}}) if callable(grid) else grid
    rank = len(sides)
    x, y, z = sides[0], sides[1] if rank > 1 else 1, sides[2] if rank > 2 else 1
    try:
        call = pack(handle, stream(), x, y, z, {parameters})
    except Exception:
        check_grid(sides)
        raise
    if problem := send(call):
        refuse(problem)
"""


@dataclass(slots=True)
class Plan:
    """What to do with calls of one signature. Without a sender, the launch is the caller's."""

    tally: Tally
    sender: Callable[..., None] | None = None
    binary: Binary | None = None
    config: Any = None  # an autotuner's
    result: Any = None  # what the launch returns to the program


def access(parameter: Mapping[str, Any], value: Any, variable: str) -> tuple[str, Any]:
    """What reads a parameter such as "a.stride.0" from its argument, and its value."""
    members = {"base": "base", "shape": "shape", "stride": "strides"}
    members.update(zip("012", list(members.values())))  # of a descriptor that is held as a tuple
    for step in parameter["name"].split(".")[1:]:
        if is_descriptor(value):
            variable, value = f"{variable}.{members[step]}", getattr(value, members[step])
        else:
            variable, value = f"{variable}[{step}]", value[int(step)]
    if parameter["type"] == "pointer":
        return f"{variable}.data_ptr()", value.data_ptr()
    return variable, value


def meets_preconditions(binary: Binary, arguments: Mapping[str, Any]) -> bool:
    for parameter in binary.parameters:
        if parameter["divisor"] > 1 or parameter["non_negative"]:
            _, value = access(parameter, arguments[parameter["name"].partition(".")[0]], "")
            if value % parameter["divisor"] or (parameter["non_negative"] and value < 0):
                return False
    return True


def check_grid(sides: Sequence[Any]) -> None:
    if not all(hasattr(side, "__index__") for side in sides):
        raise TypeError(f"a grid holds integers, not {tuple(sides)}") from None


def nested_overlaps(*values: Any) -> Hashable:
    return overlaps(list(pointers_of({str(i): each for i, each in enumerate(values)}).values()))


class Form:
    """One way of calling a kernel: the types of the arguments, and which come by keyword."""

    def __init__(
        self, dispatcher: Dispatcher, named: Mapping[str, Any], keywords: tuple[str, ...]
    ) -> None:
        self.variables = {name: f"value{i}" for i, name in enumerate(named)}
        values, types = list(self.variables.values()), list(map(type, named.values()))
        traits = [
            (LOOSE if name in dispatcher.loose else EXACT)[kind] for name, kind in zip(named, types)
        ]
        self.tensors = [v for v, kind in zip(values, types) if issubclass(kind, torch.Tensor)]
        self.operands = ", ".join([*values, *(f"address_{each}" for each in self.tensors)])
        parts = [INLINE.get(f, "of_$($)").replace("$", v) for v, f in zip(values, traits)]
        if dispatcher.may_alias:
            parts.append(self.aliasing(dict(zip(values, types))))
        source = FORM.format(
            values="".join(f"{each}, " for each in values),
            signature=f"(form, {', '.join(parts)})",
            positional=len(values) - len(keywords),
            other_keywords=f"(*kwargs,) != {keywords!r}" if keywords else "kwargs",
            given="*args, *kwargs.values()" if keywords else "args",
            other_types=" or ".join(f"type({v}) is not type_{v}" for v in values) or "False",
            addresses="; ".join(f"address_{each} = {each}.data_ptr()" for each in self.tensors),
            operands=self.operands,
        )
        scope: dict[str, Any] = {
            "form": self,
            "plans": dispatcher.plans,
            "has_changed": dispatcher.kernel.has_changed,
            "NotPlainError": NotPlainError,
            "overlaps": overlaps,
            "nested_overlaps": nested_overlaps,
            **{f"of_{value}": function for value, function in zip(values, traits)},
            **{f"type_{value}": kind for value, kind in zip(values, types)},
        }
        exec(source, scope)
        self.read, self.shortcut, self.send_by = scope["read"], scope["shortcut"], scope["send_by"]

    def aliasing(self, types: Mapping[str, type]) -> str:
        """Tensors of different storages do not overlap, which is quick to see."""
        others = [
            v for v, kind in types.items() if kind not in SCALARS and kind.__name__ != "dtype"
        ]
        if others != self.tensors:
            return f"nested_overlaps({', '.join(others)})"
        if len(others) < 2:
            return "()"
        starts = ", ".join(
            f"address_{v} - at * {v}.itemsize if (at := {v}.storage_offset()) else address_{v}"
            for v in others
        )
        return f"() if len({{{starts}}}) == {len(others)} else overlaps(({', '.join(others)}))"

    def sender(
        self, binary: Binary, named: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> Callable[..., None]:
        """`settings` are the arguments that the call lacks: a config's, and defaults."""
        constants = {f"setting{i}": unwrap(value) for i, value in enumerate(settings.values())}
        variables = {**dict(zip(settings, constants)), **self.variables}
        arguments = {**settings, **named}
        parameters = []
        for parameter in binary.parameters:
            name = parameter["name"].partition(".")[0]
            is_tensor = variables[name] in self.tensors
            text, _ = access(parameter, arguments[name], variables[name])
            parameters.append(f"address_{variables[name]}" if is_tensor else text)
        source = SENDER.format(
            operands=self.operands,
            arguments=", ".join(f"{name!r}: {variable}" for name, variable in variables.items()),
            parameters=", ".join(parameters),
        )
        scope = {**binary.scope, **constants, "check_grid": check_grid}
        exec(source, scope)
        sender: Callable[..., None] = scope["sender"]
        return sender


@dataclass
class Call:
    form: Form
    signature: Hashable
    named: dict[str, Any]

    def send_by(self, plan: Plan, grid: Any) -> None:
        self.form.send_by(plan, grid, *self.named.values())


def decline(grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Plan | None:
    return None


class Dispatcher:
    """`names` are those of the positional arguments, and `exact` those whose every value needs a
    plan of its own, besides the constexprs."""

    def __init__(
        self,
        kernel: LiveKernel,
        names: Sequence[str] | None = None,
        exact: Collection[str] = (),
        may_alias: bool = True,
    ) -> None:
        self.kernel = kernel
        self.names = kernel.arg_names if names is None else names
        self.loose = {*kernel.arg_names, *self.names} - kernel.constexprs - {*exact}
        self.may_alias = may_alias
        self.forms: dict[Hashable, Form] = {}
        self.plans: dict[Hashable, Plan] = {}
        # That of the last call's form. It gives the plan, and has launched if that has a sender.
        self.shortcut = decline

    def name_arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = {**dict(zip(self.names, args)), **kwargs}
        if len(named) != len(args) + len(kwargs):
            raise TypeError(f"{self.kernel.name} got too many arguments, or one of them twice")
        self.kernel.check_keywords(kwargs)
        return named

    def read(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        if self.kernel.has_changed():
            self.kernel.known_source = None
            self.plans.clear()
        values = (*args, *kwargs.values())
        key = *map(type, values), *kwargs
        if key not in self.forms:
            self.forms[key] = Form(self, self.name_arguments(args, kwargs), tuple(kwargs))
        form = self.forms[key]
        try:
            signature = form.read(*values)
        except NotPlainError:
            return self.read(plain(args), {name: plain(each) for name, each in kwargs.items()})
        self.shortcut = form.shortcut
        return Call(form, signature, dict(zip(form.variables, values)))

    def remember(self, call: Call, plan: Plan) -> Plan:
        if len(self.plans) >= MAX_PLANS:
            self.plans.clear()
        self.plans[call.signature] = plan
        return plan
