import os
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[3]


class Case(unittest.TestCase):
    """Runs in a folder of its own, with an empty cache."""

    def setUp(self):
        self.folder = Path(self.enter(tempfile.TemporaryDirectory()))
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.enter(mock.patch.dict(os.environ, STROP_CACHE=str(self.folder / "cache")))
        self.warnings = self.enter(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")

    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def warned(self):
        return "\n".join(str(each.message) for each in self.warnings)
