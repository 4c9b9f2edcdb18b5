"""What a release offered and stored, as tests/releases/COMMIT keeps it.

    python tests/e2e/releases.py COMMIT SOURCE BINARIES

records a release from its checkout and its built programs.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.functions import Function
from harness.instances import sample_worker
from harness.processes import NOWHERE, ROOT, environment
from harness.sam import read_template
from harness.stack import NAME, Stack

RECORDS = ROOT / "tests/releases"
GROUP = "etl"
JSON_SAMPLES = ["doctor-output", "hook-reply", "scaler-reply", "status-output"]


def penstock(binaries, *arguments, endpoint=NOWHERE):
    command = [binaries / "penstock", *arguments]
    return subprocess.run(command, env=environment(endpoint), capture_output=True, text=True).stdout


def flags(binaries, *command):
    """Each command, flag, default, choice and variable that the help shows."""
    usage, name = penstock(binaries, *command, "-h"), " ".join(["penstock", *command])
    yield name
    # An option's text goes on in lines that are indented further.
    for option in re.findall(r"^ {2,6}--?\w.*(?:\n {8}.*)*", usage, re.M):
        short, flag = re.search(r"(?:(-\w), )?(--[\w-]+)", option).groups()
        yield from (f"{name} {each}" for each in (short, flag) if each)
        for kind, values in re.findall(r"\[([a-z ]+): ([^]]*)\]", " ".join(option.split())):
            # A default that is a phrase is prose, which may be reworded.
            if kind != "default" or " " not in values:
                yield from (f"{name} {flag} {kind}: {value}" for value in values.split(", "))
    listed = re.search(r"^(?:Commands|Stages):\n(.*?)\n\n", usage, re.M | re.S)
    for each in re.findall(r"^  (\w+)", listed[1] if listed else "", re.M):
        if each != "help":
            yield from flags(binaries, *command, each)


def fields(path, value):
    """Each field of a JSON value, with its type."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(f"{path}.{key}", inner)
    elif isinstance(value, list):
        yield f"{path}[]"
        for inner in value:
            yield from fields(f"{path}[]", inner)
    else:
        yield path
        if value is not None:
            yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


def printed_fields(binaries, folder):
    files = folder / "files"
    files.mkdir()
    for name, text in {"a.csv": "a,b\n1,2\n", "b.csv": "a,b\n1,2,3\n", "c.pdf": "%PDF"}.items():
        (files / name).write_text(text)
    (folder / "trace.csv").write_text("submitted,duration\n0,60\n5,30\n")

    run = penstock(binaries, "run", "parquet", "--from", files, "--to", folder / "out", "--json")
    yield from fields("run", json.loads(run))
    trace = folder / "trace.csv"
    policies = json.loads(penstock(binaries, "simulate", trace, "--hourly-cost", "1", "--json"))
    yield from fields("simulate", policies)
    yield "simulate's policies: " + " ".join(each["policy"] for each in policies)
    demo = penstock(binaries, "demo", files, "--to", folder / "demo", "--json")
    yield from fields("demo", json.loads(demo))


def template(source):
    parsed = read_template(source / "template.yaml")
    for name, parameter in parsed["Parameters"].items():
        yield f"parameter {name} default: {parameter['Default']}"
        for value in parameter.get("AllowedValues", []):
            yield f"parameter {name} allows: {value}"
    yield from (f"output {name}" for name in parsed["Outputs"])
    # CloudFormation replaces a resource whose name changes, and a table would lose its items.
    yield from (f"resource {name}: {each['Type']}" for name, each in parsed["Resources"].items())


def metrics(source):
    """The names that the manual lists and the code publishes."""
    code = "".join(path.read_text() for path in source.glob("crates/*/src/**/*.rs"))
    manual = (source / "docs/settings.md").read_text().split("## Metrics")[1]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", manual, re.M))
    return (f"metric {name}" for name in re.findall(r"\w+", first_cells) if f'"{name}"' in code)


def interface(source, binaries, folder):
    """One line for each thing that a user's program may rely on."""
    lines = {*flags(binaries), *printed_fields(binaries, folder), *template(source)}
    lines.update(metrics(source))
    # Unit tests hold these samples to what the programs print.
    for name in JSON_SAMPLES:
        lines.update(fields(name, json.loads((source / f"docs/formats/{name}.json").read_text())))
    return lines


def function(stack, binary, folder):
    """A function of any release, on the stack's table."""
    folder.mkdir(exist_ok=True)
    env = environment(stack.cloud.url, PENSTOCK_STACK=NAME, PENSTOCK_TABLE=NAME)
    return Function.running(binary, folder, env | {"AWS_ACCESS_KEY_ID": binary.name})


def status(binaries, stack):
    printed = penstock(binaries, "status", GROUP, "--json", endpoint=stack.cloud.url)
    return json.loads(printed)["fleets"][0]


def learned_memory(binaries, folder):
    """The memory item of a scaler that has seen a boot and some tasks, and what `status` said."""
    worker = sample_worker(GROUP, folder / "journal", "--status", "--poll-seconds", "1")
    with (
        Stack.running(folder, schedule=None) as stack,
        function(stack, binaries / "scaler", folder / "release") as scaler,
    ):
        fleet = stack.fleet(GROUP, lambda each: each.agent(worker, binaries=binaries), MaxSize=1)
        fleet.send(*["2"] * 15)

        def has_learned():
            figures = scaler.invoke({})["fleets"][0]["plan"]["figures"]
            return figures["waiting"] == 0

        stack.until("the scaler to learn", has_learned)
        key = {"pk": {"S": f"fleet#{GROUP}"}, "sk": {"S": "memory"}}
        item = stack.cloud.client("dynamodb").get_item(TableName=NAME, Key=key)["Item"]
        shown = status(binaries, stack)
        return {"item": item, "look": shown["look"], "decisions": shown["decisions"]}


def record(commit, source, binaries):
    kept = RECORDS / commit
    kept.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        lines = sorted(interface(source, binaries, Path(folder)))
        (kept / "interface.txt").write_text("\n".join(lines) + "\n")
        (kept / "memory.json").write_text(json.dumps(learned_memory(binaries, Path(folder))) + "\n")
    for name in ["gate", "status", "worker-item", "lease-item"]:
        shutil.copy(source / f"docs/formats/{name}.json", kept)
    shutil.copy(source / "examples/word-count/src/main.rs", kept / "word_count.rs")


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]).resolve(), Path(sys.argv[3]).resolve())
