"""Trains three models through Inductor for one step, and compares each result with eager PyTorch.

    strop exec --strict --summary summary.json -- python3 bench/conformance/inductor.py [MODEL...]

so that every kernel that Inductor generates must compile and verify. Without a GPU, Inductor is
made to generate its kernels for an H100, and they run on the CPU.
"""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch._inductor.compile_fx
from torch import nn
from torch._inductor import config as settings
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.runtime import triton_helpers
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

sys.path.append(str(Path(__file__).parents[1] / "real"))
from hosts import INDUCTOR_SETTINGS, fake_h100

Tensors = list[torch.Tensor]
WORDS, WIDTH, HEADS, LENGTH, BATCH = 1000, 96, 4, 50, 3
SETTINGS = INDUCTOR_SETTINGS | {
    "joint_graph_constant_folding": False,
    "layout_optimization": False,
    "pattern_matcher": False,  # which would hand attention to a library
}


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)])
        self.qkv, self.gates = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.embed(tokens)
        heads = self.qkv(self.norms[0](x)).view(BATCH, LENGTH, 3, HEADS, -1)
        q, k, v = heads.permute(2, 0, 3, 1, 4)
        places = torch.arange(LENGTH, device=x.device)
        angles = places[:, None] * 0.5 ** torch.arange(q.shape[-1], device=x.device)
        q, k = (t * angles.cos() + t.roll(q.shape[-1] // 2, -1) * angles.sin() for t in (q, k))
        scores = (q @ k.mT / 5).masked_fill(places[:, None] < places, -torch.inf)
        x = x + (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        gate, up = self.gates(self.norms[1](x)).chunk(2, -1)
        logits = self.head(x + functional.silu(gate) * functional.gelu(up))
        return functional.cross_entropy(logits.flatten(0, 1), tokens.roll(-1, 1).flatten())


class Convolutional(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.BatchNorm2d(16, track_running_stats=False),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            nn.Conv2d(16, 24, 3),
            nn.GroupNorm(4, 24),
            nn.Hardswish(),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.AvgPool2d(2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(24, 10),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.logsumexp(self.layers(images), 1).mean()


class SortsAndScans(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, 64)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits = self.router(x)
        ranked, order = logits.softmax(-1).sort(dim=-1, descending=True, stable=True)
        kept = ranked * (ranked.cumsum(-1) < 0.9)
        spread = torch.zeros_like(kept).scatter_add(-1, order, kept)
        load = (logits.argmax(-1, True) == torch.arange(64, device=x.device)).cumsum(0)
        buckets = torch.bucketize(x, torch.linspace(-2, 2, 7, device=x.device))
        fixed = logits.detach()
        scans = fixed.sigmoid().cumprod(-1) + fixed.cummax(0)[0] + fixed.logcumsumexp(-1)
        long_scan = (x * x).flatten().cumsum(0)
        parts = spread * logits, load.float(), buckets.float(), scans, long_scan / 1000
        return sum((part.mean() for part in parts), logits.topk(4)[0].var())


MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[], torch.Tensor]]] = {
    "transformer": (Transformer, lambda: torch.randint(WORDS, (BATCH, LENGTH))),
    "convolutional": (Convolutional, lambda: torch.randn(BATCH, 3, 30, 30)),
    "sorts_and_scans": (SortsAndScans, lambda: torch.randn(200, WIDTH)),
}


def training_step(model: nn.Module) -> Callable[..., Tensors]:
    """From the input and the weights to the loss and the gradients."""
    names = [name for name, _ in model.named_parameters()]

    def step(batch: torch.Tensor, *weights: torch.Tensor) -> Tensors:
        def loss(*weights: torch.Tensor) -> Any:
            return torch.func.functional_call(model, dict(zip(names, weights)), (batch,))

        gradients, value = torch.func.grad_and_value(loss, tuple(range(len(names))))(*weights)
        return [value, *gradients]

    return step


def run_on_the_cpu(graph: Any, values: Tensors) -> Any:
    def allocate(sides: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(sides, strides, dtype=dtype)

    with contextlib.ExitStack() as patches:
        for patch in (
            mock.patch.object(torch._C._dynamo.guards, "_empty_strided_cuda", allocate),
            mock.patch.object(torch._C, "_cuda_getCurrentRawStream", lambda _: 0),
            mock.patch.object(torch._inductor.utils, "copy_misaligned_inputs", lambda *_: ([], [])),
            mock.patch.object(triton_helpers, "set_driver_to_gpu"),
            fake_h100(),
        ):
            patches.enter_context(patch)
        fakes = [torch.empty_like(each, device="cuda") for each in map(meta, values)]
        compiled = torch._inductor.compile(for_the_gpu(graph), fakes)
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            return compiled(*values)


def meta(value: torch.Tensor) -> torch.Tensor:
    return torch.empty(value.shape, dtype=value.dtype)


def for_the_gpu(graph: Any) -> Any:
    for node in graph.graph.nodes:
        if "device" in node.kwargs:
            node.update_kwarg("device", torch.device("cuda", 0))
    graph.recompile()
    return graph


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    for name in sys.argv[1:] or MODELS:
        torch.manual_seed(0)
        model = MODELS[name][0]().to(device)
        values = [MODELS[name][1]().to(device), *(each.detach() for each in model.parameters())]
        step = training_step(model)
        graph = make_fx(step, select_decomp_table())(*values)
        with settings.patch(SETTINGS), torch.no_grad():
            found = (
                torch._inductor.compile(graph, values)(*values)
                if device == "cuda"
                else run_on_the_cpu(graph, values)
            )
        torch.testing.assert_close(list(found), step(*values), rtol=1e-3, atol=1e-5)
        print(f"{name} agrees with eager PyTorch {torch.__version__}", flush=True)


if __name__ == "__main__":
    main()
