"""Ordinary calls into Liger, fla and GemLite. It knows nothing of strop.

python3 workloads.py GROUP
"""

import importlib
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HALF = torch.float16
# Batch, time, heads and head size. The time is no multiple of a chunk.
SEQUENCE = (1, 150, 2, 64)
ROWS, WIDTH = 24, 384


def normal(*shape: int, dtype: torch.dtype = HALF, scale: float = 1.0) -> torch.Tensor:
    return (torch.randn(shape, device=DEVICE) * scale).to(dtype).requires_grad_()


def derived(function: Callable[..., torch.Tensor], *shape: int, **options: Any) -> torch.Tensor:
    return function(normal(*shape, **options).detach()).requires_grad_()


def rows() -> torch.Tensor:
    return normal(ROWS, WIDTH)


def log_probabilities() -> torch.Tensor:
    return derived(lambda x: x.log_softmax(-1), ROWS, WIDTH, dtype=torch.float32)


def probabilities() -> torch.Tensor:
    return log_probabilities().detach().exp()


def labels() -> torch.Tensor:
    return torch.randint(WIDTH, (ROWS,), device=DEVICE)


def qkv() -> list[torch.Tensor]:
    unit = [derived(lambda x: functional.normalize(x, dim=-1), *SEQUENCE) for _ in "qk"]
    return [*unit, normal(*SEQUENCE)]


def gate(rank: int) -> torch.Tensor:
    return derived(lambda x: functional.logsigmoid(x) / 8, *SEQUENCE[:rank], dtype=torch.float32)


def beta() -> torch.Tensor:
    return derived(torch.sigmoid, *SEQUENCE[:3])


def train(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Forward, then backward."""
    result = function(*args, **kwargs)
    output = result[0] if isinstance(result, tuple) else result
    output.backward(torch.randn_like(output))


def liger(name: str) -> Any:
    return getattr(importlib.import_module("liger_kernel.transformers.functional"), f"liger_{name}")


def fla(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"fla.{module}"), name)


def four_bit_product(batch: int, kind: str) -> None:
    gemlite = importlib.import_module("gemlite")
    gemlite.reset_config()  # its stored winners would leave one config to tune
    inputs, outputs, group = 512, 256, 128
    layer = gemlite.GemLiteLinear(4, group, inputs, outputs)
    weights = torch.randint(16, (outputs, inputs), device=DEVICE, dtype=torch.uint8)
    groups = (outputs * inputs // group, 1)
    scales = (torch.rand(groups, device=DEVICE) / 100 + 0.001).half()
    layer.pack(weights, scales, torch.randint(16, groups, device=DEVICE).half())
    layer.forward_manual(normal(batch, inputs).detach(), matmul_type=kind)


def rope_arguments() -> list[torch.Tensor]:
    angles = normal(1, 16, 64).detach()
    return [normal(1, 4, 16, 64), normal(1, 2, 16, 64), angles.cos(), angles.sin()]


# Each group runs in a process of its own.
GROUPS: dict[str, list[Callable[[], None]]] = {
    "gemlite_split": [lambda: four_bit_product(16, "GEMM_SPLITK")],
    "gemlite_other": [
        lambda: four_bit_product(128, "GEMM"),
        lambda: four_bit_product(1, "GEMV"),
        lambda: four_bit_product(1, "GEMV_REVSPLITK"),
        lambda: four_bit_product(2, "GEMV_SPLITK"),
    ],
    "liger_norms": [
        lambda: train(liger("rms_norm"), rows(), normal(WIDTH), 1e-6),
        lambda: train(liger("layer_norm"), rows(), normal(WIDTH), normal(WIDTH), 1e-6),
        lambda: train(liger("fused_add_rms_norm"), rows(), rows(), normal(WIDTH), 1e-6),
        lambda: train(liger("poly_norm"), rows(), normal(3), normal()),
        lambda: train(liger("group_norm"), normal(2, 8, 64), normal(8), normal(8), 8, 2, 1e-6),
        lambda: train(liger("dyt"), rows(), normal(1), normal(WIDTH), normal(WIDTH)),
    ],
    "liger_activations": [
        lambda: train(liger("swiglu"), rows(), rows()),
        lambda: train(liger("geglu"), rows(), rows()),
        lambda: train(liger("relu_squared"), rows()),
        lambda: train(liger("softmax"), rows()),
        lambda: train(liger("sparsemax"), normal(ROWS, WIDTH, dtype=torch.float32)),
        lambda: train(liger("rope"), *rope_arguments()),
    ],
    "liger_losses": [
        lambda: train(liger("cross_entropy"), rows(), labels()),
        lambda: train(liger("kl_div"), log_probabilities(), probabilities()),
        lambda: train(liger("jsd"), log_probabilities(), log_probabilities().detach()),
        lambda: train(liger("tvd"), probabilities().requires_grad_(), probabilities()),
    ],
    "liger_attention": [
        lambda: train(
            liger("fused_neighborhood_attention"), *(normal(1, 2, 64, 32) for _ in "qkv")
        ),
    ],
    "fla_simple_gla": [
        # fla refuses the gated backward pass on Hopper under Triton 3.6.
        lambda: fla("ops.simple_gla", "chunk_simple_gla")(*qkv(), gate(3)),
        lambda: train(fla("ops.simple_gla", "chunk_simple_gla"), *qkv()),
    ],
    "fla_gla": [lambda: train(fla("ops.gla", "chunk_gla"), *qkv(), gate(4))],
    "fla_delta_rule": [lambda: train(fla("ops.delta_rule", "chunk_delta_rule"), *qkv(), beta())],
    "fla_attention": [lambda: train(fla("ops.attn", "parallel_attn"), *qkv())],
    "fla_recurrent": [
        lambda: train(fla("ops.gla", "fused_recurrent_gla"), *qkv(), gate(4)),
        lambda: train(fla("ops.delta_rule", "fused_recurrent_delta_rule"), *qkv(), beta()),
        lambda: train(fla("ops.hgrn", "fused_recurrent_hgrn"), normal(*SEQUENCE[:3]), gate(3)),
    ],
}


def main() -> int:
    failures = 0
    for call in GROUPS[sys.argv[1]]:
        torch.manual_seed(0)
        try:
            call()
        except Exception:
            traceback.print_exc()
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
