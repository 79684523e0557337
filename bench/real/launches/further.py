"""Kernels that were chosen after the compiler was written, to see whether its speed carries over.

Whoever tunes the compiler on one of them moves it to its library's file, and puts another here.
"""

from functools import partial

import numpy as np
import torch
from recording import Launch, indices, table, tensor, uniform, warps

from launches import fla, liger, sglang, vllm

FP32 = torch.float32


def grouped() -> None:
    sglang.layer("moe.ep_moe.kernels").grouped_gemm_triton(
        *(tensor(16384, 2048), tensor(16, 1536, 2048), tensor(16384, 1536), 16, True),
        *(indices(np.arange(17) * 1024, torch.int64), indices(np.arange(16), torch.int64)),
    )


def silu_quantise() -> None:
    sglang.layer("moe.ep_moe.kernels").silu_and_mul_masked_post_quant_fwd(
        *(tensor(8, 1024, 4096), tensor(8, 1024, 2048, dtype=torch.float8_e4m3fn)),
        *(tensor(8, 1024, 16, dtype=FP32), 128, indices([1024] * 8)),
    )


def mamba_scores() -> None:
    a, b = (tensor(8192, 8, 128) for _ in "ab")
    sequence = tensor(8192, dtype=torch.int32, fill="zeros")
    vllm.layer("mamba.ops.ssd_bmm")._bmm_chunk_fwd(a, b, 256, sequence, output_dtype=FP32)


def mamba_sums() -> None:
    vllm.layer("mamba.ops.mamba_ssm")  # for its helper
    decay = tensor(128, dtype=FP32, fill=uniform(-2, -0.5))
    vllm.layer("mamba.ops.ssd_chunk_state")._chunk_cumsum_fwd(
        tensor(8192, 128), decay, 256, tensor(128, dtype=FP32), True
    )


def gla(function: str, *arguments: object) -> None:
    getattr(fla.ops("gla.chunk"), function)(*(each() for each in arguments))


GATES = partial(fla.gates, fla.HEAD)
SCORES = partial(fla.scores, FP32)
LAUNCHES = {
    "grouped_product": Launch(
        "grouped_gemm_triton_kernel",
        grouped,
        [{}, {"BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 64}],
        fills={"m_num_tiles_indptr": np.arange(17) * 16},
    ),
    "silu_quantise": Launch("_silu_and_mul_post_quant_kernel", silu_quantise),
    "mamba_scores": Launch("_bmm_chunk_fwd_kernel", mamba_scores),
    "mamba_sums": Launch("_chunk_cumsum_fwd_kernel", mamba_sums),
    "gla_inter": Launch(
        "chunk_gla_fwd_A_kernel_intra_sub_inter",
        partial(gla, "chunk_gla_fwd_intra_gk", fla.heads, fla.heads, GATES, lambda: fla.SCALE),
        table("BK num_warps num_stages", (64, 1, 2), (64, 4, 3), (32, 2, 3)),
    ),
    "gla_intra": Launch(
        "chunk_gla_fwd_A_kernel_intra_sub_intra",
        partial(gla, "chunk_gla_fwd_intra_gk", fla.heads, fla.heads, GATES, lambda: fla.SCALE),
        table(fla.OPTIONS, (1, 2), (4, 2)),
    ),
    "gla_intra_backward": Launch(
        "chunk_gla_bwd_kernel_intra",
        partial(gla, "chunk_gla_bwd_dqk_intra", fla.heads, fla.heads, GATES, SCORES),
        table(fla.OPTIONS, (2, 2), (4, 3)),
    ),
    "triangular_inverse": Launch(
        "merge_16x16_to_64x64_inverse_kernel",
        lambda: fla.ops("utils.solve_tril").solve_tril(SCORES()),
        table(fla.OPTIONS, (2, 2), (4, 3)),
    ),
    "delta_backward": Launch(
        "chunk_gated_delta_rule_bwd_kernel_dhu_blockdim64",
        lambda: fla.ops("common.chunk_delta_h").chunk_gated_delta_rule_bwd_dhu(
            fla.unit_heads(),
            fla.unit_heads(),
            fla.unit_heads(1 / 8),
            fla.heads(),
            fla.heads(),
            fla.gates(),
            scale=fla.SCALE,
        ),
        table("BV num_warps num_stages", (64, 4, 2), (32, 4, 2)),
    ),
    "softmax": Launch(
        "_softmax_single_block_forward_kernel",
        lambda: liger.ops("softmax")._softmax_forward(tensor(4096, 8192)),
        warps(4),
    ),
}
