"""Kernels that were chosen after the compiler was written, to see whether its speed carries over.

Whoever tunes the compiler on one of them moves it to its library's file, and puts another here.
"""

from recording import Launch

LAUNCHES: dict[str, Launch] = {}
