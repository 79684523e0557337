"""What serving any kernel involves: finding plans, and leaving to Triton what strop cannot do."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from ..capture.formulas import UnsupportedError
from ..capture.outline import outline
from ..command import StropError
from ..live import store
from ..live.dispatch import Call, Dispatcher, Plan
from ..live.native import Binary
from ..live.request import Request
from ..live.tally import Tally, tally_of
from ..live.trial import CapturingError, run_trial
from ..live.tuning import LOCK, Tuning, aliasing_of, describe_launch
from .session import Session

# Statuses of a candidate that say nothing against the kernel.
UNCHECKED = ("pruned", "compile_error", "crash")
MAX_REASON_LENGTH = 1000
QUOTED_SOURCE = re.compile(r"\n.*\n *\^ *$", re.MULTILINE)  # a line, with a caret under it

Result = TypeVar("Result")


class StrictError(StropError):
    """The one failure of strop's that the program is to see."""


class Served:
    def __init__(self, calls: Dispatcher, session: Session) -> None:
        self.calls, self.kernel, self.session = calls, calls.kernel, session
        self.tuning = Tuning(self.kernel, session.settings, session.lock)
        self.is_checked = session.settings.mode == "check"
        self.checks: dict[Hashable, Tally] = {}

    def triton_tally(self, reason: str, verified: bool = False) -> Tally:
        source = self.kernel.known_source
        reason = " ".join(QUOTED_SOURCE.sub("", reason).split())[:MAX_REASON_LENGTH]
        tally = tally_of(
            self.kernel.name, source.hash if source else "", "triton", verified, reason
        )
        return self.tuning.charge(tally)

    def insist(self, tally: Tally) -> Tally:
        """Under --strict, a launch that is not verified is an error."""
        if self.session.settings.strict and not tally.verified and not tally.faults:
            self.session.save_tally()
            raise StrictError(f"--strict: {self.kernel.name} is not verified: {tally.reason}")
        return tally

    def attempt(self, action: Callable[[], Result]) -> Result | Exception:
        """Whatever goes wrong in strop, the program goes on. A mistake of its own is Triton's to
        report, in Triton's words."""
        try:
            with LOCK:
                return action()
        except StrictError:
            raise
        except (StropError, UnsupportedError) as problem:
            return problem.with_traceback(None)  # which would keep the tensors alive
        except Exception as problem:
            return StropError(repr(problem))

    def plan_with(self, call: Call, binary: Binary, settings: Mapping[str, Any]) -> Plan:
        sender = call.form.sender(binary, call.named, {**self.kernel.defaults, **settings})
        return Plan(self.insist(self.tuning.tally(binary)), sender, binary)

    def find_plan(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], make: Callable[[Call], Plan | None]
    ) -> tuple[Call | None, Plan | None]:
        """There is no plan if there is nothing to launch."""
        call = self.attempt(lambda: self.calls.read(args, kwargs))
        if isinstance(call, Exception):
            return None, Plan(self.insist(self.triton_tally(str(call))))
        known = call
        plan = self.calls.plans.get(call.signature) or self.attempt(lambda: make(known))
        lasts = not isinstance(plan, CapturingError)
        if isinstance(plan, Exception):
            plan = Plan(self.insist(self.triton_tally(str(plan))))
        if plan and lasts and not (plan.binary and plan.binary.is_provisional):
            self.calls.remember(call, plan)
        return call, plan

    def count(self, plan: Plan) -> None:
        """After a launch that missed the shortcut."""
        plan.tally.launches += plan.sender is None
        if plan.tally.launches == 1:
            self.session.save_tally()

    def own_winner(self, request: Request) -> Request:
        """A launch of one config is still timed if it has a product, for which strop has several
        schedules, or if there are two compilers."""
        has_choice = request.device.architecture and ".dot" in self.kernel.source.text
        if not has_choice and "," not in (self.session.settings.compiler or ""):
            return request
        arguments, _ = describe_launch(self.kernel, request.variants[0])
        kinds = [
            each
            for each, (name, value) in zip(arguments, request.variants[0].arguments.items())
            if name in self.kernel.constexprs or type(value) is not int
        ]
        key = store.digest(kinds, sorted(request.variants[0].options.items()))
        return self.tuning.narrow(request, self.tuning.winner(request, key))

    # ---- --mode check

    def check(self, named: Mapping[str, Any], make: Callable[[], Request]) -> None:
        """Checks a launch that Triton is about to make, unless one like it has been."""
        key = self.attempt(
            lambda: (outline(list(named.items())), repr(aliasing_of(named, set(named))))
        )
        tally = self.checks.get(key)
        if tally is None:
            found = self.attempt(lambda: self.run_check(make()))
            tally = self.triton_tally(str(found)) if isinstance(found, Exception) else found
            if not isinstance(found, CapturingError):
                self.checks[key] = tally
            tally.launches += 1
            self.session.save_tally()
        else:
            tally.launches += 1
        self.insist(tally)

    def run_check(self, request: Request) -> Tally:
        if all(0 in variant.grid for variant in request.variants):
            return self.triton_tally("", verified=True)
        name = self.tuning.binary_name(request, request.variants[0], {})
        with self.tuning.waiting(request, name) as (folder, progress):
            trial = run_trial(request, "check", self.session.settings, folder, name, progress)
        faults = [
            each for each in trial.run["candidates"] if each["status"] not in ("ok", *UNCHECKED)
        ]
        if not faults and (trial.doubt or trial.config is None):
            return self.triton_tally(trial.doubt or str(trial.refusal(self.kernel.name)))
        tally = self.triton_tally("", verified=not faults)
        tally.notes += [note for note in trial.notes if note not in tally.notes]
        resolution = (trial.run.get("reference") or {}).get("resolution")
        if resolution is not None:
            tally.resolution = max(tally.resolution or 0.0, resolution)
        if faults:
            given = {**trial.run.get("shape", {}), **faults[0]["config"]}
            place = ", ".join(f"{name}={value}" for name, value in given.items())
            others = f" (and {len(faults) - 1} more configs)" if faults[1:] else ""
            reason = faults[0]["reason"].replace("\n", "\n      ")
            fault = f"{faults[0]['status']}{' at ' * bool(place)}{place}{others}: {reason}"
            tally.faults.append(fault)
            print(f"strop: {self.kernel.name}: {fault}", file=sys.stderr)
        return tally
