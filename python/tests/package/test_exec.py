import json
import os
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from strop import command
from support import ROOT, Case

PROGRAMS = Path(__file__).with_name("programs.py")

# The emulator runs PTX, so that is what this gives as a cubin.
ASSEMBLER = """#!/bin/sh
[ "$1" = --version ] && exec echo "Cuda compilation tools, release 13.0, V13.0.88"
while [ -e held ] && grep -q '^.reqntid 32$' "$4"; do sleep 0.05; done
[ -e assembled ] && md5sum < "$4" >> assembled && sleep 1
{ sed "$MISCOMPILE" "$4"; printf '\\0'; } > "$6"
"""
KEEP_SIGNS = "s/, 2147483647;/, -1;/"


class ExecCase(Case):
    device = "cpu"

    def start(self, name, *flags, summary="summary.json", **variables):
        words = [command.program("strop"), "exec", "--summary", summary, *flags, "--"]
        return subprocess.Popen(
            [*words, sys.executable, "-B", PROGRAMS, name, self.device],
            env={
                **os.environ,
                "TORCHINDUCTOR_CACHE_DIR": str(self.folder / "inductor"),
                **variables,
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, status=0, summary="summary.json"):
        self.out, self.err = process.communicate()
        self.assertEqual(process.returncode, status, self.err)
        return json.loads(Path(summary).read_text())["kernels"]

    def outcomes(self, kernels):
        return sorted((k["name"], k["launches"], k["compiler"], k["verified"]) for k in kernels)


class Programs:
    def test_two_ranks_tune_once_and_their_lock_file_serves_another_machine(self):
        flags = ("--strict", "--lock", "strop.lock", "--out", "results.json")
        ranks = {name: self.start("sound", *flags, summary=name) for name in ("0.json", "1.json")}
        launches = [
            ("add", 1),
            ("add", 3),
            ("affine", 2),
            ("negate", 1),
            ("scatter", 1),
            ("total", 1),
        ]
        expected = [(*each, "strop", True) for each in launches]
        chosen, trials = set(), []
        for name, process in ranks.items():
            kernels = self.finish(process, summary=name)
            self.assertEqual(self.outcomes(kernels), expected)
            trials += [each["name"] for each in kernels if each["stages_s"]]
            chosen.add(int(self.out))
        self.assertEqual((len(chosen), trials.count("total")), (1, 1))
        runs = json.loads(Path("results.json").read_text())["runs"]
        self.assertEqual([len(run["candidates"]) for run in runs if run["winner"]], [2])
        launched = [
            run["program"]["launches"] for run in runs if run["kernel"]["function"] == "add"
        ]
        self.assertEqual(sorted(launched), [1, 3])

        lock = Path("strop.lock").read_text()
        self.assertNotIn("/", lock)
        other = 64 + 256 - int(self.out)
        edited = lock.replace(f'"BLOCK": {int(self.out)}', f'"BLOCK": {other}')
        Path("strop.lock").write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))
        before = Path("strop.lock").read_bytes()
        frozen = self.start("sound", *flags[:3], "--frozen", STROP_CACHE=str(self.folder / "new"))
        kernels = self.finish(frozen)
        self.assertEqual((self.outcomes(kernels), int(self.out)), (expected, other))
        self.assertEqual({each["time_us"] for each in kernels}, {None})
        self.assertEqual(Path("strop.lock").read_bytes(), before)

    def test_the_program_outlives_doubts_and_the_resident_process(self):
        listed = self.finish(self.start("doubtful"), status=7)
        adds = [(each["launches"], each["reason"][:24]) for each in listed if each["name"] == "add"]
        self.assertEqual(adds, [(1, "the inputs prove nothing"), (3, "")])
        kernels = {each["name"]: each for each in listed}
        for name, compiler, reason in [
            ("gather_rows", "strop", "follows addresses"),
            ("row_sums", "triton", "disputed"),
            ("add", "strop", ""),
            ("total", "triton", "resident process was lost"),
            ("square", "triton", "resident process was lost"),
        ]:
            self.assertEqual(
                (kernels[name]["compiler"], kernels[name]["verified"]), (compiler, not reason)
            )
            self.assertIn(reason, kernels[name]["reason"])
            self.assertRegex(self.err, f"\n{name} .* {compiler} ")

    def test_configs_may_write_unevenly_only_where_their_autotuner_expects_it(self):
        kernels = self.finish(self.start("uneven"))
        expected = [
            ("double_and_spoil", 1, "strop", True),
            ("double_and_spoil", 1, "triton", False),
            ("double_with_sums", 1, "strop", True),
            ("pick", 1, "strop", True),
        ]
        self.assertEqual(self.outcomes(kernels), expected)
        self.assertRegex(self.err, "double_with_sums: its configs write different parts of sums")
        self.assertRegex(self.err, "left to Triton's autotuner: .*only one writes x\\)\n")
        self.assertRegex(self.err, "\ntotal: 3 of 4 compiled by strop, 3 verified, ")
        kernels = self.finish(self.start("uneven", "--mode", "check"), status=1)
        self.assertEqual([bool(each["faults"]) for each in kernels], [False, False, False, True])
        self.assertIn("different parts of sums", " ".join(kernels[0]["notes"]))

    def test_check_finds_a_fault_in_a_config_that_never_runs(self):
        kernels = self.finish(self.start("faulty", "--mode", "check", "--lock", "lock"), status=1)
        self.assertEqual(json.loads(Path("lock").read_text())["winners"], {})
        expected = [("add", 1, "triton", True), ("overrun", 1, "triton", False)]
        self.assertEqual(self.outcomes(kernels), expected)
        self.assertRegex(self.err, "fault at BLOCK=128.*outside its tensors")


class CpuTest(ExecCase, Programs):
    def test_a_forked_child_launches_and_tunes_and_is_the_only_child(self):
        kernels = self.finish(self.start("forking", "--strict"))
        self.assertEqual(sorted(each["name"] for each in kernels), ["add", "square", "total"])

    def test_a_mistaken_launch_names_its_mistake(self):
        self.finish(self.start("mistaken"))
        expected = ["a grid holds integers, not (4.0,)", "add: y is on meta, not on the CPU"]
        self.assertEqual(self.out.splitlines(), [each for each in expected for _ in range(2)])

    def test_mistaken_flags_are_refused_before_the_program_starts(self):
        Path("other.json").write_text('{"format": 1, "runs": []}')
        for flags, part in [
            (["--lock", "other.json"], "not a lock file"),
            (["--frozen"], "needs --lock"),
            (["--frozen", "--lock", "absent"], "no lock file"),
            (["--compiler", "gcc"], "expected strop"),
            (["--lock", "absent/strop.lock"], "cannot write"),
        ]:
            process = self.start("sound", *flags)
            self.assertIn(part, process.communicate()[1])
            self.assertEqual(process.returncode, 2)


class StandInCase(ExecCase):
    device = "stand-in"

    def start(self, name, *flags, **variables):
        libraries = ("STROP_DRIVER", "STROP_CUPTI", "STROP_NVML")
        variables.update(dict.fromkeys(libraries, str(ROOT / "build/stand-in.so")))
        Path("ptxas").write_text(ASSEMBLER)
        Path("ptxas").chmod(0o755)
        variables.update(STAND_IN_EMULATE="1", STROP_PTXAS=str(self.folder / "ptxas"))
        return super().start(name, *flags, **variables)


class StandInTest(StandInCase):
    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "one core builds one config at a time")
    def test_a_config_that_is_slow_to_compile_races_at_the_fourth_launch(self):
        Path("held").touch()
        for launches, statuses in [("3", ["ok", "pruned"]), ("5", ["ok", "ok"])]:
            flags = "--strict", "--out", "results.json"
            [kernel] = self.finish(self.start("slow_to_compile", *flags, LAUNCHES=launches))
            [run] = json.loads(Path("results.json").read_text())["runs"]
            self.assertEqual([each["status"] for each in run["candidates"]], statuses)
            self.assertEqual("not timed" in " ".join(kernel["notes"]), "pruned" in statuses)

    def test_a_gpu_that_cannot_be_shared_safely_is_left_to_triton(self):
        for variable, reason in [("STAND_IN_MPS", "MPS"), ("STAND_IN_COMPUTE_MODE", "exclusive")]:
            [kernel] = self.finish(
                self.start("launch_total", STAND_IN_LOG="log", **{variable: "3"})
            )
            self.assertEqual(kernel["compiler"], "triton")
            self.assertIn(reason, kernel["reason"])
            self.assertFalse(Path("log").exists() and "load" in Path("log").read_text())


class EarlyTrials:
    def test_a_kernel_is_tried_while_its_graph_compiles_if_random_values_prove_as_much(self):
        kernels = self.finish(self.start("foreseen", "--strict"))
        self.assertEqual({(k["compiler"], k["launches"]) for k in kernels}, {("strop", 2)})
        # One follows indices, and the logarithm of half of all random values is NaN.
        for word, is_early in [("softmax", True), ("cos", False), ("log", False)]:
            [kernel] = [each for each in kernels if word in each["name"]]
            self.assertEqual("being compiled" in " ".join(kernel["notes"]), is_early, kernel)
            self.assertEqual(not kernel["stages_s"], is_early, kernel)


class StandInInductorTest(StandInCase, EarlyTrials):
    def start(self, name, *flags, **variables):
        return super().start(name, *flags, **{"TORCHINDUCTOR_COMPILE_THREADS": "1", **variables})

    def test_a_fault_that_only_random_values_show_is_held_against_the_kernel(self):
        process = self.start("magnitudes", "--strict", MISCOMPILE=KEEP_SIGNS)
        [kernel] = self.finish(process, status=1)
        self.assertEqual(kernel["compiler"], "triton")
        self.assertRegex(kernel["reason"], "on random values, no config .* wrong")

    def test_without_early_trials_a_kernel_is_verified_on_the_programs_values(self):
        for setting, note in [("1", "on random values"), ("0", "running program's tensors")]:
            variables = {"TORCHINDUCTOR_FX_GRAPH_CACHE": "0", "STROP_EARLY_TRIALS": setting}
            [kernel] = self.finish(self.start("magnitudes", "--strict", **variables))
            self.assertIn(note, " ".join(kernel["notes"]))

    def test_a_program_that_is_killed_while_it_compiles_leaves_no_folder(self):
        Path("temporary").mkdir()
        process = self.start("terminated", TMPDIR=str(self.folder / "temporary"))
        self.finish(process, status=128 + signal.SIGTERM)
        self.assertEqual(list(Path("temporary").glob("strop-*")), [])

    def test_ctrl_c_waits_for_no_trial_and_the_program_can_compile_again(self):
        [kernel] = self.finish(self.start("interrupted", "--strict"))
        self.assertEqual((self.out.split(), kernel["compiler"]), (["interrupted"] * 2, "strop"))

    def test_one_plan_serves_sizes_that_divide_differently(self):
        kernels = self.finish(self.start("resized", "--strict"))
        self.assertEqual([each["launches"] for each in kernels], [4])

    def test_a_launch_waits_for_a_build_that_has_begun(self):
        Path("assembled").touch()
        [kernel] = self.finish(self.start("hurried", "--strict"))
        self.assertNotIn("being compiled", " ".join(kernel["notes"]))
        assembled = Path("assembled").read_text().splitlines()
        self.assertTrue(assembled)
        self.assertEqual(len(assembled), len(set(assembled)))


class InductorTest(ExecCase):
    def test_every_kernel_of_a_compiled_model_is_served(self):
        kernels = self.finish(self.start("compiled", "--strict", TORCHINDUCTOR_COMPILE_THREADS="1"))
        self.assertGreaterEqual(len(kernels), 3)
        self.assertEqual({(k["compiler"], k["verified"]) for k in kernels}, {("strop", True)})
        self.assertGreaterEqual(min(each["launches"] for each in kernels), 2)

    def test_coordinate_descent_races_the_neighbours_of_a_winner(self):
        [kernel] = self.finish(self.start("descending", "--strict", "--out", "results.json"))
        self.assertEqual(kernel["compiler"], "strop")
        runs = json.loads(Path("results.json").read_text())["runs"]
        configs = [each["config"] for run in runs for each in run["candidates"]]
        self.assertGreater(len({(c["XBLOCK"], c["num_warps"]) for c in configs}), 3)


class GpuInductorTest(InductorTest, EarlyTrials):
    device = "cuda"

    def test_templates_and_split_scans_are_served(self):
        names = " ".join(each["name"] for each in self.finish(self.start("autotuned", "--strict")))
        self.assertRegex(names, "triton_mm.*triton_spl_")


class GpuTest(ExecCase, Programs):
    device = "cuda"


if __name__ == "__main__":
    unittest.main()
