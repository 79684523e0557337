"""Runs before the program: as `sitecustomize` under `strop exec`, and otherwise from strop.pth when
STROP_EXEC is set."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))


def run_hidden_sitecustomize() -> None:
    """Each one on the path runs the next, so those of two nested commands both do."""
    folders = [os.path.abspath(entry) for entry in sys.path]
    later = [each for each in folders[folders.index(FOLDER) :] if each != FOLDER]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def start() -> None:
    if os.environ.get("STROP_EXEC") and sys.version_info >= (3, 10):  # noqa: UP036
        from strop.exec.session import install_from_environment

        install_from_environment()


if __name__ == "sitecustomize":
    start()
    run_hidden_sitecustomize()
