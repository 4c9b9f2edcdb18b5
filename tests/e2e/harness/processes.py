"""Starts programs cut off from real AWS, and waits for things to happen."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

ROOT = Path(__file__).resolve().parents[3]
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
NOWHERE = "http://127.0.0.1:9"
MOTO = """
import sys, time, moto.server
from moto.sqs.models import Queue

# moto takes no locks, so a thread switch in mid-request could give one message to two workers.
sys.setswitchinterval(10)
# A long poll spins while a FIFO group is held, which would then stall every other request.
wait = Queue.wait_for_messages
Queue.wait_for_messages = lambda queue, seconds: (time.sleep(0.02), wait(queue, seconds))
moto.server.main()
"""

T = TypeVar("T")
Command = Sequence[str | Path]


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


def _is_zombie(pid: int) -> bool:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")


class Process:
    """A program in a session of its own, so that all that it starts can be killed with it."""

    def __init__(self, command: Command, log: Path, env: Mapping[str, str]) -> None:
        self.log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def exit_code(self) -> int | None:
        if self._child.returncode is not None:
            return self._child.returncode
        # It is left unreaped, so that no other session can be given its id.
        ended = os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return None
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status

    def wait(self, seconds: float = 120) -> int | None:
        eventually(f"{self._child.args!r} to exit", lambda: self.exit_code() is not None, seconds)
        return self.exit_code()

    def signal(self, number: int) -> None:
        """Signals the program alone."""
        if self._child.returncode is None:
            os.kill(self._child.pid, number)

    def session(self) -> list[int]:
        """The ids of the live processes in its session."""
        if self._child.returncode is not None:
            return []
        members = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self._child.pid and not _is_zombie(pid):
                    members.append(pid)
        return members

    def kill(self) -> None:
        """Ends the whole session, as a power cut would."""
        while members := self.session():
            for pid in members:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
        self._child.wait()


@contextlib.contextmanager
def running(
    command: Command, log: Path, env: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program, and kills its session afterwards unless the caller has waited for it."""
    with Process(command, log, env) as process:
        yield process._child


@contextlib.contextmanager
def server(command: Command, log: Path) -> Iterator[str]:
    """Runs a server, and yields the first address that it prints."""
    log.write_bytes(b"")
    with Process(command, log, environment(NOWHERE)) as process:

        def address() -> re.Match[str] | None:
            if process.exit_code() is not None:
                raise RuntimeError(f"{command[0]} did not start: {process.output()}")
            return re.search(r"(http://[\d.]+:\d+)\D", process.output())

        yield eventually(f"{command[0]} to listen", address)[1]


def moto_server(folder: Path) -> contextlib.AbstractContextManager[str]:
    command = [str(ROOT / ".tools/moto/bin/python"), "-c", MOTO, "-H", "127.0.0.1", "-p", "0"]
    return server(command, folder / "moto.log")
