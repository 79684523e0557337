"""What torch.compile generates: flex attention, and fused passes."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch._inductor.compile_fx
from hosts import INDUCTOR_SETTINGS
from recording import Config, Launch, Recorded, evenly, indices, tensor, uniform
from torch._inductor import config as settings
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_heuristics import CachingAutotuner
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

BATCH, HEADS, LENGTH, HEAD, BLOCK = 2, 16, 4096, 128, 128
FP32 = torch.float32


def variants_of(tuner: Any, args: tuple[Any, ...], extra: list[Config]) -> Recorded:
    names = [each.name for each in tuner.fn.params if not each.is_constexpr]
    constants = {n: v for n, v in tuner.triton_meta["constants"].items() if n not in names}
    variants = []
    for config in evenly(tuner.configs):
        values, grid = tuner._interpret_args_grid(args, config)
        named = constants | dict(zip(names, values, strict=True)) | config.all_kwargs()
        variants += [(named | more, grid) for more in [{}, *extra]]
    return Recorded(tuner.fn, variants)


def generated(
    function: Callable[..., Any],
    inputs: Callable[[], list[torch.Tensor]],
    prefix: str,
    extra: list[Config],
) -> Recorded:
    """The first kernel whose name starts so, with Inductor's own configs, and each with `extra`."""
    found = []

    def run(tuner: Any, *args: Any, **_: Any) -> None:
        if tuner.fn.fn.__name__.startswith(prefix):
            found.append(variants_of(tuner, args, extra))

    def allocate(sides: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(sides, strides, dtype=dtype, device="cuda")

    with contextlib.ExitStack() as patches:
        for patch in (
            settings.patch(INDUCTOR_SETTINGS),
            mock.patch.multiple(CachingAutotuner, run=run, precompile=mock.Mock()),
            mock.patch.object(torch._C._dynamo.guards, "_empty_strided_cuda", allocate),
            mock.patch.object(torch._C, "_cuda_getCurrentRawStream", lambda _: 0),
            mock.patch.object(torch._inductor.utils, "copy_misaligned_inputs", lambda *_: ([], [])),
            mock.patch.object(triton_helpers, "set_driver_to_gpu"),
            torch.no_grad(),
        ):
            patches.enter_context(patch)
        values = inputs()
        graph = make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)(*values)
        torch._inductor.compile(graph, values)(*values)
    return found[0]


def causal_blocks() -> list[torch.Tensor]:
    """The counts and lists of partly and wholly visible blocks, by query and then by key."""
    count = LENGTH // BLOCK
    own = np.arange(count)
    rotated = (own[:, None] + own) % count
    tables = [np.ones(count), rotated, own, np.tile(own, (count, 1))]
    tables += [np.ones(count), rotated, count - 1 - own, (rotated + 1) % count]
    return [indices(each.astype(np.int32)[None, None]) for each in tables]


def heads(count: int) -> list[torch.Tensor]:
    return [tensor(BATCH, HEADS, LENGTH, HEAD) for _ in range(count)]


def causal(blocks: tuple[torch.Tensor, ...]) -> tuple[Any, ...]:
    """The block mask, the scale and the options that flex_attention passes to its operator."""
    flags = ("PRESCALE_QK", "ROWS_GUARANTEED_SAFE", "BLOCKS_ARE_CONTIGUOUS", "OUTPUT_MAX")
    options = dict.fromkeys(flags, False) | {"WRITE_DQ": True, "OUTPUT_LOGSUMEXP": True}
    mask = (LENGTH, LENGTH, *blocks, BLOCK, BLOCK, lambda b, h, query, key: query >= key)
    return mask, HEAD**-0.5, options


def flex_forward(*tensors: torch.Tensor) -> Any:
    return torch.ops.higher_order.flex_attention(
        *tensors[:3], lambda score, *_: score, *causal(tensors[3:])
    )[:2]


def flex_backward(*tensors: torch.Tensor) -> Any:
    def joint(score: Any, b: Any, h: Any, query: Any, key: Any, gradient: Any) -> list[Any]:
        return [gradient, None, None, None, None]

    q, k, v, out, gradient, sums = tensors[:6]
    return torch.ops.higher_order.flex_attention_backward(
        q, k, v, out, sums, gradient, None, lambda score, *_: score, joint, *causal(tensors[6:])
    )[:3]


def add_and_normalise(x: torch.Tensor, residual: torch.Tensor, gain: torch.Tensor) -> Any:
    total = x + residual
    wide = total.float()
    return total, (wide * torch.rsqrt(wide.square().mean(-1, True) + 1e-6)).to(x.dtype) * gain


def adam(
    weight: torch.Tensor, gradient: torch.Tensor, mean: torch.Tensor, square: torch.Tensor
) -> Any:
    mean, square = 0.9 * mean + 0.1 * gradient, 0.95 * square + 0.05 * gradient * gradient
    return weight * 0.999 - 0.001 * mean / (square.sqrt() + 1e-8), mean, square


def launch(
    prefix: str,
    function: Callable[..., Any],
    inputs: Callable[[], list[torch.Tensor]],
    extra: tuple[Config, ...] = ({"num_warps": 4},),
    vendor: tuple[Any, ...] = (),
) -> Launch:
    call = partial(generated, function, inputs, prefix, list(extra))
    return Launch(prefix, call, vendor=vendor)


LAUNCHES = {
    "flex_attention": launch(
        "triton_tem",
        flex_forward,
        lambda: [*heads(3), *causal_blocks()],
        ({"num_stages": 2},),
        ("attention", BATCH, HEADS, HEADS, LENGTH),
    ),
    "flex_attention_backward": launch(
        "triton_tem",
        flex_backward,
        lambda: [
            *heads(5),
            tensor(BATCH, HEADS, LENGTH, dtype=FP32, fill=uniform(11, 13)),
            *causal_blocks(),
        ],
        ({"num_stages": 2},),
        ("attention_backward", BATCH, HEADS, HEADS, LENGTH),
    ),
    "add_and_normalise": launch(
        "triton_red",
        add_and_normalise,
        lambda: [tensor(8192, 4096), tensor(8192, 4096), tensor(4096)],
    ),
    "log_softmax": launch(
        "triton_red", lambda x: functional.log_softmax(x, -1), lambda: [tensor(1024, 50257)]
    ),
    "bias_gradient": launch("triton_red", lambda x: x.sum(0), lambda: [tensor(8192, 4096)]),
    "bias_and_gelu": launch(
        "triton_poi",
        lambda x, bias: functional.gelu(x + bias),
        lambda: [tensor(8192, 3072), tensor(3072)],
    ),
    "adam": launch(
        "triton_poi",
        adam,
        lambda: [tensor(4096, 2048, dtype=FP32, fill=uniform(0.1, 1)) for _ in range(4)],
    ),
}
