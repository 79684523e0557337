"""What a trial puts in the place of a program's values, where those would prove little.

`effects` is the resident process's answer to `lower`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .native import Device
from .storages import Storage


def is_float_input(storage: Storage, effects: Mapping[str, Any]) -> bool:
    is_read = storage.views.keys() & effects["read"].keys()
    return bool(is_read and storage.layout()["dtype"].startswith(("fp", "bf")))


def random_fill(storage: Storage, effects: Mapping[str, Any]) -> Any:
    """None if it is no input, or if it holds integers that cannot take just any value."""
    if is_float_input(storage, effects):
        return "normal"
    return {"integers": [0, 2]} if storage.views.keys() <= effects["data"].keys() else None


def early_fill(storage: Storage, effects: Mapping[str, Any]) -> Any:
    """For a placeholder. None if only the program's own values would do: those of integers, and
    any that decide an address or a mask."""
    if not storage.views.keys() & effects["read"].keys():
        return "zeros"
    is_flags = storage.layout()["dtype"] == "bool"
    is_data = storage.views.keys() <= effects["data"].keys()
    is_free = is_data and (is_flags or is_float_input(storage, effects))
    return random_fill(storage, effects) if is_free else None


def substitutes(
    storages: Sequence[Storage], effects: Mapping[str, Any], device: Device
) -> dict[str, Any]:
    """Random fills, by storage, for floats on which wrong configs would look right.

    Those are inputs of zeros, and a warm-up's constants. Configs may rely on what a tensor that
    they add to holds, so a written one stays unless the kernel reads no other.
    """
    floats = [each for each in storages if is_float_input(each, effects)]
    inputs = [each for each in floats if not each.views.keys() & effects["written"].keys()]
    values = {each.name: each.constant(device) for each in inputs or floats}
    is_warm_up = None not in values.values()
    return {
        name: {"uniform": sorted([value / 2, value])} if value else "normal"
        for name, value in values.items()
        if is_warm_up or (value == 0 and inputs)
    }
