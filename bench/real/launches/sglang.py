"""SGLang, serving models such as Llama 3 and DeepSeek-V3."""

import sys
from functools import partial
from typing import Any

import numpy as np
import torch
from hosts import FilesAlone, Hollow
from recording import Launch, indices, table, tensor, uniform, warps

FP32 = torch.float32
SGLANG = FilesAlone("sglang", {"is_cuda": lambda: True, "is_hip": lambda: False})
SPLITS = 8
sys.modules.setdefault("sgl_kernel", Hollow("sgl_kernel"))


def layer(name: str) -> Any:
    return SGLANG.load(f"srt.layers.{name}")


def starts(sequences: int, length: int) -> torch.Tensor:
    return indices(np.arange(sequences + 1) * length)


def slots(count: int) -> torch.Tensor:
    return indices(np.random.default_rng(0).permutation(count))


def extend() -> None:
    sequences, new, cached = 4, 1024, 2048
    q, k, v, out = (tensor(sequences * new, heads, 128) for heads in (32, 8, 8, 32))
    caches = [tensor(sequences * cached, 8, 128) for _ in "kv"]
    layer("attention.triton_ops.extend_attention").extend_attention_fwd(
        *(q, k, v, out, *caches, starts(sequences, new), starts(sequences, cached)),
        *(slots(sequences * cached), None, True, None, new),
    )


def prefill() -> None:
    q, k, v, out = (tensor(2 * 4096, heads, 128) for heads in (16, 4, 4, 16))
    attend = layer("attention.triton_ops.prefill_attention").context_attention_fwd
    attend(q, k, v, out, indices([0, 4096]), indices([4096] * 2), 4096)


def decode(function: str, heads: int, kv_heads: int, key: int, value: int) -> None:
    sequences, length = 32, 2048
    k, v = (tensor(sequences * length, kv_heads, side) for side in (key, value))
    getattr(layer("attention.triton_ops.decode_attention"), function)(
        *(tensor(sequences, heads, key), k, v),
        tensor(sequences, heads, SPLITS, value, dtype=FP32),
        tensor(sequences, heads, SPLITS, dtype=FP32),
        *(starts(sequences, length), slots(sequences * length), indices([SPLITS] * sequences)),
        *(SPLITS, key**-0.5, 0.0),
    )


def block_int8() -> None:
    module = layer("quantization.int8_kernel")
    module.get_w8a8_block_int8_configs = lambda *_: None
    module.w8a8_block_int8_matmul(
        *(tensor(4096, 4096, dtype=torch.int8, fill={"integers": [-127, 128]}) for _ in "ab"),
        *(tensor(rows, 32, dtype=FP32, fill=uniform(0.005, 0.02)) for rows in (4096, 32)),
        [128, 128],
        torch.bfloat16,
    )


def invariant_product() -> None:
    module = SGLANG.load("srt.batch_invariant_ops.batch_invariant_ops")
    module.matmul_persistent(tensor(4096, 4096), tensor(4096, 4096).T)


def gather_experts() -> None:
    tokens, top = 2048, 8
    rows = np.random.default_rng(0).permutation(tokens * top).reshape(tokens, top)
    layer("moe.ep_moe.kernels").ep_gather(
        *(tensor(tokens * top, 7168), tensor(tokens, top, dtype=torch.int32)),
        *(tensor(tokens, top, dtype=FP32), indices(rows), tensor(tokens, 7168)),
    )


def grouped() -> None:
    layer("moe.ep_moe.kernels").grouped_gemm_triton(
        *(tensor(16384, 2048), tensor(16, 1536, 2048), tensor(16384, 1536), 16, True),
        *(indices(np.arange(17) * 1024, torch.int64), indices(np.arange(16), torch.int64)),
    )


def silu_quantise() -> None:
    layer("moe.ep_moe.kernels").silu_and_mul_masked_post_quant_fwd(
        *(tensor(8, 1024, 4096), tensor(8, 1024, 2048, dtype=torch.float8_e4m3fn)),
        *(tensor(8, 1024, 16, dtype=FP32), 128, indices([1024] * 8)),
    )


LAUNCHES = {
    "extend": Launch("_fwd_kernel", extend, [{}, {"num_stages": 2}, {"num_stages": 3}]),
    "prefill": Launch(
        "_fwd_kernel",
        prefill,
        [{}, {"num_stages": 2}, {"num_stages": 3}],
        vendor=("attention", 2, 16, 4, 4096),
    ),
    "decode": Launch(
        "_fwd_kernel_stage1", partial(decode, "_decode_att_m_fwd", 8, 8, 128, 128), warps(2)
    ),
    "decode_grouped": Launch(
        "_fwd_grouped_kernel_stage1",
        partial(decode, "_decode_grouped_att_m_fwd", 32, 8, 128, 128),
        [{}, {"num_stages": 3}],
    ),
    "decode_latent": Launch(
        "_fwd_grouped_kernel_stage1",
        partial(decode, "_decode_grouped_att_m_fwd", 16, 1, 576, 512),
        warps(8),
    ),
    "block_int8": Launch(
        "_w8a8_block_int8_matmul",
        block_int8,
        table("BLOCK_SIZE_M num_warps num_stages", (64, 4, 3), (128, 8, 3)),
    ),
    "persistent_product": Launch(
        "matmul_kernel_persistent",
        invariant_product,
        [{}, {"BLOCK_SIZE_N": 256}],
        vendor=("product", 4096, 4096, 4096),
    ),
    "token_quantise": Launch(
        "_per_token_quant_int8",
        lambda: layer("quantization.int8_kernel").per_token_quant_int8(tensor(4096, 7168)),
        warps(4),
    ),
    "gather_experts": Launch("_fwd_kernel_ep_gather", gather_experts, warps(4)),
    "grouped_product": Launch(
        "grouped_gemm_triton_kernel",
        grouped,
        [{}, {"BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 64}],
        fills={"m_num_tiles_indptr": np.arange(17) * 16},
    ),
    "silu_quantise": Launch("_silu_and_mul_post_quant_kernel", silu_quantise),
    "silu_and_multiply": Launch(
        "silu_and_mul_kernel",
        lambda: layer("elementwise").silu_and_mul_triton(tensor(2048, 2 * 14336)),
    ),
}
