"""A one-slot worker for the local stack. It needs only the standard library, so it starts fast.

A message is a number of seconds to work for, or the path of a file to wait for. On SIGTERM the
worker finishes its poll and its task, and exits.
"""

import argparse
import fcntl
import json
import os
import signal
import threading
import time
import urllib.request
from pathlib import Path
from typing import Any


def sqs(action: str, **request: object) -> Any:
    # moto checks no signature, and reads only the service from this.
    credential = f"{os.environ['AWS_ACCESS_KEY_ID']}/20260101/us-east-1/sqs/aws4_request"
    headers = {
        "Authorization": f"AWS4-HMAC-SHA256 Credential={credential}, Signature=0",
        "Content-Type": "application/x-amz-json-1.0",
        "X-Amz-Target": f"AmazonSQS.{action}",
    }
    body = json.dumps(request).encode()
    http = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with http.open(urllib.request.Request(os.environ["AWS_ENDPOINT_URL"], body, headers)) as reply:
        return json.loads(reply.read() or "{}")


def work(task: str) -> None:
    if task.startswith("/"):
        while not Path(task).exists():
            time.sleep(0.2)
    else:
        time.sleep(float(task) if task.replace(".", "", 1).isdecimal() else 5)


class Protocol:
    """The worker's side of docs/worker-protocol.md. Without a folder it does nothing."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.status: dict[str, Any] = {"version": 1, "gate": None, "slots": 1, "healthy": True}
        self.status |= {"held": 0, "receiving": 0, "finished": 0, "finished_seconds": 0.0}
        self.writing = threading.Lock()
        if folder:
            for name, kind in [("lock", fcntl.LOCK_SH), ("status.lock", fcntl.LOCK_EX)]:
                fcntl.flock(os.open(folder / name, os.O_CREAT | os.O_RDWR), kind)
            threading.Thread(target=self.keep_fresh, daemon=True).start()

    def may_receive(self) -> bool:
        if not self.folder:
            return True
        gate = json.loads((self.folder / "gate.json").read_text())
        is_open = gate["order"] == "open" or gate.get("until", float("inf")) <= time.time()
        self.update(gate=gate["id"], receiving=int(is_open))
        return bool(is_open)

    def update(self, **changes: object) -> None:
        if self.folder:
            with self.writing:
                self.status |= {**changes, "written_at": time.time()}
                (self.folder / "status.new").write_text(json.dumps(self.status))
                (self.folder / "status.new").replace(self.folder / "status.json")

    def keep_fresh(self) -> None:
        while True:
            self.update()
            time.sleep(5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queue")
    parser.add_argument("--journal", type=Path, required=True)
    parser.add_argument("--poll-seconds", type=int, default=10)
    parser.add_argument("--status", action="store_true", help="obey the gate and write a status")
    parser.add_argument("--ack-early", action="store_true", help="delete before working")
    args = parser.parse_args()

    def note(what: str, task: str) -> None:
        entry = {"what": what, "task": task, "instance": os.environ["INSTANCE_ID"]}
        with args.journal.open("a") as journal:
            journal.write(json.dumps(entry | {"at": time.time()}) + "\n")

    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    protocol = Protocol(Path(os.environ["PENSTOCK_DIR"]) if args.status else None)
    url = sqs("GetQueueUrl", QueueName=args.queue)["QueueUrl"]
    finished, finished_seconds = 0, 0.0
    while not stops:
        if not protocol.may_receive():
            time.sleep(0.5)
            continue
        reply = sqs("ReceiveMessage", QueueUrl=url, WaitTimeSeconds=args.poll_seconds)
        for message in reply.get("Messages", []):
            protocol.update(held=1, receiving=0)
            began = time.monotonic()
            receipt = {"QueueUrl": url, "ReceiptHandle": message["ReceiptHandle"]}
            if args.ack_early:
                sqs("DeleteMessage", **receipt)
            note("began", message["Body"])
            work(message["Body"])
            note("finished", message["Body"])
            if not args.ack_early:
                sqs("DeleteMessage", **receipt)
            finished, finished_seconds = finished + 1, finished_seconds + time.monotonic() - began
        protocol.update(held=0, receiving=0, finished=finished, finished_seconds=finished_seconds)


if __name__ == "__main__":
    main()
