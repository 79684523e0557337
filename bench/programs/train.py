#!/usr/bin/env python3
"""A training program that knows nothing of strop: four layers on 4,096 tokens in bf16.

It does its imports, and then follows one command from each line of its input, answering in JSON.
measure.py drives it.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.compile_fx
import torch.nn.functional as F
import triton
from torch.nn.attention.flex_attention import flex_attention
from torch.profiler import ProfilerActivity, profile

WIDTH, LAYERS, BATCH, LENGTH = 2048, 4, 2, 2048

# The model, a batch of a given length, and the loss of a batch.
Program = tuple[Any, Callable[[int], torch.Tensor], Callable[[torch.Tensor], torch.Tensor]]


def language_model(model: Any, forward: Any) -> Program:
    def batch(length: int) -> torch.Tensor:
        return torch.randint(model.config.vocab_size, (BATCH, length))

    return model.bfloat16(), batch, lambda x: forward(input_ids=x, labels=x).loss


def liger(exact: bool) -> Program:
    from liger_kernel.transformers import apply_liger_kernel_to_llama
    from transformers import LlamaConfig, LlamaForCausalLM

    if not exact:
        apply_liger_kernel_to_llama()
    sizes = {"hidden_size": WIDTH, "intermediate_size": 8192, "vocab_size": 128256}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    model = LlamaForCausalLM(
        LlamaConfig(**sizes, **heads, num_hidden_layers=LAYERS, use_cache=False)
    )
    return language_model(model, model)


def qwen3(exact: bool) -> Program:
    from transformers import Qwen3Config, Qwen3ForCausalLM

    sizes = {"hidden_size": WIDTH, "intermediate_size": 6144, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 16, "num_key_value_heads": 8}
    model = Qwen3ForCausalLM(Qwen3Config(**sizes, **heads, use_cache=False))
    return language_model(model, model if exact else torch.compile(model))


def residual_stack(make_layer: Callable[[], Any], compiles: bool = False) -> Program:
    model = torch.nn.ModuleList(make_layer() for _ in range(LAYERS)).bfloat16()

    def loss(x: torch.Tensor) -> torch.Tensor:
        for layer in model:
            x = x + layer(x)[0]
        return x.float().square().mean()

    def batch(length: int) -> torch.Tensor:
        return torch.randn(BATCH, length, WIDTH, dtype=torch.bfloat16)

    return model, batch, torch.compile(loss) if compiles else loss


def deltanet(exact: bool) -> Program:
    import fla.layers.delta_net as layer

    if exact:  # the chunked kernels refuse fp32
        layer.chunk_delta_rule = layer.fused_recurrent_delta_rule
    return residual_stack(lambda: layer.DeltaNet(hidden_size=WIDTH, num_heads=16))


def retention(exact: bool) -> Program:
    from fla.layers import MultiScaleRetention

    return residual_stack(lambda: MultiScaleRetention(hidden_size=WIDTH, num_heads=16))


class Block(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = torch.nn.Linear(WIDTH, 3 * WIDTH), torch.nn.Linear(WIDTH, WIDTH)
        self.up, self.down = torch.nn.Linear(WIDTH, 8 * WIDTH), torch.nn.Linear(4 * WIDTH, WIDTH)
        self.before, self.between = torch.nn.LayerNorm(WIDTH), torch.nn.RMSNorm(WIDTH)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor]:
        q, k, v = self.qkv(self.before(x)).unflatten(-1, (3, 16, -1)).permute(2, 0, 3, 1, 4)
        mixed = flex_attention(q, k, v, lambda score, b, h, i, j: score - (i - j).abs() / 256)
        y = self.out(mixed.transpose(1, 2).flatten(2))
        gate, value = self.up(self.between(x + y)).chunk(2, -1)
        return (y + self.down(F.silu(gate) * value),)


def compiled(exact: bool) -> Program:
    return residual_stack(Block, compiles=not exact)


def skip_tuning(results: Path | None) -> None:
    """Triton's autotuner takes a results file's winner, or else its first config."""
    runs = json.loads(results.read_text())["runs"] if results else ()
    winners = [(run["kernel"]["function"], run["winner"]) for run in runs if run["winner"]]
    prune = triton.runtime.Autotuner.prune_configs

    def only_one(tuner: Any, keywords: dict[str, Any]) -> list[Any]:
        configs = prune(tuner, keywords)
        rows = [winner["config"] for name, winner in winners if name == tuner.base_fn.__name__]
        same = [
            c
            for c in configs
            for r in rows
            if all(c.all_kwargs().get(k, v) == v for k, v in r.items())
        ]
        return (same or configs)[:1]

    triton.runtime.Autotuner.prune_configs = only_one
    triton.runtime.Autotuner._bench = lambda *args, **kwargs: [0.0] * 3


class Training:
    def __init__(self, make: Callable[[bool], Program], exact: bool) -> None:
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.model, self.make_batch, self.loss = make(exact)
            self.batch = self.make_batch(LENGTH)
        if exact:
            self.model.float()
            self.batch = self.batch.float() if self.batch.is_floating_point() else self.batch

    def step(self, length: int = LENGTH) -> float:
        with torch.device("cuda"):
            batch = self.batch if length == LENGTH else self.make_batch(length)
        self.model.zero_grad(set_to_none=True)
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.loss(batch).backward()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    def steps(self, count: int) -> float:
        return statistics.median(self.step() for _ in range(count))

    def kernels(self) -> dict[str, float]:
        """The microseconds of a step's kernels."""
        with profile(activities=[ProfilerActivity.CUDA]) as trace:
            self.step()
        return {each.key: each.device_time_total for each in trace.key_averages()}

    def gradients(self) -> dict[str, list[float]]:
        """A sample of each."""
        flat = {name: weight.grad.flatten() for name, weight in self.model.named_parameters()}
        return {name: each[:: len(each) // 997 | 1].tolist() for name, each in flat.items()}


def main() -> None:
    programs = {make.__name__: make for make in (liger, deltanet, compiled, qwen3, retention)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=programs)
    parser.add_argument("--exact", action="store_true", help="in fp32, and without torch.compile")
    parser.add_argument("--untuned", action="store_true", help="skip Triton's autotuner")
    parser.add_argument("--winners", type=Path, help="with --untuned: a results file")
    options = parser.parse_args()
    answers, sys.stdout = sys.stdout, sys.stderr
    training = Training(programs[options.program], options.exact)
    print("null", file=answers, flush=True)
    for number, line in enumerate(sys.stdin):
        if options.untuned and number == 0:
            skip_tuning(options.winners)
        command, *arguments = json.loads(line)
        print(json.dumps(getattr(training, command)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
