"""Kernels whose decorators give their specs a space, arguments and fills."""

import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

CONFIGS = [triton.Config({"BLOCK": 2**n}, num_warps=2, maxnreg=64) for n in (4, 5)]
CONFIGS.append(triton.Config({"BLOCK": 64, "waves_per_eu": 2}))


def fitting(configs, named_args, **kwargs):
    return [config for config in configs if config.kwargs["BLOCK"] >= named_args["n"]]


@triton.heuristics({"HAS_Y": lambda args: args["y"] is not None})
@triton.autotune(CONFIGS, ["n"], {"early_config_prune": fitting}, reset_to_zero=["x", "y"])
@triton.heuristics({"EVEN": lambda args: args["x"].shape[0] % args["BLOCK"] == 0})
@triton.jit
def pruned(x, n, BLOCK: tl.constexpr, HAS_Y: tl.constexpr, EVEN: tl.constexpr, y=None): ...


def clamp(configs, named_args):
    for config in configs:
        block = min(config.kwargs["BLOCK"], named_args["n"])
        yield triton.Config({"BLOCK": block, "STEP": 2}, pre_hook=lambda args: args["x"].fill_(1))


@triton.autotune(
    configs=CONFIGS,
    key=[],
    prune_configs_by={"early_config_prune": clamp},
    do_bench=[timer for timer in torch.timers][0],
)
@triton.jit
def rewritten(x, n, BLOCK: tl.constexpr, STEP: tl.constexpr): ...


class OwnTuner(Autotuner):
    def __init__(self, *args):
        super().__init__(*args)


def own_tuner(configs, key, prune_configs_by):
    return lambda kernel: OwnTuner(kernel, configs)


@own_tuner(CONFIGS, [], {"perf_model": lambda n, BLOCK: abs(n - BLOCK), "top_k": 1})
@triton.jit
def modelled(x, n, BLOCK: tl.constexpr): ...


@torch.compiler.disable
@triton.autotune(
    [triton.Config({"BLOCK": b}, pre_hook=lambda args: args["x"].normal_()) for b in (16, 32)],
    key=[],
    prune_configs_by={"early_config_prune": lambda configs, args: configs[torch.rand(1) > 0]},
    post_hook=print,
)
@triton.jit
def on_the_host(x, n, BLOCK: tl.constexpr): ...


@triton.autotune([config for config in torch.load("configs.pt")], key=[])
@triton.jit
def unreadable(x, n, BLOCK: tl.constexpr): ...


def set_block(args):
    args["x"].block_shape = [args["BLOCK"] // 2]


def plain(x, n, BLOCK: tl.constexpr): ...


by_hand = triton.autotune([triton.Config({"BLOCK": 8}, pre_hook=set_block)], [])(triton.jit(plain))
