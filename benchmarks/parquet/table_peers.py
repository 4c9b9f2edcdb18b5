"""Makes a folder of CSV files one table with DuckDB, Polars or pyarrow, and prints the seconds.

Each way gives every output one schema, and changes no value even if the last row of the last file
needs a wider type. All but DuckDB's hold the whole table in memory. The clock starts once the
library is loaded.
"""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from peers import ZSTD_LEVEL

CORES = len(os.sched_getaffinity(0))

Maker = Callable[[list[Path], Path, ThreadPoolExecutor], None]


def with_duckdb() -> Maker:
    import duckdb

    connection = duckdb.connect(config={"threads": CORES, "preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")

    def make(files: list[Path], target: Path, _: ThreadPoolExecutor) -> None:
        connection.execute(
            "COPY (FROM read_csv($files, union_by_name = true, sample_size = -1)) TO $target"
            f" (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL},"
            " PER_THREAD_OUTPUT)",
            {"files": list(map(str, files)), "target": str(target)},
        )

    return make


def with_pyarrow(threads: int) -> Maker:
    import pyarrow as pa  # type: ignore[import-untyped]
    from pyarrow import csv, parquet

    options = csv.ReadOptions(use_threads=threads > 1)

    def wider(types: set[pa.DataType]) -> pa.DataType:
        if pa.string() in types:
            return pa.string()
        schemas = [pa.schema([("", each)]) for each in types]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type

    def make(files: list[Path], target: Path, pool: ThreadPoolExecutor) -> None:
        tables = list(pool.map(lambda file: csv.read_csv(file, options), files))
        schema = pa.schema(
            (fields[0].name, wider({field.type for field in fields}))
            for fields in zip(*(table.schema for table in tables), strict=True)
        )

        def write(file: Path, table: pa.Table) -> None:
            path = target / f"{file.name}.parquet"
            parquet.write_table(
                table.cast(schema), path, compression="zstd", compression_level=ZSTD_LEVEL
            )

        list(pool.map(write, files, tables))

    return make


def with_polars(retries: bool, threads: int) -> Maker:
    """With `retries`, it guesses from the first rows, and reads a file again only if that fails."""
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars as pl

    def read(file: Path) -> pl.DataFrame:
        if retries:
            try:
                return pl.read_csv(file)
            except pl.exceptions.ComputeError:
                pass
        return pl.read_csv(file, infer_schema_length=None)

    def make(files: list[Path], target: Path, pool: ThreadPoolExecutor) -> None:
        frames = list(pool.map(read, files))
        schema = pl.concat([frame.clear() for frame in frames], how="diagonal_relaxed").schema

        def write(file: Path, frame: pl.DataFrame) -> None:
            path = target / f"{file.name}.parquet"
            frame.cast(schema).write_parquet(path, compression="zstd", compression_level=ZSTD_LEVEL)

        list(pool.map(write, files, frames))

    return make


def main(peer: str, threads: int, source: Path, target: Path) -> None:
    if peer.startswith("polars"):
        make = with_polars(retries=peer == "polars-retry", threads=threads)
    else:
        make = with_duckdb() if peer.startswith("duckdb") else with_pyarrow(threads)
    target.mkdir(parents=True)
    with ThreadPoolExecutor(CORES) as pool:
        start = time.perf_counter()
        make(sorted(source.iterdir()), target, pool)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    peer, threads, source, target = sys.argv[1:]
    main(peer, int(threads), Path(source), Path(target))
