"""The launches of one kernel that Inductor generated, or took over from the program."""

from __future__ import annotations

import contextlib
import copy
import json
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor.runtime.triton_heuristics import GridExpr

from ..command import StropError
from ..live import resident, store
from ..live.dispatch import Call, Dispatcher, Plan, meets_preconditions
from ..live.kernel import LiveKernel, Variant
from ..live.native import Device
from ..live.request import Request, SpecWriter
from ..live.resident import Progress
from ..live.tally import Tally
from ..live.trial import WrongError
from ..live.tuning import Tuning, spell
from .hooks import served
from .inductor_configs import first_configs, neighbours
from .postpone import loaded
from .serving import Served, StrictError
from .session import Session, sessions

MOST_DESCENT_STEPS = 6
LIKELY_SIZE = 1024
# A template has dozens of candidates, so only the one that Inductor chooses tries other schedules.
CANDIDATE_EXTRAS = {"strop_schedule": "automatic"}
TORCH_DTYPES = {
    **{f"i{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{"i1": torch.bool, "u8": torch.uint8, "bf16": torch.bfloat16},
    **{"fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2},
}


def read_kernel(tuner: Any) -> LiveKernel:
    """With the signature that Inductor gave it. It holds at every size, so one binary does."""
    jit = tuner.fn if tuner.fn.fn else tuner._reload_kernel().fn
    signature = tuner.triton_meta["signature"]
    kinds = {
        name: kind
        for name, kind in signature.items()
        if isinstance(kind, str) and kind.lstrip("*")[:1] in ("i", "u", "f", "b")
    }
    [divisible] = tuner.triton_meta["configs"]
    unspecialised = [
        name
        for i, name in enumerate(jit.arg_names)
        if kinds.get(name, "*")[0] in "iu" and isinstance(divisible, dict) and (i,) not in divisible
    ]
    return LiveKernel(jit, kinds, unspecialised)


def scratch_of(tuner: Any) -> list[str]:
    """Only the programs of one launch read a split scan's workspace."""
    return ["ws_ptr"] if tuner.heuristic_type.name == "SPLIT_SCAN" else []


def grid_function(tuner: Any, config: Any, names: Sequence[str]) -> Callable[[Any], Any]:
    grid = GridExpr.from_meta(tuner.inductor_meta, config)
    lines = [*grid.prefix, f"return {grid.x_grid}, {grid.y_grid}, {grid.z_grid}"]
    lines = [f"{name} = _arguments[{name!r}]" for name in names if name in "\n".join(lines)] + lines
    scope: dict[str, Any] = {}
    exec("def grid(_arguments):\n" + "".join(f"    {line}\n" for line in lines), scope)
    function: Callable[[Any], Any] = scope["grid"]
    return function


def prefetch(device: Device, folder: Path, progress: Progress) -> None:
    """Has the kernels that are loaded, and not yet launched, built on idle cores. Products take
    longest, and so go first."""
    writers: list[SpecWriter] = []
    while loaded and not sessions[0].settings.compiler:
        tuner, is_candidate = loaded.popleft()
        with contextlib.suppress(Exception):  # its launch will meet the same failure
            kernel = served.get(id(tuner)) or ServedInductorKernel(tuner, sessions[0])
            if not kernel.is_launched:
                request = kernel.likely_request()
                request.extras = CANDIDATE_EXTRAS if is_candidate else {}
                writer = SpecWriter(request, folder, str(len(writers)))
                spec = json.dumps(writer.hollow_spec())
                if store.is_first_to_ask(store.name(device, spec)):
                    writer.path.write_text(spec)
                    writers.append(writer)
    writers.sort(key=lambda writer: ".dot" not in writer.source.text)
    if writers:
        specs = {str(each.path): each.source.hash for each in writers}
        resident.ask(device, {"prefetch": specs}, None, progress)


class ServedInductorKernel(Served):
    def __init__(self, tuner: Any, session: Session) -> None:
        self.tuner = tuner
        kernel = read_kernel(tuner)
        self.configs = list(tuner.configs or [each.config for each in tuner.compile_results])
        self.constants = {
            name: value
            for name, value in tuner.triton_meta["constants"].items()
            if name in kernel.constexprs and name not in self.configs[0].kwargs
        }
        set_for_it = {*self.constants, *self.configs[0].kwargs, "num_warps", "num_stages"}
        names = [name for name in kernel.arg_names if name not in set_for_it & kernel.constexprs]
        names += tuner.inductor_meta.get("extra_launcher_args", ())
        # Inductor passes a buffer that a kernel both reads and writes as one argument.
        super().__init__(Dispatcher(kernel, names, may_alias=tuner.custom_kernel), session)
        self.grid: Any = None  # of the winner
        self.extras: Mapping[str, Any] = {}
        self.stream: Callable[[], int] = int
        self.has_stand_in = False
        self.is_candidate = False  # of a template's, which Inductor is only timing
        self.is_launched = False
        self.plans_for_any_size: dict[Hashable, Plan] = {}
        self.early_on: Device | None = None  # see Request
        self.refusal: str | None = None  # of an early trial
        self.tuning.look_ahead = prefetch

    def options(self) -> dict[str, Any]:
        meta = self.tuner.triton_meta
        options = {
            name: meta[name] for name in ("launch_cooperative_grid", "launch_pdl") if meta.get(name)
        }
        if meta.get("enable_fp_fusion") is False:
            options["enable_fp_fusion"] = False
        if meta.get("disable_ftz"):
            options["enable_reflect_ftz"] = False
        has_assertions = "device_assert" in self.kernel.source.text
        if has_assertions and self.tuner.inductor_meta.get("assert_indirect_indexing", True):
            options.update(debug=True, sanitize_overflow=False)
        return options

    def request(self, named: Mapping[str, Any], configs: Sequence[Any]) -> Request:
        given = {**self.constants, **self.options(), **named}
        variants: list[Variant] = [
            self.kernel.variant(given, grid_function(self.tuner, each, self.calls.names), each)
            for each in configs
        ]
        fills = dict.fromkeys(self.tuner.reset_to_zero_arg_names, 0.0)
        scratch = scratch_of(self.tuner)
        return Request(
            self.kernel, variants, fills, scratch=scratch, reset=fills, early_on=self.early_on
        )

    def likely_request(self) -> Request:
        """Before any launch. The signature decides all that a build depends on."""
        named: dict[str, Any] = {}
        for name in self.calls.names:
            kind = self.kernel.types.get(name, "")
            if kind.startswith("*"):
                named[name] = torch.empty(1, dtype=TORCH_DTYPES[kind[1:]], device="meta")
            else:
                example = 1.0 if kind.startswith(("f", "b")) else LIKELY_SIZE
                named[name] = self.tuner.triton_meta["constants"].get(name, example)
        return self.request(named, first_configs(self.tuner, self.configs))

    def run(self, original: Any, args: Sequence[Any], kwargs: dict[str, Any], stream: int) -> Any:
        if self.is_checked:
            named = dict(zip(self.calls.names, args))
            self.check(named, lambda: self.request(named, self.configs))
            return original(self.tuner, *args, stream=stream, **kwargs)
        try:
            plan = self.launch(args, stream or 0, kwargs)
        except StrictError:
            raise
        except StropError as problem:
            if self.tuner.device_props.type == "cpu":
                raise  # it has faulted halfway
            plan = Plan(self.insist(self.triton_tally(str(problem))))
        if plan is None or plan.sender is not None:
            return None
        self.count(plan)
        if self.has_stand_in:
            self.tuner.launchers, self.has_stand_in = [], False
        return original(self.tuner, *args, stream=stream, **kwargs)

    def launch(self, args: Sequence[Any], stream: int, kwargs: dict[str, Any]) -> Plan | None:
        keywords = {k: v for k, v in kwargs.items() if k != "benchmark_run"} if kwargs else kwargs
        if stream == self.stream() and (plan := self.calls.shortcut(self.grid, args, keywords)):
            return plan
        self.is_candidate = "benchmark_run" in kwargs
        call, plan = self.find_plan(args, keywords, self.plan_for_any_size)
        if call and plan and plan.sender:
            if stream != self.stream():
                raise StropError("it is launched on a stream that is not the current one")
            call.send_by(plan, self.grid)
            self.count(plan)
        return plan

    def descend(
        self, named: Mapping[str, Any], configs: list[Any], request: Request
    ) -> tuple[Any, Request]:
        """Races the request's configs, and then each winner against its untried neighbours."""
        tried: list[Any] = []
        for step in range(MOST_DESCENT_STEPS):
            if step:
                request = self.request(named, configs)
            winner = self.tuning.winner(request, [self.tuner.size_hints, spell(self.constants)])
            best = configs[[spell(each.config) for each in request.variants].index(winner.config)]
            tried += configs
            configs = [best, *(c for c in neighbours(self.tuner, best) if c not in tried)]
            if not configs[1:] or not winner.is_timed:
                break
        return best, self.tuning.narrow(request, winner)

    def choose_config(self, named: Mapping[str, Any]) -> Request | None:
        """Inductor chooses once, at the first launch. None if there is nothing to launch."""
        configs = self.configs if self.grid else first_configs(self.tuner, self.configs)
        request = self.request(named, configs)
        if all(0 in variant.grid for variant in request.variants):
            return None
        if self.grid:
            request.extras = self.extras
            return request
        if configs[1:]:
            best, request = self.descend(named, configs, request)
            configs = [best]
        elif self.is_candidate and not self.session.settings.compiler:
            request.extras = CANDIDATE_EXTRAS
        else:
            request = self.own_winner(request)
        self.configs, self.extras, self.stream = configs, request.extras, request.device.stream
        self.grid = grid_function(self.tuner, configs[0], self.calls.names)
        return request

    def try_early(self, named: Mapping[str, Any], device: Device) -> None:
        """Leaves in the cache what the first launch will look for."""
        early = copy.copy(self)
        early.early_on = device
        early.tuning = Tuning(self.kernel, self.session.settings, self.session.lock)
        try:
            if not self.is_launched and (request := early.choose_config(named)):
                early.tuning.binary(request)
        except WrongError as problem:  # which the program's own values might hide
            self.refusal = str(problem)

    def plan_for_any_size(self, call: Call) -> Plan | None:
        """A new size changes what its integers divide by, which Inductor's signature ignores."""
        free = self.kernel.unspecialised
        values = [
            LIKELY_SIZE if name in free and type(value) is int and 1 < value < 2**31 else value
            for name, value in call.named.items()
        ]
        signature = call.form.read(*values)
        plan = self.plans_for_any_size.get(signature)
        if plan and plan.binary and meets_preconditions(plan.binary, call.named):
            return plan
        plan = self.make_plan(call)
        if plan and plan.binary and not plan.binary.is_provisional:
            self.plans_for_any_size[signature] = plan
        return plan

    def make_plan(self, call: Call) -> Plan | None:
        self.is_launched = True
        if self.refusal:
            raise StropError(self.refusal)
        if self.tuner.inductor_meta.get("store_cubin"):
            raise StropError("Inductor launches it from C++")
        try:
            request = self.choose_config(call.named)
            if request is None:
                return None
            binary = self.tuning.binary(request)
        except StropError as problem:
            statuses = {each["status"] for run in self.tuning.runs for each in run["candidates"]}
            if not self.is_candidate or statuses != {"pruned"}:
                raise
            # Inductor expects some to be too large for the GPU, and Triton will tell it so.
            return Plan(Tally(self.kernel.name, "", "triton", False, str(problem), ""))
        if not self.tuner.launchers:
            # Inductor reads these figures when it weighs a fusion.
            self.has_stand_in = True
            self.tuner.launchers = [
                types.SimpleNamespace(
                    config=self.configs[0],
                    n_regs=binary.registers,
                    n_spills=binary.spill_bytes // 4,
                    shared=binary.shared_bytes,
                )
            ]
        plan = self.plan_with(call, binary, {**self.constants, **self.configs[0].all_kwargs()})
        if self.is_candidate:
            plan.tally.source_hash = ""  # so that all share a row of the table
        return plan
