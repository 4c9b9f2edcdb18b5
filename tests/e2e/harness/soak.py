"""Passes messages through real workers while they are killed and their S3 calls go wrong."""

import contextlib
import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import boto3

from harness.ministack import ministack
from harness.processes import BINARIES, aws_settings, environment, running
from harness.proxy import proxy

WORKERS = 3
# An emulator's calls slow down with the length of the queue, so it is topped up rather than filled.
LONGEST_QUEUE = 300
FAULTS = {"fail": 0.03, "throttle": 0.02, "stall": 0.01, "cut": 0.02, "deny": 0.005}
UPPER_CASE = """
import time

def compute(data):
    time.sleep(0.05)  # Long enough for a kill to find it at work.
    return data.upper()
"""


def content(index: int) -> bytes:
    """Every thousandth object is large enough to be saved in parts."""
    line = f"line of object {index}\n".encode()
    return line * (600_000 if index % 1000 == 7 else 1 + index % 200)


class Soak:
    def __init__(self, endpoint: str, folder: Path, faults: dict[str, float]) -> None:
        self.endpoint, self.folder, self.faults = endpoint, folder, faults
        self.random = random.Random(1)
        session = boto3.Session("test", "test", region_name=aws_settings(endpoint)["AWS_REGION"])
        self.s3 = session.client("s3", endpoint_url=endpoint)
        self.sqs = session.client("sqs", endpoint_url=endpoint)
        self.s3.create_bucket(Bucket="soak")
        queue = self.sqs.create_queue(QueueName="soak", Attributes={"VisibilityTimeout": "10"})
        self.queue = queue["QueueUrl"]

    def fault_for(self, method: str) -> str | None:
        weights = [*self.faults.values(), 1 - sum(self.faults.values())]
        return self.random.choices([*self.faults, None], weights)[0]

    def send(self, indexes: range) -> None:
        entries = []
        for index in indexes:
            self.s3.put_object(Bucket="soak", Key=f"in/{index}", Body=content(index))
            body = json.dumps({"bucket": "soak", "key": f"in/{index}"})
            entries.append({"Id": str(index), "MessageBody": body})
        assert not self.sqs.send_message_batch(QueueUrl=self.queue, Entries=entries).get("Failed")

    def feed(self, messages: int) -> None:
        for start in range(0, messages, 10):
            while start % 100 == 0 and self.queued() > LONGEST_QUEUE:
                time.sleep(0.5)
            self.send(range(start, min(start + 10, messages)))

    def queued(self) -> int:
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        reply = self.sqs.get_queue_attributes(QueueUrl=self.queue, AttributeNames=names)
        return sum(int(reply["Attributes"][name]) for name in names)

    def broken_outputs(self, messages: int) -> list[int]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket="soak", Prefix="out/")
        tags = {item["Key"]: item["ETag"] for page in pages for item in page.get("Contents", [])}

        def is_whole(index: int) -> bool:
            key, expected = f"out/in/{index}", content(index).upper()
            # An object saved in parts has no MD5 for its tag.
            if "-" in tags.get(key, ""):
                return bool(self.s3.get_object(Bucket="soak", Key=key)["Body"].read() == expected)
            return tags.get(key) == f'"{hashlib.md5(expected).hexdigest()}"'

        return [index for index in range(messages) if not is_whole(index)]

    def kill_a_stage_process(self, worker: subprocess.Popen[bytes]) -> bool:
        """It may be starting, idle or at work. False if the worker has none just now."""
        with contextlib.suppress(OSError, IndexError):
            lists = Path(f"/proc/{worker.pid}/task").glob("*/children")
            children = [child for file in lists for child in file.read_text().split()]
            # Not the stage's name: any child has the worker's own command line until its exec.
            stages = [c for c in children if b"stdin" in Path(f"/proc/{c}/cmdline").read_bytes()]
            os.kill(int(self.random.choice(stages)), signal.SIGKILL)
            return True
        return False

    def run(self, messages: int, kill_every: int, python: bool = False) -> dict[str, Any]:
        """Ends a worker each time `kill_every` more messages have been deleted.

        With `python` the stage is a Python file, and its processes are killed ten times as often.
        """
        (file := self.folder / "stage.py").write_text(UPPER_CASE)
        log, stage_kills = self.folder / "workers.log", 0
        began, signals = time.monotonic(), Counter[str]()
        deleted: list[str] = []
        deleted_unsaved: list[str] = []
        with contextlib.ExitStack() as stack:
            between = stack.enter_context(proxy(self.endpoint, self.fault_for))

            def on_delete(body: str) -> None:
                deleted.append(key := json.loads(body)["key"])
                if f"/soak/out/{key}" not in between.saved:
                    deleted_unsaved.append(key)

            def start_worker() -> subprocess.Popen[bytes]:
                places = ["--from", self.queue, "--to", "s3://soak/out"]
                stage = ["exec", *places, "--", "tr", "a-z", "A-Z"]
                if python:
                    stage = ["python", str(file), "--python", sys.executable, *places]
                command = [str(BINARIES / "penstock"), "run", *stage]
                return stack.enter_context(running(command, log, environment(between.url)))

            between.on_delete = on_delete
            workers = [start_worker() for _ in range(WORKERS)]
            feeding = ThreadPoolExecutor().submit(self.feed, messages)
            progress, deadline = 0, time.monotonic() + 600
            while not feeding.done() or self.queued():
                time.sleep(0.5)
                assert all(worker.poll() is None for worker in workers), (
                    f"a worker ended by itself: {log.read_text()[-3000:]}"
                )
                if len(deleted) > progress:
                    progress, deadline = len(deleted), time.monotonic() + 600
                assert time.monotonic() < deadline, f"stuck after {progress} messages"
                if progress >= (signals.total() + 1) * kill_every:
                    how = signal.SIGTERM if signals.total() % 3 == 1 else signal.SIGKILL
                    workers.pop(0).send_signal(how)
                    workers.append(start_worker())
                    signals[how.name] += 1
                if python and progress >= (stage_kills + 1) * kill_every / 10:
                    stage_kills += self.kill_a_stage_process(self.random.choice(workers))
            feeding.result()
        errors = [line for line in log.read_text().splitlines() if "ERROR" in line]
        return {
            "messages": messages,
            "deleted": len(set(deleted)),
            "deleted_without_output": deleted_unsaved,
            "missing_or_broken_outputs": self.broken_outputs(messages),
            "deliveries": len(between.bodies),
            "signals": dict(signals),
            "stage_processes_killed": stage_kills,
            "items_failed_by_those_kills": sum("process was killed" in line for line in errors),
            "faults": dict(between.faults),
            "calls": dict(between.calls),
            "seconds": round(time.monotonic() - began),
        }


def main(messages: int, stage: str) -> int:
    # moto would take several times as long over so many calls.
    with tempfile.TemporaryDirectory() as folder, ministack(Path(folder), iam=False) as account:
        soak = Soak(account.url, Path(folder), FAULTS | {"hang": 0.0005})
        result = soak.run(messages, kill_every=200, python={"exec": False, "python": True}[stage])
    print(json.dumps(result, indent=2))
    return bool(result["deleted_without_output"] or result["missing_or_broken_outputs"])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2]))
