#!/usr/bin/env python3
"""Writes a spec for each launch of the benchmark, with a copy of its kernel. Needs no GPU.

pip install --no-deps -r bench/real/requirements.txt
bench/real/write_specs.py FOLDER
"""

import argparse
import importlib
import sys
import traceback
from pathlib import Path

from hosts import fake_h100
from recording import SpecWriter, record

LIBRARIES = ("vllm", "sglang", "fla", "liger", "gemlite", "inductor", "textbook", "further")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--libraries", nargs="+", default=LIBRARIES)
    parser.add_argument("--only", default="", help="the launches whose names contain this")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    with fake_h100():
        for library in options.libraries:
            for name, launch in importlib.import_module(f"launches.{library}").LAUNCHES.items():
                if options.only not in name:
                    continue
                path = options.folder / f"{library}_{name}.json"
                try:
                    SpecWriter(path, launch, record(launch)).write()
                    print(path)
                except Exception:
                    print(f"{path} FAILED: {traceback.format_exc(limit=-7)}", file=sys.stderr)
                    failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
