"""Kernels as the objects that Python holds: read, verified, tuned and launched."""
