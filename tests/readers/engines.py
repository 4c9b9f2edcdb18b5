"""Each reads a folder as one table, as its manual first shows and with no option."""

from collections.abc import Callable
from typing import Any

Rows = list[dict[str, Any]]


def duckdb(folder: str) -> Rows:
    import duckdb

    table = duckdb.sql(f"SELECT * FROM '{folder}/**/*.parquet'")
    return [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]


def polars(folder: str) -> Rows:
    import polars

    return polars.read_parquet(folder).to_dicts()


def pandas(folder: str) -> Rows:
    import pandas  # type: ignore[import-untyped]

    frame = pandas.read_parquet(folder)
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def datafusion(folder: str) -> Rows:
    import datafusion  # type: ignore[import-not-found]

    # It finds no partition by itself.
    session = datafusion.SessionContext()
    table = session.read_parquet(f"{folder}/", table_partition_cols=[("day", "string")])
    return list(table.to_pylist())


IN_CI: list[Callable[[str], Rows]] = [duckdb, polars, pandas]
