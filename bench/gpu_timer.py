"""Times calls against each other from CUPTI's records, through PyTorch's profiler."""

import random
import statistics
from collections.abc import Callable, Iterable, Mapping

import torch
from torch.profiler import ProfilerActivity, profile

FLUSH_BYTES = 256 << 20
WARM_UP_ROUNDS = 3
# In the name of the kernel that is launched just before and just after each timed call.
MARK = "bitwise_not"


def marked_spans(kernels: Iterable[tuple[str, float]]) -> list[float]:
    """Sums the durations between the first mark and the second, the third and the fourth, ..."""
    spans: list[float] = []
    inside = False
    for name, duration in kernels:
        if MARK in name:
            inside = not inside
            if inside:
                spans.append(0.0)
        elif inside:
            spans[-1] += duration
    return spans


class GpuTimer:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.flush = torch.zeros(FLUSH_BYTES // 4, device="cuda")
        self.mark = torch.zeros(1, dtype=torch.int32, device="cuda")
        self.random = random.Random(0)

    def launch(self, call: Callable[[], object], restore: Callable[[], object]) -> None:
        restore()
        self.flush.sum()  # by reading, which leaves no dirty lines for the call to pay for
        self.mark.bitwise_not_()
        torch.cuda.synchronize()  # every side starts on an idle GPU, however slow its launcher
        call()
        torch.cuda.synchronize()
        self.mark.bitwise_not_()

    def record(
        self, calls: list[Callable[[], object]], restore: Callable[[], object]
    ) -> list[float]:
        with profile(activities=[ProfilerActivity.CUDA]) as trace:
            self.flush.sum()  # a trace can lose its first records
            torch.cuda.synchronize()
            for call in calls:
                self.launch(call, restore)
            torch.cuda.synchronize()
        # The raw records, since `trace.events()` takes longer than the launches.
        records = trace.profiler.kineto_results.events()
        events = [e for e in records if e.device_type() == torch.autograd.DeviceType.CUDA]
        events.sort(key=lambda event: event.start_ns())
        return marked_spans((event.name(), event.duration_ns() / 1000) for event in events)

    def medians_us(
        self,
        calls: Mapping[str, Callable[[], object]],
        restore: Callable[[], object] = lambda: None,
    ) -> dict[str, float]:
        """Each round launches every call once, in a new order, on a cold L2."""
        order: list[str] = []
        for _ in range(WARM_UP_ROUNDS + self.rounds):
            order += self.random.sample(list(calls), len(calls))
        for _ in range(3):
            spans = self.record([calls[name] for name in order], restore)
            if len(spans) == len(order) and min(spans) > 0:
                samples = list(zip(order, spans, strict=True))[WARM_UP_ROUNDS * len(calls) :]
                return {
                    n: statistics.median(t for owner, t in samples if owner == n) for n in calls
                }
        raise RuntimeError(f"the profiler gave {sum(t > 0 for t in spans)} of {len(order)} samples")
