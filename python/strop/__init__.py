"""The Python side of strop."""
