"""The reference job on spdl. It takes and prints what the `reference` example does."""

import asyncio
import itertools
import math
import random
import sys
import time

from job import COMPUTE, CORES, LOAD, SAVE, compute
from spdl.pipeline import PipelineBuilder

# Concurrency is what Little's law asks for the reference job, and half as much again.
HEADROOM = 1.5


class Job:
    def __init__(self, weather: str) -> None:
        spells = [spell.split(":") for spell in weather.split(",")]
        self.seconds = [name for name, length in spells for _ in range(int(length))]
        self.began = time.monotonic()
        self.random = random.Random(1)
        self.taken = self.done = 0

    def network(self) -> str | None:
        second = int(time.monotonic() - self.began)
        return self.seconds[second] if second < len(self.seconds) else None

    async def load(self, item: int) -> int:
        self.taken += 1
        is_straggler = self.network() == "straggling" and self.random.randrange(20) == 0
        await asyncio.sleep(5 if is_straggler else LOAD * (10 if self.network() == "slow" else 1))
        return item

    async def save(self, item: int) -> None:
        await asyncio.sleep(SAVE * (10 if self.network() == "slow" else 1))
        self.done += 1


def main(weather: str) -> None:
    job = Job(weather)
    pipeline = (
        PipelineBuilder()
        .add_source(itertools.count())
        .pipe(job.load, concurrency=math.ceil(HEADROOM * CORES * LOAD / COMPUTE))
        # Twice the threads, so that a thread never waits for the event loop to hand it work.
        .pipe(compute, concurrency=2 * CORES)
        .pipe(job.save, concurrency=math.ceil(HEADROOM * CORES * SAVE / COMPUTE))
        .add_sink(1_000_000)
        .build(num_threads=CORES)
    )
    with pipeline.auto_stop():
        while job.network():
            print(job.done, job.taken - job.done, flush=True)
            time.sleep(0.25)


if __name__ == "__main__":
    main(sys.argv[1])
