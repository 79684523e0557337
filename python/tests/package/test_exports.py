import json
import runpy
import unittest
from pathlib import Path

import triton
import triton.language as tl
from strop import command
from support import Case

CONFIG = {"B": 64, "T": "tl.float16", "MODE": "a'\"é", "ON": True, "PAIR": [1, None], "maxnreg": 80}


def run(n, device="A", **config):
    winner = {"config": {**CONFIG, **config}}
    return {"spec": "add", "shape": {"n": n}, "device": {"name": device}, "winner": winner}


class TritonExportTest(Case):
    def setUp(self):
        super().setUp()
        runs = [run(1024), run(2048), run(2048, "B", num_warps=8)]
        Path("results.json").write_text(json.dumps({"format": 1, "runs": runs}))
        command.run("export", "results.json", "--format", "triton")
        self.module = runpy.run_path("strop_configs.py")

    def test_triton_takes_the_configs(self):
        first, second = self.module["configs"]("add")
        self.assertIsInstance(first, triton.Config)
        self.assertEqual(
            first.kwargs,
            {"B": 64, "T": tl.float16, "MODE": "a'\"é", "ON": True, "PAIR": (1, None)},
        )
        self.assertEqual((first.maxnreg, first.num_warps, second.num_warps), (80, 4, 8))

    def test_only_a_tuned_shape_has_a_winner(self):
        winner = self.module["winner"]
        self.assertEqual(winner("add", {"n": 1024}).num_warps, 4)
        self.assertEqual(winner("add", {"n": 2048}, device="B").num_warps, 8)
        self.assertRaisesRegex(KeyError, "several", winner, "add", {"n": 2048})
        for n in (1, 1023, 65537):
            self.assertRaisesRegex(KeyError, "not tuned", winner, "add", {"n": n})


if __name__ == "__main__":
    unittest.main()
