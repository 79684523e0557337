import os
import shutil
import unittest

import strop
from support import ROOT, Case

TENSOR = {"dtype": "fp32", "shape": ["n"]}
SPEC = {
    "kernel": "kernels.py:add",
    "shapes": [{"n": 64}],
    "args": {"x": TENSOR, "y": TENSOR},
    "grid": ["cdiv(n, BLOCK)"],
    "space": {"BLOCK": [16, 3]},
}


class TuneTest(Case):
    def setUp(self):
        super().setUp()
        shutil.copy(ROOT / "tests/data/tuner/kernels.py", ".")

    def test_results_are_returned_and_no_file_is_left(self):
        [run] = strop.tune(SPEC, target="cpu", cache="warm", shape={"n": 40}, fresh=True)["runs"]
        self.assertEqual((run["spec"], run["shape"]), ("add", {"n": 40}))
        self.assertEqual(run["winner"]["config"], {"BLOCK": 16})
        self.assertEqual(sorted(os.listdir()), ["cache", "kernels.py"])

    def test_a_case_without_a_winner_is_a_result(self):
        [run] = strop.tune(SPEC, target="cpu", config={"BLOCK": 3}, out="kept.json")["runs"]
        self.assertIsNone(run["winner"])
        self.assertTrue(os.path.exists("kept.json"))

    def test_bad_input_raises(self):
        for spec, flags, part in [
            ("absent.json", {}, "absent.json"),
            ({**SPEC, "gird": 1}, {}, "gird"),
            (SPEC, {"bugdet": 3}, "bugdet"),
        ]:
            with self.assertRaisesRegex(strop.StropError, part) as raised:
                strop.tune(spec, **flags)
            self.assertEqual(raised.exception.status, 2)


if __name__ == "__main__":
    unittest.main()
