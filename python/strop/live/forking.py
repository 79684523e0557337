"""A forked child has none of the other threads, so it must not inherit their locks or half-done
work."""

from __future__ import annotations

import os
import threading


def lock_that_forks_await() -> threading.RLock:
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
