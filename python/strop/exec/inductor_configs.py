"""The configs that Inductor would try for a kernel, beyond those that it lists."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from torch._inductor.runtime.coordinate_descent_tuner import get_field, set_field

# Inductor never halves a reduction's block below this.
SMALLEST_HALVED_BLOCK = 64
FIXED = ("TEMPLATE", "USER_AUTOTUNE", "FIXED")
REDUCTIONS = ("REDUCTION", "PERSISTENT_REDUCTION", "SPLIT_SCAN")


def halved_blocks(tuner: Any, configs: Sequence[Any]) -> list[Any]:
    """Inductor adds these where a reduction's registers limit its occupancy."""
    meta = tuner.inductor_meta
    is_looped = tuner.heuristic_type.name == "REDUCTION" and not meta.get("persistent_reduction")
    if not is_looped or meta.get("deterministic") or not meta.get("dynamic_scale_rblock", True):
        return []
    halved = [
        copy.deepcopy(c) for c in configs if c.kwargs.get("R0_BLOCK", 0) > SMALLEST_HALVED_BLOCK
    ]
    for config in halved:
        config.kwargs["R0_BLOCK"] //= 2
    return [each for each in halved if each not in configs]


def neighbours(tuner: Any, config: Any) -> list[Any]:
    """One step of coordinate descent away, if the program asks for that."""
    meta, kind = tuner.inductor_meta, tuner.heuristic_type.name
    is_fixed = kind in FIXED or (meta.get("deterministic") and kind in REDUCTIONS)
    if is_fixed or not meta.get("coordinate_descent_tuning"):
        return []
    descent, found = tuner.coordesc_tuner, []
    for name in descent.tunable_fields:
        value = get_field(config, name)
        for other in () if value is None else descent.get_neighbour_values(name, value):
            found.append(copy.deepcopy(config))
            set_field(found[-1], name, other)
    return [each for each in found if descent.is_valid_config(each)]


def first_configs(tuner: Any, listed: Sequence[Any]) -> list[Any]:
    configs = [*listed, *halved_blocks(tuner, listed)]
    return configs if configs[1:] else [*configs, *neighbours(tuner, configs[0])]
