"""Has Triton compile a kernel as its own launch would, but with no GPU and no cache.

The kernel is called with stand-ins for its tensors, so Triton specialises it by its own rules. An
exception then ends the call as soon as it has given what was asked for.
"""

import contextlib
import importlib
import inspect
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.jit import JITFunction, mangle_type
from triton.tools.tensor_descriptor import TensorDescriptor

from . import kernels, launch, sizing
from .release import RefusalError

compiler = importlib.import_module("triton.compiler.compiler")

TORCH_NAMES = {
    "fp8e4m3": "float8_e4m3fn",
    "fp8e5m2": "float8_e5m2",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "fp64": "float64",
}
TRITON_NAMES = TORCH_NAMES | {"fp8e4m3": "float8e4nv", "fp8e5m2": "float8e5", "bool": "int1"}
ALIGNED_ADDRESS = 1 << 40


class FinishedError(BaseException):
    def __init__(self, answer: dict[str, Any], product: bytes = b"") -> None:
        self.answer, self.product = answer, product


class FitsError(BaseException):
    """A kernel that seemed too large is not, and has to be compiled from the start."""


@dataclass(frozen=True)
class ElementType:
    name: str
    itemsize: int

    def __str__(self) -> str:
        return f"torch.{self.name}"


class Pointer:
    def __init__(self, spelling: str, itemsize: int, offset: int) -> None:
        self.spelling, self.offset = spelling, offset
        self.dtype = ElementType(TORCH_NAMES.get(spelling, spelling), itemsize)

    def data_ptr(self) -> int:
        return ALIGNED_ADDRESS + self.offset


def decode(value: Any) -> Any:
    """The inverse of `argument_to_json` in triton.c."""
    if isinstance(value, list):
        return tuple(map(decode, value))
    if not isinstance(value, dict):
        return value
    if "constexpr" in value:
        return tl.constexpr(decode(value["constexpr"]))
    if "float" in value:
        return float(value["float"])
    if "unsigned" in value:
        return value["unsigned"] % 2**64
    if "dtype" in value:
        return getattr(tl, TRITON_NAMES.get(value["dtype"]) or value["dtype"])
    pointer = Pointer(value["tensor"], value["bytes"], value["offset"])
    if not value["block"]:
        return pointer
    return TensorDescriptor(pointer, value["shape"], value["strides"], value["block"])


class Driver:
    def __init__(self, target: Any) -> None:
        self.target = target

    def get_current_target(self) -> Any:
        return self.target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_benchmarker(self) -> None:
        return None


class NoCache:
    def get_group(self, name: str) -> None:
        return None

    def put(self, *arguments: Any, **keywords: Any) -> None:
        return None


def locate(kernel: Any, source: str, line: int) -> dict[str, str | int]:
    """Triton's error has only a function's source, and counts lines from its `def`."""
    functions, seen = [kernel], set()
    for function in functions:
        if function.src == source:
            lines, first = inspect.getsourcelines(function.fn)
            decorators = next(i for i, text in enumerate(lines) if text.lstrip().startswith("def "))
            return {"file": inspect.getfile(function.fn), "line": first + decorators + line - 1}
        if id(names := function.fn.__globals__) not in seen:
            seen.add(id(names))
            functions += [value for value in names.values() if isinstance(value, JITFunction)]
    return {}


def explain(problem: BaseException, kernel: Any) -> RefusalError:
    """Triton wraps an error once for each call that it passes through."""
    chain = [problem]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    asserted = any(isinstance(each, CompileTimeAssertionFailure) for each in chain)
    cause = getattr(chain[-1], "error_message", None) or str(chain[-1])
    heading = "static_assert failed" if asserted else type(chain[-1]).__name__
    excerpt = ""
    fields: dict[str, str | int] = {}
    for each in chain:
        line = getattr(getattr(each, "node", None), "lineno", 0)
        source = getattr(each, "src", None) or ""
        for text in source.splitlines()[max(line - 1, 0) : line]:
            excerpt = f"\n    {text.strip()}"
            # Triton's words may name sizes, but the line of source is the same for every config.
            fields |= locate(kernel, source, line) | {"cause": f"{heading} in `{text.strip()}`"}
    kind = "pruned" if asserted else "compile"
    return RefusalError(kind, f"{heading}: {cause}{excerpt}", **fields)


def avoid_pytorch() -> None:
    """Triton's first specialisation would spend seconds importing it, for its tensor class."""
    if "torch" in sys.modules:
        return
    sys.modules["torch"] = hollow = ModuleType("torch")
    vars(hollow)["Tensor"] = type("Tensor", (), {})
    mangle_type(Pointer("fp32", 4, 0))
    del sys.modules["torch"]
    kernels.defer("torch")


class Session:
    """Serves kernels of one folder, architecture and set of globals."""

    def __init__(self, first: dict[str, Any]) -> None:
        target = GPUTarget("cuda", first["architecture"], 32)
        triton.runtime.driver.set_active(Driver(target))
        self.request = first
        self.arguments: dict[str, Any] = {}
        self.kernel: Any = None
        self.source: Any = None
        self.ptx = ""
        self.may_stop_early = True
        self.seconds: dict[str, float] = {}
        self.kernels: dict[tuple[str, str], Any] = {}
        self.intercept(type(compiler.make_backend(target)))
        avoid_pytorch()
        values = {name: decode(value) for name, value in first["globals"].items()}
        kernels.apply_globals(values, tl.constexpr)

    def intercept(self, backend_class: Any) -> None:
        add_stages, make_ir = backend_class.add_stages, compiler.ASTSource.make_ir

        def add_watched_stages(backend: Any, stages: dict[str, Any], *rest: Any) -> None:
            add_stages(backend, stages, *rest)
            stages.update({name: self.watch(name, stage) for name, stage in stages.items()})

        def note_source(source: Any, *rest: Any) -> Any:
            self.source = source
            return make_ir(source, *rest)

        backend_class.add_stages, compiler.ASTSource.make_ir = add_watched_stages, note_source
        vars(compiler)["get_cache_manager"] = self.open_cache
        # release.py has identified the installation, in a fraction of the time.
        for module in (compiler, sys.modules["triton.runtime.cache"]):
            vars(module)["triton_key"] = str

    def open_cache(self, key: str) -> NoCache:
        if self.request["stage"] is None:
            # A default is compiled into the image, though Triton passes it at each launch.
            left = [p for p in self.kernel.params if p.name not in self.arguments]
            defaults = [(p.name, p.default) for p in left if not p.is_constexpr]
            raise FinishedError({"key": f"{key} {defaults}"})
        return NoCache()

    def watch(self, name: str, stage: Callable[..., Any]) -> Callable[..., Any]:
        def watched(module: Any, metadata: dict[str, Any]) -> Any:
            limit, start = self.request["shared_limit"], time.perf_counter()
            if name == "llir" and self.may_stop_early and sizing.buffer_bytes(module) > limit:
                launch.check_shared(sizing.allocate(stage, module, metadata), limit)
                raise FitsError
            product = stage(module, metadata)
            self.seconds[name] = time.perf_counter() - start
            self.ptx = product if name == "ptx" else self.ptx
            launch.check_resources(metadata, limit)
            if name != self.request["stage"]:
                return product
            answer: dict[str, Any] = {"seconds": self.seconds}
            if name in ("ptx", "cubin"):
                answer |= launch.describe(self.source, self.arguments, metadata, self.ptx)
            raise FinishedError(answer, product if name == "cubin" else str(product).encode())

        return watched

    def call(self, request: dict[str, Any]) -> None:
        place = request["file"], request["function"]
        if place not in self.kernels:
            self.kernels[place] = kernels.find_kernel(Path(place[0]), place[1], JITFunction)
        self.request, self.kernel = request, self.kernels[place]
        self.arguments = {name: decode(value) for name, value in request["arguments"].items()}
        keywords = request["options"] | self.arguments
        self.seconds = {}
        for self.may_stop_early in (True, False):
            with contextlib.suppress(FitsError):
                self.kernel.run(grid=(1,), warmup=True, **keywords)

    def answer(self, request: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
        try:
            self.call(request)
        except FinishedError as finished:
            return finished.answer, finished.product
        except (RefusalError, MemoryError):
            raise
        except Exception as problem:
            raise explain(problem, self.kernel) from None
        raise RefusalError("missing", "this Triton compiles in a way that strop does not know")
