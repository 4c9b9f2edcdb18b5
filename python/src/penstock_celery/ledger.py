"""What the worker holds, and what it has finished.

Celery's own sets will not do: they miss tasks that wait on a countdown or a rate limit, confuse a
retry with its first try, and forget a task before its message is deleted.
"""

import threading
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Task:
    """One delivery of a task. `tag` is its receipt handle, which no other delivery shares."""

    tag: str
    request: Any
    in_pool: bool = False
    started_at: float | None = None
    withdrawn: bool = False


@dataclass(frozen=True)
class Totals:
    held: int
    running: int
    finished: int
    finished_seconds: float


class Ledger:
    """A delivery is held until its message is settled with SQS and its task has ended."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._unsettled: set[str] = set()
        self._tasks: dict[str, Task] = {}
        self._finished = 0
        self._finished_seconds = 0.0

    def delivered(self, tag: str) -> None:
        with self._lock:
            self._unsettled.add(tag)

    def settled(self, tag: str) -> None:
        """The worker has nothing more to tell SQS about this message."""
        with self._lock:
            self._unsettled.discard(tag)

    def rejected(self, tag: str) -> None:
        """As `settled`, and a task that has not reached the pool now never will."""
        with self._lock:
            self._unsettled.discard(tag)
            if tag in self._tasks and not self._tasks[tag].in_pool:
                del self._tasks[tag]

    def received(self, task: Task) -> None:
        with self._lock:
            self._tasks[task.tag] = task

    def started(self, task: Task, now: float) -> None:
        with self._lock:
            task.started_at = now
            # A pool may yet start a task that it was thought to have dropped at a reconnect.
            self._tasks[task.tag] = task

    def ended(self, task: Task, now: float) -> None:
        """Counts a task once, however many of Celery's callbacks announce its end."""
        with self._lock:
            if self._tasks.pop(task.tag, None) and task.started_at is not None:
                self._finished += 1
                self._finished_seconds += now - task.started_at

    def connection_lost(self, *, pool_keeps_queue: bool) -> None:
        """Forgets what kombu has just given back to SQS, except the tasks that will still run."""
        with self._lock:
            self._unsettled.clear()
            self._tasks = {
                tag: task
                for tag, task in self._tasks.items()
                if task.started_at is not None or (task.in_pool and pool_keeps_queue)
            }

    def waiting(self) -> list[Task]:
        """The tasks that have not reached the pool."""
        with self._lock:
            return [task for task in self._tasks.values() if not task.in_pool]

    def totals(self) -> Totals:
        with self._lock:
            return Totals(
                held=len(self._unsettled | self._tasks.keys()),
                running=sum(task.started_at is not None for task in self._tasks.values()),
                finished=self._finished,
                finished_seconds=self._finished_seconds,
            )
