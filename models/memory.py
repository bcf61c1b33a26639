"""The process's memory."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Give it back to the system, which glibc does only from the top of its heap."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
