"""GemLite's products with 4-bit weights, in groups of 128."""

from functools import partial

import gemlite
import torch
from recording import Launch, tensor, uniform
from torch._subclasses.fake_tensor import unset_fake_temporarily

GROUP, HALF = 128, torch.float16
FILLS = {
    "b_ptr": {"integers": [-(2**31), 2**31 - 1]},
    "scales_ptr": uniform(0.001, 0.011),
    "zeros_ptr": uniform(-0.08, 0),
    "c_ptr": "zeros",
}


def product(kind: str, rows: int, outputs: int, inputs: int) -> None:
    gemlite.reset_config()  # its stored winners would leave one config to tune
    with unset_fake_temporarily():  # a small layer shows how any is packed
        layer = gemlite.GemLiteLinear(4, GROUP, 2 * GROUP, 2 * GROUP)
        groups = [torch.full((4 * GROUP, 1), 0.5, dtype=HALF) for _ in range(2)]
        layer.pack(torch.zeros(2 * GROUP, 2 * GROUP, dtype=torch.uint8), *groups)
        *small, meta_scale = layer.get_tensor_args()
    weights = []
    for each in small:
        sides = (inputs * each.shape[0] // (2 * GROUP), outputs)
        full = partial(tensor, dtype=each.dtype)
        weights.append(full(*sides) if each.is_contiguous() else full(*sides[::-1]).T)
    gemlite.core.forward_functional._init_fn(
        *(tensor(rows, inputs, dtype=HALF), None, [*weights, meta_scale], layer.get_meta_args()),
        gemlite.core.GEMLITE_MATMUL_TYPES_MAPPING[kind],
    )


def launch(kernel: str, kind: str, *sizes: int) -> Launch:
    return Launch(kernel, partial(product, kind, *sizes), fills=FILLS, vendor=("product", *sizes))


LAUNCHES = {
    "prefill": launch("gemm_INT_kernel", "GEMM", 1024, 4096, 4096),
    "decode": launch("gemm_splitK_INT_kernel", "GEMM_SPLITK", 16, 14336, 4096),
    "one_row": launch("gemv_INT_revsplitK_kernel", "GEMV_REVSPLITK", 1, 14336, 4096),
    "four_bit_vector": launch("gemv_INT_kernel", "GEMV", 1, 4096, 14336),
}
