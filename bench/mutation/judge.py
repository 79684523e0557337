"""Judges verification by how many mutants it rejects, and how many sound kernels it does not.

    python3 bench/mutation/capture.py CAPTURED
    python3 bench/mutation/judge.py count CAPTURED WORK      # finds the mutants that count
    python3 bench/mutation/judge.py mutants CAPTURED WORK    # checks them, and lists the survivors
    python3 bench/mutation/judge.py sound CAPTURED WORK      # checks the kernels as they are

A mutant counts if it runs within its tensors and, in fp64, moves an output by 1% of its norm or one
element by 1% of the largest. It is checked against the kernel's own source, with no tolerance. Only
the statuses wrong, fault and timeout reject it. Each command keeps its findings in WORK, and goes
on from those that are there.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy
from corpus import ROOT, Json, corpus, file_fills, first_configs, launches
from mutate import SWITCH, Mutant, plant

LEAST_CHANGE, WANTED_MUTANTS, WANTED_SHARE = 0.01, 1000, 0.99
REJECTED = {"wrong", "fault", "timeout"}
TRIES_FOR_EACH, SOUND_CONFIGS, JITTER = 6, 4, 0.03
# The CPU back end cannot run a grid that has barriers across it.
NOT_FOR_CPU = {"vllm-filter_kernel"}

Outputs = dict[str, numpy.ndarray]


def strop(options: argparse.Namespace, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(each) for each in (options.strop, *arguments)]
    # A mutated copy of one of the library's files still imports its neighbours.
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "kernels")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run(command, capture_output=True, text=True, check=False, env=environment)


def write_mutated(spec: Json, folder: Path, configs: list[Json]) -> tuple[Path, list[Mutant]]:
    spec, mutants = json.loads(json.dumps(spec)), []
    kernels = [launch["kernel"].rsplit(":", 1) for launch in launches(spec)]
    for at, file in enumerate(sorted({file for file, _ in kernels})):
        source = plant(Path(file), [name for own, name in kernels if own == file], mutants)
        (folder / f"mutated{at}.py").write_text(source)
        for launch in launches(spec):
            launch["kernel"] = launch["kernel"].replace(file, f"mutated{at}.py")
    spec.update(space=configs, where=[], reference={"config": configs[0]})
    (folder / "spec.json").write_text(json.dumps(spec))
    return folder / "spec.json", mutants


def run_ideal(options: argparse.Namespace, path: Path, number: int) -> Outputs | None:
    spec = json.loads(path.read_text())
    scratch = [
        name for name, value in spec["args"].items() if isinstance(value, dict) and "role" in value
    ]
    with tempfile.TemporaryDirectory() as saved:
        outcome = strop(
            options,
            "run",
            path,
            "--ideal",
            f"--config={SWITCH}={number}",
            "--timeout=20",
            "--save",
            saved,
        )
        if outcome.returncode and not number:
            print(outcome.stderr.strip(), flush=True)
        files = [file for file in Path(saved).glob("*.npy") if file.stem not in scratch]
        return (
            None
            if outcome.returncode
            else {file.stem: numpy.load(file).astype(float) for file in files}
        )


def change_between(before: Outputs, after: Outputs) -> float:
    largest = 0.0
    for name in before.keys() & after.keys():
        old, new = before[name], after[name]
        differs = (old != new) & ~(numpy.isnan(old) & numpy.isnan(new))
        finite = old[numpy.isfinite(old)]
        with numpy.errstate(all="ignore"):
            moved = numpy.nan_to_num(abs(new[differs] - old[differs]), nan=numpy.inf)
            if moved.size:
                by_norm = numpy.linalg.norm(moved) / numpy.linalg.norm(finite)
                largest = max(largest, by_norm, moved.max() / abs(finite).max(initial=0))
    return min(float(largest), 1e9)


def in_turns(mutants: list[Mutant], name: str) -> list[Mutant]:
    """At random, but the kinds take turns, so that the commonest does not crowd out the rest."""
    shuffled, seen = random.Random(name).sample(mutants, len(mutants)), Counter[str]()
    turns = {}
    for mutant in shuffled:
        seen[mutant.kind] += 1
        turns[mutant.number] = seen[mutant.kind]
    return sorted(shuffled, key=lambda mutant: turns[mutant.number])


def count(options: argparse.Namespace, name: str, spec: Json, folder: Path) -> Json:
    path, mutants = write_mutated(spec, folder, [{**first_configs(spec, 1)[0], SWITCH: 0}])
    original = run_ideal(options, path, 0)
    counted: list[Json] = []
    uncounted = Counter[str]()
    for mutant in in_turns(mutants, name)[: TRIES_FOR_EACH * options.each] if original else []:
        outputs = run_ideal(options, path, mutant.number)
        change = change_between(original, outputs) if original and outputs is not None else 0
        if change >= LEAST_CHANGE:
            counted.append({**asdict(mutant), "change": change})
        else:
            uncounted["does not run" if outputs is None else "changes too little"] += 1
        if len(counted) == options.each:
            break
    print(f"{name}: {len(counted)} count; {dict(uncounted)}", flush=True)
    return {"counted": counted, "uncounted": uncounted}


def target_of(options: argparse.Namespace, name: str) -> str:
    return "interpreter" if options.target == "cpu" and name in NOT_FOR_CPU else options.target


def check(options: argparse.Namespace, path: Path, *flags: str) -> tuple[list[Json], str]:
    """The runs, and what strop said of those that it could not make."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        outcome = strop(options, "check", path, "--out", results, *flags)
        runs = json.loads(results.read_text())["runs"] if results.exists() else []
    return runs, outcome.stderr.strip()[-600:] if outcome.returncode > 1 else ""


def judge_mutants(options: argparse.Namespace, name: str, spec: Json, folder: Path) -> Json:
    counted = json.loads((folder / "count.json").read_text())["counted"]
    numbers = [0, *(mutant["number"] for mutant in counted)]
    config = first_configs(spec, 1)[0]
    path, _ = write_mutated(spec, folder, [{**config, SWITCH: number} for number in numbers])
    flags = ["--jobs=2", f"--target={target_of(options, name)}"]
    runs, error = check(options, path, *flags) if counted else ([], "")
    run = runs[0] if runs else {"candidates": []}
    verdicts = {each["config"][SWITCH]: each for each in run["candidates"]}
    for mutant in counted:
        verdict = verdicts.get(mutant["number"], {"status": "unchecked", "cause": error})
        mutant.update(status=verdict["status"], cause=verdict.get("cause"))
    own = verdicts.get(0, {}).get("status")
    print(
        f"{name}: itself {own}; {dict(Counter(mutant['status'] for mutant in counted))}", flush=True
    )
    return {
        "mutants": counted,
        "own": own,
        "resolution": run.get("reference", {}).get("resolution"),
    }


def jitter(name: str, spec: Json, folder: Path, seed: int) -> None:
    """Captured inputs know no seed. A float that moves a little stays valid, and rounds anew."""
    generator = numpy.random.default_rng(seed)
    for at, tensor in enumerate(file_fills(spec)):
        values = numpy.load(tensor["fill"]["file"])
        if values.dtype.kind == "f":
            tensor["fill"]["file"] = str(folder / f"{name}.{at}.npy")
            factors = generator.uniform(1 - JITTER, 1, values.shape)
            numpy.save(tensor["fill"]["file"], (values * factors).astype(values.dtype))


def judge_seed(options: argparse.Namespace, seed: int) -> Json:
    specs = corpus(options.captured, options.only)
    with tempfile.TemporaryDirectory() as folder:
        for name, spec in specs.items():
            if seed:
                jitter(name, spec, Path(folder), seed)
            path = Path(folder, target_of(options, name), f"{name}.json")
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps({**spec, "space": first_configs(spec, SOUND_CONFIGS)}))
        checks = [
            check(options, Path(folder, target), f"--seed={seed}", f"--target={target}")
            for target in {target_of(options, name) for name in specs}
        ]
    runs = [run for some, _ in checks for run in some]
    error = "".join(said for _, said in checks)
    rejections = {
        name: f"not checked: {error}" for name in specs.keys() - {run["spec"] for run in runs}
    }
    for run in runs:
        for each in run["candidates"]:
            if each["status"] not in ("ok", "pruned"):
                rejections[run["spec"]] = f"{each['status']}: {each['reason']}"
    statuses = Counter(each["status"] for run in runs for each in run["candidates"])
    print(f"seed {seed}: {len(runs)} kernels, {dict(statuses)}", flush=True)
    return {
        "rejections": rejections,
        "resolutions": {run["spec"]: run.get("reference", {}).get("resolution", 0) for run in runs},
        "notes": {run["spec"]: run["notes"] for run in runs if run.get("notes")},
    }


def report_count(findings: dict[str, Json]) -> bool:
    total = sum(len(each["counted"]) for each in findings.values())
    uncounted = sum((Counter(each["uncounted"]) for each in findings.values()), Counter())
    print(f"{total} mutants of {len(findings)} kernels count; not counted: {dict(uncounted)}")
    return total >= WANTED_MUTANTS


def report_mutants(findings: dict[str, Json]) -> bool:
    mutants = [
        {**mutant, "kernel": name} for name, each in findings.items() for mutant in each["mutants"]
    ]
    # Where the kernel itself is rejected, rejecting its mutants shows nothing.
    survivors = [
        each
        for each in mutants
        if each["status"] not in REJECTED or findings[each["kernel"]]["own"] != "ok"
    ]
    for each in survivors:
        print("{status}: {kernel}, {place}, {kind}, changes {change:.1%}".format(**each))
        print("    {before} -> {after}".format(**each))
    print("by kind:", dict(Counter(each["kind"] for each in mutants)))
    print("by cause:", dict(Counter(each["cause"] for each in mutants).most_common()))
    kernels = len({each["kernel"] for each in mutants})
    rejected = len(mutants) - len(survivors)
    print(f"{rejected} of {len(mutants)} mutants of {kernels} kernels are rejected")
    return len(mutants) >= WANTED_MUTANTS and len(survivors) <= (1 - WANTED_SHARE) * len(mutants)


def report_sound(findings: dict[str, Json]) -> bool:
    for seed, each in findings.items():
        for name, reason in each["rejections"].items():
            print(f"{seed}: {name}: {reason}")
    resolutions = sorted(
        value for each in findings.values() for value in each["resolutions"].values()
    )
    rejected = {name for each in findings.values() for name in each["rejections"]}
    print(
        f"resolution: median {resolutions[len(resolutions) // 2]:.2%}, worst {resolutions[-1]:.2%}"
    )
    print(f"{len(rejected)} kernels are rejected under any of {len(findings)} seeds")
    return not rejected


REPORTS = {"count": report_count, "mutants": report_mutants, "sound": report_sound}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=REPORTS)
    parser.add_argument("captured", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--strop", type=Path, default=ROOT / "build" / "strop")
    parser.add_argument("--target", default="cpu", choices=["cpu", "cuda", "interpreter"])
    parser.add_argument(
        "--only", default="", help="the kernels whose names contain any of these, between commas"
    )
    parser.add_argument(
        "--each", type=int, default=12, help="the most mutants that count for one kernel"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="kernels or seeds at once")
    options = parser.parse_args()
    work, specs = options.work.resolve(), corpus(options.captured, options.only)
    if options.command == "sound":
        jobs = {f"seed-{seed}": partial(judge_seed, options, seed) for seed in options.seeds}
    else:
        judge = count if options.command == "count" else judge_mutants
        jobs = {
            name: partial(judge, options, name, spec, work / name) for name, spec in specs.items()
        }
    file = (
        "count.json" if options.command == "count" else f"{options.command}-{options.target}.json"
    )

    def find(name: str) -> Json:
        kept = work / name / file
        kept.parent.mkdir(parents=True, exist_ok=True)
        if not kept.exists():
            kept.write_text(json.dumps(jobs[name]()))
        return json.loads(kept.read_text())

    with ThreadPoolExecutor(options.jobs) as pool:
        findings = dict(zip(jobs, pool.map(find, jobs)))
    return 0 if REPORTS[options.command](findings) else 1


if __name__ == "__main__":
    sys.exit(main())
