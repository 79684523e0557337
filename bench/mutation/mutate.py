"""Plants bugs in a Triton module. Each stands behind a test of a new constexpr, MUTANT, so that one
spec holds a kernel and all its mutants as configs, and MUTANT=0 is the kernel as it was."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SWITCH = "MUTANT"
ACCESSES = {"load", "store", "atomic_add", "atomic_max", "atomic_min"}
LOOPS = {"range", "static_range"}
OPPOSITE: dict[type[ast.AST], ast.operator] = {ast.Add: ast.Sub(), ast.Sub: ast.Add()}
STRICTER: dict[type[ast.AST], ast.cmpop] = {ast.LtE: ast.Lt(), ast.GtE: ast.Gt()}

Changes = Iterator[tuple[str, ast.expr]]


@dataclass
class Mutant:
    number: int
    kind: str
    place: str
    before: str
    after: str


def expression(template: str, *parts: ast.expr) -> ast.expr:
    return ast.parse(
        template.format(*(f"({ast.unparse(part)})" for part in parts)), mode="eval"
    ).body


def callee(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def with_argument(call: ast.Call, index: int, value: ast.expr) -> ast.Call:
    return ast.Call(call.func, [*call.args[:index], value, *call.args[index + 1 :]], call.keywords)


def change_access(call: ast.Call) -> Changes:
    masks = {"mask", "other", "boundary_check", "padding_option"}
    arguments = call.args[: 1 if callee(call) == "load" else 2]
    keywords = [keyword for keyword in call.keywords if keyword.arg not in masks]
    if len(arguments) + len(keywords) < len(call.args) + len(call.keywords):
        yield "drop a mask", ast.Call(call.func, arguments, keywords)
    if call.args:
        yield "shift an index", with_argument(call, 0, expression("{} + 1", call.args[0]))


def change_call(call: ast.Call) -> Changes:
    name, arguments = callee(call), call.args
    if name in ACCESSES:
        yield from change_access(call)
    elif name == "where" and len(arguments) == 3:
        yield "drop a mask", with_argument(call, 2, arguments[1])
    elif name == "cdiv" and len(arguments) == 2:
        yield "drop a tail", expression("{} // {}", *arguments)
    elif name in ("arange", "program_id"):
        yield "shift an index", expression("{} + 1", call)
    elif name in LOOPS and arguments:
        end = min(1, len(arguments) - 1)
        step = arguments[2] if len(arguments) == 3 else ast.Constant(1)
        yield "drop a tail", with_argument(call, end, expression("{} - {}", arguments[end], step))
    elif name == "make_block_ptr" and len(arguments) > 2 and isinstance(arguments[2], ast.Tuple):
        yield (
            "swap a stride",
            with_argument(call, 2, ast.Tuple(arguments[2].elts[::-1], ast.Load())),
        )


def change_operation(node: ast.BinOp) -> Changes:
    if type(node.op) in OPPOSITE:
        yield "flip a sign", ast.BinOp(node.left, OPPOSITE[type(node.op)], node.right)
    elif isinstance(node.op, ast.Mult | ast.Div):
        yield "skip a rescale", node.left
    elif isinstance(node.op, ast.BitAnd):
        yield "drop a mask", node.left
        yield "drop a mask", node.right


def change(node: ast.expr, strides: list[str]) -> Changes:
    if isinstance(node, ast.Call):
        yield from change_call(node)
    elif isinstance(node, ast.BinOp):
        yield from change_operation(node)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        yield "flip a sign", node.operand
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        if isinstance(node.ops[0], ast.Lt):
            yield "drop a tail", expression("{} < {} - 1", node.left, node.comparators[0])
        elif type(node.ops[0]) in STRICTER:
            yield (
                "drop a tail",
                ast.Compare(node.left, [STRICTER[type(node.ops[0])]], node.comparators),
            )
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in strides:
        yield "swap a stride", ast.Name(strides[strides.index(node.id) - 1], ast.Load())


class Planter(ast.NodeTransformer):
    """Rewrites the body of one function."""

    def __init__(
        self, function: ast.FunctionDef, file: str, switched: set[str], mutants: list[Mutant]
    ) -> None:
        self.file, self.switched, self.mutants = file, switched, mutants
        self.strides = [each.arg for each in function.args.args if "stride" in each.arg]

    def add(self, kind: str, before: ast.expr | ast.stmt, after: ast.AST) -> ast.expr:
        """Returns the test for the new mutant."""
        number = len(self.mutants) + 1
        self.mutants.append(
            Mutant(
                number,
                kind,
                f"{self.file}:{before.lineno}",
                ast.unparse(before),
                ast.unparse(after),
            )
        )
        return expression(f"{SWITCH} == {number}")

    def pass_switch(self, node: ast.AST) -> None:
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in self.switched:
            node.keywords = [*node.keywords, ast.keyword(SWITCH, ast.Name(SWITCH, ast.Load()))]

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.expr):
            return super().generic_visit(node)
        original = copy.deepcopy(node)
        planted: ast.expr = node
        super().generic_visit(node)
        self.pass_switch(node)
        for kind, changed in change(original, self.strides):
            planted = ast.IfExp(self.add(kind, original, changed), changed, planted)
        return planted

    def visit_For(self, loop: ast.For) -> ast.For:
        # Triton wants a call of range() here, so the choice goes into its arguments.
        original = copy.deepcopy(loop.iter)
        if isinstance(original, ast.Call) and isinstance(loop.iter, ast.Call):
            for kind, changed in change_call(original):
                assert isinstance(changed, ast.Call)
                end = min(1, len(original.args) - 1)
                loop.iter.args[end] = ast.IfExp(
                    self.add(kind, original, changed),
                    changed.args[end],
                    self.visit(loop.iter.args[end]),
                )
        loop.body = [self.visit(statement) for statement in loop.body]
        return loop

    def visit_AugAssign(self, statement: ast.AugAssign) -> ast.stmt:
        original = copy.deepcopy(statement)
        statement.value = self.visit(statement.value)
        if type(statement.op) in OPPOSITE:
            changed: ast.stmt = ast.AugAssign(
                original.target, OPPOSITE[type(statement.op)], original.value
            )
            return ast.If(self.add("flip a sign", original, changed), [changed], [statement])
        if isinstance(statement.op, ast.Mult | ast.Div):
            return ast.If(
                self.add("skip a rescale", original, ast.Pass()), [ast.Pass()], [statement]
            )
        return statement


def reached(functions: dict[str, ast.FunctionDef], kernels: list[str]) -> set[str]:
    """The kernels, and the functions of their module that they call."""
    found, waiting = set(), list(kernels)
    while waiting:
        name = waiting.pop()
        found.add(name)
        calls = [node for node in ast.walk(functions[name]) if isinstance(node, ast.Call)]
        waiting += {getattr(call.func, "id", "") for call in calls} & functions.keys() - found
    return found


def make_imports_absolute(module: ast.Module, path: Path) -> None:
    package = [folder.name for folder in path.parents if (folder / "__init__.py").exists()][::-1]
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and node.level:
            parts = [*package[: len(package) + 1 - node.level], node.module]
            node.module, node.level = ".".join(filter(None, parts)), 0


def plant(path: Path, kernels: list[str], mutants: list[Mutant]) -> str:
    """The module's source with the mutants of these kernels, which are added to `mutants`."""
    module = ast.parse(path.read_text())
    make_imports_absolute(module, path)
    functions = {
        node.name: node
        for node in module.body
        if isinstance(node, ast.FunctionDef)
        and any("jit" in ast.unparse(each) for each in node.decorator_list)
    }
    switched = reached(functions, kernels)
    for name in sorted(switched):
        function = functions[name]
        planter = Planter(function, path.name, switched, mutants)
        function.body = [planter.visit(statement) for statement in function.body]
        function.args.args.append(ast.arg(SWITCH, expression("tl.constexpr")))
        function.args.defaults.append(ast.Constant(0))
    return ast.unparse(ast.fix_missing_locations(module)) + "\n"
