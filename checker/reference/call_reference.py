"""Calls a spec's Python reference for strop: call_reference.py REQUEST.json.

The function gets the arguments that it names. Tensors are PyTorch's if its file imports PyTorch,
and NumPy's otherwise. It returns a dict from the names of tensors to their values.
"""

import importlib.util
import inspect
import json
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

TORCH_NAMES = {
    "fp8e4m3": "float8_e4m3fn",
    "fp8e5m2": "float8_e5m2",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
}
NUMPY_NAMES = TORCH_NAMES | {"fp8e4m3": "float32", "fp8e5m2": "float32", "bf16": "float32"}

LACKS_MODULE = 69  # EX_UNAVAILABLE, which external.c looks for


def load_module(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None:
        sys.exit(f"{path}: expected a Python file")
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    return module


def decode(value: Any, torch: Any, cuda: bool) -> Any:
    if isinstance(value, list):
        return tuple(decode(item, torch, cuda) for item in value)
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    if "unsigned" in value:
        return value["unsigned"] % 2**64
    name = value["dtype"]
    if torch is None:
        return (
            np.load(value["tensor"]) if "tensor" in value else np.dtype(NUMPY_NAMES.get(name, name))
        )
    dtype = getattr(torch, TORCH_NAMES.get(name, name))
    if "tensor" not in value:
        return dtype
    device = "cuda" if cuda and torch.cuda.is_available() else "cpu"
    return torch.from_numpy(np.load(value["tensor"])).to(device).to(dtype)


def to_array(value: Any, torch: Any) -> Any:
    if torch is None or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    narrow = value.is_floating_point() and value.element_size() < 4
    return (value.float() if narrow else value).detach().cpu().numpy()


def main(request_path: str) -> None:
    request = json.loads(Path(request_path).read_text(encoding="utf-8"))
    file, name, arguments = request["file"], request["function"], request["arguments"]
    function = getattr(load_module(Path(file)), name, None)
    if not callable(function):
        sys.exit(f"{file}: expected a function named {name}")
    torch = sys.modules.get("torch")
    parameters = inspect.signature(function).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    given = {
        key: decode(value, torch, request["cuda"])
        for key, value in arguments.items()
        if takes_all or key in parameters
    }
    outputs = function(**given)
    if not isinstance(outputs, dict) or not outputs:
        sys.exit(f'{file}: expected {name} to return its outputs by name, as in {{"y": y}}')
    for key, value in outputs.items():
        if key not in request["outputs"]:
            sys.exit(f"output {key}: expected one of the tensors: {', '.join(request['outputs'])}")
        with open(request["outputs"][key], "wb") as output:
            np.save(output, to_array(value, torch))


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except ImportError as problem:
        if ModuleNotFoundError not in (type(problem), type(problem.__context__)):
            raise
        traceback.print_exc()
        sys.exit(LACKS_MODULE)
