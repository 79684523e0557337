"""The vendor's library on the same problem, through PyTorch, with tensors of its own."""

from collections.abc import Callable

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Call = Callable[[], object]


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(dtype)


def product(m: int, n: int, k: int) -> Call:
    """cuBLAS, on 16-bit weights."""
    x, weights = normal(m, k), normal(n, k)
    return lambda: functional.linear(x, weights)


def block_scaled_product(m: int, n: int, k: int) -> Call:
    """cuBLAS, with a scale for each 1 x 128 activations and each 128 x 128 weights."""
    x, weights = (normal(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
    x_scales = torch.rand(k // 128, m, device="cuda").T
    scales = torch.rand(n // 128, k // 128, device="cuda").T
    return lambda: torch._scaled_mm(x, weights.T, x_scales, scales, out_dtype=torch.bfloat16)


def grouped_product(counts: list[int], n: int, k: int) -> Call:
    """CUTLASS, on rows that are already gathered. Each group has as many as the router gave it."""
    x, weights = normal(sum(counts), k), normal(len(counts), n, k).transpose(1, 2)
    ends = torch.tensor(counts, device="cuda").cumsum(0, dtype=torch.int32)
    return lambda: torch._grouped_mm(x, weights, ends)


def causal(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def attention(batch: int, heads: int, kv_heads: int, length: int) -> Call:
    """cuDNN, unpaged."""
    inputs = [normal(batch, count, length, 128) for count in (heads, kv_heads, kv_heads)]
    return lambda: causal(*inputs)


def attention_backward(batch: int, heads: int, kv_heads: int, length: int) -> Call:
    """cuDNN, with its passes before and after the main kernel."""
    inputs = [normal(batch, n, length, 128).requires_grad_() for n in (heads, kv_heads, kv_heads)]
    out, gradient = causal(*inputs), normal(batch, heads, length, 128)
    return lambda: torch.autograd.grad(out, inputs, gradient, retain_graph=True)


def layer_norm(rows: int, width: int) -> Call:
    x, gain, bias = normal(rows, width), normal(width), normal(width)
    return lambda: functional.layer_norm(x, [width], gain, bias)


def rms_norm(rows: int, width: int) -> Call:
    x, gain = normal(rows, width), normal(width)
    return lambda: functional.rms_norm(x, [width], gain, 1e-6)
