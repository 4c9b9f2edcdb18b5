"""An instance: a folder, and the processes that a termination kills."""

import json
import sys
from pathlib import Path
from typing import Any

from .processes import BINARIES, Command, Process, environment


def sample_worker(queue: str, journal: Path, *flags: str) -> Command:
    """The command of worker.py."""
    script = Path(__file__).with_name("worker.py")
    return [sys.executable, "-S", script, queue, "--journal", journal, *flags]


class Instance:
    def __init__(self, id: str, group: str, folder: Path, endpoint: str, table: str) -> None:
        self.id, self.group, self.folder = id, group, folder
        self.log = folder / "log"
        self._env = environment(endpoint, INSTANCE_ID=id, PENSTOCK_TABLE=table)
        self._processes: list[Process] = []
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, command: Command, **env: str) -> Process:
        """Starts a program on the instance."""
        self._processes.append(Process(command, self.log, self._env | env))
        return self._processes[-1]

    def agent(
        self, worker: Command, *flags: str, tick: str = "1s", binaries: Path = BINARIES, **env: str
    ) -> Process:
        """Starts `penstock agent` for this worker. Its calls are recorded as `agent`'s."""
        command: list[str | Path] = [binaries / "penstock", "agent", "--dir", self.folder]
        command += ["--instance-id", self.id, "--group", self.group, "--tick", tick, *flags]
        # The worker keeps a name of its own in the record.
        command += ["--", "env", "AWS_ACCESS_KEY_ID=worker", *worker]
        return self.run(command, **{"AWS_ACCESS_KEY_ID": "agent", **env})

    def read(self, name: str) -> Any:
        """One of the protocol's files, such as gate.json. Empty if it is not there."""
        try:
            return json.loads((self.folder / name).read_text())
        except FileNotFoundError:
            return {}

    def power_off(self) -> None:
        for process in self._processes:
            process.kill()
