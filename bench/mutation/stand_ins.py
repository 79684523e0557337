"""What lets the libraries' host code run without a GPU, and vLLM's without its dependencies."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton
from triton.language.extra import libdevice

H100 = {"multiprocessor_count": 132, "max_shared_mem": 232448}
PLAIN_MODULES = ("math_utils", "ssd_combined", "batch_invariant_configs")


class Platform:
    def __getattr__(self, name: str) -> Any:
        answers = {
            "is_cuda": True,
            "is_cuda_alike": True,
            "fp8_dtype": torch.float8_e4m3fn,
            "get_device_capability": None,
        }
        return lambda *_, **__: answers.get(name, False)


KNOWN = {
    "triton": triton,
    "tl": triton.language,
    "tldevice": libdevice,
    "HAS_TRITON": True,
    "current_platform": Platform(),
    "use_tensor_descriptor": lambda *_: False,
    "num_compute_units": lambda *_: H100["multiprocessor_count"],
    "get_max_shared_memory_bytes": lambda *_: H100["max_shared_mem"],
    "get_fp8_min_max": lambda: (-448.0, 448.0),
    "PAD_SLOT_ID": -1,
}


class VllmFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Only vLLM's files of kernels are run. Its other modules hold KNOWN, and mocks."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.split(".", maxsplit=1)[0] != "vllm":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.submodule_search_locations is None:
            has_kernels = b"\n@triton.jit" in Path(spec.origin).read_bytes()
            if has_kernels or name.endswith(PLAIN_MODULES):
                return spec
        empty = importlib.machinery.ModuleSpec(name, self)
        empty.submodule_search_locations = spec.submodule_search_locations if spec else []
        return empty

    def exec_module(self, module: ModuleType) -> None:
        def look_up(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return KNOWN.get(name, mock.MagicMock())

        vars(module)["__getattr__"] = look_up


def cleared(allocate: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def allocate_cleared(*args: Any, **kwargs: Any) -> torch.Tensor:
        tensor = allocate(*args, **kwargs)
        if not tensor.is_meta:
            tensor.untyped_storage().fill_(0)
        return tensor

    return allocate_cleared


def install_stand_ins() -> None:
    sys.meta_path.insert(0, VllmFinder())
    # Stale memory would make specs differ from run to run.
    for owner, name in ((torch, "empty"), (torch, "empty_like"), (torch.Tensor, "new_empty")):
        setattr(owner, name, cleared(getattr(owner, name)))
    torch.ops.vllm = mock.MagicMock()
    if not torch.cuda.is_available():
        utilities = SimpleNamespace(get_device_properties=lambda _: H100)
        triton.runtime.driver.set_active(SimpleNamespace(utils=utilities))
        torch.accelerator.device_index = mock.MagicMock()
        torch.cuda.device = mock.MagicMock()
