"""The kernels of textbook_kernels.py. Attention has 2 sequences of 4,096, and 16 heads of 128."""

from functools import partial

import textbook_kernels as kernels
import torch
from recording import Launch, Recorded, table, tensor, uniform
from triton.tools.tensor_descriptor import TensorDescriptor

HEADS, LENGTH, D = 2 * 16, 4096, 128
SIZES = (2, 16, 16, LENGTH)
TILES = "BM BN num_warps num_stages"
FORWARD = table(TILES, (128, 64, 8, 3), (128, 128, 8, 2), (128, 128, 8, 3), (64, 64, 4, 3))


def rows(dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return tensor(HEADS * LENGTH, D, dtype=dtype)


def per_row(low: float, high: float) -> torch.Tensor:
    return tensor(HEADS * LENGTH, dtype=torch.float32, fill=uniform(low, high))


def forward(on_descriptors: bool) -> Recorded:
    tensors = {name: rows() for name in ("q", "k", "v", "out")}
    common = tensors | {
        "sums": per_row(0, 1),
        "scale": D**-0.5 * 1.442695,
        "length": LENGTH,
        "D": D,
    }
    variants = []
    for config in FORWARD:
        arguments = common | config
        for name, base in tensors.items() if on_descriptors else ():
            block = [config["BN" if name in "kv" else "BM"], D]
            arguments[name] = TensorDescriptor.from_tensor(base, block)
        variants.append((arguments, (LENGTH // config["BM"], HEADS)))
    kernel = kernels.attention_on_descriptors if on_descriptors else kernels.attention_on_pointers
    return Recorded(kernel, variants)


def backward() -> None:
    kernels.attention_backward[lambda config: (LENGTH // config["BN"], HEADS)](
        *(rows(), rows(), rows(), rows(), per_row(11, 13), per_row(-1, 1)),
        *(rows(torch.float32), rows(), rows(), D**-0.5, LENGTH),
        D=D,
    )


def layer_norm() -> None:
    x, y, gain, bias = tensor(8192, 4096), tensor(8192, 4096), tensor(4096), tensor(4096)
    means, scales = (tensor(8192, dtype=torch.float32) for _ in range(2))
    kernels.layer_norm[8192,](x, y, gain, bias, means, scales, 4096, 4096, 1e-5)


LAUNCHES = {
    "attention_descriptors": Launch(
        "attention_on_descriptors", partial(forward, True), vendor=("attention", *SIZES)
    ),
    "attention_pointers": Launch(
        "attention_on_pointers", partial(forward, False), vendor=("attention", *SIZES)
    ),
    "attention_backward": Launch(
        "attention_backward",
        backward,
        table(TILES, (64, 128, 8, 2), (64, 128, 8, 3), (64, 64, 4, 2)),
        fills={"d_q": "zeros"},
        vendor=("attention_backward", *SIZES),
    ),
    "layer_norm": Launch(
        "layer_norm",
        layer_norm,
        table("BLOCK num_warps", (4096, 8), (4096, 4), (1024, 4)),
        vendor=("layer_norm", 8192, 4096),
    ),
}
