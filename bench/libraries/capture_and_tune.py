"""Captures kernels of Liger, fla and GemLite, then tunes each spec as it was written.

    python3 bench/libraries/capture_and_tune.py [--wheels DIR] [--out DIR]

A kernel matches when strop names a winner whose reference is the output of Triton's own launch.
Specs are tuned side by side and within a budget, so the times mean nothing here.
"""

import argparse
import ast
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
LIBRARIES = ("liger_kernel", "fla", "gemlite")
SPLIT_K = "gemm_splitK_INT_kernel"
WANTED, WANTED_WITH_DOT = 40, 10


@dataclass
class Outcome:
    library: str
    kernel: str
    has_dot: bool
    matches: bool = False
    statuses: Counter[str] = field(default_factory=Counter)
    reason: str = ""


def group_names() -> list[str]:
    """Read from the source, since importing it would load PyTorch."""
    tree = ast.parse((HERE / "workloads.py").read_text())
    table = next(node.value for node in tree.body if isinstance(node, ast.AnnAssign))
    assert isinstance(table, ast.Dict)
    return [ast.literal_eval(key) for key in table.keys if key]


def uses_dot(path: str, kernel: str) -> bool:
    nodes = ast.walk(ast.parse(Path(path).read_text()))
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return any(f.name == kernel and "tl.dot(" in ast.unparse(f) for f in functions)


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options = options
        self.work = work
        self.logs: Path = options.out or work
        self.logs.mkdir(parents=True, exist_ok=True)
        self.deadline = time.monotonic() + options.seconds
        self.environment = {
            **os.environ,
            "STROP_CACHE": str(work / "cache"),
            "OMP_NUM_THREADS": "2",
        }
        for wheel in options.wheels.glob("*.whl") if options.wheels else ():
            zipfile.ZipFile(wheel).extractall(work / "site")
        paths = [str(work / "site"), os.environ.get("PYTHONPATH")]
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def strop(self, log: str, *arguments: object) -> str:
        """Returns what it printed."""
        path = self.logs / f"{log}.log"
        if time.monotonic() >= self.deadline:
            return "out of time"
        with path.open("w") as file:
            command = [str(word) for word in (self.options.strop, *arguments)]
            process = subprocess.Popen(
                command, stdout=file, stderr=file, env=self.environment, start_new_session=True
            )
            try:
                process.wait(self.deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return "out of time"
        return path.read_text(errors="replace")

    def capture(self, group: str) -> None:
        program = (sys.executable, HERE / "workloads.py", group)
        flags = ("--first-config", "--per-kernel", 1, "--out", self.work / "specs" / group)
        printed = self.strop(
            f"capture-{group}", "capture", "--real-contents", *flags, "--", *program
        )
        for line in printed.splitlines():
            if line.startswith(("strop: skipped", "strop: the program", "out of time")):
                print(f"{group}: {line[:150]}", flush=True)

    def find_file(self, spec: Path, place: str) -> str:
        """A spec names a library's kernel by its module, and any other by its path."""
        module = place.replace(".", "/") + ".py"
        roots = (*self.environment["PYTHONPATH"].split(os.pathsep), *sys.path)
        paths = (spec.parent / place, *(Path(root, module) for root in roots))
        return str(next(path for path in paths if path.exists()))

    def tune(self, spec: Path, path: str, kernel: str) -> Outcome:
        library = next((name for name in LIBRARIES if name in Path(path).parts), "other")
        outcome = Outcome(library, kernel, uses_dot(path, kernel))
        name = f"{spec.parent.name}-{spec.stem}"
        results = self.work / f"{name}.results"
        flags = ("--jobs", 2, "--budget", self.options.budget, "--out", results)
        printed = self.strop(f"tune-{name}", "tune", spec, *flags)
        runs = json.loads(results.read_text())["runs"] if results.exists() else []
        candidates = runs[0]["candidates"] if runs else []
        outcome.statuses.update(candidate["status"] for candidate in candidates)
        outcome.matches = bool(
            runs and runs[0]["winner"] and runs[0]["reference"]["kind"] == "files"
        )
        failures = [c["reason"] for c in candidates if c["status"] not in ("ok", "pruned")]
        if failures or not outcome.matches:
            outcome.reason = " ".join((failures or [printed[-300:]])[0].split())
            (self.logs / f"{name}.json").write_text(spec.read_text())
        return outcome

    def run(self) -> list[Outcome]:
        """Tunes each spec as soon as it appears. A kernel that two groups launch counts once."""
        groups = [name for name in group_names() if self.options.only in name]
        tunings: dict[str, Future[Outcome]] = {}
        with (
            ThreadPoolExecutor(self.options.jobs) as capturers,
            ThreadPoolExecutor(self.options.jobs) as tuners,
        ):
            captures = [capturers.submit(self.capture, group) for group in groups]
            finished = False
            while not finished:
                time.sleep(0.5)
                finished = all(capture.done() for capture in captures)
                for spec in sorted(self.work.glob("specs/*/*.json")):
                    kernel = json.loads(spec.read_text())["kernel"]
                    if kernel not in tunings:
                        place, name = kernel.rsplit(":", 1)
                        path = self.find_file(spec, place)
                        tunings[kernel] = tuners.submit(self.tune, spec, path, name)
        for capture in captures:
            capture.result()
        return [tuning.result() for tuning in tunings.values()]


def report(outcomes: list[Outcome]) -> bool:
    for outcome in outcomes:
        if outcome.reason:
            verdict = "partly" if outcome.matches else "FAILED"
            print(f"{verdict} {outcome.kernel} {dict(outcome.statuses)}: {outcome.reason[:220]}")
    print(f"\n{'library':14}{'captured':>9}{'match':>7}{'with dot':>10}  candidates")
    for library in (*LIBRARIES, "all"):
        own = [outcome for outcome in outcomes if library in (outcome.library, "all")]
        matched = [outcome for outcome in own if outcome.matches]
        dots = sum(outcome.has_dot for outcome in matched)
        statuses = sum((outcome.statuses for outcome in own), Counter[str]())
        tally = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        print(f"{library:14}{len(own):9}{len(matched):7}{dots:10}  {tally}")
    has_split_k = any(outcome.kernel == SPLIT_K for outcome in matched)
    print(f"GemLite's 4-bit split-K product {'matches' if has_split_k else 'does NOT match'}")
    return len(matched) >= WANTED and dots >= WANTED_WITH_DOT and has_split_k


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--strop", default=HERE.parents[1] / "build" / "strop")
    parser.add_argument("--wheels", type=Path, help="the libraries, if they are not installed")
    parser.add_argument("--out", type=Path, help="keep logs and failing specs here")
    parser.add_argument("--work", type=Path, help="keep the captured specs and tensors here")
    parser.add_argument("--only", default="", help="the groups whose names contain this")
    parser.add_argument("--budget", default="4", help="candidates for each kernel")
    parser.add_argument("--seconds", type=float, default=110, help="stop everything after this")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 12))
    options = parser.parse_args()
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as temporary:
        passed = report(Bench(options, options.work or Path(temporary)).run())
    print(f"took {time.monotonic() - started:.0f} s")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
