import contextlib
import importlib.util
import os
import random
import shutil
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import strop
import torch
import triton
import triton.language as tl
from strop.jit import graph
from strop.live import native, request, resident, storages
from support import ROOT, Case
from torch.testing import assert_close

ANSWER = storages.StorageServer.answer
NEWER_TRITON = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 4)


class Foreign:
    """Offers nothing but DLPack."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class KernelCase(Case):
    device = "cpu"

    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        self.enter(torch.device(self.device))
        self.addCleanup(resident.stop_all)  # which may still be building into the cache
        self.addCleanup(sys.modules.pop, "tuned_kernels")
        self.source = Path(shutil.copy(Path(__file__).with_name("tuned_kernels.py"), self.folder))
        self.requests = self.enter(mock.patch.object(resident, "ask", wraps=resident.ask))
        self.restart()

    def tunings(self):
        return sum(call.args[1]["action"] != "lower" for call in self.requests.call_args_list)

    def restart(self):
        spec = importlib.util.spec_from_file_location("tuned_kernels", self.source)
        self.k = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        exec(compile(self.source.read_text(), self.source, "exec"), vars(self.k))

    def check_scale(self, x, factor=2.0, offset=0.0, wrap=lambda tensor: tensor):
        expected = x * factor + offset
        self.k.scale[self.k.cover(len(x))](wrap(x), len(x), factor)
        assert_close(x, expected)

    def check_split_product(self, product):
        a, b = torch.randn(16, 128), torch.randn(128, 16)
        for _ in range(2):
            assert_close(product(a, b), a @ b, rtol=1e-4, atol=1e-4)
        self.assertEqual(self.k.split_product.best_config.kwargs, {"SPLIT": 4})

    def product(self, a, b):
        c = torch.ones(16, 16, device=a.device)
        self.k.split_product[lambda meta: (meta["SPLIT"],)](a, b, c, a.shape[1])
        return c

    def round_to(self, x, dtype):
        y = torch.empty_like(x)
        self.k.rounded[self.k.cover(x.numel())](x, y, x.numel(), TYPE=dtype)
        return y


class Launches:
    """What must hold on every device."""

    def test_tuning_leaves_the_tensors_alone_and_happens_once(self):
        x = torch.randn(100)
        for factor in (2.0, -0.5):
            self.check_scale(x, factor)
        self.assertEqual(self.tunings(), 1)
        self.assertEqual(
            [each["status"] for each in self.k.scale.runs[0]["candidates"]], ["ok"] * 2
        )
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.check_scale, [x.clone() for _ in range(8)]))

    def test_pruning_hooks_and_atomics_also_after_a_restart(self):
        self.check_split_product(self.product)
        self.restart()
        self.check_split_product(self.product)
        self.assertEqual(self.tunings(), 1)

    def test_one_plain_build_gives_the_reference_at_two_lengths(self):
        self.enter(mock.patch.dict(os.environ, STROP_INTERPRET_SECONDS="0"))
        x, y, builds = torch.randn(8, 256), torch.empty(8, 256), []
        for rows, unread in [(16, x), (7, x.clone())]:
            self.k.repeat_rows[(8,)](x, unread, y, rows)
            assert_close(y, x[torch.arange(8) % rows])
            self.assertEqual(self.k.repeat_rows.runs[0]["reference"]["kind"], "device")
            builds.append(len(list(self.folder.glob("cache/builds/*"))))
        self.assertEqual(builds, [2, 3])


class CpuTest(KernelCase, Launches):
    def test_other_traits_get_a_binary_of_their_own(self):
        self.check_scale(torch.randn(64))
        self.check_scale(torch.randn(65)[1:])
        self.check_scale(torch.randn(64), factor=1)
        self.check_scale(torch.randn(64), factor=3)
        self.assertEqual((self.tunings(), len(self.k.scale.runs[0]["candidates"])), (4, 1))

    def test_a_repeated_call_is_told_from_those_that_only_resemble_it(self):
        x = torch.ones(64)
        launch = self.k.scale[self.k.cover(64)]
        for _ in range(2):
            launch(x, 64, factor=2.0, bias=1.0)
        with mock.patch.object(self.k.scale, "launch_slowly", side_effect=AssertionError):
            launch(x, 64, factor=1.0, bias=-6.0)
        assert_close(x, torch.ones(64))
        launch(x, 64, bias=2.0, factor=3.0)
        launch(x, 64, bias=1.0, factor=2)
        launch(x, 64, 0.5, bias=0.5)
        assert_close(x, torch.full([64], 6.0))

    def test_dlpack_at_any_alignment(self):
        self.check_scale(torch.randn(40), wrap=Foreign)
        self.check_scale(torch.randn(41)[1:], wrap=Foreign)

    def test_a_changed_helper_or_a_damaged_store_is_noticed(self):
        self.check_scale(torch.randn(20))
        self.source.write_text(self.source.read_text().replace("value + 0", "value + 5"))
        self.restart()
        self.check_scale(torch.randn(20), offset=5)
        for suffix in ("image", "kernel", "winner"):
            for file in self.folder.glob(f"cache/python/*.{suffix}"):
                file.write_bytes(file.read_bytes()[:-3])
            self.restart()
            self.check_scale(torch.randn(20), offset=5)
        self.assertEqual(self.tunings(), 5)

    def test_heuristics_are_run_at_every_launch(self):
        for n in (64, 48, 80, 64):
            memory = torch.randn(128)
            out = torch.zeros(128)
            self.k.rounded[self.k.cover(n)](memory[:n], out[:n], n, tl.float16)
            assert_close(out[:n], memory[:n].half().float(), rtol=0, atol=0)
            self.assertFalse(out[n:].any())

    def test_a_config_that_overruns_is_never_launched(self):
        x, y = torch.randn(48), torch.empty(48)
        self.k.unmasked[self.k.cover(48)](x, y, 0)
        assert_close(y, x + 1)
        statuses = [each["status"] for each in self.k.unmasked.runs[0]["candidates"]]
        self.assertEqual(statuses, ["ok", "fault"])
        self.k.unmasked[self.k.cover(5)](x[16:21], y.zero_()[:5], 1)
        assert_close(y[:16], x[16:32] + 1)
        self.assertIn("past the end of a slice", " ".join(self.k.unmasked.runs[0]["notes"]))
        with self.assertRaisesRegex(strop.StropError, "fault"):
            self.k.unmasked[self.k.cover(5)](x[:5].clone(), y[:5].clone(), 2)
        self.assertIn("tuned again for each bucket, which it never reads", self.warned())

    def test_a_coarse_check_is_warned_of(self):
        self.check_scale(torch.randn(64))
        self.assertNotIn("coarse", self.warned())
        self.k.scale[self.k.cover(64)](torch.randn(64).to(torch.float8_e5m2), 64, 1.3)
        self.assertIn("the check of scale is coarse", self.warned())

    def test_a_kernel_whose_every_output_depends_on_order_runs_unverified(self):
        head, links = torch.full([1], -1, dtype=torch.int32), torch.zeros(128, dtype=torch.int32)
        self.k.push[self.k.cover(128)](head, links)
        self.assertEqual(sorted([*links.tolist(), head.item()]), list(range(-1, 128)))
        self.assertIn("push runs unverified", self.warned())

    def bytes_read(self, tensor):
        """By each request from here on, but those that copy the tensor whole."""
        answers = self.enter(mock.patch.object(storages.StorageServer, "answer", autospec=True))
        answers.side_effect = ANSWER
        requests = answers.mock_calls
        return lambda: [c.args[4] * c.args[6] for c in requests if c.args[4] != tensor.nbytes]

    def test_columns_reach_the_interpreter_without_what_lies_between(self):
        x, y = torch.randn(1000, 16384).half(), torch.empty(64)
        sizes = self.bytes_read(x)
        for first, step in [(0, 1), (999, -1)]:
            self.k.column_sums[self.k.cover(64)](x, y, *x.shape, first, step)
            assert_close(y, x[:, :64].float().sum(0), rtol=0, atol=1e-3)
        self.assertLess(sum(sizes()), x.nbytes)
        self.assertLess(len(sizes()), 250)

    def test_a_gather_reaches_the_interpreter_in_few_requests(self):
        x, y = torch.randn(1 << 24), torch.empty(512)
        sizes = self.bytes_read(x)
        places = torch.randint(len(x), y.shape)
        self.k.pick[self.k.cover(512)](x, places, y)
        assert_close(y, x[places], rtol=0, atol=0)
        self.assertLess(sum(sizes()), x.nbytes / 8)
        self.assertLess(len(sizes()), 100)

    def test_a_thousand_lengths_take_few_tunings(self):
        self.enter(mock.patch.dict(os.environ, STROP_MAX_TUNINGS="2"))
        for n in [1024, 1, 1023, 65537, *random.Random(0).sample(range(1, 5000), 1000)]:
            self.check_scale(torch.randn(n))
        # Two tunings, and at most one check of each winner for each divisor of n.
        self.assertLessEqual(self.tunings(), 2 + 2 * 5)
        self.assertIn("unverified at their own size", self.warned())
        self.assertNotIn("never reads", self.warned())

    def test_real_indices_tuples_and_library_calls(self):
        table, indices, y = torch.randn(3), torch.randint(3, [16]), torch.empty(16)
        self.k.gather[(1,)]((table, indices), y)
        assert_close(y, table[indices].tanh() + table[indices].sin())

    @unittest.skipUnless(NEWER_TRITON, "this Triton has no tensor descriptors")
    def test_descriptors(self):
        from triton.tools.tensor_descriptor import TensorDescriptor

        x, y = torch.randn(40, 16), torch.empty(40, 16)
        self.k.double_blocks[(3,)](*(TensorDescriptor.from_tensor(t, [16, 16]) for t in (x, y)))
        assert_close(y, 2 * x)

    def test_a_reference_judges_and_warmup_launches_nothing(self):
        def tuned(reference):
            judge = {"reference": reference, "tolerance": {"rtol": 1e-5}}
            return strop.autotune(self.k.blocks(16), ["n"], **judge)(self.k.scale.fn)

        x = torch.ones(16)
        right = tuned(lambda x, factor: {"x": x * factor})
        right.warmup(x, 16, 2.0, grid=(1,))
        self.assertEqual((x.sum(), list(right.cache)), (16, [(16, "torch.float32")]))
        torch.library.wrap_triton(right)[(1,)](x, 16, 2.0)
        self.assertEqual((x.sum(), self.tunings()), (32, 1))
        with self.assertRaisesRegex(strop.StropError, "wrong"):
            tuned(lambda x, factor: {"x": x + factor + 1})[(1,)](x, 16, 2.0)

    def test_the_helper_that_python_holds_is_the_one_that_runs(self):
        self.check_scale(torch.randn(20))
        self.k.finish = self.k.raised
        self.source.unlink()
        self.check_scale(torch.randn(20), offset=7)

    def test_a_closure_is_read_again_once_it_is_rebound(self):
        @strop.autotune(self.k.blocks(16), key=[])
        @triton.jit
        def fill(x, args, BLOCK: tl.constexpr):
            tl.store(x + tl.arange(0, BLOCK), args + offset)

        x = torch.empty(16)
        for offset in (tl.constexpr(1), tl.constexpr(5)):
            fill[(1,)](x, 10)
            assert_close(x, torch.full_like(x, 10 + offset.value))

    def test_a_patched_builtin_and_an_updated_source_are_followed(self):
        self.enter(mock.patch.object(tl, "sin", tl.cos))
        x, y = torch.randn(16), torch.empty(16)
        self.k.gather[(1,)]((x, torch.arange(16)), y)
        assert_close(y, x.tanh() + x.cos())
        kernel = self.k.gather.fn
        vars(kernel)["_src" if "_src" in vars(kernel) else "src"] = kernel.src.replace(") +", ") -")
        self.k.gather[(1,)]((x, torch.arange(16)), y)
        assert_close(y, x.tanh() - x.cos())

    def test_a_warm_up_on_constants_does_not_hide_a_dropped_tail(self):
        for in_place, value in [(False, 0.0), (False, -3.0), (True, 0.0)]:
            with contextlib.suppress(strop.StropError):
                self.k.mean[(1,)](torch.full((127,), value), torch.empty(1), 127, in_place)
            self.assertIn(self.k.mean.runs[0]["candidates"][1]["status"], ("disputed", "wrong"))

    def test_nothing_to_do_and_bad_calls(self):
        self.check_scale(torch.empty(0))
        x = torch.ones(4)
        for args, keywords, part in [
            ((x, 4), {}, "lacks the argument factor"),
            ((x, 4, 1.0), {"n": 4}, "twice"),
            ((x, 4, 1.0), {"BLOCK": 4}, "set by a config"),
            ((x, 4, 1.0), {"other": 4}, "no parameter 'other'"),
            ((x, 4, {}), {}, "cannot pass a dict"),
        ]:
            self.assertRaisesRegex(TypeError, part, self.k.scale[(1,)], *args, **keywords)
        self.assertRaisesRegex(strop.StropError, "on meta", self.k.scale[(1,)], x.to("meta"), 4, 1)
        self.assertRaisesRegex(TypeError, "goes above", strop.autotune([], []), lambda: 0)
        self.assertEqual(self.tunings(), 0)


class EmulatorTest(KernelCase, Launches):
    """The CUDA path, on the stand-in driver, whose emulator reads host memory."""

    def setUp(self):
        super().setUp()
        stand_in = str(ROOT / "build/stand-in.so")
        variables = dict.fromkeys(("STROP_DRIVER", "STROP_CUPTI", "STROP_NVML"), stand_in)
        self.enter(mock.patch.dict(os.environ, variables, STAND_IN_EMULATE="1", STROP_PTXAS="none"))
        device = native.Device(0, 90, "stand-in", int)
        self.enter(mock.patch.object(request, "device_of", lambda place: device))

    def test_in_a_large_case_a_config_that_races_gives_no_reference(self):
        self.enter(mock.patch.dict(os.environ, STROP_INTERPRET_SECONDS="0"))
        y = torch.zeros(1)
        with self.assertRaisesRegex(strop.StropError, "2 wrong: two programs race on y"):
            self.k.racing_sum[self.k.cover(128)](torch.randn(128), y)
        self.assertEqual(y.item(), 0)


class Graphs:
    backend = "inductor"

    def compile(self, function, **options):
        torch._dynamo.reset()
        return torch.compile(function, fullgraph=True, backend=self.backend, **options)

    def test_a_dtype_as_a_constexpr(self):
        compiled = self.compile(lambda x, dtype: self.round_to(x + 1, dtype) * 2, dynamic=True)
        for n, dtype, same in [(40, tl.float16, torch.half), (50, tl.bfloat16, torch.bfloat16)]:
            x = torch.randn(n)
            assert_close(compiled(x, dtype), (x + 1).to(same).float() * 2, rtol=0, atol=0)

    def test_pruning_and_a_split_product_with_atomics(self):
        self.check_split_product(self.compile(self.product))

    def test_an_input_is_mutated_in_order(self):
        def step(x):
            before = x.sum()
            self.k.scale[self.k.cover(len(x))](x, len(x), 3.0)
            return before, x.sum()

        x = torch.ones(20)
        self.assertEqual([each.item() for each in self.compile(step)(x)], [20, 60])
        assert_close(x, torch.full([20], 3.0))

    def test_only_what_is_written_is_declared(self):
        named = {name: torch.empty(1) for name in "abc"}
        self.assertEqual(graph.mutated(self.k.split_product, {**named, "K": 64}), {"c"})


class CpuGraphTest(KernelCase, Graphs):
    backend = os.environ.get("STROP_TEST_BACKEND", "aot_eager")


@unittest.skipUnless(torch.cuda.is_available(), "there is no GPU")
class GpuTest(KernelCase, Launches, Graphs):
    device = "cuda"

    def test_a_launch_can_be_captured(self):
        x = torch.ones(64)
        self.check_scale(x)
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            self.k.scale[self.k.cover(64)](x, 64, 2.0)
        captured.replay()
        assert_close(x, torch.full([64], 4.0))


if __name__ == "__main__":
    unittest.main()
