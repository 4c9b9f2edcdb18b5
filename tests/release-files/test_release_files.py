"""Runs the files in dist/. Those for another processor run under qemu-user."""

import io
import json
import platform
import shlex
import shutil
import subprocess
import sys
import time
import zipfile

import pyarrow.parquet
import pytest
from harness.functions import Function
from harness.processes import NOWHERE, ROOT, aws_settings, environment
from harness.samples import FILES, INPUT, OUTPUT
from harness.stack import NAME, Stack

DIST = ROOT / "dist"
NO_RUST = aws_settings(NOWHERE) | {"PATH": "/usr/bin:/bin"}


@pytest.fixture(params=["x86_64", "aarch64"])
def architecture(request):
    if f"penstock-{request.param}-linux" not in (DIST / "SHA256SUMS").read_text():
        pytest.skip(f"the release in dist/ was not built for {request.param}")
    return request.param


def emulator(architecture):
    if architecture == platform.machine():
        return []
    # Neoverse N1 is Graviton2, the oldest that the release supports.
    processor = {"aarch64": "neoverse-n1", "x86_64": "Haswell"}[architecture]
    return [f"qemu-{architecture}", "-cpu", processor, "-L", f"/usr/{architecture}-linux-gnu"]


def run_the_demo(command, folder):
    printed = subprocess.check_output([*command, "demo", "--json"], cwd=folder, env=NO_RUST)
    demo = json.loads(printed)
    assert demo["done"] == demo["tasks"] > 0
    assert demo["killed"] == demo["final_workers"] == 0


def test_the_checksums_match():
    subprocess.run(["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=DIST, check=True)


def test_the_template_passes_the_linter():
    subprocess.run([ROOT / ".tools/sam/bin/cfn-lint", DIST / "template.json"], check=True)


def test_the_wheel_is_all_that_a_machine_with_no_rust_needs(tmp_path):
    assert not shutil.which("cargo", path=NO_RUST["PATH"]), "this check needs no cargo in /usr/bin"
    began = time.monotonic()
    subprocess.run([sys.executable, "-m", "venv", tmp_path], env=NO_RUST, check=True)
    install = [tmp_path / "bin/pip", "install", "--no-index", "--find-links", DIST, "penstock"]
    subprocess.run(install, env=NO_RUST, check=True)
    run_the_demo([tmp_path / "bin/penstock"], tmp_path)
    print(f"A new environment, the install and the demo took {time.monotonic() - began:.0f} s")
    subprocess.run([tmp_path / "bin/python", "-I", "-c", "import penstock.testing"], check=True)


def test_each_wheel_has_its_own_binary_which_runs_the_demo(architecture, tmp_path):
    [wheel] = DIST.glob(f"penstock-*_{architecture}.whl")
    binary = DIST / f"penstock-{architecture}-linux"
    with zipfile.ZipFile(wheel) as archive:
        [script] = [name for name in archive.namelist() if name.endswith("/scripts/penstock")]
        assert archive.read(script) == binary.read_bytes()
    run_the_demo([*emulator(architecture), binary], tmp_path)


def test_each_function_handles_an_event(architecture, tmp_path):
    def invoke(name, event):
        lambda_name = architecture.replace("aarch64", "arm64")
        [path] = DIST.glob(f"{name}-*-{lambda_name}.zip")
        with zipfile.ZipFile(path) as archive:
            program = tmp_path / archive.extract("bootstrap", tmp_path / f"{name}-zip")
            program.chmod(archive.getinfo("bootstrap").external_attr >> 16)
        launcher = tmp_path / f"zipped-{name}"
        command = shlex.join([*emulator(architecture), str(program)])
        launcher.write_text(f"#!/bin/sh\nexec {command}\n")
        launcher.chmod(0o755)
        settings = {"PENSTOCK_STACK": NAME, "PENSTOCK_TABLE": NAME}
        settings |= {"PENSTOCK_STAGE": "parquet", "PENSTOCK_OUTPUT": f"s3://{OUTPUT}/"}
        with Function.running(launcher, tmp_path, environment(cloud.url, **settings)) as function:
            reply = function.invoke(json.loads((ROOT / f"events/{name}/{event}.json").read_text()))
            assert "errorMessage" not in reply, function.process.output()
            return reply

    with Stack.running(tmp_path, "--boot", "0s", schedule=None) as stack:
        cloud, s3 = stack.cloud, stack.cloud.client("s3")

        # The first group's instance gets the id that the sample names.
        draining = stack.fleet("draining", lambda _: None, DesiredCapacity=1, MaxSize=1)
        draining.terminate(*draining.states())
        [drain] = invoke("lifecycle-hook", "eventbridge")["drains"]
        assert ([step["verdict"] for step in drain["steps"]], drain["errors"]) == (["hold"], [])

        backlog = stack.fleet("backlog", lambda _: None, MaxSize=2)
        backlog.send(*["120"] * 10)
        assert invoke("scaler", "scheduled-event")["errors"] == []
        assert backlog.describe()["DesiredCapacity"] == 2

        key = "day=2026-01-01/new orders.csv"
        for bucket in (INPUT, OUTPUT):
            s3.create_bucket(Bucket=bucket)
        s3.put_object(Bucket=INPUT, Key=key, Body=FILES[key])
        assert invoke("stage-runner", "s3-notification")["batchItemFailures"] == []
        body = s3.get_object(Bucket=OUTPUT, Key=f"{key}.parquet")["Body"].read()
        table = pyarrow.parquet.read_table(io.BytesIO(body))
        assert table["postcode"].to_pylist() == ["01067", "80331"]
