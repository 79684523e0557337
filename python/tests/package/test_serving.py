"""Exported tables go through the launchers of vLLM and SGLang, as far as the kernel's signature.

The modules on the way from a layer to its kernel are the engine's own. Its other modules, most of
which need a GPU, are mocks.
"""

import importlib.machinery
import importlib.util
import inspect
import json
import os
import sys
import unittest
from pathlib import Path
from unittest import mock

import torch
import triton
import triton.language as tl
from strop import command
from support import Case

EXPERTS, HIDDEN, INNER, GROUP = 8, 512, 256, 128
# Not what either engine would choose by itself.
TILES = {"BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 5, "num_warps": 2}
ROWS = {64: 16, 512: 32}  # BLOCK_SIZE_M for each count of tokens
DEVICES = ("NVIDIA H100 80GB HBM3", "NVIDIA H200 NVL")
WEIGHTS = {"fp8_w8a8": torch.float8_e4m3fn, "int8_w8a8": torch.int8, "int8_w8a16": torch.int8}


class Kernel:
    """Stands for `triton.jit`. A launch fails as Triton's does on an argument too many or few."""

    launches = []

    def __init__(self, function):
        self.signature = inspect.signature(function)

    def __getitem__(self, grid):
        def launch(*values, num_warps=None, num_stages=None, launch_pdl=None, **named):
            arguments = self.signature.bind(*values, **named).arguments
            assert grid(arguments)[0] > 0
            self.launches.append({**arguments, "num_warps": num_warps})

        return launch


def jit(function=None, **_):
    return Kernel(function) if function else jit


class MockedPackage:
    """An import hook that answers every module of a package with a mock."""

    def __init__(self, name):
        self.name = name
        self.folder = Path(importlib.util.find_spec(name).origin).parent

    def find_spec(self, name, *_):
        is_own = name.partition(".")[0] in (self.name, "sgl_kernel")
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_own else None

    def create_module(self, spec):
        return mock.MagicMock(__path__=[], __spec__=spec)

    def exec_module(self, module):
        pass

    def mocked(self, name):
        return importlib.import_module(f"{self.name}.{name}")

    def real(self, name):
        path = self.folder / f"{name.replace('.', '/')}.py"
        spec = importlib.util.spec_from_file_location(f"{self.name}.{name}", path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def align(topk_ids, block_rows, experts, *_, **__):
    rows = topk_ids.numel() + experts * (block_rows - 1)
    return (torch.zeros(count, dtype=torch.int32) for count in (rows, rows // block_rows, 1))


def quantise(values, *_, **__):
    return values, torch.ones(len(values), values.shape[-1] // GROUP)


def experts_arguments(dtype, tokens, block_shape):
    """What both engines' `fused_experts_impl` take."""
    hidden = {"fp32": torch.float32, "bf16": torch.bfloat16}.get(dtype, torch.float16)
    packing = 2 if dtype == "int4_w4a16" else 1
    arguments = {
        "hidden_states": torch.zeros(tokens, HIDDEN, dtype=hidden),
        "topk_weights": torch.ones(tokens, 2),
        "topk_ids": torch.zeros(tokens, 2, dtype=torch.int32),
        "block_shape": block_shape,
    }
    for name, rows, columns in (("w1", 2 * INNER, HIDDEN), ("w2", HIDDEN, INNER)):
        weights = torch.uint8 if packing == 2 else WEIGHTS.get(dtype, hidden)
        arguments[name] = torch.empty(EXPERTS, rows, columns // packing, dtype=weights)
        if "_" in dtype:
            scaled_rows = rows // (block_shape and block_shape[0] or 1)
            arguments[f"{name}_scale"] = torch.ones(EXPERTS, scaled_rows, columns // GROUP)
            arguments[f"use_{dtype}"] = True
    return arguments


class EngineCase(Case):
    def open(self, name):
        self.format, self.package = name, MockedPackage(name)
        self.enter(mock.patch.dict(sys.modules))
        self.enter(mock.patch.object(sys, "meta_path", [self.package, *sys.meta_path]))
        self.enter(mock.patch.object(triton, "jit", jit))

    def export(self, device, keys):
        """Into a folder of its own, which it returns."""
        runs = [
            {
                "spec": "layer",
                "shape": {"M": tokens, "N": INNER},
                "device": {"name": device},
                "compiler": {"name": "triton", "version": triton.__version__},
                "winner": {"config": {"BLOCK_SIZE_M": rows, **TILES}},
            }
            for tokens, rows in ROWS.items()
        ]
        Path("results.json").write_text(json.dumps({"format": 1, "runs": runs}))
        out = f"tables-{len(os.listdir())}/configs"
        command.run(
            "export", "results.json", f"--format={self.format}", f"--keys={keys}", f"--out={out}"
        )
        return out

    def assert_launched(self, count, tokens):
        expected = {"BLOCK_SIZE_M": ROWS[tokens], **TILES}
        launched = [{name: each[name] for name in expected} for each in Kernel.launches]
        Kernel.launches.clear()
        self.assertEqual(launched, [expected] * count)

    def check_experts(self, layers, launch):
        for device in DEVICES:
            for dtype, block_shape, more in layers:
                with self.subTest(device=device, dtype=dtype, block_shape=block_shape):
                    keys = f"E={EXPERTS},dtype={dtype},block_shape={block_shape or [0, 0]}"
                    folder = self.export(device, keys + "".join(f",{key}=true" for key in more))
                    for tokens in ROWS:
                        arguments = experts_arguments(dtype, tokens + 3, block_shape)
                        launch(device, folder, **arguments, **dict.fromkeys(more, True))
                        self.assert_launched(2, tokens)

    def check_dense(self, dtype, module, product, name_device):
        for device in DEVICES:
            folder = self.export(device, f"K={HIDDEN},dtype={dtype},block_shape=[128,128]")
            # These tables are read only from beside the module.
            module.__file__ = os.path.join(folder, "../module.py")
            name_device(device)
            for tokens in ROWS:
                left, left_scales = quantise(torch.empty(tokens, HIDDEN, dtype=WEIGHTS[dtype]))
                right = torch.empty(INNER, HIDDEN, dtype=WEIGHTS[dtype])
                right_scales = torch.ones(INNER // GROUP, HIDDEN // GROUP)
                forget_tables(module)
                product(left, right, left_scales, right_scales, [GROUP, GROUP])
                self.assert_launched(1, tokens)


def forget_tables(module):
    for name, value in vars(module).items():
        if name.startswith("get_") and name.endswith("_configs"):
            value.cache_clear()


class VllmTest(EngineCase):
    def setUp(self):
        super().setUp()
        self.open("vllm")
        mocked = self.package.mocked
        self.settings = sys.modules["vllm.envs"] = mocked("envs")
        sys.modules["vllm"].envs = self.settings
        self.settings.VLLM_BATCH_INVARIANT = False
        mocked("triton_utils").configure_mock(triton=triton, tl=tl)
        self.platform = mocked("platforms").current_platform
        self.platform.is_rocm.return_value = False
        self.package.real("utils.platform_utils")

    def name_device(self, device):
        self.platform.get_device_name.return_value = device
        sys.modules["vllm.utils.platform_utils"].get_device_name_as_file_name.cache_clear()

    def test_experts(self):
        layer = "model_executor.layers.fused_moe"
        mocked = self.package.mocked
        mocked(layer).get_config.return_value = None
        mocked(f"{layer}.moe_align_block_size").moe_align_block_size = align
        utilities = mocked(f"{layer}.utils")
        utilities.resolve_moe_use_td.return_value = False
        utilities.moe_kernel_quantize_input = lambda A, quant_dtype, **_: (
            quantise(A) if quant_dtype else (A, None)
        )
        self.package.real(f"{layer}.config")
        moe = self.package.real(f"{layer}.fused_moe")
        moe.mk.FusedMoEExpertsModular.adjust_N_for_activation.return_value = INNER

        def launch(device, folder, **arguments):
            self.name_device(device)
            self.settings.VLLM_TUNED_CONFIG_FOLDER = folder
            forget_tables(moe)
            moe.fused_experts_impl(**arguments)

        layers = [(dtype, None, ()) for dtype in ("fp16", "bf16", "fp32", "int8_w8a8")]
        layers += [("fp8_w8a8", [GROUP, GROUP], ()), ("fp8_w8a8", None, ())]
        layers += [(dtype, [0, GROUP], ()) for dtype in ("int4_w4a16", "int8_w8a16")]
        self.check_experts(layers, launch)

    def test_dense(self):
        module = self.package.real("model_executor.layers.quantization.utils.fp8_utils")
        self.check_dense("fp8_w8a8", module, module.w8a8_triton_block_scaled_mm, self.name_device)


class SglangTest(EngineCase):
    def setUp(self):
        super().setUp()
        self.open("sglang")
        # PyTorch's compiler takes seconds to import.
        compiler = mock.Mock(is_compiling=lambda: False)
        self.enter(
            mock.patch.dict(vars(torch), compile=lambda function: function, _dynamo=compiler)
        )
        self.utilities = self.package.mocked("srt.utils")
        for name in ("is_hip", "is_xpu", "is_cpu", "is_musa", "is_gfx1250_supported"):
            getattr(self.utilities, name).return_value = False
        settings = self.package.mocked("srt.runtime_context").get_exec()
        settings.deterministic.enable_deterministic_inference = False

    def name_device(self, device):
        self.utilities.get_device_name.return_value = device

    def test_experts(self):
        layer = "srt.layers.moe.moe_runner.triton_utils"
        mocked = self.package.mocked
        mocked(layer).configure_mock(get_config=lambda: None, get_config_lookup=lambda: None)
        mocked(f"{layer}.moe_align_block_size").moe_align_block_size = align
        mocked("srt.layers.moe.utils").get_moe_padding_size.return_value = 0
        mocked("kernels.ops.quantization.fp8_kernel").configure_mock(
            scaled_fp8_quant=quantise, sglang_per_token_group_quant_fp8=quantise
        )
        mocked("kernels.ops.quantization.int8_kernel").per_token_quant_int8 = quantise
        self.package.real("kernels.ops.moe.fused_moe_triton_kernels")
        tables = self.package.real(f"{layer}.fused_moe_triton_config")
        tables.logger = mock.Mock()
        moe = self.package.real(f"{layer}.fused_moe")

        def launch(device, folder, **arguments):
            self.name_device(device)
            os.environ["SGLANG_MOE_CONFIG_DIR"] = folder
            forget_tables(tables)
            moe.fused_experts_impl(**arguments, no_combine=True, filter_expert=False)

        layers = [(dtype, None, ()) for dtype in ("fp16", "bf16", "fp32", "fp8_w8a8")]
        layers += [("fp8_w8a8", [GROUP, GROUP], ()), ("int8_w8a8", None, ("per_channel_quant",))]
        layers += [(dtype, [0, GROUP], ()) for dtype in ("int4_w4a16", "int8_w8a16")]
        self.check_experts(layers, launch)

    def test_dense(self):
        fp8 = self.package.real("kernels.ops.gemm.fp8_kernel")
        self.check_dense("fp8_w8a8", fp8, fp8.w8a8_block_fp8_matmul_triton, self.name_device)
        int8 = self.package.real("kernels.ops.gemm.int8_kernel")
        self.check_dense("int8_w8a8", int8, int8.w8a8_block_int8_matmul, self.name_device)


if __name__ == "__main__":
    unittest.main()
