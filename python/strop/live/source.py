"""Writes a kernel, with all that it reaches, as one file that needs only Triton.

Nothing is read from the kernel's own file, which may have changed or may never have existed. Each
function keeps its text and its lines. A name that it takes from a closure, its module or another
module becomes a name of the new file, bound to what the program holds now.
"""

from __future__ import annotations

import ast
import builtins
import dataclasses
import enum
import functools
import hashlib
import inspect
import itertools
import numbers
import re
import sys
import textwrap
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

from ..capture import formulas
from ..capture.formulas import UnsupportedError

LANGUAGE = "triton.language"
# Where a function of the language is looked for, so that it is spelt as people spell it.
HOMES = [
    LANGUAGE + part
    for part in ("", ".math", ".extra.libdevice", ".extra.cuda.libdevice", ".extra.cuda")
] + ["triton"]
RESERVED = {*vars(builtins), "tl", "triton", "torch", *sys.stdlib_module_names}
MISSING = object()


class Closure:
    """A function's free variables, read as its globals are."""

    def __init__(self, function: Any) -> None:
        self.cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))

    def get(self, name: str, default: Any) -> Any:
        try:
            return self.cells[name].cell_contents
        except ValueError:
            return default


Binding = tuple[Mapping[str, Any] | Closure, str, Any]  # where a name was found, and its value


@dataclasses.dataclass(frozen=True)
class Source:
    text: str
    function: str  # the name of the kernel in it
    origins: list[tuple[int, int, str, int]]  # first line, last line, and the first one's origin
    bindings: list[Binding]

    @functools.cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:32]

    def locate(self, message: str, path: str) -> str:
        """Makes a message about the file at `path` name the program's own files."""

        def origin(line: str) -> tuple[str, int]:
            for first, last, file, start in self.origins:
                if first <= int(line) <= last:
                    return file, start + int(line) - first
            return path, int(line)

        name = re.escape(path.rpartition("/")[2])
        message = re.sub(
            r"\bat lines (\d+) and (\d+)",
            lambda found: f"at lines {origin(found[1])[1]} and {origin(found[2])[1]}",
            message,
        )
        return re.sub(
            rf"(?:{re.escape(path)}|\b{name}):(\d+)(?::\d+)?",
            lambda found: "{}:{}".format(*origin(found[1])),
            message,
        )


def is_jit(value: Any) -> bool:
    """True of constexpr functions too, and of what `triton.jit` gives under TRITON_INTERPRET."""
    kinds = {kind.__name__ for kind in type(value).__mro__}
    return bool(kinds & {"JITCallable", "JITFunction", "InterpretedFunction"})


def is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def is_aggregate(value: Any) -> bool:
    return isinstance(value, type) and hasattr(value, "__triton_aggregate__")


def is_dtype(value: Any) -> bool:
    return any(kind.__name__ == "dtype" for kind in type(value).__mro__)


def within(name: str, package: str) -> bool:
    return f"{name}.".startswith(f"{package}.")


def spell_module(name: str) -> str:
    return "tl" + name.removeprefix(LANGUAGE) if within(name, LANGUAGE) else name


def spell_builtin(value: Any) -> str | None:
    """For a function or a class of Triton's own, which strop knows by name."""
    inner = value.fn if is_jit(value) else value
    home, name = getattr(inner, "__module__", None) or "", getattr(inner, "__name__", None)
    if not callable(inner) or not name or not within(home, "triton"):
        return None
    for module in HOMES:
        if getattr(sys.modules.get(module), name, None) is value:
            return f"{spell_module(module)}.{name}"
    return f"{spell_module(home)}.{name}" if within(home, LANGUAGE) else None


def is_replaced(member: Any, name: str) -> bool:
    """Whether the program has put another function under this name in one of Triton's modules."""
    if spelling := spell_builtin(member):
        return not spelling.endswith(f".{name}")
    is_foreign = inspect.isfunction(member) and not within(member.__module__ or "", "triton")
    return is_jit(member) or is_foreign


def text_of(value: Any) -> tuple[str, int]:
    """A function's text from `def` on, and the line where that was."""
    function = value.fn if is_jit(value) else value
    try:
        lines, start = (
            (value.raw_src, value.starting_line_number)
            if hasattr(value, "raw_src") and hasattr(value, "starting_line_number")
            else inspect.getsourcelines(function)
        )
    except OSError:
        if not hasattr(value, "src"):
            raise UnsupportedError(f"the source of {function.__name__} is gone") from None
        return value.src, function.__code__.co_firstlineno
    skipped = next((i for i, line in enumerate(lines) if re.match(r"\s*def\s", line)), None)
    if skipped is None:
        raise UnsupportedError("a kernel cannot use a lambda from outside")
    return getattr(value, "src", None) or textwrap.dedent("".join(lines[skipped:])), start + skipped


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> tuple[ast.FunctionDef, set[str], list[list[Any]]]:
    """The function, the names that it binds, and a *chain* for each other name that its body reads:
    that name, followed by the attributes that are taken of it.

    Every process does this for every kernel, and `ast.walk` would take several times as long.
    """
    tree = ast.parse(text).body[0]
    assert isinstance(tree, ast.FunctionDef)
    given = tree.args
    parameters = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    bound = {each.arg for each in parameters if each}
    chains, nodes = [], list[Any](tree.body)
    while nodes:
        chain = [node := nodes.pop()]
        while type(node) is ast.Attribute:
            chain.insert(0, node := node.value)
        kind = type(node)
        if kind is ast.Name and type(node.ctx) is ast.Load:
            chains.append(chain)
        elif kind is ast.Name or kind is ast.arg:
            bound.add(node.id if kind is ast.Name else node.arg)
        elif kind is list:
            nodes += node
        elif kind is not ast.Constant and isinstance(node, ast.AST):
            nodes += [getattr(node, field, None) for field in node._fields]
    return tree, bound, [chain for chain in reversed(chains) if chain[0].id not in bound]


def replace(text: str, edits: list[tuple[ast.AST, str]]) -> str:
    data = text.encode()  # columns count bytes
    starts = [0, *itertools.accumulate(len(line) for line in data.splitlines(keepends=True))]
    spans: list[tuple[int, int, str]] = []
    node: Any
    for node, new in edits:
        begin = starts[node.lineno - 1] + node.col_offset
        end = starts[node.end_lineno - 1] + node.end_col_offset
        breaks = "\n" * (node.end_lineno - node.lineno)
        spans.append((begin, end, f"({new}{breaks})" if breaks else new))
    for begin, end, new in sorted(spans, reverse=True):
        data = data[:begin] + new.encode() + data[end:]
    return data.decode()


def is_namespace(value: Any) -> bool:
    """Whether a kernel can only be after one of its attributes."""
    if isinstance(value, ModuleType):
        return True
    if isinstance(value, type):
        is_record = issubclass(value, (tuple, enum.Enum)) or is_aggregate(value)
        return not is_record and not spell_builtin(value)
    simple = (numbers.Number, str, tuple, list, dict, set, frozenset, enum.Enum, type(None))
    return not (
        isinstance(value, simple)
        or is_dtype(value)
        or is_jit(value)
        or inspect.isroutine(value)
        or within(type(value).__module__, "triton")
    )


class Writer:
    def __init__(self) -> None:
        self.imports = {"import triton", "import triton.language as tl"}
        self.definitions: list[tuple[str, tuple[str, int] | None]] = []  # and where each was
        self.names: dict[str, Any] = {}  # and what each stands for
        self.bindings: dict[tuple[int, str], Binding] = {}
        self.locals: Collection[str] = ()  # of the function that is being written

    def claim(self, wanted: str, value: Any) -> tuple[str, bool]:
        """A name for the value, and whether it has yet to be defined."""
        for number in itertools.count(1):
            name = wanted if number == 1 else f"{wanted}_{number}"
            if name not in RESERVED and name not in self.locals:
                is_new = name not in self.names
                if self.names.setdefault(name, value) is value:
                    break
        return name, is_new

    def module(self, name: str) -> str:
        if not within(name, "triton"):
            self.imports.add(f"import {name}")
        return spell_module(name)

    def record_class(self, kind: Any, fields: Collection[str]) -> str:
        name, is_new = self.claim(kind.__name__, kind)
        if is_new:
            members = "".join(f"    {field}: object\n" for field in fields) or "    pass\n"
            base = f"{self.module('typing')}.NamedTuple"
            self.definitions.append((f"class {name}({base}):\n{members}", None))
        return name

    def enum_class(self, kind: type[enum.Enum]) -> str:
        name, is_new = self.claim(kind.__name__, kind)
        if is_new:
            base = f"{self.module('enum')}.{'IntEnum' if issubclass(kind, int) else 'Enum'}"
            lines = [f"class {name}({'str, ' * issubclass(kind, str)}{base}):"]
            lines += [f"    {k} = {self.expression(v.value)}" for k, v in kind.__members__.items()]
            self.definitions.append(("\n".join(lines) + "\n", None))
        return name

    def aggregate_class(self, kind: Any) -> str:
        """Triton replaces the program's class, which only the replacement's closures still hold."""
        name, is_new = self.claim(kind.__name__, kind)
        if not is_new:
            return name
        written = inspect.getclosurevars(kind.__setattr__).nonlocals["cls"]
        bases = [self.aggregate_class(base) for base in written.__bases__ if is_aggregate(base)]
        lines = ["@tl.core._aggregate", f"class {name}({', '.join(bases)}):"]
        for field, annotation in inspect.get_annotations(written, eval_str=True).items():
            lines.append(f"    {field}: {self.expression(annotation)}")
        for key, member in vars(written).items():
            if isinstance(member, (staticmethod, classmethod, property)):
                inner = member.fget if isinstance(member, property) else member.__func__
                lines.append(f"    {key} = {type(member).__name__}({self.expression(inner)})")
            elif not key.startswith("__") or (callable(member) and "annotate" not in key):
                lines.append(f"    {key} = {self.expression(member)}")
        self.definitions.append(("\n".join([*lines, "    pass\n"]), None))
        return name

    def items(self, values: Any) -> str:
        return "".join(f"{self.expression(each)}, " for each in values).removesuffix(" ")

    def callable(self, value: Any) -> str:
        name: str = getattr(value, "__name__", "")
        if name in vars(builtins) and vars(builtins)[name] is value:
            return name
        home = getattr(value, "__module__", None) or ""
        if home.partition(".")[0] in sys.stdlib_module_names:
            return f"{self.module(home.lstrip('_'))}.{value.__name__}"
        if is_jit(value) or inspect.isfunction(value):
            return self.function(value)
        if is_aggregate(value):
            return self.aggregate_class(value)
        if isinstance(value, type) and issubclass(value, enum.Enum):
            return self.enum_class(value)
        if isinstance(value, type) and hasattr(value, "_fields"):
            return self.record_class(value, value._fields)
        raise UnsupportedError(f"a kernel cannot use {value!r}")

    def expression(self, value: Any) -> str:
        """What gives the value in the new file."""
        kind = type(value)
        if isinstance(value, ModuleType):
            return self.module(value.__name__)
        if kind.__name__ == "constexpr":
            return f"tl.constexpr({self.expression(value.value)})"
        if kind.__name__ == "PropagateNan":
            return f"tl.PropagateNan.{value.name}"
        if kind.__name__ == "pointer_type":
            return f"tl.pointer_type({self.expression(value.element_ty)})"
        if isinstance(value, enum.Enum):
            return f"{self.enum_class(kind)}.{value.name}"
        if is_named_tuple(value):
            return f"{self.record_class(kind, value._fields)}({self.items(value)})"
        if dataclasses.is_dataclass(kind):
            fields = [field.name for field in dataclasses.fields(kind)]
            given = self.items(getattr(value, field) for field in fields)
            return f"{self.record_class(kind, fields)}({given})"
        if isinstance(value, list):
            return f"[{self.items(value)}]"
        if isinstance(value, tuple) or (kind.__name__ == "tuple" and hasattr(value, "values")):
            return f"({self.items(value)})"
        if isinstance(value, (set, frozenset)):
            return f"({self.items(sorted(value, key=repr))})"
        if isinstance(value, dict):
            return f"dict([{self.items(value.items())}])"
        if isinstance(value, numbers.Real) and kind is not bool:
            value = int(value) if isinstance(value, numbers.Integral) else float(value)
        if callable(value) or is_jit(value):
            return spell_builtin(value) or self.callable(value)
        return formulas.source(value)

    def named(self, wanted: str, value: Any) -> str:
        """As `expression`, but a constant gets a name, since a kernel reads it from outside."""
        if isinstance(value, ModuleType) or callable(value) or is_jit(value):
            return self.expression(value)
        name, is_new = self.claim(wanted, value)
        if is_new:
            self.definitions.append((f"{name} = {self.expression(value)}\n", None))
        return name

    def watch(self, scope: Mapping[str, Any] | Closure, name: str, value: Any) -> None:
        if scope.get(name, MISSING) is value and not isinstance(value, ModuleType):
            self.bindings[id(scope), name] = scope, name, value

    def resolve(self, function: Any, chain: list[Any]) -> tuple[ast.AST, str] | None:
        """The start of a chain that stands for one value from outside, and its new spelling."""
        name = chain[0].id
        if name == "os" and chain[1:] and chain[1].attr in ("environ", "getenv"):
            return chain[1], "environ_which_only_the_program_has"
        scope = Closure(function) if name in function.__code__.co_freevars else function.__globals__
        if (value := scope.get(name, MISSING)) is MISSING:
            return None
        self.watch(scope, name, value)
        length = 1
        while length < len(chain) and is_namespace(value):
            member = getattr(value, chain[length].attr, MISSING)
            home = value.__name__ if isinstance(value, ModuleType) else ""
            if within(home, "triton") or home in sys.stdlib_module_names:
                # The names of the language are strop's to read, unless the program replaced one.
                is_other = within(home, "triton") and is_replaced(member, chain[length].attr)
                if not isinstance(member, ModuleType) and not is_other:
                    break
            if member is MISSING:
                break
            name = chain[length].attr
            self.watch(getattr(value, "__dict__", {}), name, member)
            value, length = member, length + 1
        try:
            return chain[length - 1], self.named(name, value)
        except UnsupportedError:
            # It is an error only if the kernel gets there.
            return chain[length - 1], f"{name}_which_is_a_{type(value).__name__}"

    def annotation(self, value: Any) -> str:
        """Triton goes by an annotation's text, and ignores what names no type of its own."""
        text = value.__name__ if isinstance(value, type) else str(value)
        if "constexpr" in text:
            return "tl.constexpr"
        if is_dtype(value):
            return self.expression(value)
        return repr(re.sub(r"^(tl|triton\.language)\.", "", value) if type(value) is str else text)

    def header_edits(self, function: Any, tree: ast.FunctionDef) -> list[tuple[ast.AST, str]]:
        """Defaults and annotations were evaluated when the function was defined."""
        parameters = inspect.signature(function).parameters
        positional = [*tree.args.posonlyargs, *tree.args.args]
        defaults = [
            *zip(reversed(positional), reversed(tree.args.defaults)),
            *zip(tree.args.kwonlyargs, tree.args.kw_defaults),
        ]
        edits: list[tuple[ast.AST, str]] = [(tree.returns, "None")] if tree.returns else []
        for node, default in defaults:
            if default and node.arg in parameters:
                edits.append((default, self.expression(parameters[node.arg].default)))
        for node in (*positional, *tree.args.kwonlyargs):
            if node.annotation and node.arg in parameters:
                edits.append((node.annotation, self.annotation(parameters[node.arg].annotation)))
        return edits

    def function(
        self, value: Any, decorator: str | None = None, types: Mapping[str, str] | None = None
    ) -> str:
        """Returns its name. `types` are annotations to give its parameters."""
        function = value.fn if is_jit(value) else value
        name, is_new = self.claim(function.__name__, value)
        if not is_new:
            return name
        for attribute in ("src", "_src"):  # which a program may update
            self.watch(vars(value), attribute, vars(value).get(attribute))
        outer = self.locals
        try:
            text, line = text_of(value)
            tree, self.locals, chains = parse(text)
            edits = self.header_edits(function, tree)
            for node in tree.args.args:
                if types and node.arg in types:
                    edits = [edit for edit in edits if edit[0] is not node.annotation]
                    edits.append((node, f"{node.arg}: {types[node.arg]!r}"))
            edits += filter(None, (self.resolve(function, chain) for chain in chains))
        except UnsupportedError:
            del self.names[name]
            raise
        finally:
            self.locals = outer
        text = re.sub(r"def\s+\w+", f"def {name}", replace(text, edits), count=1)
        if not decorator and is_jit(value):
            decorator = "@triton.jit" if hasattr(value, "run") else "@triton.constexpr_function"
        if decorator:
            self.definitions.append((f"{decorator}\n", None))
        self.definitions.append((text.rstrip() + "\n", (function.__code__.co_filename, line)))
        return name

    def finish(self, function: str) -> Source:
        text, origins = "\n".join(sorted(self.imports)) + "\n", []
        follows_decorator = False
        for definition, origin in self.definitions:
            text += "" if follows_decorator else "\n\n"
            first = text.count("\n") + 1
            if origin:
                origins.append((first, first + definition.count("\n") - 1, *origin))
            text += definition
            follows_decorator = definition.startswith("@") and definition.count("\n") == 1
        return Source(text, function, origins, list(self.bindings.values()))


def fingerprint(value: Any) -> str:
    """Of a constant: equal in any process in which it means the same."""
    writer = Writer()
    text = writer.expression(value)
    return f"{text} {writer.finish('').hash[:12]}" if writer.definitions else text
