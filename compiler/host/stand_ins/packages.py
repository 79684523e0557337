"""Stand-ins for the packages that kernels' modules ask about their surroundings.

strop's own evaluator runs this file. Each class is a module. With `_absent`, any name that it
does not define or list there is unknown, rather than missing.
"""

class _Package:
    _absent = ""


def _identity(subject: object) -> object:
    return subject


def _transparent(*args: object, **kwargs: object) -> object:
    """A decorator, with or without options, that changes nothing."""
    return args[0] if len(args) == 1 and callable(args[0]) else _identity


class typing(_Package):
    TYPE_CHECKING = False
    cast = lambda kind, value: value

    class NamedTuple:
        def __init_subclass__(cls) -> None:
            _dataclass(cls)._fields = tuple(cls.__annotations__)

        def __iter__(self) -> list:
            return [getattr(self, name) for name in self._fields]

        def __getitem__(self, index: int) -> object:
            return tuple(self)[index]


class math(_Package):
    pi, e, tau = 3.141592653589793, 2.718281828459045, 6.283185307179586
    inf, nan = float("inf"), float("nan")
    sqrt, exp, log2, log10, sin, cos, tan, tanh, erf = [
        lambda x, name=name: _math(name, x)
        for name in ("sqrt", "exp", "log2", "log10", "sin", "cos", "tan", "tanh", "erf")
    ]
    log = lambda x, base=None: _math("log", x) / (1 if base is None else _math("log", base))
    floor = lambda x: x if isinstance(x, int) else int(_math("floor", x))
    ceil = lambda x: x if isinstance(x, int) else int(_math("ceil", x))
    trunc = int
    fabs = lambda x: abs(float(x))
    pow = lambda x, y: float(x) ** y
    exp2 = lambda x: 2.0**x
    isnan = lambda x: x != x
    isinf = lambda x: abs(x) == math.inf
    isfinite = lambda x: abs(x) < math.inf
    prod = lambda items, start=1: functools.reduce(operator.mul, items, start)
    gcd = lambda a, b: math.gcd(b, a % b) if b else abs(a)
    lcm = lambda a, b: abs(a * b) // math.gcd(a, b) if a and b else 0


class operator(_Package):
    add, sub, mul = (lambda a, b: a + b), (lambda a, b: a - b), (lambda a, b: a * b)
    eq, ne = (lambda a, b: a == b), (lambda a, b: a != b)
    lt, le = (lambda a, b: a < b), (lambda a, b: a <= b)
    gt, ge = (lambda a, b: a > b), (lambda a, b: a >= b)
    itemgetter = lambda key: lambda items: items[key]


class functools(_Package):
    cache = lru_cache = total_ordering = _transparent
    cached_property = property
    wraps = lambda original, **options: _identity

    def partial(function: object, *first: object, **named: object) -> object:
        return lambda *rest, **more: function(*first, *rest, **(named | more))

    def reduce(function: object, items: list, *initial: object) -> object:
        result, *rest = [*initial, *items]
        for item in rest:
            result = function(result, item)
        return result


class itertools(_Package):
    chain = lambda *sources: [item for source in sources for item in source]

    def product(*sources: list, repeat: int = 1) -> list:
        rows = [()]
        for source in sources * repeat:
            rows = [(*row, item) for row in rows for item in source]
        return rows


class copy(_Package):
    def copy(value: object, convert: object = _identity) -> object:
        if isinstance(value, dict):
            return {key: convert(value[key]) for key in value}
        if isinstance(value, (list, tuple, set)):
            return type(value)([convert(item) for item in value])
        if not isinstance(value, __import__("triton").Config):
            return value
        return type(value)(**copy.copy(vars(value), convert))

    deepcopy = lambda value: copy.copy(value, copy.deepcopy)


class collections(_Package):
    OrderedDict = dict


def _dataclass(cls: type) -> type:
    names = list(getattr(cls, "__annotations__", ()))

    def initialise(self: object, *args: object, **kwargs: object) -> None:
        given = dict(zip(names, args), **kwargs)
        for name in names:
            setattr(self, name, given[name] if name in given else getattr(cls, name))
        getattr(self, "__post_init__", lambda: None)()

    cls.__init__ = initialise
    cls.__eq__ = lambda self, other: isinstance(other, cls) and vars(self) == vars(other)
    return cls


class dataclasses(_Package):
    dataclass = lambda cls=None, **options: _dataclass(cls) if cls else _dataclass
    asdict = vars

    def field(default: object = None, default_factory: object = None, **options: object) -> object:
        return default_factory() if default_factory else default


class enum(_Package):
    unique = _identity
    auto = lambda: ...

    class Enum:
        def __init_subclass__(cls) -> None:
            members, last = {}, 0
            for name, value in vars(cls).items():
                if name[0] != "_" and not callable(value) and not hasattr(value, "__get__"):
                    members[name] = member = cls()
                    last = last + 1 if value is ... else value
                    member.name, member.value = name, last
                    setattr(cls, name, member)
            if members:
                cls.__members__ = members
                cls.__new__ = lambda cls, value: [m for m in cls if m.value == value][0]

    class IntEnum(Enum):
        __int__ = lambda self: self.value
        __eq__ = lambda self, other: self.value == getattr(other, "value", other)


class inspect(_Package):
    class signature:
        def __init__(self, subject: object) -> None:
            names = getattr(subject, "arg_names", None)
            self.parameters = subject.__init__.arg_names[1:] if names is None else names


class _Environment:
    """Empty but for what the spec sets, so that a run does not depend on the shell."""

    def get(self, name: str, default: str | None = None) -> str | None:
        value = _environment_variable(name)
        return default if value is None else value

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __getitem__(self, name: str) -> str:
        if name not in self:
            raise KeyError(name)
        return self.get(name)


class os(_Package):
    name = "posix"
    environ = _Environment()
    getenv = environ.get


class _PythonVersion:
    major, minor, micro = 3, 12, 0
    __getitem__ = lambda self, index: (3, 12, 0)[index]
    __lt__ = __le__ = lambda self, other: (3, 12, 0, "final") < other
    __gt__ = __ge__ = lambda self, other: (3, 12, 0, "final") > other


class sys(_Package):
    platform = "linux"
    maxsize = 2**63 - 1
    version_info = _PythonVersion()


class _Version:
    """Compares release numbers, with another version or with its text."""

    def __init__(self, text: object) -> None:
        self.public = self.base_version = str(text).partition("+")[0]
        parts = self.public.split(".")
        digits = [part[: len(part) - len(part.lstrip("0123456789"))] for part in parts]
        self.release = tuple([int(number) for number in digits if number])
        self.major, self.minor, self.micro = self.key = (*self.release, 0, 0, 0)[:3]

    def _key(self, other: object) -> tuple:
        return (*other, 0, 0)[:3] if isinstance(other, tuple) else _Version(other).key

    __str__ = lambda self: self.public
    __getattr__ = lambda self, name: getattr(self.public, name)
    __contains__ = lambda self, part: part in self.public
    __getitem__ = lambda self, index: self.public[index]
    __eq__ = lambda self, other: self.key == self._key(other)
    __lt__ = lambda self, other: self.key < self._key(other)
    __le__ = lambda self, other: self.key <= self._key(other)
    __gt__ = lambda self, other: self.key > self._key(other)
    __ge__ = lambda self, other: self.key >= self._key(other)


class packaging(_Package):
    class version(_Package):
        Version = parse = _Version


class _ModuleSpec(_Package):
    def __init__(self, name: str) -> None:
        self.name = name

    class loader(_Package):
        # A module's names are evaluated on demand.
        exec_module = lambda module: None


def _find_module(name: str) -> object:
    try:
        _import_module(name)
    except ImportError:
        return None
    return _ModuleSpec(name)


class importlib(_Package):
    import_module = _import_module

    class util(_Package):
        find_spec = _find_module
        module_from_spec = lambda spec: _import_module(spec.name)

    class metadata(_Package):
        class PackageNotFoundError(ImportError): ...

        # So that a package is looked up by its own name.
        packages_distributions = dict

        def version(name: str) -> str:
            if not _find_module(name):
                raise importlib.metadata.PackageNotFoundError(name)
            return str(__import__(name).__version__)


class pytest(_Package):
    importorskip = lambda name, *args, **options: _import_module(name)


# By compute capability: the name, multiprocessors and KiB of shared memory of a typical GPU.
_GPUS = {
    80: ("NVIDIA A100", 108, 164),
    86: ("NVIDIA GeForce RTX 3090", 82, 100),
    89: ("NVIDIA GeForce RTX 4090", 128, 100),
    90: ("NVIDIA H100", 132, 228),
    100: ("NVIDIA B200", 148, 228),
    120: ("NVIDIA GeForce RTX 5090", 170, 100),
}


class _device_properties(_Package):
    major, minor = divmod(_architecture(), 10)
    name, multi_processor_count, _shared = _GPUS[
        max([known for known in _GPUS if known <= _architecture()], default=80)
    ]
    shared_memory_per_multiprocessor = _shared * 1024
    shared_memory_per_block_optin = (_shared - 1) * 1024
    shared_memory_per_block = 48 * 1024
    regs_per_multiprocessor = 65536
    warp_size = 32


class _FloatInfo:
    def __init__(self, dtype: object) -> None:
        self.bits = dtype.primitive_bitwidth
        self.eps = 2.0**-dtype.fp_mantissa_width
        self.max = 448.0 if dtype.is_fp8e4nv() else (2 - self.eps) * 2.0**dtype.exponent_bias
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - dtype.exponent_bias)


class _IntegerInfo:
    def __init__(self, dtype: object) -> None:
        self.bits = dtype.int_bitwidth
        self.min, self.max = dtype.get_int_min_value(), dtype.get_int_max_value()


class _Unavailable(_Package):
    is_available = lambda: False


_tl = _external("triton.language")


class struct(_Package):
    """For one number at a time, which is how constants are reinterpreted. Bytes are their bits."""

    _floats = {"e": _tl.float16, "f": _tl.float32, "d": _tl.float64}
    _widths = {"h": 16, "e": 16, "i": 32, "f": 32, "q": 64, "d": 64}

    def pack(layout: str, *values: float) -> object:
        code = layout.lstrip("<>=!@")
        if code.lower() not in struct._widths:
            return _unknown(f"struct.pack({layout!r})")
        order, width = layout[0] in ">!", struct._widths[code.lower()]
        bits = _to_bits(values[0], struct._floats[code]) if code in struct._floats else values[0]
        return order, width, bits % 2**width

    def unpack(layout: str, packed: tuple) -> object:
        code = layout.lstrip("<>=!@")
        order, width, bits = packed
        if order != (layout[0] in ">!") or width != struct._widths.get(code.lower()):
            return _unknown(f"struct.unpack({layout!r})")
        if code in struct._floats:
            return (_from_bits(bits, struct._floats[code]),)
        return (bits - 2**width if code in "hiq" and bits >> width - 1 else bits,)


class _Capability(typing.NamedTuple):
    major: int
    minor: int

    to_int = lambda self: self.major * 10 + self.minor


def _capability_number(capability: object) -> int:
    return capability if isinstance(capability, int) else capability[0] * 10 + capability[1]


class _current_platform(_Package):
    device_type = device_name = "cuda"
    is_cuda = is_cuda_alike = lambda: True
    is_rocm = is_xpu = is_cpu = is_tpu = is_npu = is_musa = is_hpu = is_mps = lambda: False
    is_out_of_tree = is_fp8_fnuz = lambda: False
    fp8_dtype = lambda: _tl.float8e4nv
    supports_fp8 = lambda: _architecture() >= 89
    is_arch_support_pdl = lambda: _architecture() >= 90
    get_device_name = lambda device_id=0: _device_properties.name
    get_device_capability = lambda device_id=0: _Capability(*divmod(_architecture(), 10))
    has_device_capability = lambda least, device_id=0: _architecture() >= _capability_number(least)
    is_device_capability = lambda wanted, device_id=0: _architecture() == _capability_number(wanted)
    is_device_capability_family = lambda family, device_id=0: _architecture() // 10 == family // 10


class torch:
    _absent = "corex gcu mlu musa npu ptpu sdaa txda"
    __version__ = _Version("2.11.0")
    finfo, iinfo = _FloatInfo, _IntegerInfo
    xpu = mps = _Unavailable
    Tensor, dtype = _external("torch.Tensor"), _tl.dtype
    bool, uint8, uint16, uint32, uint64 = _tl.int1, _tl.uint8, _tl.uint16, _tl.uint32, _tl.uint64
    int8, int16, int32, int64 = _tl.int8, _tl.int16, _tl.int32, _tl.int64
    float16, bfloat16, float32, float64 = _tl.float16, _tl.bfloat16, _tl.float32, _tl.float64
    float8_e4m3fn, float8_e5m2 = _tl.float8e4nv, _tl.float8e5
    float8_e4m3fnuz, float8_e5m2fnuz = _tl.float8e4b8, _tl.float8e5b16
    float8_e8m0fnu = _external("torch.float8_e8m0fnu")
    half, float, double, int, long = float16, float32, float64, int32, int64

    class device:
        def __init__(self, type: str = "cuda", index: int = 0) -> None:
            self.type, self.index = type.partition(":")[0], index

    class utils(_Package):
        class _triton(_Package):
            has_triton = has_triton_package = lambda **options: True

    class version(_Package):
        cuda, hip = "13.0", None

    class cuda(_Package):
        is_available = is_bf16_supported = lambda: True
        device_count = lambda: 1
        current_device = lambda: 0
        get_device_properties = lambda device=None: _device_properties
        get_device_name = lambda device=None: _device_properties.name
        get_device_capability = lambda device=None: divmod(_architecture(), 10)
