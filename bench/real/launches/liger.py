"""Liger, training a model of Llama 3's sizes."""

import importlib
from functools import partial
from typing import Any
from unittest import mock

import torch
from recording import Launch, tensor, uniform, warps

TOKENS, HIDDEN, INTERMEDIATE = 8192, 4096, 14336


def ops(name: str) -> Any:
    return importlib.import_module(f"liger_kernel.ops.{name}")


def rows() -> torch.Tensor:
    return tensor(TOKENS, HIDDEN)


def statistic() -> torch.Tensor:
    return tensor(TOKENS, dtype=torch.float32, fill=uniform(0.5, 1.5))


def cross_entropy(tokens: int, vocabulary: int) -> None:
    logits = tensor(tokens, vocabulary).requires_grad_()
    labels = tensor(tokens, dtype=torch.int64, fill={"integers": [0, vocabulary]})
    # It counts the labels that are not ignored, and checks their range.
    with mock.patch.multiple(
        type(labels),
        item=lambda _: tokens,
        tolist=lambda _: [tokens, vocabulary - 1, 0],
        __bool__=lambda _: True,
    ):
        forward = ops("cross_entropy").cross_entropy_forward
        forward(logits, labels, None, -100, 0.0, 0.0, "mean", None, False)


def rope() -> None:
    q, k = (tensor(4, 2048, heads, 128).transpose(1, 2) for heads in (32, 8))
    ops("rope").rope_forward(q, k, *(tensor(1, 2048, 128, fill=uniform(-1, 1)) for _ in range(2)))


def divergence() -> None:
    predicted = tensor(1024, 32000, dtype=torch.float32, fill=uniform(-12, -8))
    true = tensor(1024, 32000, dtype=torch.float32, fill=uniform(1e-6, 6e-5))
    ops("kl_div").kldiv_forward_triton(predicted, true, False, "batchmean", 1e-10)


LAUNCHES = {
    "rms_norm": Launch(
        "_rms_norm_forward_kernel",
        lambda: ops("rms_norm").rms_norm_forward(rows(), tensor(HIDDEN), 1e-6, 0.0, "llama", None),
        warps(4),
        vendor=("rms_norm", TOKENS, HIDDEN),
    ),
    "rms_norm_backward": Launch(
        "_rms_norm_backward_kernel",
        lambda: ops("rms_norm").rms_norm_backward(
            rows(), rows(), tensor(HIDDEN), statistic(), 0.0, 0, HIDDEN, 8, False, None
        ),
        warps(16),
    ),
    "layer_norm_backward": Launch(
        "_layer_norm_backward_kernel",
        lambda: ops("layer_norm").layer_norm_backward(
            rows(), rows(), tensor(HIDDEN), tensor(HIDDEN), statistic(), statistic()
        ),
        warps(16),
    ),
    "swiglu_backward": Launch(
        "_swiglu_backward_kernel",
        lambda: ops("swiglu").swiglu_backward(*(tensor(2048, INTERMEDIATE) for _ in range(3))),
    ),
    "geglu": Launch(
        "_geglu_tanh_forward_kernel",
        lambda: ops("geglu").geglu_forward(*(tensor(2048, INTERMEDIATE) for _ in range(2))),
        warps(32),
    ),
    "cross_entropy_odd": Launch(
        "liger_cross_entropy_kernel", partial(cross_entropy, 1024, 50257), warps(16)
    ),
    "cross_entropy": Launch("liger_cross_entropy_kernel", partial(cross_entropy, 512, 128256)),
    "rope": Launch("_triton_rope", rope, warps(8)),
    "divergence": Launch("_kldiv_kernel_forward", divergence, warps(16)),
    "softmax": Launch(
        "_softmax_single_block_forward_kernel",
        lambda: ops("softmax")._softmax_forward(tensor(4096, 8192)),
        warps(4),
    ),
    "add_rms_norm": Launch(
        "_fused_add_rms_norm_forward_kernel",
        lambda: ops("fused_add_rms_norm").fused_add_rms_norm_forward(
            rows(), rows(), tensor(HIDDEN), 1e-6, 0.0, "llama"
        ),
    ),
    "geglu_backward": Launch(
        "_geglu_tanh_backward_kernel",
        lambda: ops("geglu").geglu_backward(*(tensor(2048, 14336) for _ in range(3))),
    ),
}
