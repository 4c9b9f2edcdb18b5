"""pyarrow and DuckDB read what `penstock run parquet` writes."""

import csv
import gzip
import io
import json
import random
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.processes import BINARIES, NOWHERE, environment

ORDERS = """\
Orders of January

id;zip;price;total;paid;day;local;instant;note
1;00123;0,1;12345678901234567890,12;TRUE;31.01.2026;2026-01-31 10:00:00.123456789;\
2026-01-31T10:00:00+05:30;"two\r\nlines; ""é"" "
-9223372036854775808;456;;;;;;;""
"""
ORDERS_SCHEMA = (
    "id: int64, zip: text, price: float64, total: decimal(38,2), paid: boolean, day: date, "
    "local: timestamp_ns, instant: timestamptz, note: text"
)


def penstock(*arguments, **variables):
    return subprocess.run(
        [BINARIES / "penstock", *arguments],
        env=environment(NOWHERE, **variables),
        capture_output=True,
        text=True,
        timeout=300,
    )


class Folders:
    def __init__(self, root):
        self.source, self.target = root / "in", root / "out"
        self.source.mkdir()

    def add(self, name, content):
        path = self.source / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, *flags, **variables):
        places = ["--from", self.source, "--to", self.target]
        return penstock("run", "parquet", *places, *flags, **variables)

    def convert(self, name, content, *flags, **variables):
        self.add(name, content)
        result = self.run(*flags, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return self.target / f"{name}.parquet"


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


def query(path, columns="*", rest=""):
    return duckdb.execute(f"SELECT {columns} FROM read_parquet(?) {rest}", [str(path)]).fetchall()


def test_pyarrow_finds_every_type_and_digit(folders):
    table = pq.read_table(folders.convert("orders.csv", ORDERS))

    assert table.schema.types == [
        *(pa.int64(), pa.string(), pa.float64(), pa.decimal128(38, 2), pa.bool_(), pa.date32()),
        *(pa.timestamp("ns"), pa.timestamp("us", "UTC"), pa.string()),
    ]
    assert table["local"].cast(pa.int64()).to_pylist() == [1769853600_123456789, None]
    assert table.drop_columns("local").to_pydict() == {
        "id": [1, -(2**63)],
        "zip": ["00123", "456"],
        "price": [0.1, None],
        "total": [Decimal("12345678901234567890.12"), None],
        "paid": [True, None],
        "day": [date(2026, 1, 31), None],
        "instant": [datetime(2026, 1, 31, 4, 30, tzinfo=UTC), None],
        "note": ['two\r\nlines; "é" ', ""],
    }


def test_duckdb_finds_every_type_and_digit(folders):
    path = folders.convert("orders.csv", ORDERS)

    assert query(path, "typeof(COLUMNS(*))")[0] == (
        *("BIGINT", "VARCHAR", "DOUBLE", "DECIMAL(38,2)", "BOOLEAN", "DATE"),
        *("TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE", "VARCHAR"),
    )
    assert query(path, "* REPLACE (epoch_ns(local) AS local, epoch(instant) AS instant)") == [
        (
            *(1, "00123", 0.1, Decimal("12345678901234567890.12"), True, date(2026, 1, 31)),
            *(1769853600_123456789, 1769833800, 'two\r\nlines; "é" '),
        ),
        (-(2**63), "456", *[None] * 6, ""),
    ]


def test_nested_json_stays_nested(folders):
    records = [
        {"user": {"name": "Al", "tags": ["a", None]}, "grid": [[1.5], []], "lines": [{"n": 1}]},
        {"user": {"name": None, "tags": []}, "grid": None, "lines": [None, {"n": None}]},
        {"user": None, "grid": [None], "lines": []},
    ]
    path = folders.convert("a.jsonl", "".join(f"{json.dumps(record)}\n" for record in records))

    assert pq.read_table(path).to_pylist() == records
    assert query(path) == [tuple(record.values()) for record in records]


@pytest.mark.parametrize("form", ["csv", "tsv.gz", "jsonl.zst"])
def test_what_python_writes_reads_back_equal_after_a_late_change_of_type(folders, form):
    rng = random.Random(form)
    rows = [
        {
            "id": number,
            "ratio": rng.random() * 10.0 ** rng.randint(-30, 30),
            "day": date(1900, 1, 1) + timedelta(days=rng.randrange(60_000)),
            "text": "".join(rng.choices('ab ,;\t"\n\\é😀', k=rng.randint(1, 12))),
            "late": 1 if number < 30_000 else 1.5,
        }
        for number in range(30_001)
    ]
    text = io.StringIO()
    if form.startswith("jsonl"):
        text.writelines(f"{json.dumps(row, default=str)}\n" for row in rows)
    else:
        writer = csv.DictWriter(text, rows[0], delimiter="," if form == "csv" else "\t")
        writer.writeheader()
        writer.writerows(rows)
    content = text.getvalue().encode()
    halves = content[:100_001], content[100_001:]
    if form.endswith(".gz"):
        content = b"".join(gzip.compress(half) for half in halves)
    elif form.endswith(".zst"):
        content = b"".join(pa.compress(half, "zstd", asbytes=True) for half in halves)

    path = folders.convert(f"a.{form}", content)

    assert pq.read_table(path).to_pylist() == rows
    assert query(path) == [tuple(row.values()) for row in rows]
    assert query(path, "id", "WHERE late > 1") == [(30_000,)]


def test_a_printed_schema_makes_the_files_of_a_table_agree(folders):
    printed = penstock("schema", folders.add("1.csv", ORDERS))
    assert (printed.returncode, printed.stdout) == (0, f"{ORDERS_SCHEMA}\n")
    assert "line 1 is skipped as a title" in printed.stderr

    folders.add("2.csv", "zip,id,price\n10001,2,3\n")
    folders.add("3.jsonl", '{"id": 3, "total": 1.5}\n')
    folders.convert("4.csv", "", "--schema", printed.stdout)

    schemas = [pq.read_schema(path) for path in folders.target.iterdir()]
    assert schemas == [schemas[0]] * 4
    assert query(folders.target / "*", "id, zip, price, total", "WHERE id > 1 ORDER BY id") == [
        (2, "10001", 3.0, None),
        (3, None, None, Decimal("1.50")),
    ]


def test_a_bad_file_fails_alone_and_leaves_nothing(folders):
    folders.add("good.csv", "v\n1\n")
    folders.add("late.csv", "v\n" + "1\n" * 30_000 + "1.5\n")
    folders.add("latin.csv", b"v\n\xe9\n")
    folders.add("bomb.csv.gz", gzip.compress(b"v\n" + b"\n" * 5_000_000))

    result = folders.run("--schema", "v: int64", "--max-expanded-size", "1MB", "--json")

    assert result.returncode == 1
    failures = {item["name"]: item["why"] for item in json.loads(result.stdout)["failures"]}
    assert 'line 30002, column "v": "1.5"' in failures.pop("late.csv")
    assert "set encoding" in failures.pop("latin.csv")
    assert "max-expanded-size" in failures.pop("bomb.csv.gz")
    assert not failures
    assert [path.name for path in folders.target.iterdir()] == ["good.csv.parquet"]


def test_bad_rows_are_kept_beside_the_destination_and_all_rows_add_up(folders):
    folders.add("a.csv", "id,name\n1,a\n2,b,c\n\n3,d\n")
    folders.add("b.jsonl", '{"id":4}\n')
    rejects = folders.target.with_name("out_rejects") / "a.csv.rejects.jsonl"

    summary = json.loads(folders.run("--max-bad-rows", "1", "--json").stdout)
    assert summary["counts"] == {"RowsSaved": 3, "RowsRejected": 1, "RowsSkipped": 1}
    assert any(str(rejects) in warning["why"] for warning in summary["warnings"])
    assert query(folders.target / "a.csv.parquet") == [(1, "a"), (3, "d")]
    assert list(rejects.parent.iterdir()) == [rejects]
    reject = json.loads(rejects.read_text())
    assert (reject["file"], reject["line"], reject["row"]) == ("a.csv", 3, "2,b,c")

    # Rejects that lie among the inputs are not taken for one.
    places = ["--from", folders.source.parent, "--to", folders.target, "--include", "*.jsonl"]
    assert json.loads(penstock("run", "parquet", *places, "--json").stdout)["saved"] == 1

    folders.convert("a.csv", "id,name\n1,a\n2,b\n", "--max-bad-rows", "1")
    assert not rejects.exists()


def test_a_doubt_is_logged_and_a_flag_or_a_variable_settles_it(folders):
    folders.add("a.csv", "day\n01/02/2026\n")
    assert "set date-order" in folders.run().stderr
    path = folders.target / "a.csv.parquet"
    assert query(path) == [("01/02/2026",)]

    folders.run("--date-order", "dmy")
    assert query(path) == [(date(2026, 2, 1),)]
    folders.run(PENSTOCK_PARQUET_DATE_ORDER="mdy")
    assert query(path) == [(date(2026, 1, 2),)]


@pytest.mark.parametrize(
    ("setting", "codec"), [("", "ZSTD"), ("snappy", "SNAPPY"), ("none", "UNCOMPRESSED")]
)
def test_compression_is_a_setting(folders, setting, codec):
    path = folders.convert("a.csv", "v\n1\n", PENSTOCK_PARQUET_COMPRESSION=setting)

    assert pq.read_metadata(path).row_group(0).column(0).compression == codec
    assert query(path) == [(1,)]


@pytest.mark.parametrize(("name", "content"), [("a.csv", "a,b\n"), ("a.csv", ""), ("a.jsonl", "")])
def test_a_file_with_no_rows_can_be_queried(folders, name, content):
    path = folders.convert(name, content)

    assert pq.read_table(path).num_rows == 0
    assert query(path) == []


def test_schema_says_why_it_cannot_answer(folders):
    for arguments, status, words in [
        ([folders.source / "absent.csv"], 1, "cannot read"),
        ([folders.source, "--include", "none"], 1, "has any columns"),
        (["/dev/null"], 1, "not a regular file"),
        ([folders.add("a.txt", "v\n1\n")], 1, "set format"),
        ([folders.add("a.csv", "a,b\n1,2\n3\n")], 1, 'line 3, column "b"'),
        ([folders.source / "a.csv", "--date-order", "ymd"], 2, "dmy or mdy"),
    ]:
        result = penstock("schema", *arguments)
        assert (result.returncode, result.stdout) == (status, "")
        assert words in result.stderr
