"""The reference job, for the peers written in Python."""

import hashlib
import os
import time

LOAD, COMPUTE, SAVE = 0.2, 0.08, 0.1
CORES = len(os.sched_getaffinity(0))
# More than any runner finishes. Ray loads them all first, and more would cost it its first seconds.
ITEMS = 700 * CORES
BLOCK = bytes(256 << 10)


def compute(item: int = 0) -> int:
    """Hashing releases the interpreter's lock, so threads use every core, as Rust's do."""
    until = time.thread_time() + COMPUTE
    while time.thread_time() < until:
        hashlib.sha256(BLOCK)
    return item
