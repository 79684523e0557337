"""Copies a kernel's text, with the helpers and constants that it reads, into one module.

Timing it then needs neither its library nor that library's dependencies.
"""

import ast
import inspect
import re
from types import ModuleType
from typing import Any
from unittest import mock

import torch
import triton
import triton.language as tl

# The name by which Inductor's kernels reach a module of helpers.
HELPERS = "triton_helpers"


def jit_decorator(kernel: Any) -> str:
    names = ("do_not_specialize", "do_not_specialize_on_alignment")
    flags = [f"{name}={list(getattr(kernel, name))}" for name in names if getattr(kernel, name)]
    return f"@triton.jit({', '.join(flags)})" if flags else "@triton.jit"


def definition(name: str, value: Any) -> str:
    if isinstance(value, mock.Mock):
        raise ImportError(f"{name} comes from a hollow module: load that module first")
    if isinstance(value, ModuleType):
        return f"import {value.__name__} as {name}"
    if isinstance(value, tl.constexpr):
        return f"{name} = tl.constexpr({value.value!r})"
    if isinstance(value, torch.finfo):
        return f"import torch\n{name} = torch.finfo(torch.{value.dtype})"
    if inspect.isfunction(value) or isinstance(value, triton.JITFunction):
        return f"from {value.__module__} import {value.__name__} as {name}"
    return f"{name} = {value!r}"


def standalone_source(kernel: Any) -> str:
    head = {"triton": "import triton", "tl": "import triton.language as tl"}
    functions: dict[str, str] = {}
    aliases: dict[str, str] = {}

    def copy(function: Any) -> None:
        if function.fn.__name__ in functions:
            return
        text, scope = function.src, function.fn.__globals__
        functions[function.fn.__name__] = ""
        for name in re.findall(rf"\b{HELPERS}\.(\w+)", text):
            copy(getattr(scope[HELPERS], name))
        text = text.replace(f"{HELPERS}.", "")
        functions[function.fn.__name__] = f"{jit_decorator(function)}\n{text}"
        read = {n.id for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Name)}
        for name in sorted(read & scope.keys() - {*function.fn.__code__.co_varnames}):
            value = scope[name]
            if isinstance(value, triton.JITFunction) and not value.__module__.startswith("triton."):
                copy(value)
                if name != value.fn.__name__:
                    aliases[name] = f"{name} = {value.fn.__name__}"
            else:
                head.setdefault(name, definition(name, value))

    copy(kernel)
    return "\n\n".join(["\n".join(head.values()), *functions.values(), *aliases.values()]) + "\n"
