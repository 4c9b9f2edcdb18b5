"""Converts a folder with DuckDB, Polars or pyarrow, and prints the seconds that it took.

Each worker process converts one file at a time. The clock starts once every worker has imported
its library, so a peer does not pay for starting Python.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.synchronize import Barrier
from pathlib import Path

ZSTD_LEVEL = 3

Converter = Callable[[Path, Path], None]


def is_json(path: Path) -> bool:
    return ".jsonl" in path.suffixes


def with_duckdb(threads: int) -> Converter:
    import duckdb

    connection = duckdb.connect(config={"threads": threads})
    connection.execute("SET enable_progress_bar = false")

    def convert(source: Path, target: Path) -> None:
        read = "read_json" if is_json(source) else "read_csv"
        connection.execute(
            f"COPY (FROM {read}($source)) TO $target"
            f" (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL})",
            {"source": str(source), "target": str(target)},
        )

    return convert


def with_polars(threads: int, streaming: bool) -> Converter:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars as pl

    def convert(source: Path, target: Path) -> None:
        if streaming:
            scan = pl.scan_ndjson if is_json(source) else pl.scan_csv
            scan(source).sink_parquet(target, compression="zstd", compression_level=ZSTD_LEVEL)
        else:
            read = pl.read_ndjson if is_json(source) else pl.read_csv
            read(source).write_parquet(target, compression="zstd", compression_level=ZSTD_LEVEL)

    return convert


def with_pyarrow(threads: int) -> Converter:
    import pyarrow as pa  # type: ignore[import-untyped]
    from pyarrow import csv, json, parquet

    pa.set_cpu_count(threads)

    def convert(source: Path, target: Path) -> None:
        table = json.read_json(source) if is_json(source) else csv.read_csv(source)
        parquet.write_table(table, target, compression="zstd", compression_level=ZSTD_LEVEL)

    return convert


converter: Converter


def start_worker(peer: str, threads: int, streaming: bool, ready: Barrier) -> None:
    global converter
    if peer == "duckdb":
        converter = with_duckdb(threads)
    elif peer == "polars":
        converter = with_polars(threads, streaming)
    else:
        converter = with_pyarrow(threads)
    ready.wait()


def convert_file(source: Path, target: Path) -> None:
    converter(source, target)


def main(peer: str, threads: int, streaming: bool, source: Path, target: Path) -> None:
    files = sorted(source.iterdir())
    workers = min(len(files), len(os.sched_getaffinity(0)))
    target.mkdir(parents=True)
    ready = multiprocessing.Barrier(workers + 1)
    settings = (peer, threads, streaming, ready)
    with ProcessPoolExecutor(workers, initializer=start_worker, initargs=settings) as pool:
        # The first task starts the workers.
        pool.submit(int)
        ready.wait(timeout=120)
        start = time.perf_counter()
        list(pool.map(convert_file, files, [target / f"{file.name}.parquet" for file in files]))
        print(time.perf_counter() - start)


if __name__ == "__main__":
    peer, threads, mode, source, target = sys.argv[1:]
    main(peer, int(threads), mode == "streaming", Path(source), Path(target))
