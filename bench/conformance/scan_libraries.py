"""Holds `strop scan` against Python's `ast`.

    python3 scan_libraries.py FOLDER...

Every function that `ast` shows under `@triton.jit` must be listed, or this exits with 1. One that
needs a module which upstream Triton lacks is counted apart, as written for a fork.
"""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

STROP = Path(__file__).resolve().parents[2] / "build" / "strop"
LISTED = re.compile(r"^(supported|unsupported) +(.+):(?:.*\.)?(\w+)\n((?:    .*\n)*)", re.MULTILINE)
FORK = re.compile(r"no module 'triton\.|triton\.language\.extra has no attribute")


def is_kernel(node: ast.FunctionDef) -> bool:
    callees = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
    return any(ast.unparse(each) == "triton.jit" for each in callees)


def kernels_under(folder: Path) -> Counter[tuple[str, str]]:
    return Counter(
        (str(path), node.name)
        for path in folder.rglob("*.py")
        if b"jit" in (text := path.read_bytes())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef) and is_kernel(node)
    )


def compare(folder: Path) -> bool:
    unlisted = kernels_under(folder)
    total = unlisted.total()
    supported = forked = 0
    done = subprocess.run([STROP, "scan", folder], capture_output=True, text=True, check=False)
    for verdict, path, name, reasons in LISTED.findall(done.stdout):
        if not unlisted[path, name]:
            continue
        unlisted[path, name] -= 1
        if verdict == "supported":
            supported += 1
        elif FORK.search(reasons):
            forked += 1
        else:
            print(f"unsupported  {path}:{name}\n{reasons.splitlines()[0]}")
    for path, name in +unlisted:
        print(f"not listed   {path}:{name}")
    print(
        f"{folder.name}: {total - unlisted.total()} of {total} listed, {forked} for forks; "
        f"{supported} of the other {total - forked} supported ({supported / (total - forked):.1%})"
    )
    return not unlisted.total()


if __name__ == "__main__":
    sys.exit(not all([compare(Path(folder)) for folder in sys.argv[1:]]))
