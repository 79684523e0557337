"""vLLM, serving models such as Qwen3-30B-A3B, DeepSeek-V3, Llama 3 and Mamba 2."""

from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from hosts import FilesAlone
from recording import Launch, indices, table, tensor, uniform, warps

FP8, FP32 = torch.float8_e4m3fn, torch.float32
ANY_WORD = {"integers": [-(2**31), 2**31 - 1]}
SCALE = uniform(0.005, 0.02)
PLATFORM = mock.MagicMock(
    **{
        "is_rocm.return_value": False,
        "is_cuda.return_value": False,  # or it would call its CUDA kernels instead
        "fp8_dtype.return_value": FP8,
        "get_device_capability.return_value": (9, 0),
    }
)
VLLM = FilesAlone(
    "vllm", {"triton": triton, "tl": tl, "current_platform": PLATFORM, "PAD_SLOT_ID": -1}
)
EXPERTS, TOP, HIDDEN, GATE_AND_UP = 128, 8, 2048, 768
TILES = "BLOCK_SIZE_M BLOCK_SIZE_N BLOCK_SIZE_K num_warps num_stages"


def layer(name: str) -> Any:
    return VLLM.load(f"model_executor.layers.{name}")


def chosen_experts(tokens: int) -> np.ndarray:
    """Those of each token in turn, from a uniform router."""
    return np.random.default_rng(0).random((tokens, EXPERTS)).argsort(1)[:, :TOP].ravel()


def routed(tokens: int, block: int) -> list[torch.Tensor]:
    """The sorted tokens, the blocks' experts and the padded count."""
    chosen = chosen_experts(tokens)
    rows, experts = [], []
    for expert in range(EXPERTS):
        own = np.flatnonzero(chosen == expert).tolist()
        rows += own + [chosen.size] * (-len(own) % block)
        experts += [expert] * triton.cdiv(len(own), block)
    most = chosen.size + EXPERTS * (block - 1)
    return [
        indices(rows + [chosen.size] * (most - len(rows))),
        indices(experts + [0] * (triton.cdiv(most, block) - len(experts))),
        indices([len(rows)]),
    ]


def moe(tokens: int, block: int, weights: str) -> None:
    module = layer("fused_moe.fused_moe")
    module.should_moe_wna16_use_cuda = lambda **_: False
    n, k = GATE_AND_UP, HIDDEN
    a, b = tensor(tokens, k), tensor(EXPERTS, n, k)
    a_scale = b_scale = blocks = None
    if weights == "fp8":
        a, b, blocks = tensor(tokens, k, dtype=FP8), tensor(EXPERTS, n, k, dtype=FP8), [128, 128]
        a_scale = tensor(tokens, k // 128, dtype=FP32, fill=SCALE)
        b_scale = tensor(EXPERTS, n // 128, k // 128, dtype=FP32, fill=SCALE)
    if weights == "int4":
        b = tensor(EXPERTS, n, k // 2, dtype=torch.uint8, fill={"integers": [0, 256]})
        b_scale, blocks = tensor(EXPERTS, n, k // 128, fill=SCALE), [0, 128]
    config = {"BLOCK_SIZE_M": block, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 1}
    module.invoke_fused_moe_kernel(
        *(a, b, tensor(tokens, TOP, n), a_scale, b_scale, None, tensor(tokens, TOP, dtype=FP32)),
        *(*routed(tokens, block), False, TOP, config, tl.bfloat16),
        *(weights == "fp8", False, False, weights == "int4", False, blocks),
    )


def moe_launch(tokens: int, weights: str, *configs: tuple[int, ...]) -> Launch:
    counts = np.bincount(chosen_experts(tokens), minlength=EXPERTS).tolist()
    return Launch(
        "fused_moe_kernel_gptq_awq" if weights == "int4" else "fused_moe_kernel",
        partial(moe, tokens, configs[0][0], weights),
        table(TILES, *configs),
        vendor=("grouped_product", counts, GATE_AND_UP, HIDDEN) * (weights == "bf16"),
    )


def block_scaled(m: int, n: int, k: int) -> None:
    layer("quantization.utils.fp8_utils").get_w8a8_block_fp8_configs = lambda *_: None
    layer("quantization.utils.fp8_utils").w8a8_block_fp8_matmul(
        *(tensor(rows, k, dtype=FP8) for rows in (m, n)),
        *(tensor(rows, k // 128, dtype=FP32, fill=SCALE) for rows in (m, n // 128)),
        [128, 128],
        torch.bfloat16,
    )


def scaled_int8() -> None:
    bytes_ = partial(tensor, 4096, 4096, dtype=torch.int8, fill={"integers": [-127, 128]})
    scales = [tensor(4096, 1, dtype=FP32, fill=SCALE) for _ in "ab"]
    product = layer("quantization.compressed_tensors.triton_scaled_mm").triton_scaled_mm
    product(bytes_(), bytes_().T, *scales, torch.bfloat16)


def awq_weights() -> list[torch.Tensor]:
    return [
        tensor(4096, 14336 // 8, dtype=torch.int32, fill=ANY_WORD),
        tensor(4096 // 128, 14336, dtype=torch.float16, fill=SCALE),
        tensor(4096 // 128, 14336 // 8, dtype=torch.int32, fill=ANY_WORD),
    ]


def awq_product() -> None:
    x = tensor(32, 4096, dtype=torch.float16)
    layer("quantization.awq_triton").awq_gemm_triton(x, *awq_weights(), 8)


def pages(sequences: int, length: int, size: int = 16) -> torch.Tensor:
    count = sequences * length // size
    return indices(np.random.default_rng(0).permutation(count).reshape(sequences, -1))


def unified(sequences: int, queries: int, length: int, heads: int, kv_heads: int) -> None:
    q, out = (tensor(sequences * queries, heads, 128) for _ in "qo")
    k, v = (tensor(sequences * length // 16, 16, kv_heads, 128) for _ in "kv")
    starts, lengths = indices(np.arange(sequences + 1) * queries), indices([length] * sequences)
    VLLM.load("attention.ops.triton_unified_attention").unified_attention(
        *(q, k, v, out, starts, queries, lengths, length, 128**-0.5, True, (-1, -1)),
        *(pages(sequences, length), 0, None, None, None),
    )


def prefix_prefill() -> None:
    sequences, new, cached = 4, 1024, 2048
    q, out, k, v = (tensor(sequences * new, heads, 128) for heads in (32, 32, 8, 8))
    blocks = sequences * cached // 16
    caches = tensor(blocks, 8, 16, 16, 8), tensor(blocks, 8, 128, 16)
    starts, lengths = indices(np.arange(sequences + 1) * new), indices([new + cached] * sequences)
    VLLM.load("attention.ops.prefix_prefill").context_attention_fwd(
        *(q, k, v, out, "auto", *caches, pages(sequences, cached), starts, lengths),
        *(new + cached, new, *(tensor(1, dtype=FP32, fill="ones") for _ in "kv")),
    )


def merge_states() -> None:
    out, first, second = (tensor(4096, 32, 128) for _ in range(3))
    sums = [tensor(32, 4096, dtype=FP32) for _ in range(2)]
    module = VLLM.load("attention.ops.triton_merge_attn_states")
    module.merge_attn_states(out, first, sums[0], second, sums[1])


def mamba_chunks(part: str) -> None:
    layer("mamba.ops.mamba_ssm")  # or the others would keep a hollow copy of its helper
    length, heads, groups, chunk = 8192, 128, 8, 256
    x, keys = tensor(length, heads, 64), tensor(length, groups, 128)
    shape = (heads, length // chunk, chunk)
    steps = tensor(*shape, dtype=FP32, fill=uniform(0.001, 0.1))
    decay = tensor(*shape, dtype=FP32, fill=uniform(-1, 0))
    sequence = tensor(length, dtype=torch.int32, fill="zeros")
    if part == "state":
        layer("mamba.ops.ssd_chunk_state")._chunk_state_fwd(keys, x, steps, decay, sequence)
        return
    scores = tensor(length // chunk, groups, chunk, chunk, dtype=FP32)
    states = tensor(length // chunk, heads, 64, 128)
    scan = layer("mamba.ops.ssd_chunk_scan")._chunk_scan_fwd
    scan(scores, x, steps, decay, keys, states, tensor(length, heads, 64), sequence)


def mamba_step() -> None:
    batch, heads = 32, 128
    steps = tensor(batch, heads, 1).expand(-1, -1, 64)
    decay = tensor(heads, 1, 1, dtype=FP32, fill=uniform(-2, -0.5)).expand(-1, 64, 128)
    skip, bias = (tensor(heads, 1).expand(-1, 64) for _ in range(2))
    layer("mamba.ops.mamba_ssm").selective_state_update(
        *(tensor(batch, heads, 64, 128), tensor(batch, heads, 64), steps, decay),
        *(tensor(batch, 8, 128), tensor(batch, 8, 128), skip),
        dt_bias=bias,
        dt_softplus=True,
        out=tensor(batch, heads, 64),
    )


def mamba_scores() -> None:
    a, b = (tensor(8192, 8, 128) for _ in "ab")
    sequence = tensor(8192, dtype=torch.int32, fill="zeros")
    layer("mamba.ops.ssd_bmm")._bmm_chunk_fwd(a, b, 256, sequence, output_dtype=FP32)


def mamba_sums() -> None:
    layer("mamba.ops.mamba_ssm")  # for its helper
    decay = tensor(128, dtype=FP32, fill=uniform(-2, -0.5))
    layer("mamba.ops.ssd_chunk_state")._chunk_cumsum_fwd(
        tensor(8192, 128), decay, 256, tensor(128, dtype=FP32), True
    )


def paged_groups() -> None:
    k, v = (tensor(32 * 2048 // 16, 16, 8, 128) for _ in "kv")
    VLLM.load("attention.ops.triton_decode_attention")._decode_grouped_att_m_fwd(
        *(tensor(32, 64, 128), k, v, tensor(32, 64, 4, 129, dtype=FP32)),
        *(pages(32, 2048), indices([2048] * 32), 4, 128**-0.5, 16, 0.0),
    )


def gated_norm() -> None:
    norm = layer("mamba.ops.layernorm_gated")._layer_norm_fwd
    norm(tensor(4096, 8192), tensor(8192), None, 1e-5, tensor(4096, 8192), None, 1024, False, True)


LAUNCHES = {
    "moe_fp8": moe_launch(
        4096, "fp8", (64, 128, 128, 4, 3), (64, 128, 128, 4, 4), (64, 256, 128, 8, 4)
    ),
    "moe_bf16": moe_launch(
        4096, "bf16", (128, 256, 64, 8, 4), (128, 128, 64, 8, 3), (128, 128, 64, 4, 3)
    ),
    "moe_bf16_decode": moe_launch(64, "bf16", (16, 64, 128, 4, 3), (16, 128, 128, 4, 3)),
    "moe_int4_decode": moe_launch(64, "int4", (16, 64, 64, 4, 3), (16, 32, 128, 4, 3)),
    "block_fp8": Launch(
        "_w8a8_block_fp8_matmul",
        partial(block_scaled, 4096, 4096, 7168),
        table(TILES, (64, 128, 128, 4, 3), (64, 128, 128, 4, 4), (128, 128, 128, 8, 4)),
        vendor=("block_scaled_product", 4096, 4096, 7168),
    ),
    "block_fp8_decode": Launch(
        "_w8a8_block_fp8_matmul",
        partial(block_scaled, 64, 7168, 7168),
        table(TILES, (64, 32, 128, 4, 4), (64, 64, 128, 4, 5), (16, 64, 128, 4, 4)),
        vendor=("block_scaled_product", 64, 7168, 7168),
    ),
    "scaled_int8": Launch("scaled_mm_kernel", scaled_int8, warps(8)),
    "awq_product": Launch(
        "awq_gemm_kernel",
        awq_product,
        table(TILES, (32, 32, 32, 4, 3), (32, 64, 32, 4, 3), (32, 128, 32, 4, 3)),
        vendor=("product", 32, 14336, 4096),
    ),
    "awq_dequantise": Launch(
        "awq_dequantize_kernel",
        lambda: layer("quantization.awq_triton").awq_dequantize_triton(*awq_weights()),
        warps(8),
    ),
    "group_quantise": Launch(
        "_per_token_group_quant_fp8",
        lambda: layer("quantization.utils.fp8_utils").per_token_group_quant_fp8(
            tensor(4096, 7168), 128, use_ue8m0=False
        ),
        warps(4),
    ),
    "paged_prefill": Launch(
        "kernel_unified_attention_2d",
        partial(unified, 2, 4096, 4096, 16, 4),
        table(
            "BLOCK_M BLOCK_Q TILE_SIZE num_warps num_stages",
            *((16, 4, 32, 4, 3), (64, 16, 64, 4, 2), (128, 32, 64, 8, 3), (128, 32, 128, 8, 2)),
        ),
        grid=lambda config: (2 * 4096 // config["BLOCK_Q"] + 2, 4),
        vendor=("attention", 2, 16, 4, 4096),
    ),
    "paged_decode": Launch(
        "kernel_unified_attention_2d",
        partial(unified, 64, 1, 2048, 32, 8),
        [{}, {"TILE_SIZE": 64}],
    ),
    "paged_decode_split": Launch(
        "kernel_unified_attention_3d", partial(unified, 4, 1, 16384, 32, 8), warps(2)
    ),
    "prefix_prefill": Launch("_fwd_kernel", prefix_prefill, warps(8)),
    "merge_states": Launch("merge_attn_states_kernel", merge_states, warps(1)),
    "mamba_chunk_state": Launch(
        "_chunk_state_fwd_kernel",
        partial(mamba_chunks, "state"),
        table(TILES, (64, 128, 32, 4, 4), (64, 64, 32, 2, 4)),
    ),
    "mamba_chunk_scan": Launch(
        "_chunk_scan_fwd_kernel",
        partial(mamba_chunks, "scan"),
        table(TILES, (128, 64, 32, 4, 4), (128, 64, 64, 4, 4), (64, 64, 32, 2, 4)),
    ),
    "mamba_step": Launch("_selective_scan_update_kernel", mamba_step, warps(1)),
    "mamba_scores": Launch("_bmm_chunk_fwd_kernel", mamba_scores),
    "mamba_sums": Launch("_chunk_cumsum_fwd_kernel", mamba_sums),
    "paged_groups": Launch("_fwd_grouped_kernel_stage1", paged_groups, [{}, {"num_stages": 3}]),
    "gated_norm": Launch("_layer_norm_fwd_1pass_kernel", gated_norm, warps(2)),
}
