"""Calls at the sizes of a language model, each of which launches one kernel of a public library.

The compiler is never tuned on these kernels. Whoever does so must put another in its place.
"""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOKENS, HIDDEN, INTERMEDIATE, VOCABULARY = 2048, 4096, 14336, 32000
BATCH, TIME, HEADS, HEAD, CHUNK = 4, 2048, 16, 128, 64


def function(path: str) -> Any:
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device=DEVICE).to(dtype)


def heads() -> torch.Tensor:
    return normal(BATCH, TIME, HEADS, HEAD)


def unit_heads() -> torch.Tensor:
    return functional.normalize(heads(), dim=-1)


def gates() -> torch.Tensor:
    """Logarithms of decay, summed within each chunk."""
    steps = normal(BATCH, TIME // CHUNK, CHUNK, HEADS, dtype=torch.float32)
    return (functional.logsigmoid(steps) / 16).cumsum(2).reshape(BATCH, TIME, HEADS)


def rms_norm() -> None:
    forward = function("liger_kernel.transformers.functional.liger_rms_norm")
    forward(normal(TOKENS, HIDDEN), normal(HIDDEN), 1e-6)


def layer_norm_backward() -> None:
    x = normal(TOKENS, HIDDEN)
    backward = function("liger_kernel.ops.layer_norm.layer_norm_backward")
    gradient, weight, bias = normal(TOKENS, HIDDEN), normal(HIDDEN), normal(HIDDEN)
    backward(gradient, x, weight, bias, x.mean(1), x.var(1).rsqrt())


def swiglu_backward() -> None:
    backward = function("liger_kernel.ops.swiglu.swiglu_backward")
    backward(*(normal(TOKENS, INTERMEDIATE) for _ in range(3)))


def cross_entropy() -> None:
    loss = function("liger_kernel.transformers.functional.liger_cross_entropy")
    labels = torch.randint(VOCABULARY, (TOKENS,), device=DEVICE)
    loss(normal(TOKENS, VOCABULARY).requires_grad_(), labels)


def rope() -> None:
    angles = normal(1, TIME, HEAD)
    q, k = (normal(BATCH, TIME, count, HEAD).transpose(1, 2) for count in (32, 8))
    function("liger_kernel.ops.rope.rope_forward")(q, k, angles.cos(), angles.sin())


def chunk_states() -> None:
    function("fla.ops.common.chunk_h.chunk_fwd_h")(k=unit_heads(), v=heads(), g=gates())


def chunk_outputs() -> None:
    states = normal(BATCH, TIME // CHUNK, HEADS, HEAD, HEAD)
    forward = function("fla.ops.common.chunk_o.chunk_fwd_o")
    forward(q=unit_heads(), k=unit_heads(), v=heads(), h=states, g=gates())


def delta_rule_states() -> None:
    forward = function("fla.ops.common.chunk_delta_h.chunk_gated_delta_rule_fwd_h")
    forward(k=unit_heads(), w=unit_heads() / 8, u=heads(), g=gates())


def attention() -> None:
    function("fla.ops.attn.parallel_attn")(heads(), heads(), heads())


def four_bit_product() -> None:
    gemlite = importlib.import_module("gemlite")
    gemlite.reset_config()  # its stored winners would leave one config to tune
    group = 128
    layer = gemlite.GemLiteLinear(4, group, HIDDEN, HIDDEN)
    weights = torch.randint(16, (HIDDEN, HIDDEN), device=DEVICE, dtype=torch.uint8)
    groups = (HIDDEN * HIDDEN // group, 1)
    scales = (torch.rand(groups, device=DEVICE) / 100 + 0.001).half()
    layer.pack(weights, scales, torch.randint(16, groups, device=DEVICE).half())
    layer.forward_manual(normal(TOKENS // 2, HIDDEN, dtype=torch.float16), matmul_type="GEMM")


# By the name of the kernel. The last five have dots.
CALLS: dict[str, Callable[[], None]] = {
    "_rms_norm_forward_kernel": rms_norm,
    "_layer_norm_backward_kernel": layer_norm_backward,
    "_swiglu_backward_kernel": swiglu_backward,
    "liger_cross_entropy_kernel": cross_entropy,
    "_triton_rope": rope,
    "chunk_fwd_kernel_h": chunk_states,
    "chunk_fwd_kernel_o": chunk_outputs,
    "chunk_gated_delta_rule_fwd_kernel_h_blockdim64": delta_rule_states,
    "parallel_attn_fwd_kernel": attention,
    "gemm_INT_kernel": four_bit_product,
}
