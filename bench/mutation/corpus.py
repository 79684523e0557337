"""The kernels that verification is judged on, as specs whose paths are absolute."""

import json
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
Json = dict[str, Any]

# Long enough for sums to be noisy, ragged where the kernel allows it, and quick to interpret.
LIBRARY_SHAPES = {
    "attention": {"H": 1, "L": 1024, "D": 64},
    "convert": {"n": 131072},
    "mixed_mm": {"M": 16, "N": 256, "K": 4096},
    "transpose": {"R": 256, "C": 512},
    "library/moe": {"E": 8, "N": 256, "K": 1024, "TOP": 2, "M": 100},
    "matmul": {"M": 256, "N": 256, "K": 4096},
    "rmsnorm": {"R": 32, "C": 8192},
    "softmax": {"R": 32, "C": 4096},
    "w4a16": {"M": 16, "N": 256, "K": 4096},
    "library/batched_mm": {"B": 3, "M": 100, "N": 130, "K": 1000},
    "library/cross_entropy": {"R": 16, "V": 32003},
    "library/grouped_attention": {"H": 4, "GROUP": 2, "L": 500, "D": 64},
    "library/layernorm": {"R": 50, "C": 3000},
    "library/layernorm_backward": {"R": 200, "C": 1000},
    "library/paged_decode": {"B": 3, "H": 8, "GROUP": 4, "L": 1000, "D": 64, "PAGE": 16},
    "library/rotary": {"T": 100, "H": 7, "D": 64, "L": 1000},
    "library/scaled_mm": {"M": 100, "N": 130, "K": 4000},
    "library/split_k": {"M": 19, "N": 130, "K": 8000},
    "library/swiglu": {"R": 50, "N": 3000},
}


def launches(spec: Json) -> list[Json]:
    return spec.get("steps", [spec])


def file_fills(spec: Json) -> list[Json]:
    """The tensors that are read from files."""
    tensors = [value for value in spec["args"].values() if isinstance(value, dict)]
    return [
        each for each in tensors if isinstance(each.get("fill"), dict) and "file" in each["fill"]
    ]


def load(path: Path) -> Json:
    spec = json.loads(path.read_text())
    spec.pop("reference", None)
    spec.pop("tolerance", None)
    for launch in launches(spec):
        launch["kernel"] = str((path.parent / launch["kernel"]).resolve())
    for tensor in file_fills(spec):
        tensor["fill"]["file"] = str((path.parent / tensor["fill"]["file"]).resolve())
    return spec


def corpus(captured: Path, only: str) -> dict[str, Json]:
    """The library, and the specs that capture.py left in a folder."""
    specs = {path.stem: load(path) for path in sorted(captured.glob("*.json"))}
    for name, shape in LIBRARY_SHAPES.items():
        specs[f"strop-{Path(name).name}"] = {
            **load(ROOT / "configs" / f"{name}.json"),
            "shapes": [shape],
        }
    return {
        name: spec for name, spec in specs.items() if any(part in name for part in only.split(","))
    }


def first_configs(spec: Json, most: int) -> list[Json]:
    """Of a product, its first corner, its last, and points between them."""
    space = spec.get("space", {})
    if isinstance(space, list):
        return space[:most]
    configs = [
        {
            name: values[step * (len(values) - 1) // max(most - 1, 1)]
            for name, values in space.items()
        }
        for step in range(most)
    ]
    return [config for at, config in enumerate(configs) if config not in configs[:at]]
