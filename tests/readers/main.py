"""Has Spark and older releases of other engines read a table. `tests/readers/run` starts it."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import engines
from month import Month, facts, month
from pyspark.sql import SparkSession  # type: ignore[import-not-found]

PENSTOCK, MADE_BY_WORKERS = sys.argv[1:]


def penstock(*arguments: object, status: int = 0) -> str:
    result = subprocess.run([PENSTOCK, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode != status:
        sys.exit(result.stdout + result.stderr)
    return result.stdout


def add(files: Month, names: set[str], folder: Path, status: int) -> None:
    for name in names:
        (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "in" / name).write_bytes(files.files[name])
    places = ["--from", folder / "in", "--to", folder / "table"]
    penstock("run", "parquet", *places, "--table", "--skip-existing", status=status)


def main(folder: Path) -> bool:
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.warehouse.dir", folder / "warehouse")
        .config("spark.driver.extraJavaOptions", f"-Dderby.system.home={folder}")
        .enableHiveSupport()
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")

    def in_spark(table: str) -> engines.Rows:
        return [row.asDict(recursive=True) for row in spark.read.parquet(table).collect()]

    def by_statement(table: str) -> engines.Rows:
        """Athena's statements are Hive's, which Spark runs too."""
        spark.sql("DROP TABLE IF EXISTS t")
        spark.sql(penstock("schema", table, "--athena", "t", "--location", table))
        spark.sql("MSCK REPAIR TABLE t")
        return [row.asDict(recursive=True) for row in spark.table("t").collect()]

    readers: dict[str, Callable[[str], engines.Rows]] = {
        f"{read.__name__} {version(read.__name__)}": read
        for read in [*engines.IN_CI, engines.datafusion]
    }
    readers[f"spark {spark.version}"] = in_spark
    readers["spark, by the statement for Athena"] = by_statement

    def all_read(moment: str, names: set[str], table: Path = folder / "table") -> bool:
        outcomes = []
        for name, read in readers.items():
            try:
                is_exact = facts(read(str(table))) == files.facts(names)
                outcomes.append("exact" if is_exact else "WRONG")
            except Exception as error:
                outcomes.append(f"FAILED: {error}")
            print(f"{moment}: {name}: {outcomes[-1]}", flush=True)
        return set(outcomes) == {"exact"}

    files = month()
    first = {name for name in files.files if name < "day=2026-01-28"}
    add(files, first, folder, status=0)
    made = all_read("made from a folder", first)
    add(files, {"day=2026-01-29/orders.csv"}, folder, status=1)
    held = all_read("with a file held", first)
    add(files, set(files.files) - first, folder, status=1)
    penstock("table", "widen", folder / "table")
    widened = all_read("widened", set(files.files))
    by_workers = all_read("made by workers on moto", set(files.files), Path(MADE_BY_WORKERS))
    return made and held and widened and by_workers


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary)))
