"""vLLM's own loader reads an export. Only its functions are run, so vLLM need not be importable."""

import ast
import importlib.util
import json
import os
import re
import sys
import unittest
from pathlib import Path
from unittest import mock

from strop import command
from support import Case

LOADER = "model_executor/layers/fused_moe/fused_moe.py"
FUNCTIONS = re.compile(r"get_config_file_name|get_device_name_as_file_name|\w*moe_config\w*")
TILES = {"BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 1, "num_warps": 4}


def load_functions(names):
    package = Path(importlib.util.find_spec("vllm").origin).parent
    for path in (package / "utils/platform_utils.py", package / LOADER):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef) and FUNCTIONS.fullmatch(node.name):
                node.decorator_list = []  # caches
                source = f"from __future__ import annotations\n{ast.unparse(node)}"
                exec(source, names)
    return names


class VllmLoaderTest(Case):
    def look_up(self, device, tokens, second_weights):
        settings = mock.Mock(VLLM_BATCH_INVARIANT=False, VLLM_TUNED_CONFIG_FOLDER="strop-vllm")
        names = {"envs": settings, "logger": mock.Mock(), "__file__": "absent/fused_moe.py"}
        names |= {module.__name__: module for module in (json, os, re)}
        names["get_default_config"] = lambda *_: None
        load_functions(names)
        vllm = mock.Mock(get_config=lambda: None)
        vllm.current_platform.get_device_name.return_value = device
        modules = ("vllm", "vllm.platforms", "vllm.model_executor.layers.fused_moe")
        with mock.patch.dict(sys.modules, dict.fromkeys(modules, vllm)):
            find = names["try_get_optimal_moe_config"]
            return find((8, 512, 32), second_weights, 2, "int4_w4a16", tokens, [0, 128])

    def test_an_int4_table_is_found_from_the_shape_of_the_packed_weights(self):
        for device in ("NVIDIA H100 80GB HBM3", "NVIDIA H200 NVL", "NVIDIA  PG509/210"):
            runs = [
                {
                    "spec": "moe",
                    "shape": {"M": tokens, "E": 8, "N": 256},
                    "device": {"name": device},
                    "winner": {"config": {"BLOCK_SIZE_M": tokens, **TILES}},
                }
                for tokens in (16, 128)
            ]
            Path("results.json").write_text(json.dumps({"format": 1, "runs": runs}))
            command.run("export", "results.json", "--format=vllm", "--keys=dtype=int4_w4a16")
            # Two weights to a byte.
            self.assertEqual(self.look_up(device, 20, (8, 64, 128)), {"BLOCK_SIZE_M": 16, **TILES})
            self.assertEqual(self.look_up(device, 999, (8, 64, 128))["BLOCK_SIZE_M"], 128)
            self.assertIsNone(self.look_up(device, 20, (8, 64, 256)))


if __name__ == "__main__":
    unittest.main()
