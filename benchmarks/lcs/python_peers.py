"""The job of python_job.py on each peer: `python_peers.py PEER SETTING` runs until it is killed."""

import functools
import itertools
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import python_job as job
from job import CORES, ITEMS

# Over twice the loads that ten times slower IO needs at once, and five times the saves.
GENEROUS = 64 * CORES
# Rows in one of Ray's blocks. Small ones flow evenly, and large ones cost less to schedule.
RAY_BLOCK = 16
Row = dict[str, Any]


def compute_alone(setting: str) -> None:
    """No IO: the most that the machine has to give."""
    with ProcessPoolExecutor() as pool:
        list(pool.map(compute_for_ever, range(CORES)))


def compute_for_ever(_: int) -> None:
    while True:
        job.count("taken")
        job.compute(b"")
        job.count("done")


def pool(setting: str) -> None:
    processes = ProcessPoolExecutor()
    processes.submit(int).result()  # It forks now, before there are threads.

    def one(_: int) -> None:
        job.blocking_save(processes.submit(job.compute, job.blocking_load()).result())

    threads = ThreadPoolExecutor(None if setting == "defaults" else 2 * GENEROUS)
    list(threads.map(one, range(ITEMS)))


def spdl(setting: str) -> None:
    from spdl.pipeline import PipelineBuilder

    # For compute, twice the processes, so that none waits for the event loop to hand it work.
    io, computes = (1, 1) if setting == "defaults" else (GENEROUS, 2 * CORES)
    processes = ProcessPoolExecutor()
    processes.submit(int).result()
    pipeline = (
        PipelineBuilder()
        .add_source(itertools.count())
        .pipe(job.load, concurrency=io)
        .pipe(job.compute, executor=processes, concurrency=computes)
        .pipe(functools.partial(job.save, None), concurrency=io)
        .add_sink(ITEMS)
        .build(num_threads=CORES)
    )
    with pipeline.auto_stop():
        for _ in pipeline:
            pass


def start_ray() -> Any:
    """Keeps Ray on this machine. Left alone, it listens on every interface, and its API server asks
    three clouds' metadata services where it is, even with usage reports off."""
    Path(job.FOLDER, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=job.FOLDER,
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        # Its workers would otherwise run at a lower priority than the other runners'.
        RAY_worker_niceness="0",
    )
    import ray
    from ray._private.node import Node

    Node.start_api_server = lambda *_, **__: None
    ray.init("local", num_cpus=CORES, include_dashboard=False, _temp_dir=f"{job.FOLDER}/ray")
    ray.data.DataContext.get_current().enable_progress_bars = False
    return ray


def ray_data(setting: str) -> None:
    def compute(row: Row) -> Row:
        return {"data": job.compute(row["data"])}

    if setting == "defaults":
        rows = start_ray().data.range(ITEMS).map(lambda _: {"data": job.blocking_load()})
        rows.map(compute).map(lambda row: {"saved": job.blocking_save(row["data"])}).materialize()
        return

    class Load:
        async def __call__(self, row: Row) -> Row:
            return {"data": await job.load(row)}

    class Save:
        async def __call__(self, row: Row) -> Row:
            await job.save(None, row["data"])
            return {"saved": True}

    class Compute:
        def __call__(self, row: Row) -> Row:
            return compute(row)

    ray = start_ray()

    def async_actor() -> dict[str, Any]:
        calls = 2 * GENEROUS // RAY_BLOCK
        strategy = ray.data.ActorPoolStrategy(size=1, max_concurrent_calls_per_actor=calls)
        return {"compute": strategy, "num_cpus": 0}

    rows = ray.data.from_items(list(range(ITEMS)), override_num_blocks=ITEMS // RAY_BLOCK)
    rows = rows.map(Load, **async_actor())
    workers = ray.data.ActorPoolStrategy(size=CORES, max_concurrent_calls_per_actor=2)
    rows.map(Compute, compute=workers, num_cpus=1).map(Save, **async_actor()).materialize()


if __name__ == "__main__":
    peers = {"alone": compute_alone, "pool": pool, "spdl": spdl, "ray": ray_data}
    peers[sys.argv[1]](sys.argv[2])
