"""What a PyTorch user would call instead of each kernel of the suite."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Values = dict[str, Any]
Call = Callable[[], torch.Tensor]


def product(values: Values) -> Call:
    """cuBLAS, on weights widened beforehand."""
    weights = values["b"].to(values["a"].dtype)
    return lambda: torch.mm(values["a"], weights)


def packed_product(values: Values) -> Call:
    """cuBLAS, on weights unpacked beforehand."""
    nibbles = torch.stack([values["packed"] >> shift & 15 for shift in range(0, 32, 4)], dim=1)
    zeros, scales = (
        values[name].repeat_interleave(values["GROUP_SIZE"], dim=0) for name in ("zeros", "scales")
    )
    weights = (nibbles.flatten(0, 1).half() - zeros) * scales
    return lambda: torch.mm(values["x"], weights)


def attention(values: Values) -> Call:
    query, key, value = (values[name].unsqueeze(0) for name in "qkv")

    def call() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            out = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return out.squeeze(0)

    return call


def softmax(values: Values) -> Call:
    return lambda: torch.softmax(values["x"], dim=1)


def rmsnorm(values: Values) -> Call:
    return lambda: functional.rms_norm(values["x"], [values["C"]], values["gain"], values["eps"])


def convert(values: Values) -> Call:
    return lambda: values["x"].to(values["y"].dtype)


def transpose(values: Values) -> Call:
    return lambda: values["x"].T.contiguous()


# By the spec's name.
LIBRARY_CALLS: dict[str, Callable[[Values], Call]] = {
    "attention": attention,
    "convert": convert,
    "matmul": product,
    "mixed_mm": product,
    "rmsnorm": rmsnorm,
    "softmax": softmax,
    "transpose": transpose,
    "w4a16": packed_product,
}
