"""The launches of one `@triton.jit` function."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import triton
from triton.compiler import CompiledKernel

from ..command import StropError
from ..live.dispatch import Call, Dispatcher, Plan
from ..live.kernel import LiveKernel
from ..live.native import Binary
from ..live.request import Request
from ..live.storages import is_pointer, pointers_of
from ..live.tuning import Winner, spell
from .serving import Served
from .session import Session


class Placeholder:
    """What Triton needs of a tensor in order to compile, without keeping it alive."""

    def __init__(self, tensor: Any) -> None:
        self.dtype, self.address = tensor.dtype, tensor.data_ptr()

    def data_ptr(self) -> int:
        return int(self.address)


class Launched(CompiledKernel):  # type: ignore[misc]
    """What a launch returns. Triton compiles the kernel only if the program asks for more than
    strop's own figures."""

    def __init__(self, name: str, binary: Binary, compile_it: Callable[[], Any]) -> None:
        self.name, self.n_regs, self.n_spills = name, binary.registers, binary.spill_bytes // 4
        self.compile_it = compile_it

    def __del__(self) -> None:
        """Triton's would unload a module, and so ask for one."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "compile_it" not in vars(self):
            raise AttributeError(name)
        compiled = self.__dict__.pop("compile_it")()
        self.__dict__.update({**vars(compiled), **vars(self)} if compiled else {})
        return getattr(self, name)


def placeholders(value: Any) -> Any:
    if isinstance(value, tuple):
        items = map(placeholders, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if dataclasses.is_dataclass(value) and hasattr(value, "base"):
        copied = object.__new__(type(value))
        vars(copied).update(vars(value), base=Placeholder(value.base))
        return copied
    return Placeholder(value) if is_pointer(value) else value


def needs_interpreter(jit: Any) -> bool:
    return isinstance(jit, triton.JITFunction) and not torch.cuda.is_available()


class Inside(threading.local):
    autotuner = False  # whose launch has been checked under all its configs


class ServedKernel(Served):
    def __init__(self, jit: Any, session: Session) -> None:
        super().__init__(Dispatcher(LiveKernel(jit)), session)
        self.jit = jit
        self.pre_run_hooks = getattr(jit, "pre_run_hooks", [])
        self.winners: dict[str, Winner] = {}  # that autotuners around it have chosen
        self.refusal = ""  # why an autotuner around it went to Triton
        self.inside = Inside()

    def run(
        self, original: Any, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any, warmup: bool
    ) -> Any:
        if warmup or self.pre_run_hooks or self.is_checked:
            return self.run_slowly(original, grid, warmup, args, kwargs)
        try:
            plan = self.calls.shortcut(grid, args, kwargs)
        except StropError as problem:
            return self.recover(problem, original, grid, args, kwargs)
        if plan is None:
            return self.run_slowly(original, grid, False, args, kwargs)
        if plan.sender is not None:
            return plan.result
        plan.tally.launches += 1
        return self.run_triton(original, grid, args, kwargs)

    def run_triton(
        self, original: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if not needs_interpreter(self.jit):
            return original(self.jit, *args, grid=grid, warmup=False, **kwargs)
        from .interpreter import interpret

        self.check_places(args, kwargs)
        return interpret(self.jit, grid, args, kwargs)

    def check_places(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Of a launch on the CPU, as Triton does on a GPU."""
        for path, each in pointers_of({**dict(zip(self.kernel.arg_names, args)), **kwargs}).items():
            if each.device.type != "cpu":
                raise ValueError(f"{self.kernel.name}: {path} is on {each.device}, not on the CPU")

    def recover(self, problem: StropError, original: Any, *launch: Any) -> Any:
        """A launch that a GPU refused has done nothing. On the CPU it has faulted halfway."""
        if not any(
            each.device.type == "cuda"
            for each in pointers_of({"": launch[1], **launch[2]}).values()
        ):
            self.check_places(*launch[1:])
            raise problem
        self.insist(self.triton_tally(str(problem))).launches += 1
        return self.run_triton(original, *launch)

    def run_slowly(
        self, original: Any, grid: Any, warmup: bool, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if warmup:
            if needs_interpreter(self.jit):
                return None
            return original(self.jit, *args, grid=grid, warmup=True, **kwargs)
        if self.is_checked:
            if not self.inside.autotuner:
                named = {**dict(zip(self.kernel.arg_names, args)), **kwargs}
                self.check(named, lambda: Request(self.kernel, [self.kernel.variant(named, grid)]))
            return self.run_triton(original, grid, args, kwargs)
        call, plan = self.find_plan(args, kwargs, lambda call: self.make_plan(call, grid, original))
        if plan is None:
            return None
        if call is None or plan.sender is None:
            self.count(plan)
            return self.run_triton(original, grid, args, kwargs)
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        try:
            call.send_by(plan, grid)
        except StropError as problem:
            return self.recover(problem, original, grid, args, kwargs)
        self.count(plan)
        return plan.result

    def make_plan(self, call: Call, grid: Any, original: Any) -> Plan | None:
        if self.refusal:
            raise StropError(self.refusal)
        variant = self.kernel.variant(call.named, grid)
        if 0 in variant.grid:
            return None
        request = Request(self.kernel, [variant])
        if winner := self.winner_behind({**variant.options, **variant.arguments}):
            request.extras = winner.extras
        else:
            request = self.own_winner(request)
        plan = self.plan_with(call, self.tuning.binary(request), {})
        assert plan.binary is not None
        named = {name: placeholders(value) for name, value in call.named.items()}
        plan.result = Launched(
            self.kernel.name, plan.binary, lambda: self.run_slowly(original, (1,), True, (), named)
        )
        return plan

    def take_winner(self, winner: Winner) -> None:
        earlier = self.winners.pop(repr(winner.config), winner)
        if earlier.has_deferred and earlier is not winner:
            self.calls.plans.clear()  # the same config may have another schedule now
        self.winners[repr(winner.config)] = winner

    def winner_behind(self, given: Mapping[str, Any]) -> Winner | None:
        """The latest whose config this launch has."""
        for winner in reversed(self.winners.values()):
            if spell({name: given.get(name) for name in winner.config}) == winner.config:
                return winner
        return None
