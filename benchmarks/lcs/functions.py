"""Lambda functions under the runtime emulator: a batch of 100, and cold starts."""

import contextlib
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import boto3
from harness.functions import Function, sqs_event
from harness.processes import NOWHERE, environment, moto_server
from job import COMPUTE, CORES, LOAD, SAVE
from system import HERE, REFERENCE, RELEASE, children_among, peak_mib

# A binary, or the name of a Python handler.
Program = Path | str
STARTS = 7
FIGURES = {
    "workers": 10,
    "empty_receives": 147.5,
    "interval_s": 300,
    "waiting": 0,
    "in_flight": 5,
    "slots": 1,
}
HOOK_TEST = {"Event": "autoscaling:TEST_NOTIFICATION", "AutoScalingGroupName": "workers"}


def bootstrap(program: Program, folder: Path) -> Path:
    if isinstance(program, Path):
        return program
    script = folder / "bootstrap"
    script.write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -m awslambdaric {program}\n")
    script.chmod(0o755)
    return script


def timed(function: Function, event: Any) -> float:
    began = time.perf_counter()
    reply = function.invoke(event)
    seconds = time.perf_counter() - began
    assert "errorMessage" not in reply and not reply.get("batchItemFailures"), reply
    return seconds


@contextlib.contextmanager
def started(program: Program, endpoint: str = NOWHERE) -> Iterator[Function]:
    env = environment(
        endpoint,
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE=str(1769 * CORES),
        PENSTOCK_STACK="benchmark",
        PENSTOCK_TABLE="benchmark",
        PENSTOCK_OUTPUT="s3://cold/out",
        PYTHONPATH=str(HERE),
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        Function.running(bootstrap(program, Path(folder)), Path(folder), env) as function,
    ):
        yield function


def batch() -> None:
    ideal = LOAD + 100 * COMPUTE / CORES + SAVE
    print(f"100 messages on {CORES} threads, cold start excluded; the ideal is {ideal:.2f} s")
    runners: dict[str, Program] = {
        "penstock": REFERENCE,
        "Powertools, async with threads": "powertools_peer.concurrent",
        "Powertools": "powertools_peer.plain",
    }
    for name, program in runners.items():
        with started(program) as function:
            timed(function, sqs_event(["start"]))
            seconds = timed(function, sqs_event(["work"] * 100))
        print(f"{name:31} {seconds:5.2f} s  {seconds / ideal:.2f} of the ideal", flush=True)


def start_cold(program: Program, event: Any, endpoint: str) -> tuple[float, float]:
    with started(program, endpoint) as function:
        seconds = timed(function, event)
        (child,) = children_among(function.process.session())
        return seconds, peak_mib(child)


def compare(title: str, cases: dict[str, tuple[Program, Any]], endpoint: str) -> None:
    """The first case is the peer."""
    print(f"{title}, the median of {STARTS} starts:")
    rounds = [[start_cold(*case, endpoint) for case in cases.values()] for _ in range(STARTS)]
    medians = [tuple(map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
    for name, (seconds, mib) in zip(cases, medians, strict=True):
        print(
            f"  {name:15} {seconds * 1000:4.0f} ms ({seconds / medians[0][0]:.3f} of the peer)"
            f"  {mib:4.1f} MiB ({mib / medians[0][1]:.2f})"
        )


def cold_start() -> None:
    peer, stage_runner = "boto3_peer.handler", RELEASE / "stage-runner"
    cases: dict[str, tuple[Program, Any]] = {
        "Python, boto3": (peer, sqs_event([])),
        "scaler": (RELEASE / "scaler", {"figures": FIGURES}),
        "lifecycle-hook": (RELEASE / "lifecycle-hook", sqs_event([HOOK_TEST])),
    }
    compare("to the first reply, with no AWS call", cases, NOWHERE)

    with tempfile.TemporaryDirectory() as folder, moto_server(Path(folder)) as moto:
        s3 = boto3.client("s3", endpoint_url=moto)
        s3.create_bucket(Bucket="cold")
        s3.put_object(Bucket="cold", Key="a.csv", Body=b"id,name\n1,a\n")
        event = sqs_event([{"bucket": "cold", "key": "a.csv"}])
        cases = {"Python, boto3": (peer, event), "stage-runner": (stage_runner, event)}
        compare("with a load and a save on moto", cases, moto)
