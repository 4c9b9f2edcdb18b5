"""Runs one Lambda function under the runtime interface emulator that SAM ships."""

import contextlib
import json
import platform
import socket
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.processes import ROOT, eventually, running


@dataclass
class Function:
    url: str
    emulator_id: int
    log: Path

    def invoke(self, event: Any) -> Any:
        with urllib.request.urlopen(self.url, json.dumps(event).encode(), timeout=300) as reply:
            return json.load(reply)

    def timed(self, event: Any) -> tuple[Any, float]:
        began = time.perf_counter()
        return self.invoke(event), time.perf_counter() - began


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def function(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str]
) -> Iterator[Function]:
    """The function's process starts at its first invocation, as a cold start does."""
    machine = platform.machine().replace("aarch64", "arm64")
    emulator = next(ROOT.glob(f".tools/sam/lib/*/*/samcli/local/rapid/aws-lambda-rie-{machine}"))
    port = free_port()
    addresses = [
        *("--runtime-interface-emulator-address", f"127.0.0.1:{port}"),
        *("--runtime-api-address", f"127.0.0.1:{free_port()}"),
    ]
    with running([emulator, *addresses, *command], log, env) as process:
        try:
            eventually("the emulator to listen", lambda: is_listening(port))
            path = "2015-03-31/functions/function/invocations"
            yield Function(f"http://127.0.0.1:{port}/{path}", process.pid, log)
        finally:
            # The function has a process group of its own, which only the emulator knows.
            process.terminate()
            process.wait()


def sqs_event(bodies: Sequence[Any]) -> dict[str, Any]:
    """Message ids count from m0."""
    texts = [body if isinstance(body, str) else json.dumps(body) for body in bodies]
    return {"Records": [{"messageId": f"m{n}", "body": text} for n, text in enumerate(texts)]}


def failed(reply: Any) -> list[str]:
    return [failure["itemIdentifier"] for failure in reply["batchItemFailures"]]
