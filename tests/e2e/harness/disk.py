"""A small file system of the test's own, which it may fill."""

import contextlib
import errno
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pytest

SIZE = 1 << 20


@dataclass(frozen=True)
class SmallDisk:
    path: Path

    @classmethod
    @contextlib.contextmanager
    def mounted(cls, path: Path) -> Iterator[Self]:
        """Skips the test if this user may not mount a tmpfs."""
        path.mkdir(parents=True)
        command = ["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "tmpfs", str(path)]
        mount = subprocess.run(command, capture_output=True, text=True, check=False)
        if mount.returncode != 0:
            pytest.skip(f"A FULL DISK WAS NOT TESTED: cannot mount a tmpfs: {mount.stderr}")
        try:
            yield cls(path)
        finally:
            subprocess.run(["umount", "--lazy", path], check=True)

    def fill(self) -> None:
        with (self.path / "filler").open("ab", buffering=0) as filler:
            try:
                for _ in range(2 * SIZE // 4096):
                    filler.write(bytes(4096))
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    return
                raise
        raise AssertionError(f"{self.path} did not fill")
