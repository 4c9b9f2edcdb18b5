"""Makes a folder of CSV files one Delta table with Polars or pyarrow, and prints the seconds.

Each way changes no value even if the last row of the last file needs a wider type, and holds the
whole table in memory. The clock starts once the libraries are loaded.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deltalake import WriterProperties, write_deltalake
from peers import ZSTD_LEVEL

CORES = len(os.sched_getaffinity(0))
AS_PENSTOCK = WriterProperties(compression="ZSTD", compression_level=ZSTD_LEVEL)

Maker = Callable[[list[Path], Path, ThreadPoolExecutor], None]


def with_pyarrow(threads: int) -> Maker:
    import pyarrow as pa  # type: ignore[import-untyped]
    from pyarrow import csv

    options = csv.ReadOptions(use_threads=threads > 1)

    def wider(types: set[pa.DataType]) -> pa.DataType:
        if pa.string() in types:
            return pa.string()
        schemas = [pa.schema([("", each)]) for each in types]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type

    def make(files: list[Path], target: Path, pool: ThreadPoolExecutor) -> None:
        tables = list(pool.map(lambda file: csv.read_csv(file, options), files))
        types = defaultdict(set)
        for field in (field for table in tables for field in table.schema):
            types[field.name].add(field.type)
        widest = {name: wider(found) for name, found in types.items()}

        def widen(table: pa.Table) -> pa.Table:
            return table.cast(pa.schema((name, widest[name]) for name in table.column_names))

        whole = pa.concat_tables(pool.map(widen, tables), promote_options="default")
        write_deltalake(target, whole, writer_properties=AS_PENSTOCK)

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
        whole = pl.concat(pool.map(read, files), how="diagonal_relaxed")
        whole.write_delta(target, delta_write_options={"writer_properties": AS_PENSTOCK})

    return make


def main(peer: str, threads: int, source: Path, target: Path) -> None:
    if peer.startswith("polars"):
        make = with_polars(retries=peer == "polars-retry", threads=threads)
    else:
        make = with_pyarrow(threads)
    target.mkdir(parents=True)
    with ThreadPoolExecutor(CORES) as pool:
        start = time.perf_counter()
        make(sorted(source.iterdir()), target, pool)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    peer, threads, source, target = sys.argv[1:]
    main(peer, int(threads), Path(source), Path(target))
