"""Judges verification by how many mutants it rejects, and how many sound kernels it does not.

    python3 bench/mutation/capture.py CAPTURED
    python3 bench/mutation/judge.py count CAPTURED WORK      # plants mutants, and finds those that count
    python3 bench/mutation/judge.py mutants CAPTURED WORK    # checks them, and lists the survivors
    python3 bench/mutation/judge.py sound CAPTURED WORK      # checks the kernels as they are

A mutant counts if it runs within its tensors and, in fp64, moves an output by 1% of its norm or one
element by 1% of the largest. It is checked against the kernel's own source, with no tolerance. Only
the statuses wrong, fault and timeout reject it. Each command keeps its findings in WORK, and goes on
from those that are there.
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
from pathlib import Path

import numpy
from corpus import ROOT, Json, corpus, file_fills, first_configs, launches
from mutate import SWITCH, Mutant, plant

LEAST_CHANGE, WANTED_MUTANTS, WANTED_SHARE = 0.01, 1000, 0.99
REJECTED = {"wrong", "fault", "timeout"}
TRIES_FOR_EACH, SOUND_CONFIGS, JITTER = 6, 4, 0.03

Outputs = dict[str, numpy.ndarray]


def strop(options: argparse.Namespace, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(each) for each in (options.strop, *arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def write_mutated(spec: Json, folder: Path, configs: list[Json]) -> tuple[Path, list[Mutant]]:
    spec, mutants = json.loads(json.dumps(spec)), []
    kernels = [launch["kernel"].rsplit(":", 1) for launch in launches(spec)]
    for at, file in enumerate(sorted({file for file, _ in kernels})):
        source = plant(Path(file), [name for own, name in kernels if own == file], mutants)
        (folder / f"mutated{at}.py").write_text(source)
        for launch in launches(spec):
            launch["kernel"] = launch["kernel"].replace(file, f"mutated{at}.py")
    spec.update(space=configs, reference={"config": configs[0]})
    (folder / "spec.json").write_text(json.dumps(spec))
    return folder / "spec.json", mutants


def run_ideal(options: argparse.Namespace, path: Path, number: int) -> Outputs | None:
    spec = json.loads(path.read_text())
    scratch = [name for name, value in spec["args"].items() if isinstance(value, dict) and "role" in value]
    with tempfile.TemporaryDirectory() as saved:
        outcome = strop(options, "run", path, "--ideal", f"--config={SWITCH}={number}", "--timeout=20", "--save", saved)
        if outcome.returncode and not number:
            print(outcome.stderr.strip(), flush=True)
        files = [file for file in Path(saved).glob("*.npy") if file.stem not in scratch]
        return None if outcome.returncode else {file.stem: numpy.load(file).astype(float) for file in files}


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
    """At random, but with the kinds taking turns, so that the commonest does not crowd out the rest."""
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


def check(options: argparse.Namespace, path: Path, *flags: str) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        outcome = strop(options, "check", path, f"--target={options.target}", "--out", results, *flags)
        runs = json.loads(results.read_text())["runs"] if results.exists() else []
    return runs[0] if runs else {"candidates": [], "error": outcome.stderr.strip()[-600:]}


def judge_mutants(options: argparse.Namespace, name: str, spec: Json, folder: Path) -> Json:
    counted = json.loads((folder / "count.json").read_text())["counted"]
    numbers = [0, *(mutant["number"] for mutant in counted)]
    config = first_configs(spec, 1)[0]
    path, _ = write_mutated(spec, folder, [{**config, SWITCH: number} for number in numbers])
    run = check(options, path) if counted else {"candidates": []}
    verdicts = {each["config"][SWITCH]: each for each in run["candidates"]}
    for mutant in counted:
        verdict = verdicts.get(mutant["number"], {"status": "unchecked", "cause": run.get("error")})
        mutant.update(status=verdict["status"], cause=verdict.get("cause"))
    own = verdicts.get(0, {}).get("status")
    print(f"{name}: itself {own}; {dict(Counter(mutant['status'] for mutant in counted))}", flush=True)
    return {"mutants": counted, "own": own, "resolution": run.get("reference", {}).get("resolution")}


def jitter(spec: Json, folder: Path, seed: int) -> None:
    """Captured inputs know no seed. Moving each float a little keeps it valid, and rounds all anew."""
    generator = numpy.random.default_rng(seed)
    for at, tensor in enumerate(file_fills(spec)):
        values = numpy.load(tensor["fill"]["file"])
        if values.dtype.kind == "f":
            tensor["fill"]["file"] = str(folder / f"{at}.npy")
            factors = generator.uniform(1 - JITTER, 1, values.shape)
            numpy.save(tensor["fill"]["file"], (values * factors).astype(values.dtype))


def judge_sound(options: argparse.Namespace, name: str, spec: Json, _: Path) -> Json:
    statuses, rejections, run = Counter[str](), [], {}
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            own = json.loads(json.dumps({**spec, "space": first_configs(spec, SOUND_CONFIGS)}))
            if seed:
                jitter(own, Path(folder), seed)
            Path(folder, "spec.json").write_text(json.dumps(own))
            run = check(options, Path(folder, "spec.json"), f"--seed={seed}")
        statuses.update(each["status"] for each in run["candidates"])
        reasons = [each["reason"] for each in run["candidates"] if each["status"] not in ("ok", "pruned")]
        rejections += [f"seed {seed}: {reason}" for reason in [*reasons[:1], run.get("error")] if reason]
    resolution = run.get("reference", {}).get("resolution")
    print(f"{name}: {dict(statuses)}, resolution {resolution}", *rejections[:1], *run.get("notes", []), sep="\n    ", flush=True)
    return {"statuses": statuses, "rejections": rejections, "resolution": resolution}


def report_count(findings: dict[str, Json]) -> bool:
    total = sum(len(each["counted"]) for each in findings.values())
    uncounted = sum((Counter(each["uncounted"]) for each in findings.values()), Counter())
    print(f"{total} mutants of {len(findings)} kernels count; not counted: {dict(uncounted)}")
    return total >= WANTED_MUTANTS


def report_mutants(findings: dict[str, Json]) -> bool:
    mutants = [{**mutant, "kernel": name} for name, each in findings.items() for mutant in each["mutants"]]
    # Where the kernel itself is rejected, rejecting its mutants shows nothing.
    survivors = [each for each in mutants if each["status"] not in REJECTED or findings[each["kernel"]]["own"] != "ok"]
    for each in survivors:
        print("{status}: {kernel}, {place}, {kind}: {before} -> {after} (changes {change:.1%})".format(**each))
    print("by kind:", dict(Counter(each["kind"] for each in mutants)))
    print("by cause:", dict(Counter(each["cause"] for each in mutants).most_common()))
    kernels = len({each["kernel"] for each in mutants})
    print(f"{len(mutants) - len(survivors)} of {len(mutants)} mutants of {kernels} kernels are rejected")
    return len(mutants) >= WANTED_MUTANTS and len(survivors) <= (1 - WANTED_SHARE) * len(mutants)


def report_sound(findings: dict[str, Json]) -> bool:
    rejected = [name for name, each in findings.items() if each["rejections"]]
    statuses = sum((Counter(each["statuses"]) for each in findings.values()), Counter())
    print(f"{len(rejected)} of {len(findings)} kernels are rejected: {rejected}; verdicts: {dict(statuses)}")
    return not rejected


COMMANDS = {
    "count": (count, report_count),
    "mutants": (judge_mutants, report_mutants),
    "sound": (judge_sound, report_sound),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("captured", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--strop", type=Path, default=ROOT / "build" / "strop")
    parser.add_argument("--target", default="cpu", choices=["cpu", "cuda", "interpreter"])
    parser.add_argument("--only", default="", help="the kernels whose names contain any of these, between commas")
    parser.add_argument("--each", type=int, default=12, help="the most mutants that count for one kernel")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="kernels at once")
    options = parser.parse_args()
    judge, report = COMMANDS[options.command]
    suffix = "" if options.command == "count" else f"-{options.target}"

    def find(item: tuple[str, Json]) -> tuple[str, Json]:
        name, spec = item
        kept = options.work.resolve() / name / f"{options.command}{suffix}.json"
        kept.parent.mkdir(parents=True, exist_ok=True)
        if not kept.exists():
            kept.write_text(json.dumps(judge(options, name, spec, kept.parent)))
        return name, json.loads(kept.read_text())

    with ThreadPoolExecutor(options.jobs) as pool:
        findings = dict(pool.map(find, corpus(options.captured, options.only).items()))
    return 0 if report(findings) else 1


if __name__ == "__main__":
    sys.exit(main())
