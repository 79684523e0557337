"""Ordinary calls into fla, Liger and vLLM.

A workload's parameters, a length and perhaps a width, may take any value. One whose index tensors
hold a size has no parameter for it.
"""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HEADS, HEAD = 2, 64
# Most sizes are no multiple of a block, so that masks matter.
TOKENS, ROWS, WIDTH, VOCABULARY = 1000, 50, 3000, 32003


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16, scale: float = 1.0) -> torch.Tensor:
    return (torch.randn(shape, device=DEVICE) * scale).to(dtype).requires_grad_()


def derived(function: Callable[..., torch.Tensor], *shape: int, **options: Any) -> torch.Tensor:
    return function(normal(*shape, **options).detach()).requires_grad_()


def plain(*shape: int, **options: Any) -> torch.Tensor:
    return normal(*shape, **options).detach()


def positive(*shape: int) -> torch.Tensor:
    return torch.rand(shape, device=DEVICE) + 0.5


def integers(end: int, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.randint(end, shape, device=DEVICE, dtype=dtype)


def listed(*values: int) -> torch.Tensor:
    return torch.tensor(values, device=DEVICE, dtype=torch.int32)


def log_probabilities(rows: int, width: int) -> torch.Tensor:
    return derived(lambda x: x.log_softmax(-1), rows, width, dtype=torch.float32)


def probabilities(rows: int, width: int) -> torch.Tensor:
    return log_probabilities(rows, width).detach().exp()


def qkv(tokens: int, batch: int = 1) -> list[torch.Tensor]:
    shape = (batch, tokens, HEADS, HEAD)
    return [
        *(derived(lambda x: functional.normalize(x, dim=-1), *shape) for _ in "qk"),
        normal(*shape),
    ]


def gate(tokens: int, *head: int, batch: int = 1) -> torch.Tensor:
    shape = (batch, tokens, HEADS, *head)
    return derived(lambda x: functional.logsigmoid(x) / 16, *shape, dtype=torch.float32)


def beta(tokens: int) -> torch.Tensor:
    return derived(torch.sigmoid, 1, tokens, HEADS)


def train(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Forward, then backward."""
    result = function(*args, **kwargs)
    output = result[0] if isinstance(result, tuple) else result
    output.backward(torch.randn_like(output))


def find(path: str) -> Any:
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)


def fla(path: str, *args: Any, **kwargs: Any) -> None:
    train(find(f"fla.{path}"), *args, **kwargs)


def liger(name: str, *args: Any) -> None:
    train(find(f"liger_kernel.transformers.functional:liger_{name}"), *args)


def layer(path: str, *args: Any, **kwargs: Any) -> Any:
    return find(f"vllm.model_executor.layers.{path}")(*args, **kwargs)


def invariant(name: str, *args: Any) -> None:
    find(f"vllm.model_executor.determinism.batch_invariant:{name}")(*args)


def rope(tokens: int = 250) -> None:
    angles = plain(1, tokens, HEAD)
    liger(
        "rope", normal(1, 6, tokens, HEAD), normal(1, 2, tokens, HEAD), angles.cos(), angles.sin()
    )


def prefill_attention() -> None:
    q, k, v = (plain(TOKENS, HEADS, HEAD) for _ in "qkv")
    attend = find("vllm.v1.attention.ops.triton_prefill_attention:context_attention_fwd")
    attend(q, k, v, torch.empty_like(q), listed(0, 700), listed(700, 300), 700)


def merge_attention(tokens: int = 250) -> None:
    parts = [(plain(tokens, 4, 96), plain(4, tokens, dtype=torch.float32)) for _ in "ps"]
    merge = find("vllm.v1.attention.ops.triton_merge_attn_states:merge_attn_states")
    merge(torch.empty_like(parts[0][0]), *parts[0], *parts[1], torch.empty_like(parts[0][1]))


def mamba() -> None:
    x, chunk = plain(TOKENS, HEADS, HEAD), 128
    starts = listed(*range(0, TOKENS, chunk), TOKENS)
    chunks = len(starts) - 1
    layer(
        "mamba.ops.ssd_combined:mamba_chunk_scan_combined_varlen",
        *(x, plain(TOKENS, HEADS) - 4, -positive(HEADS), *(plain(TOKENS, 1, HEAD) for _ in "BC")),
        *(chunk, listed(0, TOKENS), starts, listed(chunks - 1), listed(*[0] * chunks)),
        out=torch.empty_like(x),
        D=positive(HEADS),
        dt_softplus=True,
    )


def awq(rows: int = 33) -> None:
    depth, width, group = 1024, 256, 128
    weights, zeros = integers(2**31, depth, width // 8), integers(2**31, depth // group, width // 8)
    scales = (positive(depth // group, width) / 100).half()
    layer("quantization.awq_triton:awq_dequantize_triton", weights, scales, zeros)
    x = plain(rows, depth, dtype=torch.float16)
    layer("quantization.awq_triton:awq_gemm_triton", x, weights, scales, zeros, 4)


def scaled_product(rows: int = 100, depth: int = 2000) -> None:
    a, b = (integers(127, *s, dtype=torch.int8) - 63 for s in ((rows, depth), (depth, 200)))
    path = "quantization.compressed_tensors.triton_scaled_mm:triton_scaled_mm"
    layer(path, a, b, positive(rows, 1) / 64, positive(200, 1) / 64, torch.bfloat16, plain(200))


def block_scaled_product(rows: int = 100) -> None:
    a, b = (plain(n, 4096).to(torch.float8_e4m3fn) for n in (rows, 256))
    path = "quantization.utils.fp8_utils:w8a8_triton_block_scaled_mm"
    layer(path, a, b, positive(rows, 32), positive(2, 32), [128, 128], torch.bfloat16)


def experts() -> None:
    tokens, count, top, width = 200, 8, 2, 256
    choices = torch.rand(tokens, count, device=DEVICE).topk(top).indices.int()
    layer("fused_moe.utils:count_expert_num_tokens", choices, count, None)
    sizes = choices.flatten().bincount(minlength=count).int()
    slots, places = plain(128 * count, width) * 0, torch.empty_like(choices)
    layer(
        "fused_moe.deep_gemm_utils:ep_scatter",
        *(plain(tokens, width), positive(tokens, 2), choices, sizes, None, torch.empty_like(sizes)),
        *(slots, positive(len(slots), 2) * 0, listed(*[-1] * len(slots)), places),
    )
    weights = positive(tokens, top)
    gathered = plain(tokens, width) * 0
    layer("fused_moe.deep_gemm_utils:ep_gather", slots, choices, weights, places, None, gathered)
    layer("fused_moe.moe_fused_mul_sum:moe_fused_mul_sum", plain(tokens, top, width), weights)


def sampling(rows: int = 8) -> None:
    logits = plain(rows, VOCABULARY, dtype=torch.float32, scale=3)
    tokens = integers(VOCABULARY, rows, 5, dtype=torch.int64)
    find("vllm.v1.worker.gpu.sample.logprob:compute_token_logprobs")(logits, tokens)
    find("vllm.v1.worker.gpu.sample.min_p:apply_min_p")(
        logits, integers(4, rows), positive(4) / 1e3
    )


def nucleus() -> None:
    """The second kernel has barriers across its grid, histograms and a queue."""
    module = importlib.import_module("vllm.v1.sample.ops.topk_topp_triton")
    logits = plain(4, VOCABULARY, dtype=torch.float32, scale=3)
    k = listed(50, VOCABULARY, 2000, VOCABULARY)
    p = torch.tensor([0.9, 0.95, 1.0, 0.5], device=DEVICE)
    workspace = module.allocate(logits.device, *logits.shape)
    levels, filtering = module.kernel_args(logits, k, p, True, True, workspace, 8)
    module._levels_kernel[len(logits), levels["splits"]](**levels)
    module._filter_kernel[(6,)](**filtering)


def labels(rows: int) -> torch.Tensor:
    return integers(VOCABULARY, rows, dtype=torch.int64)


WORKLOADS: dict[str, Callable[..., Any]] = {
    "fla chunked delta rule": lambda t=4096: fla(
        "ops.delta_rule:chunk_delta_rule", *qkv(t), beta(t)
    ),
    "fla recurrent delta rule": lambda t=4096: fla(
        "ops.delta_rule:fused_recurrent_delta_rule", *qkv(t), beta(t)
    ),
    "fla gated delta rule": lambda t=TOKENS: fla(
        "ops.gated_delta_rule:chunk_gated_delta_rule", *qkv(t), gate(t), beta(t)
    ),
    "fla recurrent gated delta rule": lambda t=TOKENS: find(
        "fla.ops.gated_delta_rule:fused_recurrent_gated_delta_rule"
    )(*qkv(t), g=gate(t), beta=beta(t)),
    "fla simple gla": lambda t=TOKENS: fla(
        "ops.simple_gla:chunk_simple_gla", *qkv(t, 2), gate(t, batch=2)
    ),
    "fla gla": lambda t=TOKENS: fla("ops.gla:chunk_gla", *qkv(t), gate(t, HEAD)),
    "fla recurrent gla": lambda t=TOKENS: fla(
        "ops.gla:fused_recurrent_gla", *qkv(t), gate(t, HEAD)
    ),
    "fla attention": lambda t=TOKENS: fla(
        "ops.attn:parallel_attn", *(normal(1, t, HEADS, HEAD) for _ in "qkv")
    ),
    "fla hgrn": lambda t=TOKENS: fla(
        "ops.hgrn:fused_recurrent_hgrn", normal(1, t, 2 * HEAD), gate(t, HEAD).flatten(2)
    ),
    "fla l2 norm": lambda n=TOKENS, w=100: fla("modules.norm.l2norm:l2norm", normal(n, w)),
    "fla swiglu": lambda n=ROWS, w=WIDTH: fla(
        "modules.activations:swiglu", normal(n, w), normal(n, w)
    ),
    "liger rms norm": lambda n=ROWS, w=WIDTH: liger("rms_norm", normal(n, w), normal(w), 1e-6),
    "liger layer norm": lambda n=ROWS, w=WIDTH: liger(
        "layer_norm", normal(n, w), normal(w), normal(w), 1e-6
    ),
    "liger added rms norm": lambda n=ROWS, w=WIDTH: liger(
        "fused_add_rms_norm", normal(n, w), normal(n, w), normal(w), 1e-6
    ),
    "liger poly norm": lambda n=ROWS, w=WIDTH: liger(
        "poly_norm", normal(n, w), normal(3), normal()
    ),
    "liger group norm": lambda n=4, w=1000: liger(
        "group_norm", normal(n, 8, w), normal(8), normal(8), 8, 2, 1e-6
    ),
    "liger dyt": lambda n=ROWS, w=WIDTH: find("liger_kernel.transformers.functional:liger_dyt")(
        normal(n, w), normal(1), normal(w), normal(w)
    ),
    "liger swiglu": lambda n=ROWS, w=WIDTH: liger("swiglu", normal(n, w), normal(n, w)),
    "liger geglu": lambda n=ROWS, w=WIDTH: liger("geglu", normal(n, w), normal(n, w)),
    "liger squared relu": lambda n=ROWS, w=WIDTH: liger("relu_squared", normal(n, w)),
    "liger softmax": lambda n=ROWS, w=WIDTH: liger("softmax", normal(n, w)),
    "liger sparsemax": lambda n=ROWS, w=WIDTH: liger(
        "sparsemax", normal(n, w, dtype=torch.float32)
    ),
    "liger rope": rope,
    "liger embedding": lambda n=TOKENS: train(
        find("liger_kernel.ops.experimental.embedding:LigerEmbeddingFunction").apply,
        normal(300, 200),
        integers(300, n, dtype=torch.int64),
    ),
    "liger cross entropy": lambda n=8: liger("cross_entropy", normal(n, VOCABULARY), labels(n)),
    "liger kl divergence": lambda n=8, w=VOCABULARY: liger(
        "kl_div", log_probabilities(n, w), probabilities(n, w)
    ),
    "liger jsd": lambda n=8, w=VOCABULARY: liger(
        "jsd", log_probabilities(n, w), log_probabilities(n, w).detach()
    ),
    "liger tvd": lambda n=8, w=VOCABULARY: liger(
        "tvd", probabilities(n, w).requires_grad_(), probabilities(n, w)
    ),
    "vllm prefill attention": prefill_attention,
    "vllm merged attention": merge_attention,
    "vllm mamba": mamba,
    "vllm gated norm": lambda n=ROWS, w=WIDTH: layer(
        "mamba.ops.layernorm_gated:_layer_norm_fwd",
        plain(n, w),
        plain(w),
        plain(w),
        1e-6,
        plain(n, w),
    ),
    "vllm awq": awq,
    "vllm int8 product": scaled_product,
    "vllm fp8 product": block_scaled_product,
    "vllm int8 rows": lambda n=ROWS, w=WIDTH: layer(
        "quantization.utils.int8_utils:per_token_quant_int8", plain(n, w)
    ),
    "vllm experts": experts,
    "vllm sampling": sampling,
    "vllm nucleus": nucleus,
    "vllm product": lambda n=200, w=2000: invariant(
        "matmul_persistent", plain(n, w), plain(w, 320)
    ),
    "vllm log softmax": lambda n=8, w=VOCABULARY: invariant("log_softmax", plain(n, w)),
    "vllm mean": lambda n=8, w=WIDTH: invariant("mean_dim", plain(n, w, 6), 1),
    "vllm rms norm": lambda n=ROWS, w=WIDTH: invariant(
        "rms_norm_batch_invariant", plain(n, w), plain(w)
    ),
}
