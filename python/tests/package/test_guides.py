"""Follows each guide of the manual, in an empty folder.

A block that starts with a comment naming a file is saved as that file. Each line of an `sh` block
is run, and must succeed unless it ends "# exits with N". Each line of a `text` block must be in
what the block before it printed, apart from spacing and what follows "…".
"""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from strop import command
from support import ROOT, Case

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) (\w+\.\w+)\n")
STATUS = re.compile(r"# exits with (\d+)$")
IDENTITY = {
    f"GIT_{role}_{part}": "guide" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}


def squeezed(text):
    return " ".join(text.split())


class GuideTest(Case):
    def run_line(self, line):
        done = subprocess.run(
            line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        status = STATUS.search(line)
        self.assertEqual(done.returncode, int(status[1]) if status else 0, f"{line}\n{done.stdout}")
        return done.stdout

    def follow(self, name):
        programs = self.folder / "bin"
        programs.mkdir()
        (programs / "strop").symlink_to(command.program("strop"))
        (programs / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (programs / "python").chmod(0o755)
        os.environ.update(IDENTITY, PATH=f"{programs}:{os.environ['PATH']}")
        printed = ""
        for language, text in BLOCK.findall((ROOT / "docs/guides" / name).read_text()):
            if saved := FILE_NAME.match(text):
                Path(saved[1]).write_text(text)
            elif language == "sh":
                printed = "".join(self.run_line(line) for line in text.splitlines())
            elif language == "text":
                for line in text.splitlines():
                    self.assertIn(squeezed(line.partition("…")[0]), squeezed(printed))

    def test_speed_up_a_program(self):
        self.follow("speed-up-a-program.md")
        self.assertIn("swiglu", Path("strop.lock").read_text())
        self.assertIn("swiglu", Path("report.html").read_text())

    def test_check_a_kernel(self):
        self.follow("check-a-kernel.md")
        self.assertIn('"winner": {', Path("strop-results.json").read_text())

    def test_gate_a_library(self):
        self.follow("gate-a-library.md")
        self.assertIn("unchanged", Path("comparison.md").read_text())


if __name__ == "__main__":
    unittest.main()
