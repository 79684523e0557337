"""Writes NAME.json beside each NAME.py given: the output of every kernel, computed with NumPy.

A kernel's docstring is Python over the inputs f, g, i, j and `at` (0 to 255), whose last line is the
expected output. The inputs are those of recorded.json, which holds Triton's own outputs instead.
"""

import ast
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
INPUTS = {"f": "f4", "g": "f4", "i": "i4", "j": "i4"}


def bf16(x: Array) -> Array:
    bits = np.asarray(x, "f4").view("u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).astype("u4").view("f4")


def fp8(x: Array, mantissa: int) -> Array:
    """Rounds to e4m3 or e5m2, saturating."""
    lowest, largest = (-6, 448) if mantissa == 3 else (-14, 57344)
    step = 2.0 ** (np.maximum(np.frexp(x)[1] - 1, lowest) - mantissa)
    return np.asarray(np.clip(np.rint(x / step) * step, -largest, largest))


def truncating_divide(a: Array, b: Array) -> Array:
    return np.asarray((a - np.fmod(a, b)) // b)


def philox(seed: int, counter: int) -> list[int]:
    words = [counter & 0xFFFFFFFF, counter >> 32, 0, 0]
    for turn in range(10):
        key0 = (seed + turn * 0x9E3779B9) % 2**32
        key1 = ((seed >> 32) + turn * 0xBB67AE85) % 2**32
        high0, low0 = divmod(0xD2511F53 * words[0], 2**32)
        high2, low2 = divmod(0xCD9E8D57 * words[2], 2**32)
        words = [high2 ^ words[1] ^ key0, low2, high0 ^ words[3] ^ key1, low0]
    return words


def uniform(words: Any) -> Array:
    signed = np.array(words, "u4").view("i4")
    return np.asarray(np.where(signed < 0, ~signed, signed).astype("f4") * np.float32(4.6566127342e-10))


def each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.array([function(*items) for items in zip(*(a.tolist() for a in arrays), strict=True)])


def expected(kernel: ast.FunctionDef, inputs: dict[str, Array]) -> list[int]:
    *steps, last = (ast.get_docstring(kernel) or "").split("\n")
    scope = {**vars(np), **globals(), **inputs, "math": math, "at": np.arange(256, dtype="i4")}
    exec("\n".join(steps), scope)
    value = np.asarray(eval(last, scope)).ravel()
    value = np.broadcast_to(value, 256).astype("i4" if kernel.name.startswith("int_") else "f4")
    return [int(bits) for bits in value.view("i4")]


def main() -> None:
    recorded = json.loads(Path(__file__).with_name("recorded.json").read_text())
    inputs = {name: np.array(recorded[name], "i4").view(dtype) for name, dtype in INPUTS.items()}
    for path in map(Path, sys.argv[1:]):
        lines = [
            f'"{node.name}": {json.dumps(expected(node, inputs), separators=(",", ":"))}'
            for node in ast.parse(path.read_text()).body
            if isinstance(node, ast.FunctionDef) and node.name.startswith(("int_", "exact_", "near_"))
        ]
        path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
