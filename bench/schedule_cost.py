#!/usr/bin/env python3
"""Measures what producers and trying other schedules add to the time of a cold tune.

    bench/schedule_cost.py SPEC...

Tunes as usual alternate with ones pinned to `strop_schedule=copies`, the schedule that every GPU
has. Each starts from an empty cache. A shared machine's speed drifts, so only neighbours are
compared.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from steadiness import OPTION, ROOT, tune


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--strop", default=str(ROOT / "build/strop"))
    parser.add_argument("--pairs", type=int, default=5)
    options = parser.parse_args()
    flags = {"usual": [], "copies": ["--config", f"{OPTION}=copies"]}
    seconds: dict[str, list[float]] = {label: [] for label in flags}
    for pair in range(options.pairs):
        for label in sorted(flags, reverse=pair % 2 == 1):
            command = [options.strop, "tune", *options.specs, *flags[label]]
            with tempfile.TemporaryDirectory() as scratch:
                done = tune(label, command, Path(scratch, "cache"), Path(scratch, "results.json"))
            seconds[label].append(done.seconds)
    extra = [usual / copies - 1 for usual, copies in zip(*seconds.values(), strict=True)]
    median = statistics.median(extra)
    print(f"\nThe usual tune takes {median:.0%} longer (from {min(extra):.0%} to {max(extra):.0%})")


if __name__ == "__main__":
    main()
