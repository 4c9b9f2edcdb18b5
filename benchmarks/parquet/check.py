"""Fails unless penstock's output holds the same rows that DuckDB reads from the input.

Every file must have an output. The values of the first and the last are compared.
"""

import sys
from functools import partial
from pathlib import Path

import duckdb
from deltalake import DeltaTable


def differing_columns(source: Path, output: Path) -> list[str]:
    """DuckDB reads the input as the output's types, and times too if it knows their spelling."""
    written = duckdb.read_parquet(str(output))
    types = dict(zip(written.columns, map(str, written.types), strict=True))
    if ".jsonl" in source.suffixes:
        given = duckdb.read_json(str(source), columns=types)
    else:
        read = partial(
            duckdb.read_csv, str(source), all_varchar=True, header=True, strict_mode=False
        )
        # A table has its own order of columns. Elsewhere, only the order matches a renamed one.
        given = read() if set(read().columns) == set(types) else read(names=list(types))
        # Or DuckDB moves the casts into its reader, where a word such as NA fails them.
        given = given.project("concat(COLUMNS(*)) AS '\\0'")

    def digest(rows: duckdb.DuckDBPyRelation, name: str) -> tuple[int, ...]:
        quoted = name.replace('"', '""')
        value = f'try_cast("{quoted}" AS {types[name]})'
        # DuckDB reads `""` as null.
        value = f"nullif({value}, '')" if types[name] == "VARCHAR" else value
        [digest] = rows.aggregate(f"count({value}), count(*), sum(hash({value}))").fetchall()
        return digest

    def differs(name: str) -> bool:
        expected, found = digest(given, name), digest(written, name)
        is_unread = types[name].startswith(("DATE", "TIMESTAMP")) and expected[0] == 0
        return expected != found and not is_unread

    return [name for name in types if differs(name)]


def main(source: Path, target: Path) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    if DeltaTable.is_deltatable(str(target)):
        table = DeltaTable(target)
        made = {Path(uri).name.rsplit("-", 1)[0]: Path(uri) for uri in table.file_uris()}
    else:
        made = {file.stem: file for file in target.glob("*.parquet")}
    if set(made) != {file.name for file in source.iterdir()}:
        sys.exit(f"{target} does not hold one output for each file of {source}")
    outputs = {file: made[file.name] for file in source.iterdir()}
    for file in {min(outputs), max(outputs)}:
        if columns := differing_columns(file, outputs[file]):
            sys.exit(f"{outputs[file]} differs from {file} in {', '.join(columns)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
