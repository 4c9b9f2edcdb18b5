"""A local stack that `sam local invoke` can reach, with work for every sample in events/."""

import contextlib
import gzip
import json
import secrets
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .docker import base_image, network
from .instances import sample_worker
from .processes import ROOT, eventually
from .sam import build
from .stack import NAME, Fleet, Stack, UserData

INPUT, OUTPUT = "penstock-input", "penstock-output"
FILES = {
    "day=2026-01-01/new orders.csv": b"order,postcode,items\n1,01067,3\n2,80331,1\n",
    "clicks.jsonl.gz": gzip.compress(b'{"user":{"id":7},"page":"/"}\n'),
    "prices.tsv": b"item\tcents\ntea\t250\n",
    "cut-off.jsonl": b'{"id":1}\n{"id":\n',
}


@dataclass
class Samples:
    stack: Stack
    backlog: Fleet  # at zero, with messages waiting
    draining: Fleet  # its one worker is busy, and held by the hook
    task: Path  # that worker's task ends once this file exists
    docker_flags: list[str]
    settings_flags: list[str]

    @classmethod
    @contextlib.contextmanager
    def running(cls, folder: Path) -> Iterator[Self]:
        functions = list(build().glob("*/bootstrap"))
        name = f"penstock-{secrets.token_hex(4)}"
        with (
            # A container cannot reach the host's loopback, so the stack listens on the gateway.
            network(name) as gateway,
            Stack.running(folder, bind=f"{gateway}:0", schedule=None) as stack,
            base_image(name, functions, stack.cloud.url) as image,
        ):
            task = folder / "finish-task"
            # This group comes first, which gives its instance the id that the samples name.
            draining = _fleet_with_a_held_worker(stack, task)
            backlog = stack.fleet("backlog", _worker(stack), MaxSize=2)
            backlog.send(*["120"] * 10)
            _fill_buckets(stack)
            docker = ["--docker-network", name, "--invoke-image", image, "--skip-pull-image"]
            yield cls(stack, backlog, draining, task, docker, ["--env-vars", _settings(folder)])

    def instructions(self) -> str:
        return (
            f"The samples are ready. Ctrl-C stops the stack. In another shell:\n\n"
            f"  source scripts/env.sh\n"
            f"  sam local invoke Scaler --event events/scaler/scheduled-event.json \\\n"
            f"    {shlex.join(self.docker_flags)} \\\n"
            f"    {shlex.join(self.settings_flags)}\n\n"
            f"  the busy worker's task ends on  touch {shlex.quote(str(self.task))}\n"
            f"  Parquet files appear in         s3://{OUTPUT}\n"
            f"  penstock and AWS clients need   AWS_ENDPOINT_URL={self.stack.cloud.url}\n"
        )


def _worker(stack: Stack) -> UserData:
    journal = stack.folder / "tasks.log"
    return lambda instance: instance.agent(sample_worker(instance.group, journal, "--status"))


def _fleet_with_a_held_worker(stack: Stack, task: Path) -> Fleet:
    event = json.loads((ROOT / "events/lifecycle-hook/eventbridge.json").read_text())["detail"]
    instance = event["EC2InstanceId"]
    fleet = stack.fleet(event["AutoScalingGroupName"], _worker(stack), DesiredCapacity=1)
    fleet.send(str(task))
    eventually(f"{instance} to be in service", lambda: fleet.states().get(instance) == "InService")
    eventually(f"{instance} to report its task", lambda: _reports_a_task(fleet, instance))
    stack.cloud.client("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=instance, ShouldDecrementDesiredCapacity=True
    )
    eventually("the hook to hold it", lambda: fleet.events("held"))
    return fleet


def _reports_a_task(fleet: Fleet, instance: str) -> bool:
    key = {"pk": {"S": f"workers#{fleet.name}"}, "sk": {"S": instance}}
    reply = fleet.stack.cloud.client("dynamodb").get_item(TableName=NAME, Key=key)
    report = reply.get("Item", {}).get("report", {}).get("M", {})
    return bool(report.get("tasks", {}).get("M", {}).get("held") == {"N": "1"})


def _fill_buckets(stack: Stack) -> None:
    s3 = stack.cloud.client("s3")
    for bucket in (INPUT, OUTPUT):
        s3.create_bucket(Bucket=bucket)
    for key, body in FILES.items():
        s3.put_object(Bucket=INPUT, Key=key, Body=body)


def _settings(folder: Path) -> str:
    """Writes what CloudFormation would have put in the functions' environment."""
    values = {"PENSTOCK_STACK": NAME, "PENSTOCK_TABLE": NAME, "PENSTOCK_OUTPUT": f"s3://{OUTPUT}/"}
    path = folder / "env.json"
    path.write_text(json.dumps({"Parameters": values}))
    return str(path)
