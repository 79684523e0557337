"""Finds and runs the `strop` command."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

NO_WINNER = 1


class StropError(RuntimeError):
    """`status` is the command's exit status, if it was the command that failed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def program(name: str) -> Path:
    """In the installed package, or else in the checkout or the tarball around it."""
    package = Path(__file__).resolve().parent
    for folder in (package / "bin", package.parent.parent / "build"):
        if (folder / name).is_file():
            return folder / name
    raise StropError(f"{name} is missing: install strop with pip, or run `make build/{name}`")


def environment() -> dict[str, str]:
    """References in Python run in the interpreter that strop is installed for."""
    return {"STROP_PYTHON": sys.executable, **os.environ}


def main() -> None:
    # Python ignores these, and a program inherits that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    path = program("strop")
    os.execve(path, [str(path), *sys.argv[1:]], environment())


def run(*words: object, variables: Mapping[str, str] | None = None) -> str:
    """Returns what the command printed."""
    done = subprocess.run(
        [program("strop"), *map(str, words)],
        env={**environment(), **(variables or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        said = done.stdout if done.returncode == NO_WINNER else ""
        message = (said or done.stderr).strip() or f"strop ended with status {done.returncode}"
        raise StropError(message, done.returncode)
    return done.stdout


def flag(name: str, value: object) -> list[str]:
    spelt = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return [spelt] if value else []
    if isinstance(value, Mapping):
        value = ",".join(f"{key}={json.dumps(item)}" for key, item in value.items())
    return [f"{spelt}={value}"]


def tune(spec: str | os.PathLike[str] | Mapping[str, Any], **flags: Any) -> dict[str, Any]:
    """Runs `strop tune`, and returns the contents of its results file.

    `spec` is a file, a folder of them, or a spec itself. `flags` are the command's:
    `tune("matmul.json", shape={"M": 64}, budget="30s", fresh=True)`. A case that has no winner is
    returned with `"winner": None`; any other failure raises StropError.
    """
    with tempfile.TemporaryDirectory(prefix="strop-") as folder:
        if isinstance(spec, Mapping):
            spec = write_spec(spec, Path(folder))
        out = Path(flags.pop("out", None) or Path(folder, "results.json"))
        words = [word for name, value in flags.items() for word in flag(name, value)]
        try:
            run("tune", Path(spec).absolute(), f"--out={out}", *words)
        except StropError as problem:
            if problem.status != NO_WINNER:
                raise
        results: dict[str, Any] = json.loads(out.read_text())
        return results


def anchored(value: Any, is_path: bool = False) -> Any:
    """Part of a spec, with its paths made absolute."""
    if isinstance(value, Mapping):
        return {
            key: anchored(item, is_path or key in ("file", "files")) for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [anchored(item) for item in value]
    return os.path.abspath(value) if is_path and isinstance(value, (str, os.PathLike)) else value


def write_spec(spec: Mapping[str, Any], folder: Path) -> Path:
    """Its paths are taken from the current folder. It is named after its kernel."""
    written = dict(spec)
    written.update({key: anchored(spec[key]) for key in ("args", "shapes") if key in spec})
    if "kernel" in spec:
        written["kernel"] = anchored(spec["kernel"], is_path=True)
    if isinstance(spec.get("reference"), Mapping):
        written["reference"] = {
            kind: anchored(value, kind != "config") for kind, value in spec["reference"].items()
        }
    name = str(spec.get("kernel")).rpartition(":")[2]
    path = folder / "specs" / f"{name if name.isidentifier() else 'spec'}.json"
    path.parent.mkdir()
    path.write_text(json.dumps(written))
    return path
