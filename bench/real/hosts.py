"""Lets the libraries' host code run on any machine, as it would beside an H100."""

import contextlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton
from torch._subclasses import fake_tensor
from triton.backends.compiler import GPUTarget

H100 = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    multi_processor_count=132,
    total_memory=80 << 30,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    shared_memory_per_block=49152,
    shared_memory_per_block_optin=232448,
    shared_memory_per_multiprocessor=233472,
    L2_cache_size=50 << 20,
    warp_size=32,
    gcnArchName="",
)
# Inductor then compiles in this process, with no cache and no checks of its tensors.
INDUCTOR_SETTINGS = {
    "compile_threads": 1,
    "force_disable_caches": True,
    "size_asserts": False,
    "alignment_asserts": False,
    "shape_padding": False,
}


def use_absent_gpu(capability: int = 90) -> None:
    """Triton then compiles for that GPU, and never opens one."""
    driver = mock.Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    driver.get_current_device.return_value = 0
    driver.get_active_torch_device.return_value = torch.device("cuda", 0)
    driver.utils.get_device_properties.return_value = {
        "max_shared_mem": H100.shared_memory_per_block_optin,
        "multiprocessor_count": H100.multi_processor_count,
    }
    triton.runtime.driver.set_active(driver)


@contextlib.contextmanager
def fake_h100() -> Iterator[None]:
    use_absent_gpu()
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "_exchange_device": 0,
        "_maybe_exchange_device": 0,
        "_lazy_init": None,
        "set_device": None,
        "get_rng_state": torch.empty(0),
        "set_rng_state": None,
        "is_current_stream_capturing": False,
        "get_device_properties": H100,
        "_get_device_properties": H100,
        "current_stream": mock.Mock(),
    }
    mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True)
    with mode, contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(fake_tensor, "init_gpu_context"))
        # Or arithmetic on tensors of one element would really be done.
        patches.enter_context(mock.patch.object(fake_tensor, "CONSTANT_NUMEL_LIMIT", -1))
        for name, answer in answers.items():
            stand_in = mock.Mock(return_value=answer)
            patches.enter_context(mock.patch.object(torch.cuda, name, stand_in, create=True))
        yield


class Hollow(ModuleType):
    """A module in which every name exists."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return mock.MagicMock(name=name)


class FilesAlone:
    """Imports single files of a package that would otherwise need its whole installation.

    Every other module of the package is hollow, but for the names in `known`.
    """

    def __init__(self, package: str, known: dict[str, Any]) -> None:
        found = importlib.util.find_spec(package)
        if not found or not found.submodule_search_locations:
            raise ModuleNotFoundError(f"{package} is not installed")
        self.package, self.known = package, known
        self.root = Path(found.submodule_search_locations[0])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name.split(".")[0] != self.package:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return Hollow(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self.known)

    def load(self, name: str) -> Any:
        full = f"{self.package}.{name}"
        if isinstance(sys.modules.get(full, Hollow("")), Hollow):
            path = self.root / f"{name.replace('.', '/')}.py"
            spec = importlib.util.spec_from_file_location(full, path)
            assert spec and spec.loader
            sys.modules[full] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[full])
        return sys.modules[full]
