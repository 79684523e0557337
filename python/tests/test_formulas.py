import unittest

from strop.capture import formulas

CONFIGS = [{"BM": bm, "BN": bn, "MODE": "fast"} for bm in (16, 32) for bn in (8, 64)]


def express(function):
    try:
        traced = function(formulas.symbols(CONFIGS))
    except TypeError:
        traced = None
    return formulas.express(traced, CONFIGS, [function(config) for config in CONFIGS])


class FormulaTest(unittest.TestCase):
    def test_arithmetic_becomes_a_formula(self):
        self.assertEqual(
            express(lambda meta: (100 + meta["BM"] - 1) // meta["BM"] * (7 - meta["BN"])),
            "cdiv(100, BM) * (7 - BN)",
        )
        self.assertEqual(express(lambda meta: (9 + (meta["BM"] - 1)) // meta["BM"]), "cdiv(9, BM)")
        self.assertEqual(express(lambda meta: (meta["BM"] + 3 - 1) // 4), "((BM + 3) - 1) // 4")

    def test_a_formula_is_kept_where_all_configs_agree(self):
        self.assertEqual(express(lambda meta: 64 % meta["BM"] == 0), "(64 % BM) == 0")

    def test_a_branch_becomes_a_table_over_what_decides_it(self):
        self.assertEqual(express(lambda meta: min(meta["BN"], 32)), "{8: 8, 64: 32}[BN]")
        self.assertEqual(express(lambda meta: min(meta["BN"], 4)), 4)

    def test_a_formula_that_misses_a_value_is_dropped(self):
        self.assertEqual(
            express(lambda meta: meta["BM"] if isinstance(meta["BM"], int) else meta["BN"]),
            "{16: 16, 32: 32}[BM]",
        )

    def test_constants(self):
        values = [None, True, 2**63, float("-inf"), "a", (1,)]
        self.assertEqual(
            [formulas.entry(value) for value in values],
            [None, True, str(2**63), "float('-inf')", "'a'", "(1,)"],
        )
        self.assertRaises(formulas.UnsupportedError, formulas.entry, print)
