"""Uses all of the package's public names, on CPU tensors."""

import strop
import torch
import triton
import triton.language as tl


@strop.autotune(
    configs=[triton.Config({"BLOCK": block}, num_warps=2) for block in (32, 64, 128)],
    key=["n"],
    prune_configs_by={"early_config_prune": lambda configs, named_args, **_: configs[:2]},
    restore_value=["x"],
    warmup=5,
    rep=10,
)
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def double(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=EVEN | (at < n)) * 2, mask=at < n)


x = torch.arange(100.0)
double[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](x, 100)
print(x.sum().item(), double.best_config.kwargs["BLOCK"] in (32, 64), double.best_config.num_warps)
print(*(each["status"] for each in double.runs[0]["candidates"]))

results = strop.tune("specs/sum.json", shape={"n": 64}, config={"BLOCK": 16}, target="cpu")
[run] = results["runs"]
print(run["spec"], run["shape"], run["winner"]["config"], run["winner"]["time_us"] > 0)

try:
    strop.tune("absent.json")
except strop.StropError as error:
    print(error.status)
