"""The host side of Triton, on an NVIDIA GPU. strop's own evaluator runs this file."""

import torch
from tuning import Autotune as autotune
from tuning import Heuristics as heuristics

__version__ = "{}.{}.0".format(*divmod(_triton_release() or 306, 100))
language = _external("triton.language")
cdiv = _cdiv
next_power_of_2 = _next_power_of_2

compile = _unknown("triton.compile")
compiler = _unknown("triton.compiler")
errors = _unknown("triton.errors")
experimental = _unknown("triton.experimental")
knobs = _unknown("triton.knobs")
reinterpret = _unknown("triton.reinterpret")
set_allocator = _unknown("triton.set_allocator")
testing = _unknown("triton.testing")
JITFunction = _unknown("triton.JITFunction")
OutOfResources = _unknown("triton.OutOfResources")
AsyncCompileMode = FutureKernel = KernelInterface = MockTensor = TensorWrapper = compiler
CompilationError = InterpreterError = TritonError = errors


def jit(fn: Callable | None = None, **options: Any) -> Callable:
    return _mark_jit(fn, options) if fn else lambda fn: _mark_jit(fn, options)


def constexpr_function(fn: Callable) -> Callable:
    return fn


def must_use_result(subject: Any) -> Any:
    return constexpr_function if isinstance(subject, str) else subject


class Config:
    def __init__(
        self,
        kwargs: dict,
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable | None = None,
        ir_override: str | None = None,
    ) -> None:
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_stages = num_stages
        self.num_ctas = num_ctas
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def all_kwargs(self) -> dict:
        names = ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override")
        options = {name: getattr(self, name) for name in names}
        return self.kwargs | {name: value for name, value in options.items() if value is not None}

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Config) and vars(self) == vars(other)


class _target:
    backend = "cuda"
    arch = _architecture()
    warp_size = 32


class _target_info:
    current_target = lambda: _target
    is_cuda = lambda: True
    is_hip = is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = lambda: False
    cuda_capability_geq = lambda major, minor=0: _architecture() >= major * 10 + minor


class _language:
    """The functions of triton.language that host code can call."""

    def get_int_dtype(bitwidth: int, signed: bool) -> Any:
        return getattr(language, f"{'' if signed or bitwidth == 1 else 'u'}int{bitwidth}")

    def _aggregate(cls: type) -> type:
        """The front end knows an aggregate by its `_aggregate_fields`."""
        own = list(vars(cls).get("__annotations__", ()))
        inherited = list(getattr(cls, "_aggregate_fields", ()))
        cls._aggregate_fields = names = tuple(inherited + [n for n in own if n not in inherited])

        def initialise(self: Any, *args: Any, **kwargs: Any) -> None:
            if len(args) > len(names) or [name for name in kwargs if name not in names[len(args) :]]:
                raise TypeError(f"{cls.__name__} takes {', '.join(names)}")
            for name, value in zip(names, args) + kwargs.items():
                setattr(self, name, value)

        if "__init__" not in vars(cls):
            cls.__init__ = initialise
        return cls

    _get_int_dtype = get_int_dtype
    _unwrap_if_constexpr = lambda x: x.value if isinstance(x, language.constexpr) else x
    _log2 = lambda value: max(int(value).bit_length() - 1, 0)
    builtin = extern = constexpr_function
    must_use_result = must_use_result


if not 0 < _triton_release() < 308:
    aggregate = _language._aggregate


class _nvidia:
    class driver:
        _absent = ""
        is_active = lambda: True


class backends:
    _absent = ""
    backends = {"nvidia": _nvidia}


def _device_properties(device: int) -> dict:
    properties = torch.cuda.get_device_properties(device)
    return {
        "max_shared_mem": properties.shared_memory_per_block_optin,
        "max_num_regs": properties.regs_per_multiprocessor,
        "multiprocessor_count": properties.multi_processor_count,
        "warpSize": properties.warp_size,
    }


class runtime:
    _absent = ""
    Config, autotune, heuristics, JITFunction = Config, autotune, heuristics, JITFunction

    class jit:
        _absent = ""
        jit, constexpr_function, JITFunction = jit, constexpr_function, JITFunction

    class autotuner:
        _absent = ""
        Config, autotune, heuristics = Config, autotune, heuristics

    class driver:
        _absent = ""

        class active:
            _absent = ""
            get_current_target = lambda: _target
            get_current_device = lambda: 0
            get_active_torch_device = lambda: torch.device("cuda")

            class utils:
                _absent = ""
                get_device_properties = _device_properties


class tools:
    _absent = "experimental_descriptor"
