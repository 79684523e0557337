"""Chooses each tensor's fill: random values like its own, unless the values themselves matter."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

# Real contents are kept up to this size.
LARGEST_FILE_BYTES = 1 << 20
# Statistics are taken from about this many elements.
SAMPLED = 1 << 20


@dataclass
class Contents:
    fill: Any  # for any shape; None if only the real values will do
    is_real: bool = False  # the captured shape gets the real values
    largest: int | None = None  # of integers that may be indices
    note: str | None = None


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def constant(value: float) -> Any:
    if value in (0, 1):
        return "ones" if value else "zeros"
    return {"constant": value if math.isfinite(value) else f"float('{value}')"}


def is_ordered(values: torch.Tensor) -> bool:
    """Whether it mostly runs one way along some axis, as offsets and cumulative sums do."""
    for axis, side in enumerate(values.shape):
        if side < 2 or (values.is_floating_point() and side < 16):
            continue
        steps = values.narrow(axis, 0, min(side, 256)).float().diff(dim=axis)
        rising, falling = int((steps > 0).sum()), int((steps < 0).sum())
        if rising + falling and min(rising, falling) <= (rising + falling) // 20:
            return True
    return False


def of_floats(name: str, values: torch.Tensor) -> Contents:
    flat = values.flatten()
    sample = flat[:: (len(flat) // SAMPLED) | 1].double()
    finite = sample[sample.isfinite()]
    fill: Any = "normal"
    if len(finite) > 1:
        mean, deviation = float(finite.mean()), float(finite.std())
        if abs(mean) > 0.2 or not 0.5 < deviation < 2 or finite.min() >= 0:
            low = max(float(finite.min()), mean - math.sqrt(3) * deviation)
            high = min(float(finite.max()), mean + math.sqrt(3) * deviation)
            limit = torch.finfo(values.dtype).max
            fill = {"uniform": [max(rounded(low), -limit), min(rounded(high), limit)]}
    small = values.numel() * 4 <= LARGEST_FILE_BYTES
    has_structure = len(finite) < len(sample) or (small and is_ordered(values))
    if has_structure and not small:
        return Contents(fill, note=f"{name} holds infinities or NaN, and gets finite values")
    return Contents(fill, is_real=has_structure)


def of_integers(name: str, values: torch.Tensor) -> Contents:
    bits = 8 * values.itemsize
    wide = values.to(torch.int64) if bits <= 32 or not values.is_signed() else values
    low, high = int(wide.min()), int(wide.max())
    if values.dtype == torch.bool or bits == 8 or high - low >= 2 ** (bits - 2):
        # Flags, quantised weights and packed bits, of which a few may still be a table.
        fill = {"integers": [low, high + 1]} if values.dtype != torch.uint64 else "zeros"
        return Contents(fill, is_real=values.nbytes <= LARGEST_FILE_BYTES >> 8)
    # A negative index mostly marks an element to skip.
    fill = {"integers": [0 if low < 0 <= high else low, high + 1]}
    if values.nbytes > LARGEST_FILE_BYTES:
        return Contents(fill, False, high, f"{name} is too large to keep, and gets random integers")
    count = wide.numel()
    all_differ = count * count > 4 * (high - low) and len(wide.unique()) == count
    return Contents(None if all_differ or is_ordered(wide) else fill, True, high)


def of_one_value(value: float, values: torch.Tensor, has_changed: Callable[[], bool]) -> Contents:
    """Weights that are all 1 or all 0, as they start, would hide a kernel that forgets them. What
    the launch changed may be a sum or a running maximum, which must start where it did."""
    is_data = values.is_floating_point() and values.numel() > 1 and 1e-4 < abs(value or 1) < 1e2
    if not is_data or has_changed():
        return Contents(constant(value))
    return Contents(
        {"uniform": sorted(rounded(value * k) for k in (0.5, 1.5))} if value else "normal"
    )


def looks_uninitialised(values: torch.Tensor) -> bool:
    """Stale bytes, read as floats, give NaN and magnitudes far below any that a program uses."""
    sample = values.flatten()[:SAMPLED].double().abs()
    return bool(sample.isnan().any() or ((sample > 0) & (sample < 1e-30)).float().mean() > 0.01)


def choose(
    name: str, values: torch.Tensor, is_read: bool, has_changed: Callable[[], bool]
) -> Contents:
    if not values.numel():
        return Contents("zeros")
    if not is_read and values.is_floating_point():  # it may never have been initialised
        return Contents("normal")
    corner = (0,) * values.ndim
    raw = values.view(torch.uint8) if values.itemsize == 1 else values
    if bool((raw == raw[corner]).all()):
        return of_one_value(values[corner].item() + 0, values, has_changed)
    if not is_read:
        return Contents("zeros")
    if values.is_floating_point() and looks_uninitialised(values) and has_changed():
        return Contents("normal")
    return of_floats(name, values) if values.is_floating_point() else of_integers(name, values)
