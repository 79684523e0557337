import os
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

from strop import command

ROOT = Path(__file__).resolve().parents[3]


class Case(unittest.TestCase):
    """Runs in a folder of its own, with an empty cache, and counts the tunings."""

    def setUp(self):
        self.folder = Path(self.enter(tempfile.TemporaryDirectory()))
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.enter(mock.patch.dict(os.environ, STROP_CACHE=str(self.folder / "cache")))
        self.commands = self.enter(mock.patch.object(command, "run", wraps=command.run))
        self.warnings = self.enter(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")

    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def tunings(self):
        return sum(call.args[0] == "tune" for call in self.commands.call_args_list)

    def warned(self):
        return "\n".join(str(each.message) for each in self.warnings)
