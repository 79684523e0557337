"""Kernels that were chosen after the compiler was written, to see whether its speed carries over.

Whoever tunes the compiler on one of them moves it to its library's file, and puts another here.
"""

import importlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from hosts import H100
from recording import Launch, indices, table, tensor, uniform

from launches import fla, liger, sglang, vllm

FP32 = torch.float32
TOKENS, ADAPTERS, RANK = 4096, 4, 16
VOCABULARY = 151936  # Qwen's


def lora_shrink() -> None:
    """Llama 3's down projection, on a batch of prompts with an adapter each."""
    vllm.VLLM.load("lora.ops.triton_ops.kernel_utils")
    vllm.VLLM.load("lora.ops.triton_ops.utils")
    each = TOKENS // ADAPTERS
    no_adapters = SimpleNamespace(numel=lambda: 1, item=lambda: False)
    vllm.VLLM.load("lora.ops.triton_ops.lora_shrink_op")._lora_shrink(
        *(tensor(TOKENS, 14336), [tensor(ADAPTERS, 1, RANK, 14336)]),
        tensor(1, TOKENS, RANK, dtype=FP32, fill="zeros"),
        *(indices(np.arange(TOKENS) // each), indices(np.arange(TOKENS))),
        *(indices([each] * ADAPTERS + [0]), indices([*range(0, TOKENS + 1, each), 0])),
        *(indices([*range(ADAPTERS), -1]), no_adapters, 1.0),
    )


def lora_qkv() -> None:
    each = TOKENS // ADAPTERS
    batch = SimpleNamespace(
        bs=ADAPTERS,
        max_len=each,
        seg_lens=indices([each] * ADAPTERS),
        seg_indptr=sglang.starts(ADAPTERS, each),
        weight_indices=indices(np.arange(ADAPTERS)),
        lora_ranks=indices([RANK] * ADAPTERS),
        scalings=tensor(ADAPTERS, dtype=FP32, fill=uniform(0.5, 2)),
    )
    sglang.SGLANG.load("srt.lora.triton_ops.qkv_lora_b").qkv_lora_b_fwd(
        *(tensor(TOKENS, 3 * RANK), tensor(ADAPTERS, 6144, RANK), batch),
        *(indices([0, 4096, 5120, 6144]), 4096, tensor(TOKENS, 6144)),
    )


def lightning_attention() -> None:
    """MiniMax-Text-01's prefill, on one of eight GPUs. vLLM widens the heads first."""
    q, k, v = (tensor(1, 8, 8192, 128, dtype=FP32) for _ in "qkv")
    slopes = tensor(1, 8, 1, 1, dtype=FP32, fill=uniform(0.004, 0.3))
    history = tensor(1, 8, 128, 128, dtype=FP32)
    vllm.layer("lightning_attn")._attention.forward(mock.Mock(), q, k, v, slopes, history)


def delta_gradients() -> None:
    fla.ops("gated_delta_rule.chunk_bwd_wy").chunk_gated_delta_rule_bwd_wy_dqkg(
        *(fla.unit_heads(), fla.unit_heads(), fla.heads(), fla.heads(), fla.gates(), fla.rates()),
        *(fla.scores(torch.bfloat16), fla.states(), fla.heads(), fla.states(), fla.heads()),
        fla.SCALE,
    )


def sparse_attention() -> None:
    """On one of four GPUs. Each token attends to at most 16 of the blocks that it can see."""
    length, groups, block, count = 8192, 1, 64, 16
    visible = np.arange(length // block) <= np.arange(length)[:, None, None] // block
    scores = np.random.default_rng(0).random((length, groups, length // block))
    chosen = np.sort((scores - visible).argsort()[..., :count])
    q, k, v = (tensor(1, length, heads, 128) for heads in (16 * groups, groups, groups))
    attend = fla.ops("nsa.parallel").parallel_nsa_fwd
    attend(q, k, v, indices(chosen[None]), count, block, fla.SCALE)


def experts_swiglu() -> None:
    """Qwen3-30B-A3B's experts, in training."""
    module = liger.ops("fused_moe")
    chosen = vllm.chosen_experts(TOKENS)
    starts = np.cumsum([0, *np.bincount(chosen)])
    tiles = [
        (row, expert)
        for expert in range(vllm.EXPERTS)
        for row in range(starts[expert], starts[expert + 1], module.BLOCK_M_TOKEN)
    ]
    tokens = indices(chosen.argsort(kind="stable") // vllm.TOP)
    routing = (None, indices(starts), tokens, None, None, *map(indices, zip(*tiles, strict=True)))
    with mock.patch.object(module, "compute_routing_metadata", return_value=routing):
        module.LigerFusedMoEFunction.forward(
            *(mock.Mock(), tensor(TOKENS, vllm.HIDDEN)),
            tensor(vllm.EXPERTS, 2 * 768, vllm.HIDDEN, fill=uniform(-0.04, 0.04)),
            *(None, indices(chosen.reshape(TOKENS, -1)), None),
        )


def causal_convolution() -> None:
    """Qwen3-Next's prefill."""
    sequences, channels, block = 4, 8192, 8
    length = TOKENS // sequences
    owners, offsets = map(indices, np.divmod(np.arange(TOKENS // block), length // block))
    programs = {"batch_ptr": owners, "token_chunk_offset_ptr": offsets}
    counts = {"tot": len(owners), "mlist_len": len(owners), "mlist": None, "offsetlist": None}
    vllm.layer("mamba.ops.causal_conv1d").causal_conv1d_fn(
        *(tensor(TOKENS, channels).T, tensor(channels, 4), None),
        *(tensor(64, 3, channels).transpose(1, 2), sglang.starts(sequences, length)),
        *(indices([5, 17, 2, 40]), indices([True, False, False, False], torch.bool)),
        metadata=SimpleNamespace(nums_dict={block: programs | counts}, **programs),
    )


def grpo_loss() -> None:
    batch, length = 4, 512
    old, reference = (tensor(batch, length, dtype=FP32, fill=uniform(-13, -12)) for _ in range(2))
    liger.ops("grpo_loss").GrpoLossFunction.forward(
        *(mock.Mock(), tensor(batch, length + 1, VOCABULARY), old, reference),
        tensor(batch, length, dtype=torch.int64, fill={"integers": [0, VOCABULARY]}),
        *(tensor(batch, dtype=FP32), tensor(batch, length, dtype=torch.int32, fill="ones")),
        *(0.9, 0.04, 0.2, 0.2, True),
    )


def gated_norm_backward() -> None:
    rows = fla.BATCH * fla.TIME * fla.HEADS
    importlib.import_module("fla.modules.norm.fused_norm_gate").layer_norm_gated_bwd(
        *(tensor(rows, fla.HEAD) for _ in range(3)),
        *(tensor(fla.HEAD), None),
        rstd=tensor(rows, dtype=FP32, fill=uniform(0.5, 1.5)),
        is_rms_norm=True,
    )


def grammar_mask() -> None:
    module = sglang.SGLANG.load("srt.constrained.triton_ops.bitmask_ops")
    module.get_device_core_count = lambda: H100.multi_processor_count
    allowed = tensor(128, VOCABULARY // 32, dtype=torch.int32, fill=vllm.ANY_WORD)
    module.apply_token_bitmask_inplace_triton(tensor(128, VOCABULARY, dtype=FP32), allowed)


LAUNCHES = {
    "lora_shrink": Launch("_lora_shrink_kernel", lora_shrink),
    "lora_qkv": Launch("_qkv_lora_b_kernel", lora_qkv),
    "lightning_diagonal": Launch("_fwd_diag_kernel", lightning_attention),
    "delta_gradients": Launch(
        "chunk_gated_delta_rule_bwd_kernel_wy_dqkg", delta_gradients, scratch=["dv"]
    ),
    "sparse_attention": Launch("parallel_nsa_fwd_kernel", sparse_attention),
    "experts_swiglu": Launch(
        "_fused_up_proj_swiglu_kernel",
        experts_swiglu,
        table(
            "BLOCK_N BLOCK_K num_warps num_stages",
            *((128, 64, 4, 3), (128, 64, 8, 4), (64, 64, 4, 4), (128, 32, 4, 5)),
        ),
    ),
    "causal_convolution": Launch("_causal_conv1d_fwd_kernel", causal_convolution),
    "grpo_loss": Launch("_grpo_loss_fwd_kernel", grpo_loss),
    "gated_norm_backward": Launch("layer_norm_gated_bwd_kernel", gated_norm_backward),
    "grammar_mask": Launch("apply_token_bitmask_inplace_kernel", grammar_mask),
}
