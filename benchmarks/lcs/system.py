"""What Linux says about a process, and where the release binaries are."""

import contextlib
import os
from pathlib import Path

from harness.processes import BINARIES

HERE = Path(__file__).resolve().parent
RELEASE = BINARIES.parent / "release"
REFERENCE = RELEASE / "examples/reference"


def stat(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat, from the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_seconds(pid: int) -> float:
    """Its own, and that of its children that have ended."""
    return sum(map(int, stat(pid)[11:15])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def children_among(pids: list[int]) -> list[int]:
    return [pid for pid in pids if int(stat(pid)[1]) in pids]


def family(pid: int) -> list[int]:
    """A process and all that descend from it."""
    pids = [pid]
    for parent in pids:
        with contextlib.suppress(OSError):
            for children in Path(f"/proc/{parent}/task").glob("*/children"):
                pids += map(int, children.read_text().split())
    return pids


def proportional_mib(pid: int) -> float:
    """Its memory, with each shared page split among its users, so that a sum counts it once."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(text.partition("Pss:")[2].split()[0]) / 1024 if text else 0
