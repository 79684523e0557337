"""Programs that know nothing of strop, for test_exec.py: programs.py NAME [DEVICE]."""

import collections
import contextlib
import enum
import importlib
import linecache
import os
import signal
import sys
import threading
import time
import types
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.language.extra import libdevice
from triton.language.extra.libdevice import tanh

DEVICE = sys.argv[2] if sys.argv[2:] else "cpu"
Line = collections.namedtuple("Line", "slope height")
settings = types.ModuleType("settings")
settings.GAIN = tl.constexpr(2.0)


class Sign(enum.Enum):
    KEEP, FLIP = 1, 2


@triton.jit
def add(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n) * settings.GAIN + tl.load(y + at, at < n), at < n)


@triton.jit
def total(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(y, tl.sum(tl.load(x + at, at < n, 0.0)))


@triton.jit
def affine(x, line, FINISH: tl.constexpr, SIGN: tl.constexpr):
    at = tl.arange(0, 16)
    value = FINISH(tl.load(x + at) * line.slope + line.height)
    tl.store(x + at, -value if SIGN == Sign.FLIP else value)


def make_power(exponent):
    @triton.jit
    def max(value):
        for _ in tl.static_range(exponent):
            value *= value
        return value

    return max


@triton.jit
def gather_rows(table, y):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(y + tl.program_id(0) * 16 + tl.arange(0, 16), tl.load(row + tl.arange(0, 16)))


@triton.jit
def row_sums(x, y, n, BLOCK: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for i in range(n // BLOCK):
        sums += tl.load(x + i * BLOCK + tl.arange(0, BLOCK))
    tl.store(y, tl.sum(sums))


@triton.jit
def scatter(cache, slots, tokens, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    slot = tl.load(slots + tl.program_id(0))
    tl.store(cache + slot * WIDTH + at, 2 * tl.load(tokens + tl.program_id(0) * WIDTH + at))


class Remembering(triton.runtime.Autotuner):
    def run(self, *args, **kwargs):
        self.launched = True
        return super().run(*args, **kwargs)


def blocks(*sizes):
    return [triton.Config({"BLOCK": size}) for size in sizes]


def cover(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def launch_add():
    x, y = torch.randn(500), torch.randn(500)
    expected = x * settings.GAIN.value + y
    launched = add[cover(500)](x, y, 500, BLOCK=128, num_warps=2)
    assert_close(y, expected)
    return launched


def launch_total():
    tuned = Remembering(total, total.arg_names, blocks(64, 256), ["n"], ["y"], None)
    x, y = torch.randn(500), torch.ones(1)
    tuned[cover(500)](x, y, 500)
    assert_close(y[0], x.sum(), rtol=0, atol=1e-3)
    assert tuned.launched and list(tuned.cache.values()) == [tuned.best_config]
    print(tuned.best_config.kwargs["BLOCK"])


def sound():
    for _ in range(3):
        assert isinstance(launch_add(), triton.compiler.CompiledKernel)
    launch_total()
    settings.GAIN = tl.constexpr(3.0)
    launch_add()

    x = torch.arange(16.0)
    for exponent, sign in ((1, Sign.KEEP), (0, Sign.FLIP)):
        affine[(1,)](x, Line(2.0, 1.0), make_power(tl.constexpr(exponent)), sign)
    assert_close(x, -2 * (2 * torch.arange(16.0) + 1) ** 2 - 1)

    cache, tokens = torch.empty(1 << 20, 128), torch.randn(8, 128)
    slots = torch.arange(8) * 130_000 + 7
    scatter[(8,)](cache, slots, tokens, 128)
    assert_close(cache[slots], 2 * tokens)

    cell = "@triton.jit\ndef negate(x):\n    tl.store(x, -tl.load(x))\n"
    linecache.cache["<cell>"] = len(cell), None, cell.splitlines(True), "<cell>"
    exec(compile(cell, "<cell>", "exec"), globals())
    globals()["negate"][(1,)](x)
    assert x[0] == 3


def doubtful():
    rows, y = [torch.randn(16), torch.randn(16)], torch.empty(2, 16)
    gather_rows[(2,)](torch.tensor([row.data_ptr() for row in rows]), y)
    assert_close(y, torch.stack(rows))

    # The second config drops a tail, which the zeros of a warm-up do not show.
    tuned, y = triton.autotune(blocks(8, 64), ["n"])(row_sums), torch.empty(1)
    tuned[(1,)](torch.zeros(104), y, 104)

    # The first launch writes nothing.
    for n in (0, 16):
        add[(1,)](rows[0], rows[1], n, BLOCK=16)

    launch_add()
    threading.Thread(target=kill_residents, daemon=True).start()
    launch_add()
    launch_total()
    launch_bf16()
    sys.exit(7)


@triton.jit
def double_with_sums(x, y, sums, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + at)))


@triton.jit
def double_and_spoil(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))
    if BLOCK == 64:
        tl.store(x + at, 1.0)


@triton.jit
def pick(values, places, y):
    at = tl.arange(0, 16)
    tl.store(y + at, tl.load(values + tl.load(places + at)))


def uneven():
    """The configs write different elements, which only the first two autotuners expect."""
    x, y, sums = torch.randn(256), torch.empty(256), torch.zeros(16)
    expected = 2 * x, x.sum()
    triton.autotune(blocks(32, 64), [], reset_to_zero=["sums"])(double_with_sums)[cover(256)](
        x, y, sums
    )
    assert_close((y, sums.sum()), expected, rtol=0, atol=1e-4)
    triton.autotune(blocks(32, 64), [], restore_value=["x"])(double_and_spoil)[cover(256)](
        x.clone(), y.zero_()
    )
    assert_close(y, expected[0])
    zeros = torch.zeros(16, dtype=torch.int64)
    pick[(1,)](zeros, torch.arange(16), torch.ones_like(zeros))
    triton.autotune(blocks(64, 128), [])(double_and_spoil)[cover(256)](x.half(), y)


def kill_residents():
    from strop.live.resident import residents

    while True:
        for each in list(residents.values()):
            each.kill()
        time.sleep(0.002)


def launch_bf16():
    gain = tl.constexpr(3.0)

    @triton.jit
    def square(x, y):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tile = tl.load(x + at)
        tile = tl.where(tile < tile * tile, tile + tile, tile.to(tl.int32).to(tl.bfloat16))
        tl.store(y + at, tl.dot(tile, tile) * gain + tl.sum(tile, 0))
        tl.store(y + 256, libdevice.pow(tanh(tl.load(x).to(tl.float32)), 2.0))

    x, y = torch.randint(-3, 3, (16, 16)).bfloat16(), torch.empty(17, 16)
    square[(1,)](x, y)
    assert_close(y[16, 0], x[0, 0].float().tanh() ** 2)
    x = torch.where(x < x * x, x + x, x).float()
    assert_close(y[:16], x @ x * 3 + x.sum(0))


def forking():
    launch_add()
    first_launch = threading.Thread(target=launch_total)
    first_launch.start()
    time.sleep(0.05)
    if not (child := os.fork()):
        signal.alarm(100)
        launch_add()
        launch_bf16()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    first_launch.join()
    signal.alarm(100)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def slow_to_compile():
    """The assembler holds back the config of one warp for as long as the file `held` exists."""
    configs = [triton.Config({"BLOCK": 256}, num_warps=warps) for warps in (4, 1)]
    tuned = triton.autotune(configs, ["n"], reset_to_zero=["y"])(total)
    x, y = torch.randn(500), torch.ones(1)
    signal.alarm(100)
    for launches in range(1, int(os.environ["LAUNCHES"]) + 1):
        if launches == 4:
            Path("held").unlink()
        tuned[cover(500)](x, y, 500)
        assert_close(y[0], launches * x.sum(), rtol=0, atol=1e-3)


def mistaken():
    launch_add()
    x = torch.ones(500)
    for grid, y in [((4.0,), torch.ones(500)), ((4,), torch.empty(500, device="meta"))]:
        for block in (128, 256):  # one has a binary already
            try:
                add[grid](x, y, 500, BLOCK=block, num_warps=2)
            except (TypeError, ValueError) as problem:
                print(problem)


def faulty():
    launch_add()
    memory = torch.zeros(64)
    # Right under the config that runs, and past the end under the other.
    first = triton.autotune(blocks(16, 128), [], do_bench=lambda launch, **_: [0.0] * 3)(overrun)
    first[(1,)](memory)


@triton.jit
def overrun(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)


def generate_triton():
    """Inductor writes Triton for the CPU only if Triton has a back end for it."""
    if DEVICE == "cpu":
        from torch._inductor import scheduler

        torch.utils._triton.triton_hash_with_backend = lambda: "none"
        torch.utils._triton.has_triton = scheduler.has_triton = lambda **_: True
        torch._inductor.config.cpu_backend = "triton"


def descending():
    generate_triton()
    x = torch.randn(1 << 16)
    fast = torch.compile(torch.sin, options={"coordinate_descent_tuning": True})
    assert_close(fast(x), x.sin())


def autotuned():
    def model(a, b):
        return (a @ b).relu().float().flatten().cumsum(0)

    # With workers at hand, Inductor would send them the template's candidates.
    importlib.import_module("torch._inductor.async_compile").AsyncCompile.wait_pool_ready()
    a, b = (torch.randint(-2, 3, shape).half() for shape in [(1024, 32), (32, 1024)])
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
    assert_close(torch.compile(model, options=options)(a, b), model(a, b))


def compiled():
    # This back end never asks for Triton's key.
    interval = sys.getswitchinterval()
    torch.compile(torch.neg, backend="eager")(torch.ones(1))
    for thread in threading.enumerate():
        if thread.name == "strop":
            thread.join()
    assert triton.runtime.cache.triton_key.cache_info().currsize == 1
    assert sys.getswitchinterval() == interval

    generate_triton()
    model = torch.nn.Sequential(torch.nn.Embedding(50, 64), torch.nn.LayerNorm(64), torch.nn.GELU())
    fast = torch.compile(model, dynamic=True)
    for length in (33, 48):
        tokens, gradients = torch.randint(50, (7, length)), []
        for forward in (model, fast):
            model.zero_grad()
            forward(tokens).square().sum().backward()
            gradients.append(model[0].weight.grad)
        assert_close(*gradients, rtol=1e-3, atol=1e-3)


def compile_slowly(function, **options):
    """Keeps the compilation under way until its early trials have ended."""
    from strop.exec.early_hooks import compilation
    from torch._inductor.compile_fx import compile_fx

    def backend(graph, inputs):
        compiled = compile_fx(graph, inputs)
        for trials in compilation.trials.values():
            while trials.foreseen or trials.current:
                time.sleep(0.05)
        return compiled

    generate_triton()
    return torch.compile(function, backend=backend, **options)


def magnitudes():
    compile_slowly(torch.abs)(torch.rand(40) + 1)


def resized():
    from strop.exec.hooks import served

    generate_triton()
    fast = torch.compile(torch.sin, dynamic=True)
    for length in (40, 33, 34, 36):
        x = torch.randn(length)
        assert_close(fast(x), x.sin())
    [kernel] = served.values()
    plans = kernel.calls.plans.values()
    assert (len(plans), len({*map(id, plans)})) == (4, 1)


def terminated():
    def backend(graph, inputs):
        importlib.import_module("torch._inductor.compile_fx").compile_fx(graph, inputs)
        os.kill(os.getpid(), signal.SIGTERM)

    generate_triton()
    torch.compile(torch.abs, backend=backend)(torch.ones(40))


def interrupted():
    """Ctrl-C comes during an early trial, which lasts until the program has seen it."""
    from strop.exec import early

    trying, seen = threading.Event(), threading.Event()
    try_early, stop = early.ServedInductorKernel.try_early, early.stop

    def try_late(*args):
        trying.set()
        seen.wait()
        try_early(*args)

    def interrupt_soon(*args, **more):
        trying.wait()
        if not seen.is_set():
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        stop(*args, **more)

    def backend(graph, inputs):
        importlib.import_module("torch._inductor.compile_fx").compile_fx(graph, inputs)
        trying.wait()
        raise KeyboardInterrupt

    signal.alarm(100)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    generate_triton()
    early.ServedInductorKernel.try_early = try_late
    x = torch.randn(40)
    for function, options, stopping in [
        (torch.sin, {"backend": backend}, stop),
        (torch.cos, {}, interrupt_soon),
    ]:
        early.stop = stopping
        trying.clear()
        seen.clear()
        try:
            torch.compile(function, **options)(x)
        except KeyboardInterrupt:
            print("interrupted")
        seen.set()
        with early.LOCK:
            torch.compiler.reset()
    assert_close(torch.compile(torch.cos)(x), x.cos())


def hurried():
    generate_triton()
    x = torch.randn(5, 12)
    assert_close(torch.compile(lambda x: x.softmax(-1))(x), x.softmax(-1))
    for thread in threading.enumerate():
        if thread.name == "strop":
            thread.join()


def foreseen():
    def model(x, table, rows, steps):
        return x.softmax(-1), table[rows].cos(), steps.log()

    interval = sys.getswitchinterval()
    fast = compile_slowly(model, dynamic=True)
    for length in (12, 20):
        x, table, steps = torch.randn(5, length), torch.randn(9, 7), torch.rand(31) + 1
        rows = torch.randint(9, (3,))
        assert_close(fast(x, table, rows, steps), model(x, table, rows, steps))
    assert sys.getswitchinterval() == interval


if DEVICE == "stand-in":  # whose emulator reads host memory
    from strop.live import native, request

    DEVICE, stand_in = "cpu", native.Device(0, 90, "stand-in", int)
    native.device_of = request.device_of = lambda place: stand_in
torch.manual_seed(0)
with torch.device(DEVICE):
    globals()[sys.argv[1]]()
