"""Starts programs cut off from real AWS, and waits for things to happen."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
NOWHERE = "http://127.0.0.1:9"

T = TypeVar("T")


def aws_settings(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": NOWHERE,
        "SAM_CLI_TELEMETRY": "0",
    }


def environment(endpoint: str, **more: str) -> dict[str, str]:
    """This process's environment, with every AWS client pointed at `endpoint`."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "PENSTOCK_"))}
    return kept | aws_settings(endpoint) | more


def eventually(what: str, probe: Callable[[], T | None], seconds: float = 120) -> T:
    """Waits for `probe` to return something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.2)
    return found


@contextlib.contextmanager
def running(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program, and kills its process group afterwards."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextlib.contextmanager
def server(command: Sequence[str | Path], log: Path) -> Iterator[str]:
    """Runs a server, and yields the first address that it prints."""
    log.write_bytes(b"")
    with running(command, log, environment(NOWHERE)) as process:

        def address() -> re.Match[str] | None:
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")
            return re.search(r"(http://[\d.]+:\d+)\D", log.read_text())

        yield eventually(f"{command[0]} to listen", address)[1]


def moto_server(folder: Path) -> contextlib.AbstractContextManager[str]:
    command = [str(ROOT / ".tools/moto/bin/moto_server"), "-H", "127.0.0.1", "-p", "0"]
    return server(command, folder / "moto.log")
