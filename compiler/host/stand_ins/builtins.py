"""Python's builtins, as far as constants and autotuning decorators use them.

strop's own evaluator runs this file, never CPython, and reads no annotation. Iterators are lists.
A class named after a type, with an underscore before it, gives that type its methods.
"""

_MISSING = []
Ellipsis = ...


class object: ...


class BaseException:
    def __init__(self, *args: Any) -> None:
        self.args = args

    def __str__(self) -> str:
        return ", ".join([str(argument) for argument in self.args])


class Exception(BaseException): ...
class ArithmeticError(Exception): ...
class AssertionError(Exception): ...
class AttributeError(Exception): ...
class FileNotFoundError(Exception): ...
class ImportError(Exception): ...
class IndexError(Exception): ...
class KeyError(Exception): ...
class LookupError(Exception): ...
class ModuleNotFoundError(Exception): ...
class NameError(Exception): ...
class NotImplementedError(Exception): ...
class OSError(Exception): ...
class OverflowError(Exception): ...
class RuntimeError(Exception): ...
class StopIteration(Exception): ...
class TypeError(Exception): ...
class ValueError(Exception): ...
class ZeroDivisionError(Exception): ...


class staticmethod:
    def __init__(self, function: Callable) -> None:
        self.function = function

    def __get__(self, instance: Any, owner: type) -> Any:
        return self.function


class classmethod(staticmethod):
    def __get__(self, instance: Any, owner: type) -> Any:
        return lambda *args, **kwargs: self.function(owner, *args, **kwargs)


class property(staticmethod):
    def __get__(self, instance: Any, owner: type) -> Any:
        return self.function(instance)


def __import__(name: str, globals: Any = None, locals: Any = None, fromlist: tuple = ()) -> Any:
    module = _import_module(name)
    return module if fromlist else _import_module(name.partition(".")[0])


def print(*args: Any, **kwargs: Any) -> None: ...


def abs(x: float) -> float:
    return -x if x < 0 else x + 0


def pow(base: float, exponent: float) -> float:
    return base**exponent


def divmod(x: float, y: float) -> tuple:
    return x // y, x % y


def round(x: float, ndigits: int | None = None) -> float:
    if ndigits is None:
        return x if isinstance(x, int) else int(_math("rint", x))
    if ndigits < 0:
        return type(x)(round(x / 10**-ndigits) * 10**-ndigits)
    return x if isinstance(x, int) else float(format(x, f".{ndigits}f"))


def sum(items: Iterable, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def any(items: Iterable) -> bool:
    return bool([item for item in items if item])


def all(items: Iterable) -> bool:
    return not [item for item in items if not item]


def zip(*sources: Iterable, strict: bool = False) -> list:
    lists = [list(source) for source in sources]
    lengths = [len(items) for items in lists]
    if strict and len(set(lengths)) > 1:
        raise ValueError("the arguments of zip differ in length")
    return [tuple([items[i] for items in lists]) for i in range(min(lengths, default=0))]


def enumerate(items: Iterable, start: int = 0) -> list:
    items = list(items)
    return [(start + i, items[i]) for i in range(len(items))]


def reversed(items: Iterable) -> list:
    return list(items)[::-1]


def map(function: Callable, *sources: Iterable) -> list:
    return [function(*items) for items in zip(*sources)]


def filter(function: Callable | None, items: Iterable) -> list:
    return [item for item in items if (function or bool)(item)]


def iter(items: Iterable) -> list:
    return list(items)


def next(items: list, default: Any = _MISSING) -> Any:
    if not items and default is _MISSING:
        raise StopIteration
    return items.pop(0) if items else default


def vars(owner: Any) -> dict:
    return owner.__dict__


def _merge_sort(pairs: list) -> list:
    if len(pairs) < 2:
        return pairs
    left, right = _merge_sort(pairs[: len(pairs) // 2]), _merge_sort(pairs[len(pairs) // 2 :])
    merged = []
    while left and right:
        merged += [right.pop(0) if right[0][0] < left[0][0] else left.pop(0)]
    return merged + left + right


def sorted(items: Iterable, key: Callable | None = None, reverse: bool = False) -> list:
    direction = -1 if reverse else 1
    pairs = [(key(item) if key else item, item) for item in items]
    return [pair[1] for pair in _merge_sort(pairs[::direction])][::direction]


def _build_dict(source: Any = (), /, **entries: Any) -> dict:
    if isinstance(source, dict):
        return {**source, **entries}
    return {**{key: value for key, value in source}, **entries}


class _int:
    def bit_length(self) -> int:
        return len(format(abs(self), "b")) if self else 0

    def bit_count(self) -> int:
        return format(self, "b").count("1")


class _float:
    def is_integer(self) -> bool:
        return self % 1 == 0


class _tuple:
    def count(self, wanted: Any) -> int:
        return len([item for item in self if item == wanted])

    def index(self, wanted: Any) -> int:
        for i in range(len(self)):
            if self[i] == wanted:
                return i
        raise ValueError(f"{wanted!r} is not in the sequence")


class _list(_tuple):
    def append(self, item: Any) -> None:
        self += [item]

    def extend(self, items: Iterable) -> None:
        self += items

    def copy(self) -> list:
        return list(self)

    def pop(self, index: int = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def remove(self, item: Any) -> None:
        del self[self.index(item)]

    def clear(self) -> None:
        while self:
            del self[-1]

    def _replace(self, items: list) -> None:
        self.clear()
        self += items

    def insert(self, index: int, item: Any) -> None:
        self._replace(self[:index] + [item] + self[index:])

    def reverse(self) -> None:
        self._replace(self[::-1])

    def sort(self, **options: Any) -> None:
        self._replace(sorted(self, **options))


class _set:
    def add(self, item: Any) -> None:
        _add_to_set(self, item)

    def update(self, items: Iterable) -> None:
        for item in items:
            _add_to_set(self, item)

    def discard(self, item: Any) -> None:
        if item in self:
            del self[list(self).index(item)]

    def union(self, other: Iterable) -> set:
        return {*self, *other}

    def intersection(self, other: Iterable) -> set:
        return {item for item in self if item in other}

    def difference(self, other: Iterable) -> set:
        return {item for item in self if item not in other}

    def issubset(self, other: Iterable) -> bool:
        return not self - other

    __or__, __and__, __sub__ = union, intersection, difference


class _dict:
    def keys(self) -> list:
        return list(self)

    def values(self) -> list:
        return [self[key] for key in self]

    def items(self) -> list:
        return [(key, self[key]) for key in self]

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self[key] = self.get(key, default)
        return self[key]

    def pop(self, key: Any, default: Any = _MISSING) -> Any:
        if key not in self and default is not _MISSING:
            return default
        value = self[key]
        del self[key]
        return value

    def update(self, source: Any = (), /, **entries: Any) -> None:
        for key, value in dict(source, **entries).items():
            self[key] = value

    def copy(self) -> dict:
        return {**self}

    def fromkeys(self, keys: Iterable, value: Any = None) -> dict:
        return {key: value for key in keys}

    def __or__(self, other: dict) -> dict:
        return {**self, **other}


class _str:
    def lower(self) -> str:
        return _lower(self)

    def upper(self) -> str:
        return _upper(self)

    def isdigit(self) -> bool:
        return bool(self) and not self.strip("0123456789")

    def startswith(self, prefixes: str | tuple) -> bool:
        prefixes = [prefixes] if isinstance(prefixes, str) else prefixes
        return any([self[: len(prefix)] == prefix for prefix in prefixes])

    def endswith(self, suffixes: str | tuple) -> bool:
        suffixes = [suffixes] if isinstance(suffixes, str) else suffixes
        return self[::-1].startswith([suffix[::-1] for suffix in suffixes])

    def removeprefix(self, prefix: str) -> str:
        return self[len(prefix) :] if self.startswith(prefix) else self

    def removesuffix(self, suffix: str) -> str:
        return self[::-1].removeprefix(suffix[::-1])[::-1]

    def lstrip(self, characters: str = " \t\n") -> str:
        while self and self[0] in characters:
            self = self[1:]
        return self

    def rstrip(self, characters: str = " \t\n") -> str:
        return self[::-1].lstrip(characters)[::-1]

    def strip(self, characters: str = " \t\n") -> str:
        return self.lstrip(characters).rstrip(characters)

    def find(self, part: str) -> int:
        for i in range(len(self) + 1 if part in self else 0):
            if self[i : i + len(part)] == part:
                return i
        return -1

    def partition(self, separator: str) -> tuple:
        i = self.find(separator)
        return (self, "", "") if i < 0 else (self[:i], separator, self[i + len(separator) :])

    def split(self, sep: str | None = None, maxsplit: int = -1) -> list:
        if sep is None:
            spaced = self.replace("\t", " ").replace("\n", " ")
            return [word for word in spaced.split(" ", maxsplit) if word]
        parts = []
        while sep in self and len(parts) != maxsplit:
            part, _, self = self.partition(sep)
            parts += [part]
        return parts + [self]

    def rsplit(self, sep: str, maxsplit: int = -1) -> list:
        return [part[::-1] for part in self[::-1].split(sep[::-1], maxsplit)][::-1]

    def count(self, part: str) -> int:
        return len(self.split(part)) - 1

    def join(self, parts: Iterable) -> str:
        return sum([self + part for part in parts], "")[len(self) :]

    def replace(self, old: str, new: str) -> str:
        return new.join(self.split(old))

    def format(self, *args: Any, **kwargs: Any) -> str:
        text, *pieces = self.replace("{{", "\1").replace("}}", "\2").split("{")
        for position, piece in enumerate(pieces):
            field, _, rest = piece.partition("}")
            name, _, style = field.partition(":")
            value = kwargs[name] if name in kwargs else args[int(name or position)]
            text += format(value, style) + rest
        return text.replace("\1", "{").replace("\2", "}")

    def __mod__(self, values: Any) -> str:
        values = values if isinstance(values, tuple) else (values,)
        text, *pieces = self.replace("%%", "\1").split("%")
        for value, piece in zip(values, pieces, strict=True):
            rest = piece.lstrip("0123456789.+")
            style = piece[: len(piece) - len(rest) + 1]
            text += (repr(value) if style == "r" else format(value, style)) + rest[1:]
        return text.replace("\1", "%")


def _named(names: str) -> Callable:
    return lambda self: f" {self.name} " in f" {names} "


class _dtype:
    """Triton's dtypes, which also stand in for PyTorch's."""

    is_bool = is_int1 = _named("int1")
    is_int8, is_uint8 = _named("int8"), _named("uint8")
    is_int16, is_uint16 = _named("int16"), _named("uint16")
    is_int32, is_uint32 = _named("int32"), _named("uint32")
    is_int64, is_uint64 = _named("int64"), _named("uint64")
    is_int_signed = _named("int8 int16 int32 int64")
    is_int_unsigned = _named("int1 uint8 uint16 uint32 uint64")
    is_fp8e4nv, is_fp8e5, is_fp8 = _named("fp8e4nv"), _named("fp8e5"), _named("fp8e4nv fp8e5")
    is_fp16, is_bf16 = _named("fp16"), _named("bf16")
    is_fp32, is_fp64 = _named("fp32"), _named("fp64")
    is_standard_floating = _named("fp16 bf16 fp32 fp64")
    is_floating = _named("fp8e4nv fp8e5 fp16 bf16 fp32 fp64")
    is_fp8e4b8 = is_fp8e4b15 = is_fp8e5b16 = is_block = is_const = is_void = _named("")
    is_floating_point = property(is_floating)

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_ptr(self) -> bool:
        return "<" in self.name

    def get_int_max_value(self) -> int:
        return 2 ** (self.int_bitwidth - self.is_int_signed()) - 1

    def get_int_min_value(self) -> int:
        return ~self.get_int_max_value() if self.is_int_signed() else 0

    @property
    def itemsize(self) -> int:
        return self.primitive_bitwidth // 8

    @property
    def exponent_bias(self) -> int:
        return 2 ** (self.primitive_bitwidth - self.fp_mantissa_width - 2) - 1

    @property
    def int_signedness(self) -> Any:
        kinds = _external("triton.language.dtype.SIGNEDNESS")
        return kinds.SIGNED if self.is_int_signed() else kinds.UNSIGNED


class _Tensor:
    """What heuristics and hooks may ask of a kernel's argument."""

    is_cuda = True
    requires_grad = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def device(self) -> Any:
        return __import__("torch").device("cuda")

    def dim(self) -> int:
        return len(self.shape)

    def element_size(self) -> int:
        return max(self.dtype.itemsize, 1)

    def data_ptr(self) -> int:
        return 2**40 + self._offset

    def is_contiguous(self) -> bool:
        expected = 1
        for size, stride in reversed(zip(self.shape, self.stride())):
            if size != 1 and stride != expected:
                return False
            expected *= size
        return True
