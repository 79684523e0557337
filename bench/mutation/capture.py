"""Captures kernels of fla, Liger and vLLM as specs, for the benchmarks of verification.

    pip install --no-deps fla-core liger-kernel vllm einops packaging
    python3 bench/mutation/capture.py FOLDER [--only TEXT]

The libraries are called as in workloads.py, and each kernel's first launch becomes a spec with its
real inputs and no reference. With a GPU, Triton runs the launches. Without one, `strop run` does,
so that later kernels get the true outputs of earlier ones.

Each workload is also traced at other sizes, to write the spec's integers as formulas of LENGTH and
WIDTH, which `strop check --vary` can then change.
"""

import argparse
import inspect
import json
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))

import numpy  # noqa: E402
import torch  # noqa: E402
import triton  # noqa: E402
from fitting import Json, Sizes, generalise, probes  # noqa: E402
from stand_ins import install_stand_ins  # noqa: E402
from strop.capture import hooks  # noqa: E402
from strop.capture.launch import Call, Launch  # noqa: E402
from strop.capture.memory import snapshot  # noqa: E402
from strop.capture.spec import Draft, dumps  # noqa: E402

WANTED, MOST_CONFIGS = 60, 4
# What host code decides at sizes too large to trace.
HOST_RULES = {
    "vllm-matmul_kernel_persistent": {
        f"{name.upper()}_LARGE": f"{name}_ptr.numel() > 2**31" for name in "abc"
    },
}


class Capture:
    """Stands in for the `run` of every kernel."""

    def __init__(self, strop: Path, folder: Path) -> None:
        self.strop, self.folder = strop, folder
        self.is_tracing = False  # launches are then described, but neither run nor kept
        self.specs: dict[str, Json] = {}  # of the call in progress, by name
        self.taken: set[str] = set()

    def run(self, original: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> None:
        tuner = hooks.tuning.call
        outer = Call(*tuner) if tuner and hooks.wraps_kernel(tuner[0], kernel) else None
        launch = Launch(Call(kernel, args, kwargs), outer)
        library = kernel.fn.__module__.split(".")[0].removesuffix("_kernel")
        name = f"{library}-{kernel.fn.__name__.lstrip('_')}"
        draft = Draft(launch, snapshot(launch.bind(launch.call.named())))
        is_new = name not in self.specs and name not in self.taken
        with tempfile.TemporaryDirectory() as temporary:
            folder = self.folder if is_new and not self.is_tracing else Path(temporary)
            data = folder / f"{name}.data"
            shutil.rmtree(data, ignore_errors=True)
            data.mkdir()
            # Before the launch, so that the spec has no reference.
            spec = {**draft.finish(data), "description": f"a launch of {library}"}
            if isinstance(spec["space"], list):
                step = -(-len(spec["space"]) // MOST_CONFIGS)
                spec["space"] = spec["space"][::step]
            if not self.is_tracing and torch.cuda.is_available():
                original(kernel, *args, **kwargs)
            elif not self.is_tracing:
                self.run_with_strop(draft, spec, folder / f"{name}.json")
        if is_new:
            self.specs[name] = spec

    def run_with_strop(self, draft: Draft, spec: Json, path: Path) -> None:
        path.write_text(dumps(spec))
        with tempfile.TemporaryDirectory() as saved:
            flags = ["--target=interpreter", "--timeout=200", "--save", saved]
            command = [self.strop, "run", path, *flags]
            outcome = subprocess.run(command, capture_output=True, text=True, check=False)
            path.unlink()
            if outcome.returncode:
                shutil.rmtree(path.with_suffix(".data"))
                raise RuntimeError(outcome.stderr)
            for name, storage in draft.owners.items():
                contents = torch.from_numpy(numpy.load(Path(saved) / f"{name}.npy"))
                storage.owner.data.copy_(contents.reshape(storage.owner.shape))

    def call(self, workload: Callable[..., Any], sizes: Sizes, is_tracing: bool) -> dict[str, Json]:
        self.specs, self.is_tracing = {}, is_tracing
        torch.manual_seed(0)
        try:
            workload(*sizes.values())
        except Exception:
            if not is_tracing:
                print(traceback.format_exc(limit=-2), flush=True)
        return self.specs

    def add(self, workload: Callable[..., Any]) -> None:
        defaults = [p.default for p in inspect.signature(workload).parameters.values()]
        sizes = dict(zip(("LENGTH", "WIDTH"), defaults))
        specs = self.call(workload, sizes, is_tracing=False)
        traces = [(other, self.call(workload, other, True)) for other in probes(sizes) if specs]
        for name, spec in specs.items():
            general = generalise(sizes, spec, [(at, trace.get(name)) for at, trace in traces])
            general["args"].update(HOST_RULES.get(name, {}))
            (self.folder / f"{name}.json").write_text(dumps(general))
            print(name, json.dumps(general.get("shapes", [{}])[0]), flush=True)
        self.taken.update(specs)


def run_first_config(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    tuner.nargs = dict(zip(tuner.arg_names, args))
    config = tuner.best_config = tuner.prune_configs(kwargs)[0]
    hooks.tuning.call = (tuner, args, kwargs)
    try:
        return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
    finally:
        hooks.tuning.call = None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--strop", type=Path, default=ROOT / "build" / "strop")
    parser.add_argument("--only", default="", help="the workloads whose names contain this")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    capture = Capture(options.strop, options.folder.resolve())
    install_stand_ins()
    hooks.wrap(triton.runtime.jit.__name__, "JITFunction", capture.run)
    hooks.wrap(triton.runtime.autotuner.__name__, "Autotuner", run_first_config)
    from workloads import WORKLOADS

    for name, workload in WORKLOADS.items():
        if options.only in name:
            capture.add(workload)
    print(f"captured {len(capture.taken)} kernels")
    return 0 if len(capture.taken) >= (1 if options.only else WANTED) else 1


if __name__ == "__main__":
    sys.exit(main())
