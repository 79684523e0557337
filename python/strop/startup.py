"""Runs before the program: as `sitecustomize` under `strop exec` and `strop capture`, and
otherwise from strop.pth when STROP_EXEC is set."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys


def run_hidden_sitecustomize() -> None:
    """The program's own, which is not that of another of strop's commands around this one."""
    own = os.path.realpath(__file__)
    later = [
        each for each in sys.path if os.path.realpath(os.path.join(each, "sitecustomize.py")) != own
    ]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def start() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        return
    if os.environ.get("STROP_CAPTURE_OUT"):
        from strop.capture import hooks
        from strop.imports import after_import

        after_import("triton", hooks.install)
    elif os.environ.get("STROP_EXEC"):
        from strop.exec.session import install_from_environment

        install_from_environment()


if __name__ == "sitecustomize":
    start()
    run_hidden_sitecustomize()
