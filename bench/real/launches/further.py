"""Kernels that were chosen after the compiler was written, to see whether its speed carries over.

Whoever tunes the compiler on one of them moves it to its library's file, and puts another here.
"""

from functools import partial

import numpy as np
import torch
from recording import Launch, indices, table, tensor, uniform, warps

from launches import fla, gemlite, liger, sglang, vllm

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


def paged_groups() -> None:
    k, v = (tensor(32 * 2048 // 16, 16, 8, 128) for _ in "kv")
    vllm.VLLM.load("attention.ops.triton_decode_attention")._decode_grouped_att_m_fwd(
        *(tensor(32, 64, 128), k, v, tensor(32, 64, 4, 129, dtype=FP32)),
        *(vllm.pages(32, 2048), indices([2048] * 32), 4, 128**-0.5, 16, 0.0),
    )


def gated_norm() -> None:
    norm = vllm.layer("mamba.ops.layernorm_gated")._layer_norm_fwd
    norm(tensor(4096, 8192), tensor(8192), None, 1e-5, tensor(4096, 8192), None, 1024, False, True)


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
    "chunk_states_backward": Launch(
        "chunk_bwd_kernel_dh",
        lambda: fla.ops("common.chunk_h").chunk_bwd_dh(
            *(fla.unit_heads(), fla.unit_heads(), fla.heads(), fla.heads(), None, None),
            *(fla.SCALE, fla.gates()),
        ),
        table(fla.TILES, (64, 64, 4, 3), (64, 64, 8, 3), (32, 64, 2, 3)),
    ),
    "chunk_values_backward": Launch(
        "chunk_bwd_kernel_dv_local",
        lambda: fla.ops("common.chunk_o").chunk_bwd_dv_local(
            fla.unit_heads(), fla.unit_heads(), fla.heads(), fla.gates(), scale=fla.SCALE
        ),
        table(fla.OPTIONS, (4, 2), (2, 3)),
    ),
    "gla_scores_backward": Launch(
        "chunk_gla_bwd_kernel_dA",
        partial(gla, "chunk_gla_bwd_dA", fla.heads, fla.heads, lambda: fla.SCALE),
        table(fla.OPTIONS, (4, 2), (8, 3)),
    ),
    "gla_values_backward": Launch(
        "chunk_gla_bwd_kernel_dv",
        partial(gla, "chunk_gla_bwd_dv", fla.heads, GATES, SCORES, fla.heads, fla.states),
        table(fla.TILES, (64, 128, 4, 2), (64, 64, 4, 3)),
    ),
    "paged_groups": Launch("_fwd_grouped_kernel_stage1", paged_groups, [{}, {"num_stages": 3}]),
    "four_bit_vector": gemlite.launch("gemv_INT_kernel", "GEMV", 1, 4096, 14336),
    "gated_norm": Launch("_layer_norm_fwd_1pass_kernel", gated_norm, warps(2)),
    "add_rms_norm": Launch(
        "_fused_add_rms_norm_forward_kernel",
        lambda: liger.ops("fused_add_rms_norm").fused_add_rms_norm_forward(
            liger.rows(), liger.rows(), tensor(liger.HIDDEN), 1e-6, 0.0, "llama"
        ),
    ),
    "geglu_backward": Launch(
        "_geglu_tanh_backward_kernel",
        lambda: liger.ops("geglu").geglu_backward(*(tensor(2048, 14336) for _ in range(3))),
    ),
    "silu_and_multiply": Launch(
        "silu_and_mul_kernel",
        lambda: sglang.layer("elementwise").silu_and_mul_triton(tensor(2048, 2 * 14336)),
    ),
}
