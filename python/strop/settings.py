"""The flags of `strop exec`, which are the keywords of `strop.install`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    mode: str = "tune"
    compiler: str | None = None
    out: str | None = None
    lock: str | None = None
    frozen: bool = False
    strict: bool = False
    deterministic: bool = False
    gpu_time: bool = False
    summary: str | None = None
    tallies: str | None = None  # the folder in which each process leaves its tally

    @property
    def has_fallback(self) -> bool:
        """Whether Triton takes what strop cannot. It does not for `@strop.autotune` alone."""
        return self.tallies is not None
