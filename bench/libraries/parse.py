"""Compares strop's parser with this Python's, and shows how its time grows.

python3 bench/libraries/parse.py [FOLDER...]    (default: this Python's standard library)
"""

import argparse
import ast
import re
import resource
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path

STROP = Path(__file__).resolve().parents[2] / "build" / "strop"


def scan(path: Path) -> tuple[list[Path], float]:
    """The files that strop refuses, and the processor time that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([STROP, "scan", "--quiet", path], capture_output=True, errors="replace")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if "kernels supported" not in done.stdout:
        sys.exit(f"strop did not finish: {done.stderr[-500:]}")
    refused = [Path(name) for name in re.findall(r"^strop: (.+?\.py):", done.stderr, re.MULTILINE)]
    return refused, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def python_accepts(path: Path) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return False
    return True


def show_growth() -> None:
    text = Path(argparse.__file__).read_text()
    with tempfile.TemporaryDirectory() as folder:
        for copies in (10, 40, 160):
            path = Path(folder) / "copies.py"
            size = path.write_text(text * copies) / 1e6
            refused, seconds = scan(path)
            assert not refused
            print(f"one file of {size:.1f} MB: {seconds / size * 1e3:.0f} ms per MB")


def main() -> int:
    wrong = []
    for folder in map(Path, sys.argv[1:] or [sysconfig.get_path("stdlib")]):
        refused, seconds = scan(folder)
        own = [path for path in refused if python_accepts(path)]
        count = sum(1 for _ in folder.rglob("*.py"))
        print(f"{folder}: {count} files in {seconds:.1f} s; {len(refused)} refused, ", end="")
        print(f"of which Python accepts {len(own)}", *own, sep="\n  ")
        wrong += own
    show_growth()
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
