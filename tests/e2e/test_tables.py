"""`penstock run parquet --table`, read by DuckDB, Polars and pandas."""

import contextlib
import json
import random
import subprocess
from pathlib import Path

import duckdb
import engines
import pandas
import polars
import pytest
from harness.functions import failed, sqs_event
from harness.processes import NOWHERE, environment, eventually, running
from month import facts, month
from test_stages import PENSTOCK, Bucket, counts, logged, new_queue, stage_runner


def penstock(*arguments, endpoint=NOWHERE, status=0):
    command = [PENSTOCK, *arguments]
    options = {"capture_output": True, "text": True, "timeout": 300}
    result = subprocess.run(command, env=environment(endpoint), **options)
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result


def write(folder: Path, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def download(bucket, prefix, folder):
    return write(folder, {key.removeprefix(prefix): bucket.get(key) for key in bucket.keys(prefix)})


def assert_read_as(folder, expected):
    for read in engines.IN_CI:
        assert facts(read(str(folder))) == expected, read.__name__


def column(folder, name):
    [first, *others] = [sorted(row[name] for row in read(str(folder))) for read in engines.IN_CI]
    assert others == [first, first]
    return first


def test_a_folder_becomes_one_table_with_the_schema_that_was_foretold(tmp_path):
    files = month()
    source, table = write(tmp_path / "in", files.files), tmp_path / "table"
    result = penstock("run", "parquet", "--from", source, "--to", table, "--table", "--json")
    summary = json.loads(result.stdout)
    assert (summary["saved"], summary["tables"][0]["ready"]) == (62, True)
    assert_read_as(table, files.facts())

    def parts(location):
        return sorted(penstock("schema", location).stdout.strip().split(", "))

    assert parts(source) == parts(table)
    assert {"id: decimal(38,0)", "price: float64", "zip: text", "seen: text"} < set(parts(table))
    statement = penstock("schema", table, "--athena", "a.b", "--location", "s3://c/d").stdout
    assert "`scores` array<double>" in statement and "PARTITIONED BY (`day` string)" in statement


def test_a_later_run_holds_what_does_not_fit_and_a_plain_run_is_kept_out(tmp_path):
    source = write(tmp_path / "in", {"1.csv": "price\n2\n", "0.csv": ""})
    table = tmp_path / "table"
    run = ["run", "parquet", "--from", source, "--to", table]
    penstock(*run, "--table")
    assert list(pandas.read_parquet(table / "0.csv.parquet")) == ["price"]
    write(source, {"2.csv": "price\n2.4\n"})

    assert "add --table" in penstock(*run, status=1).stderr
    held = penstock(*run, "--table", "--skip-existing", status=1).stdout
    assert '2.csv: held outside the table, because it needs "price" from int64 to float64' in held
    assert column(table, "price") == [2]
    status = json.loads(penstock("table", "status", table, "--json", status=1).stdout)
    assert [Path(held["source"]).name for held in status["held"]] == ["2.csv"]

    assert "2 rewritten, 1 taken in, 0 failed" in penstock("table", "widen", table).stdout
    assert column(table, "price") == [2, 2.4]
    assert "no file is held" in penstock("table", "status", table).stdout


def test_a_wider_value_is_held_and_only_a_bad_row_is_rejected(moto, tmp_path):
    bucket = Bucket()
    table = f"{bucket.url}/tables/orders"
    run = ["run", "parquet", "--from", f"{bucket.url}/raw", "--to", f"{bucket.url}/tables"]
    run += ["--table-depth", "1", "--skip-existing", "--max-bad-rows", "5", "--json"]
    bucket.put("raw/orders/1.csv", "id,price\n1,2\n2,3,4\n3,5\n")
    first = json.loads(penstock(*run, endpoint=moto).stdout)
    assert (first["counts"]["RowsSaved"], first["counts"]["RowsRejected"]) == (2, 1)

    bucket.put("raw/orders/2.csv", "id,price\n" + "4,1\n" * 600 + "5,2.5\n6\n")
    assert json.loads(penstock(*run, endpoint=moto, status=1).stdout)["counts"] == {"FilesHeld": 1}
    penstock("table", "widen", table, endpoint=moto)

    tables = download(bucket, "tables/", tmp_path)
    assert column(tables / "orders", "price") == [1] * 600 + [2, 2.5, 5]
    rejects = [json.loads(path.read_text()) for path in sorted(tables.glob("orders_rejects/*"))]
    assert [(each["file"], each["line"], each["row"]) for each in rejects] == [
        ("orders/1.csv", 3, "2,3,4"),
        ("orders/2.csv", 603, "6"),
    ]


def test_outputs_that_disagree_are_warned_of_without_a_table(tmp_path):
    files = {"1.csv": "price\n2\n", "2.csv": "price\n2.4\n", "other/3.csv": "name\nx\n"}
    places = ["--from", write(tmp_path / "in", files), "--to", tmp_path / "out"]
    [warning] = json.loads(penstock("run", "parquet", *places, "--json").stdout)["warnings"]
    assert '"price"' in warning["why"] and "--table" in warning["why"]


def test_a_month_goes_through_concurrent_workers_shuffled_and_with_repeats(moto, tmp_path):
    bucket, files, chance = Bucket(), month(), random.Random(2)
    queue, table = new_queue(VisibilityTimeout="10"), f"{bucket.url}/table"
    for name, content in files.files.items():
        bucket.put(f"raw/{name}", content)
    names = [*files.files, *chance.choices(list(files.files), k=20)]
    chance.shuffle(names)

    def send(batch):
        for name in batch:
            queue.send_message(MessageBody=json.dumps({"url": f"{bucket.url}/raw/{name}"}))

    def drain():
        eventually("the queue to empty", lambda: counts(queue) == (0, 0), 300)

    def status():
        result = penstock("table", "status", table, "--json", endpoint=moto, status=None)
        return json.loads(result.stdout)

    places = ["--from", queue.url, "--to", table, "--relative-to", f"{bucket.url}/raw"]
    worker = [PENSTOCK, "run", "parquet", *places, "--table"]
    with contextlib.ExitStack() as stack:
        send(names[:30])
        for number in range(3):
            stack.enter_context(running(worker, tmp_path / f"{number}.log", environment(moto)))
        drain()
        held = {held["source"].removeprefix(f"{bucket.url}/raw/") for held in status()["held"]}
        assert held
        early = engines.duckdb(str(download(bucket, "table/", tmp_path / "early")))
        assert len(early) == sum(len(files.rows[name]) for name in set(names[:30]) - held)

        # One widening is killed, and the next runs beside the workers.
        widen = [PENSTOCK, "table", "widen", table]
        with running(widen, log := tmp_path / "killed.log", environment(moto)):
            eventually("the rewriting to begin", lambda: "rewriting" in log.read_text())
        with running(widen, log := tmp_path / "widen.log", environment(moto)) as resumed:
            send(names[30:])
            assert resumed.wait(300) == 0, log.read_text()
        drain()
    penstock("table", "widen", table, endpoint=moto)

    assert (status()["phase"], status()["held"]) == ("ready", [])
    assert_read_as(download(bucket, "table/", tmp_path / "table"), files.facts())
    assert facts(polars.read_parquet(f"{table}/").to_dicts()) == files.facts()


def test_duckdb_refuses_an_unfinished_table_rather_than_round_it(tmp_path):
    source, table = write(tmp_path / "in", {"1.csv": "price\n2\n"}), tmp_path / "table"
    run = ["run", "parquet", "--from", source, "--to", table, "--table", "--skip-existing"]
    penstock(*run)
    write(source, {"2.csv": "price\n2.4\n"})
    penstock(*run, status=1)

    # A damaged page stops the widening half way.
    first = table / "1.csv.parquet"
    whole = first.read_bytes()
    first.write_bytes(whole[:4] + bytes(16) + whole[20:])
    assert "is not ready" in penstock("table", "widen", table, status=1).stdout
    first.write_bytes(whole)
    with pytest.raises(duckdb.Error, match="unfinished_table"):
        engines.duckdb(str(table))
    assert "being widened" in penstock("table", "status", table, status=1).stdout

    penstock("table", "widen", table)
    assert column(table, "price") == [2, 2.4]


def test_the_function_serves_a_table_for_each_prefix_and_counts_held_files(moto, tmp_path):
    bucket = Bucket()
    variables = {
        "PENSTOCK_OUTPUT": f"{bucket.url}/tables",
        "PENSTOCK_RELATIVE_TO": f"{bucket.url}/raw",
        "PENSTOCK_TABLE_DEPTH": "1",
    }
    files = {"orders/1.csv": "price\n2\n", "clicks/2026/01/1.jsonl": '{"page":"a"}'}
    with stage_runner(moto, tmp_path, **variables) as runner:
        messages = [bucket.put(f"raw/{name}", text) for name, text in files.items()]
        assert failed(runner.invoke(sqs_event(messages))) == []
        later = [bucket.put("raw/orders/2.csv", "price\n2.4\n"), bucket.put("raw/a.csv", "n\n1\n")]
        assert failed(runner.invoke(sqs_event(later))) == ["m1"]
    assert [line.get("FilesHeld") for line in logged(runner) if "_aws" in line] == [None, 1]
    assert f"penstock table widen {bucket.url}/tables/orders/" in runner.process.output()

    penstock("table", "widen", f"{bucket.url}/tables/orders", endpoint=moto)
    tables = download(bucket, "tables/", tmp_path / "tables")
    assert column(tables / "orders", "price") == [2, 2.4]
    assert column(tables / "clicks", "page") == ["a"]
    statement = penstock("schema", f"{bucket.url}/tables/orders", "--athena", "t", endpoint=moto)
    assert f"LOCATION '{bucket.url}/tables/orders/'" in statement.stdout
