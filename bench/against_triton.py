#!/usr/bin/env python3
"""Times strop's winners, Triton's winners and the library's calls side by side.

All run in this process, on the same tensors, interleaved, with the same timer and flush. Needs
PyTorch, Triton and an NVIDIA GPU. Exits with 1 if a case cannot be measured or its outputs differ.

    strop tune configs/*.json --out results.json
    bench/against_triton.py results.json
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import triton
from bridge import Bridge
from gpu_timer import GpuTimer
from library_calls import LIBRARY_CALLS
from torch_case import Config, TorchCase, format_literals, read_spec

ROOT = Path(__file__).resolve().parent.parent
# Of the norm of the difference, over the norm of Triton's output. strop has already verified every
# element; this shows that all sides do the same work.
AGREEMENT = 0.01


@dataclass
class Entry:
    case: TorchCase
    triton_config: Config
    winners: dict[str, tuple[Config, Future[Path]]]  # strop's and the baseline's, with images


@dataclass
class Roofline:
    flops_per_us: float
    bytes_per_us: float

    def least_us(self, case: TorchCase) -> float:
        flops = case.evaluate(case.spec.get("flops", 0))
        size = case.evaluate(case.spec.get("bytes", sum(t.nbytes for t in case.tensors.values())))
        return float(max(flops / self.flops_per_us, size / self.bytes_per_us))


@dataclass
class Row:
    case: str
    strop_config: Config
    times_us: dict[str, float]
    differences: dict[str, float]
    roofline_us: float

    def ratio(self, peer: str) -> float:
        return self.times_us[peer] / self.times_us["strop"]

    def agrees(self) -> bool:
        return all(difference <= AGREEMENT for difference in self.differences.values())


def find_file(name: str) -> Path:
    """In a checkout's build folder, or in an unpacked release."""
    candidates = [ROOT / folder / name for folder in ("build", "bin", "lib", ".")]
    return next((path for path in candidates if path.is_file()), candidates[0])


def format_time(microseconds: float | None) -> str:
    """To three figures, or to the microsecond."""
    if microseconds is None:
        return ""
    return f"{microseconds:,.{(microseconds < 10) + (microseconds < 100)}f}"


def build_image(strop: Path, case: TorchCase, config: Config, architecture: str, out: Path) -> Path:
    command = [str(strop), "compile", str(case.path), "--arch", architecture]
    for flag, literals in (("--shape", case.shape), ("--config", config)):
        command += [flag, format_literals(literals)] if literals else []
    done = subprocess.run(
        [*command, "--emit", "image", "--out", str(out)],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return out


def open_case(run: dict[str, Any]) -> TorchCase:
    path = Path(run.get("spec_path", ""))
    if not path.is_file():
        path = ROOT / "configs" / f"{run['spec']}.json"
    # The spec's own entry may override arguments.
    for shape in read_spec(path)["shapes"]:
        if shape | {"args": None} == run["shape"] | {"args": None}:
            return TorchCase(path, shape)
    return TorchCase(path, run["shape"])


def of_same_case(records: list[dict[str, Any]], run: dict[str, Any]) -> list[dict[str, Any]]:
    return [r for r in records if (r["spec"], r["shape"]) == (run["spec"], run["shape"])]


def prepare(options: argparse.Namespace, folder: Path) -> tuple[list[Entry], list[str]]:
    """Compiles both sides' winners in parallel. Also returns what is wrong with the other runs."""
    winners = json.loads(options.winners.read_text())
    architecture = "sm_{}{}".format(*torch.cuda.get_device_capability())
    entries, problems = [], []
    baseline, earlier = options.baseline or (None, None)
    earlier_runs = json.loads(earlier.read_text())["runs"] if earlier else []
    with ThreadPoolExecutor(32) as pool, triton.AsyncCompileMode(pool):
        for run in json.loads(options.results.read_text())["runs"]:
            name = f"{run['spec']} {format_literals(run['shape'])}"
            if options.only and not any(word in name for word in options.only):
                continue
            peers = of_same_case(winners, run)
            if not run["winner"] or not peers:
                problems.append(f"{name}: {'Triton' if run['winner'] else 'strop'} has no winner")
                continue
            entry = Entry(open_case(run), peers[0]["config"], {})
            sides = [("strop", options.strop, run)]
            sides += [("baseline", baseline, other) for other in of_same_case(earlier_runs, run)]
            for side, strop, own in sides:
                config, out = own["winner"]["config"], folder / f"{len(entries)}-{side}.image"
                image = pool.submit(build_image, strop, entry.case, config, architecture, out)
                entry.winners[side] = config, image
            entry.case.precompile(entry.triton_config)
            entries.append(entry)
    return entries, problems


def measure_roofline(timer: GpuTimer) -> Roofline:
    side = 4096
    matrix = torch.randn(side, side, device="cuda").half()
    source = torch.randn(1 << 27, device="cuda")
    target = torch.empty_like(source)
    times = timer.medians_us(
        {"product": lambda: matrix @ matrix, "copy": lambda: torch.neg(source, out=target)}
    )
    return Roofline(2 * side**3 / times["product"], 2 * source.nbytes / times["copy"])


def difference(found: torch.Tensor, expected: torch.Tensor) -> float:
    gap = (found.float() - expected.float()).norm() / expected.float().norm()
    return float(gap.nan_to_num(nan=float("inf")))


def compare_outputs(
    case: TorchCase, calls: dict[str, Callable[[], Any]]
) -> tuple[dict[str, float], Callable[[], None]]:
    """Returns each side's distance from Triton's outputs, and a call that undoes a launch."""
    initial = {name: tensor.clone() for name, tensor in case.tensors.items()}
    calls["Triton"]()
    expected = {n: t.clone() for n, t in case.tensors.items() if not torch.equal(t, initial[n])}
    if not expected:
        raise RuntimeError("Triton's kernel changed no tensor")

    def restore() -> None:
        for name in expected:
            case.tensors[name].copy_(initial[name])

    differences = {}
    for side in calls.keys() & {"strop", "baseline"}:
        restore()
        torch.cuda.synchronize()
        calls[side]()
        differences[side] = max(difference(case.tensors[n], t) for n, t in expected.items())
    restore()
    if "library" in calls:
        (output,) = expected.values()
        differences["library"] = difference(calls["library"](), output)
    return differences, restore


def measure(entry: Entry, bridge: Bridge, timer: GpuTimer, roofline: Roofline) -> Row:
    case = entry.case
    calls: dict[str, Callable[[], Any]] = {
        side: bridge.bind(image.result(), case.values | config, case.grid(config))
        for side, (config, image) in entry.winners.items()
    }
    calls["Triton"] = case.triton_call(entry.triton_config)
    if case.path.stem in LIBRARY_CALLS:
        calls["library"] = LIBRARY_CALLS[case.path.stem](case.values)
    differences, restore = compare_outputs(case, calls)
    times = timer.medians_us(calls, restore)
    return Row(str(case), entry.winners["strop"][0], times, differences, roofline.least_us(case))


def format_header(peers: list[str]) -> str:
    ratios = [f"{peer[0].upper()}{peer[1:]} / strop" for peer in peers]
    columns = ["Case", "strop, µs", *ratios, "Of the roofline"]
    return f"| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|"


def format_row(row: Row, peers: list[str]) -> str:
    cells = [
        row.case,
        format_time(row.times_us["strop"]),
        *(f"{row.ratio(peer):.2f}" if peer in row.times_us else "" for peer in peers),
        f"{row.roofline_us / row.times_us['strop']:.0%}",
    ]
    return f"| {' | '.join(cells)} |" + ("" if row.agrees() else f" DIFFER: {row.differences}")


def summarise(rows: list[Row], peer: str) -> str:
    rows = [row for row in rows if peer in row.times_us]
    if not rows:
        return f"No case was measured against {peer}."
    worst = min(rows, key=lambda row: row.ratio(peer))
    mean = statistics.geometric_mean(row.ratio(peer) for row in rows)
    return (
        f"{peer}'s time over strop's, {len(rows)} cases: geometric mean {mean:.3f}, "
        f"lowest {worst.ratio(peer):.3f} ({worst.case})"
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("results", type=Path, help="written by strop tune")
    add("--winners", type=Path, default=ROOT / "bench/triton_winners.json", help="Triton's")
    add("--baseline", type=Path, nargs=2, metavar=("STROP", "RESULTS"), help="another release's")
    add("--only", nargs="+", metavar="WORD", help="keep the cases whose names hold one of these")
    add("--rounds", type=int, default=30, help="samples of each side")
    add("--strop", type=Path, default=find_file("strop"))
    add("--bridge", type=Path, default=find_file("libstrop-bridge.so"), help="from make bench")
    add("--json", type=Path, help="also write the rows here")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    torch.manual_seed(0)
    timer = GpuTimer(options.rounds)
    bridge = Bridge(options.bridge)
    rows, peers = [], ["Triton", "library", *["baseline"] * bool(options.baseline)]
    with tempfile.TemporaryDirectory() as folder:
        entries, problems = prepare(options, Path(folder))
        roofline = measure_roofline(timer)
        versions = f"Triton {triton.__version__}, PyTorch {torch.__version__}"
        print(f"{torch.cuda.get_device_name()}, {versions}")
        rates = f"{roofline.flops_per_us / 1e6:.0f} TFLOP/s, {roofline.bytes_per_us / 1e3:.0f} GB/s"
        print(f"Roofline: {rates}")
        print(f"\n{format_header(peers)}")
        for entry in entries:
            try:
                rows.append(measure(entry, bridge, timer, roofline))
                print(format_row(rows[-1], peers), flush=True)
            except RuntimeError as error:
                problems.append(f"{entry.case}: {error}")
    print("", *(summarise(rows, peer) for peer in peers), *problems, sep="\n")
    if options.json:
        options.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    return int(bool(problems) or not rows or not all(row.agrees() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
