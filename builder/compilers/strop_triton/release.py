"""Which Triton is installed, found out without importing it."""

import hashlib
import importlib.util
import os
import re
import sys
from pathlib import Path

OLDEST = (3, 4)
# Of each end of a binary. Triton hashes all of its own, which takes longer than importing it.
SAMPLE_BYTES = 1 << 20
SOURCES = ("compiler/*.py", "language/**/*.py", "runtime/jit.py", "backends/nvidia/*.py")


class RefusalError(Exception):
    """`kind` is input, compile, pruned or missing, as strop classifies its errors.

    `fields` may hold the `cause` to group by, and the `file` and `line`.
    """

    def __init__(self, kind: str, message: str, **fields: str | int) -> None:
        super().__init__(message)
        self.kind, self.fields = kind, fields


def sample(path: Path) -> bytes:
    with path.open("rb") as file:
        start, size = file.read(SAMPLE_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(0, size - SAMPLE_BYTES))
        return b"%d" % size + start + file.read()


def describe() -> dict[str, str]:
    found = importlib.util.find_spec("triton")
    if found is None or found.origin is None:
        raise RefusalError("missing", f"{sys.executable} has none")
    folder = Path(found.origin).parent
    written = re.search(r"__version__ = .((\d+)\.(\d+)[^'\"]*)", Path(found.origin).read_text())
    if not written or (int(written[2]), int(written[3])) < OLDEST:
        version = written[1] if written else "of no known version"
        raise RefusalError("missing", f"{folder} is {version}; expected 3.4 or later")
    digest = hashlib.sha256()
    for path in sorted(path for pattern in SOURCES for path in folder.glob(pattern)):
        digest.update(path.read_bytes())
    for path in sorted(folder.glob("_C/libtriton*.so")):
        digest.update(sample(path))
    return {"version": written[1], "identity": digest.hexdigest()[:16]}
