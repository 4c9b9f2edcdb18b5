"""The reference job in pure Python: a penstock stage, whose functions every peer calls too.

The benchmark watches it through the folder in JOB_FOLDER. Each load that starts and each save that
ends adds a byte to a file there, and IO is ten times slower while the file `slow` exists.
"""

import asyncio
import os
import time

from job import COMPUTE, LOAD, SAVE

FOLDER = os.environ["JOB_FOLDER"]
ITEM_BYTES = 64 << 10


def count(event: str) -> None:
    file = os.open(f"{FOLDER}/{event}", os.O_WRONLY | os.O_APPEND)
    os.write(file, b".")
    os.close(file)


def latency(usual: float) -> float:
    return usual * 10 if os.path.exists(f"{FOLDER}/slow") else usual


async def load(message: object) -> bytes:
    count("taken")
    await asyncio.sleep(latency(LOAD))
    return b"x" * ITEM_BYTES


def compute(data: bytes) -> bytes:
    """Holds the interpreter's lock throughout, so only processes can share it out."""
    until = time.thread_time() + COMPUTE
    while time.thread_time() < until:
        for _ in range(1000):
            pass
    return data


async def save(message: object, result: bytes) -> None:
    await asyncio.sleep(latency(SAVE))
    count("done")


def blocking_load() -> bytes:
    count("taken")
    time.sleep(latency(LOAD))
    return b"x" * ITEM_BYTES


def blocking_save(result: bytes) -> None:
    time.sleep(latency(SAVE))
    count("done")
