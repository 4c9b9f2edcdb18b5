"""Fails unless penstock's output holds the same rows that DuckDB reads from the input.

Every file must have an output. The values of the first and the last are compared. The files
of a table must also have one schema.
"""

import sys
from pathlib import Path

import duckdb

COLUMNS = {
    "id": "BIGINT",
    "placed_at": "TIMESTAMPTZ",
    "customer": "BIGINT",
    "session": "VARCHAR",
    "country": "VARCHAR",
    "status": "VARCHAR",
    "quantity": "DOUBLE",
    "price": "DOUBLE",
    "score": "DOUBLE",
    "is_gift": "BOOLEAN",
    "due": "DATE",
    "note": "VARCHAR",
}


def digest(table: str, path: Path) -> object:
    row = ", ".join(f"{name}::{kind}" for name, kind in COLUMNS.items())
    return duckdb.execute(f"SELECT count(*), sum(hash({row})) FROM {table}", [str(path)]).fetchone()


def main(source: Path, target: Path) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    outputs = {file: target / f"{file.name}.parquet" for file in source.iterdir()}
    if set(outputs.values()) != set(target.glob("*.parquet")):
        sys.exit(f"{target} does not hold one output for each file of {source}")
    if (target / "_penstock").exists():
        types = "SELECT DISTINCT type FROM parquet_schema(?) WHERE name = 'quantity'"
        found = duckdb.execute(types, [f"{target}/**/*.parquet"]).fetchall()
        if found == [("BYTE_ARRAY",)]:
            COLUMNS["quantity"] = "VARCHAR"
        elif found != [("DOUBLE",)]:
            sys.exit(f"the files of {target} have not all been widened: {found}")
    for file in {min(outputs), max(outputs)}:
        read = "read_json" if ".jsonl" in file.suffixes else "read_csv"
        expected = digest(f"{read}(?, columns = {COLUMNS})", file)
        if digest("read_parquet(?)", outputs[file]) != expected:
            sys.exit(f"{outputs[file]} differs from {file}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
