"""Tries whether verification rejects an output that is a little too large.

    python3 bench/mutation/gain.py SPEC:OUTPUT,... ...

Each spec's first config is run once. Its own outputs, each in turn times a gain, then serve as the
reference, so the check sees only values and no source. A gain of 1 must pass, and 1.05 must not.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
from corpus import ROOT, Json, first_configs, load

GAINS = (1.05, 1.02)


def strop(options: argparse.Namespace, *arguments: object) -> None:
    command = [str(each) for each in (options.strop, *arguments, f"--target={options.target}")]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if outcome.returncode > 1:
        sys.exit(outcome.stderr)


def check(options: argparse.Namespace, spec: Json, folder: Path, files: dict[str, str]) -> Json:
    (folder / "spec.json").write_text(json.dumps({**spec, "reference": {"files": files}}))
    (folder / "results.json").unlink(missing_ok=True)
    strop(options, "check", folder / "spec.json", "--out", folder / "results.json")
    return json.loads((folder / "results.json").read_text())["runs"][0]


def judge(options: argparse.Namespace, path: Path, outputs: list[str], folder: Path) -> bool:
    spec = load(path)
    spec["space"] = first_configs(spec, 1)
    (folder / "spec.json").write_text(json.dumps(spec))
    strop(options, "run", folder / "spec.json", "--save", folder)
    files = {name: str(folder / f"{name}.npy") for name in outputs}
    met = True
    trials = [(outputs[0], 1.0), *((name, gain) for gain in GAINS for name in outputs)]
    for name, gain in trials:
        numpy.save(folder / "gained.npy", numpy.load(files[name]).astype(numpy.float32) * gain)
        run = check(options, spec, folder, {**files, name: str(folder / "gained.npy")})
        status = run["candidates"][0]["status"]
        resolution = run["reference"]["resolution"]
        print(f"{path.stem}: {name} x {gain}: {status}; resolution {resolution:.2%}", flush=True)
        met &= status == {1.0: "ok", 1.05: "wrong"}.get(gain, status)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("specs", nargs="+", metavar="SPEC:OUTPUT,...")
    parser.add_argument("--strop", type=Path, default=ROOT / "build" / "strop")
    parser.add_argument("--target", default="cuda")
    options = parser.parse_args()
    met = True
    for path, outputs in (each.rsplit(":", 1) for each in options.specs):
        with tempfile.TemporaryDirectory() as folder:
            met &= judge(options, Path(path), outputs.split(","), Path(folder))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
