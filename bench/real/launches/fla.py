"""fla, training linear attention on 4 sequences of 2,048 tokens, with 16 heads of 128."""

import importlib
from functools import partial
from typing import Any

import torch
from recording import Launch, table, tensor, uniform, warps

BATCH, TIME, HEADS, HEAD, CHUNK = 4, 2048, 16, 128, 64
FP32, SCALE = torch.float32, HEAD**-0.5
TILES, OPTIONS = "BK BV num_warps num_stages", "num_warps num_stages"


def ops(name: str) -> Any:
    return importlib.import_module(f"fla.ops.{name}")


def heads() -> torch.Tensor:
    return tensor(BATCH, TIME, HEADS, HEAD)


def unit_heads(length: float = 1.0) -> torch.Tensor:
    most = length * (3 / HEAD) ** 0.5
    return tensor(BATCH, TIME, HEADS, HEAD, fill=uniform(-most, most))


def gates(*width: int) -> torch.Tensor:
    """Logarithms of decay."""
    return tensor(BATCH, TIME, HEADS, *width, dtype=FP32, fill=uniform(-2, -1))


def rates() -> torch.Tensor:
    return tensor(BATCH, TIME, HEADS, fill=uniform(0, 1))


def states() -> torch.Tensor:
    return tensor(BATCH, TIME // CHUNK, HEADS, HEAD, HEAD)


def scores(dtype: torch.dtype) -> torch.Tensor:
    return tensor(BATCH, TIME, HEADS, CHUNK, dtype=dtype, fill=uniform(-0.05, 0.05))


def attention_backward() -> None:
    sums = tensor(BATCH, TIME, HEADS, dtype=FP32, fill=uniform(10, 12))
    backward = ops("attn.parallel").parallel_attn_bwd
    backward(heads(), heads(), heads(), heads(), None, sums, heads(), scale=SCALE)


def recurrent_step() -> None:
    q, k, v = (tensor(64, 1, 32, HEAD) for _ in "qkv")
    ops("gated_delta_rule.fused_recurrent").fused_recurrent_gated_delta_rule_fwd(
        *(q, k, v, tensor(64, 1, 32, dtype=FP32, fill=uniform(-1, 0))),
        beta=tensor(64, 1, 32, fill=uniform(0, 1)),
        scale=SCALE,
        initial_state=tensor(64, 32, HEAD, HEAD, dtype=FP32),
        output_final_state=True,
        use_qk_l2norm_in_kernel=True,
    )


def gla(function: str, *arguments: object) -> None:
    getattr(ops("gla.chunk"), function)(*(each() for each in arguments))


GATES = partial(gates, HEAD)
SCORES = partial(scores, FP32)
LAUNCHES = {
    "chunk_states": Launch(
        "chunk_fwd_kernel_h",
        lambda: ops("common.chunk_h").chunk_fwd_h(k=unit_heads(), v=heads(), g=gates()),
        table(TILES, (64, 64, 4, 3), (64, 64, 4, 4), (64, 64, 8, 3), (32, 64, 2, 3)),
    ),
    "chunk_outputs": Launch(
        "chunk_fwd_kernel_o",
        lambda: ops("common.chunk_o").chunk_fwd_o(
            unit_heads(), unit_heads(), heads(), states(), gates()
        ),
    ),
    "chunk_gradients": Launch(
        "chunk_bwd_kernel_dqkwg",
        lambda: ops("common.chunk_o").chunk_bwd_dqkwg(
            unit_heads(), unit_heads(), heads(), heads(), states(), states(), scale=SCALE
        ),
        table(OPTIONS, (4, 2), (4, 3)),
    ),
    "delta_states": Launch(
        "chunk_gated_delta_rule_fwd_kernel_h_blockdim64",
        lambda: ops("common.chunk_delta_h").chunk_gated_delta_rule_fwd_h(
            unit_heads(), unit_heads(1 / 8), heads(), gates()
        ),
        table("BV num_warps num_stages", (64, 4, 2), (64, 4, 3), (32, 4, 2), (32, 4, 3)),
    ),
    "delta_keys": Launch(
        "chunk_scaled_dot_kkt_fwd_kernel",
        lambda: ops("common.chunk_scaled_dot_kkt").chunk_scaled_dot_kkt_fwd(
            unit_heads(), gates(), rates()
        ),
        table("BK num_warps num_stages", (64, 4, 3), (128, 4, 2), (64, 8, 2)),
    ),
    "delta_weights": Launch(
        "recompute_w_u_fwd_kernel",
        lambda: ops("delta_rule.wy_fast").recompute_w_u_fwd(
            unit_heads(), heads(), rates(), scores(torch.bfloat16), None
        ),
        table(OPTIONS, (4, 2), (4, 3), (8, 3)),
    ),
    "gla_outputs": Launch(
        "chunk_gla_fwd_kernel_o",
        lambda: ops("gla.chunk").chunk_gla_fwd_o_gk(
            heads(), heads(), gates(HEAD), scores(FP32), states(), SCALE
        ),
        table(TILES, (64, 128, 4, 2), (32, 128, 4, 3), (64, 128, 8, 3)),
    ),
    "attention": Launch(
        "parallel_attn_fwd_kernel",
        lambda: ops("attn.parallel").parallel_attn_fwd(
            heads(), heads(), heads(), None, None, SCALE
        ),
        vendor=("attention", BATCH, HEADS, HEADS, TIME),
    ),
    "attention_dq": Launch("parallel_attn_bwd_kernel_dq", attention_backward),
    "attention_dkv": Launch("parallel_attn_bwd_kernel_dkv", attention_backward),
    "recurrent_step": Launch(
        "fused_recurrent_gated_delta_rule_fwd_kernel", recurrent_step, warps(4)
    ),
    "gate_sums": Launch(
        "chunk_local_cumsum_vector_kernel",
        lambda: ops("utils.cumsum").chunk_local_cumsum_vector(gates(HEAD), CHUNK),
        table("BS num_warps", (32, 2), (32, 4), (64, 8)),
    ),
    "gla_inter": Launch(
        "chunk_gla_fwd_A_kernel_intra_sub_inter",
        partial(gla, "chunk_gla_fwd_intra_gk", heads, heads, GATES, lambda: SCALE),
        table("BK num_warps num_stages", (64, 1, 2), (64, 4, 3), (32, 2, 3)),
    ),
    "gla_intra": Launch(
        "chunk_gla_fwd_A_kernel_intra_sub_intra",
        partial(gla, "chunk_gla_fwd_intra_gk", heads, heads, GATES, lambda: SCALE),
        table(OPTIONS, (1, 2), (4, 2)),
    ),
    "gla_intra_backward": Launch(
        "chunk_gla_bwd_kernel_intra",
        partial(gla, "chunk_gla_bwd_dqk_intra", heads, heads, GATES, SCORES),
        table(OPTIONS, (2, 2), (4, 3)),
    ),
    "triangular_inverse": Launch(
        "merge_16x16_to_64x64_inverse_kernel",
        lambda: ops("utils.solve_tril").solve_tril(SCORES()),
        table(OPTIONS, (2, 2), (4, 3)),
    ),
    "delta_backward": Launch(
        "chunk_gated_delta_rule_bwd_kernel_dhu_blockdim64",
        lambda: ops("common.chunk_delta_h").chunk_gated_delta_rule_bwd_dhu(
            unit_heads(),
            unit_heads(),
            unit_heads(1 / 8),
            heads(),
            heads(),
            gates(),
            scale=SCALE,
        ),
        table("BV num_warps num_stages", (64, 4, 2), (32, 4, 2)),
    ),
    "chunk_states_backward": Launch(
        "chunk_bwd_kernel_dh",
        lambda: ops("common.chunk_h").chunk_bwd_dh(
            *(unit_heads(), unit_heads(), heads(), heads(), None, None),
            *(SCALE, gates()),
        ),
        table(TILES, (64, 64, 4, 3), (64, 64, 8, 3), (32, 64, 2, 3)),
    ),
    "chunk_values_backward": Launch(
        "chunk_bwd_kernel_dv_local",
        lambda: ops("common.chunk_o").chunk_bwd_dv_local(
            unit_heads(), unit_heads(), heads(), gates(), scale=SCALE
        ),
        table(OPTIONS, (4, 2), (2, 3)),
    ),
    "gla_scores_backward": Launch(
        "chunk_gla_bwd_kernel_dA",
        partial(gla, "chunk_gla_bwd_dA", heads, heads, lambda: SCALE),
        table(OPTIONS, (4, 2), (8, 3)),
    ),
    "gla_values_backward": Launch(
        "chunk_gla_bwd_kernel_dv",
        partial(gla, "chunk_gla_bwd_dv", heads, GATES, SCORES, heads, states),
        table(TILES, (64, 128, 4, 2), (64, 64, 4, 3)),
    ),
}
