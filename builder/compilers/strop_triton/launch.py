"""How to launch what Triton compiled, in the terms of base/image.h.

A kernel takes its arguments in order, without constexprs and with tuples flattened, and then a
pointer to its working memory and one for a profiler. A descriptor is a tensor map, or without one a
pointer with its own sides, strides and padding; its sides and strides follow in both cases.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from .release import RefusalError

PARAMETER, TENSOR_MAP, CONSTANT, WORKSPACE = range(4)  # as PassKind
MAP_BYTES = 128
WORKSPACE_ALIGNMENT = 256  # of every allocation on the device
TENSOR_MEMORY_COLUMNS = 512
SWIZZLE_BYTES = (0, 32, 64, 128)
# Triton numbers a map's data types as the device does, and the driver has three of them rotated.
DRIVER_TYPES = {8: 10, 9: 8, 10: 9}
FLOAT_FORMATS = {"fp16": "<e", "fp32": "<f", "fp64": "<d"}

Path = tuple[int, ...]


def dtype_name(type_name: str) -> str:
    if type_name in ("i1", "u1"):
        return "bool"
    return re.sub(r"^i", "int", re.sub(r"^u", "uint", type_name))


def type_bytes(type_name: str) -> int:
    return max(1, int(re.sub(r"\D", "", type_name)) // 8)


def bits_of(type_name: str, value: Any) -> int:
    if type_name == "bf16":
        return bits_of("fp32", value) >> 16 & 0xFFFF
    if type_name in FLOAT_FORMATS:
        return int.from_bytes(struct.pack(FLOAT_FORMATS[type_name], value), "little", signed=True)
    return (int(value) + 2**63) % 2**64 - 2**63


def leaves(name: str, path: Path, type_name: Any, value: Any) -> Iterator[tuple[Any, ...]]:
    if isinstance(type_name, tuple):
        for i, (item_type, item) in enumerate(zip(type_name, value)):
            yield from leaves(f"{name}.{i}", (*path, i), item_type, item)
    elif type_name != "constexpr":
        yield name, path, type_name, value


def declared_sizes(ptx: str) -> list[int]:
    """The bytes of each parameter of the PTX's kernel."""
    start = ptx.index("(", ptx.index(".entry "))
    declarations = re.findall(r"\.param ([^,\n]*)", ptx[start : ptx.index(")", start)])
    sizes = []
    for each in declarations:
        bits, count = re.findall(r"\.[bsuf](\d+)", each)[0], re.findall(r"\[(\d+)\]", each)
        sizes.append(max(1, int(bits) // 8) * int(count[0] if count else 1))
    return sizes


class Launch:
    def __init__(self, metadata: Mapping[str, Any]) -> None:
        self.metadata = metadata
        self.map_facts = iter(metadata.get("tensordesc_meta") or ())
        self.parameters: list[dict[str, Any]] = []
        self.maps: list[dict[str, Any]] = []
        self.passed: list[tuple[int, int]] = []
        self.sizes: list[int] = []

    def declare(self, name: str, dtype: str, divisor: int = 1, pointer: bool = False) -> int:
        entry = {"name": name, "dtype": dtype, "divisor": divisor, "pointer": pointer}
        self.parameters.append(entry)
        return len(self.parameters) - 1

    def put(self, kind: int, size: int, *values: int) -> None:
        self.passed += [(kind, value) for value in values]
        self.sizes += [size] * len(values)

    def add_map(self, facts: Any, base: int, sides: list[int], strides: list[int]) -> None:
        """A map lists its axes from the contiguous one outwards."""
        extents = [[1, side] for side in reversed(sides)]
        extents[0][0] = 2 if facts["fp4_padded"] else 1
        self.put(TENSOR_MAP, MAP_BYTES, len(self.maps))
        self.maps.append(
            {
                "base": base,
                "element_bytes": facts["elem_size"],
                "data_type": DRIVER_TYPES.get(facts["elem_type"], facts["elem_type"]),
                "swizzle_bytes": SWIZZLE_BYTES[facts["swizzle"]],
                "box": list(reversed(facts["block_size"])),
                "extents": extents,
                "strides": [[facts["elem_size"], stride] for stride in reversed(strides)],
            }
        )

    def add_descriptor(self, name: str, descriptor: Any, padding_flags: int) -> None:
        axes = range(len(descriptor.shape))
        base = self.declare(f"{name}.base", descriptor.base.spelling, 16, pointer=True)
        sides = [self.declare(f"{name}.shape.{axis}", "int32") for axis in axes]
        strides = [self.declare(f"{name}.stride.{axis}", "int64") for axis in axes]
        if facts := next(self.map_facts, None):
            self.add_map(facts, base, sides, strides)
        else:
            self.put(PARAMETER, 8, base, *sides, *strides)
            self.put(CONSTANT, 1, *[0] * padding_flags)
        self.put(PARAMETER, 4, *sides)
        self.put(PARAMETER, 8, *strides)

    def add_arguments(self, source: Any, given: Mapping[str, Any], padding_flags: int) -> None:
        for i, parameter in enumerate(source.fn.params):
            whole = given.get(parameter.name, parameter.default)
            for name, path, type_name, value in leaves(
                parameter.name, (i,), source.signature[parameter.name], whole
            ):
                divisor = dict(source.attrs.get(path, ())).get("tt.divisibility", 1)
                if type_name.startswith("tensordesc"):
                    self.add_descriptor(name, value, padding_flags)
                elif type_name.startswith("*") and value is None:
                    self.put(CONSTANT, 8, 0)
                elif type_name.startswith("*"):
                    self.put(PARAMETER, 8, self.declare(name, value.spelling, divisor, True))
                elif parameter.name not in given:
                    self.put(CONSTANT, type_bytes(type_name), bits_of(type_name, value))
                else:
                    index = self.declare(name, dtype_name(type_name), divisor)
                    self.put(PARAMETER, type_bytes(type_name), index)

    def add_hidden(self, count: int) -> None:
        self.put(WORKSPACE, 8, 0)
        self.put(CONSTANT, 8, *[0] * (count - 1))

    def describe(self) -> dict[str, Any]:
        metadata = self.metadata
        return {
            "entry": metadata["name"],
            # With warp specialisation, this is more than was asked for.
            "threads": 32 * metadata["num_warps"],
            "shared_bytes": metadata["shared"],
            "blocks_per_program": metadata["num_ctas"],
            "dependent": bool(metadata.get("launch_pdl")),
            "cooperative": bool(metadata.get("launch_cooperative_grid")),
            "workspace_bytes": metadata.get("global_scratch_size") or 0,
            "parameters": self.parameters,
            "maps": self.maps,
            "passed": self.passed,
        }


def check_shared(needed: int, limit: int) -> None:
    if needed > limit:
        message = f"needs {needed} bytes of shared memory, and the limit is {limit}"
        raise RefusalError("pruned", message, cause="too much shared memory")


def check_resources(metadata: Mapping[str, Any], shared_limit: int) -> None:
    check_shared(metadata.get("shared") or 0, shared_limit)
    if (columns := metadata.get("tmem_size") or 0) > TENSOR_MEMORY_COLUMNS:
        message = f"needs {columns} columns of tensor memory, and the limit is 512"
        raise RefusalError("pruned", message, cause="too much tensor memory")
    if metadata.get("profile_scratch_size"):
        raise RefusalError("input", "Triton is set to instrument kernels; switch that off")
    if (metadata.get("global_scratch_align") or 1) > WORKSPACE_ALIGNMENT:
        raise RefusalError("compile", "its working memory must be aligned to over 256 bytes")


def describe(
    source: Any, given: Mapping[str, Any], metadata: Mapping[str, Any], ptx: str
) -> dict[str, Any]:
    """Releases differ in their flags and hidden pointers, so the PTX has the last word."""
    if metadata["num_ctas"] > 1 and ".reqnctapercluster" not in ptx:
        raise RefusalError("compile", "with this Triton, strop launches only num_ctas=1")
    declared = declared_sizes(ptx)
    for padding_flags in range(3):
        launch = Launch(metadata)
        launch.add_arguments(source, given, padding_flags)
        launch.add_hidden(2 if "profile_scratch_size" in metadata else 1)
        if launch.sizes == declared:
            return launch.describe()
    raise RefusalError(
        "missing", f"strop cannot launch this Triton's kernels: one takes {declared} bytes"
    )
