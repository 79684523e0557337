"""Builds the command and the launcher with make, and puts them into the wheel."""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Programs(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        staged = Path(self.root, os.environ.get("BUILD", "build"), "wheel")
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        subprocess.run(
            ["make", jobs, "wheel-programs", f"DESTDIR={staged}"], cwd=self.root, check=True
        )
        # Nothing links Python, so one wheel serves every version of it.
        release = os.environ.get("RELEASE")
        system = f"manylinux_2_28_{release}" if release else f"linux_{platform.machine()}"
        build_data.update(pure_python=False, tag=f"py3-none-{system}")
        # An editable install runs the checkout's own programs.
        if version != "editable":
            build_data["force_include"][str(staged)] = "strop"
