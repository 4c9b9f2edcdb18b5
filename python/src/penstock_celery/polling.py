"""Puts every receive of a channel behind the gate, and sees each one to its end."""

import logging
import time
from dataclasses import dataclass
from queue import Empty
from typing import Any

from . import health
from .handback import release
from .intake import Intake
from .wrapping import Method, wrap

logger = logging.getLogger(__name__)

REFUSED_SECONDS = 0.25
RETRY_SECONDS = 1.0
# kombu's HTTP client makes this many requests at once, and queues the rest.
CONCURRENT_POLLS = 10


@dataclass(eq=False)
class _Poll:
    channel: Any
    queue_url: str
    deliver: Method
    seconds_left: float


class Polling:
    """Used from the worker's main loop only. It outlives channels, as their polls can."""

    def __init__(self, intake: Intake, signs: health.Health) -> None:
        self._intake = intake
        self._signs = signs
        self._channel: Any = None
        self._open: set[_Poll] = set()

    def attach(self, channel: Any) -> None:
        self._channel = channel
        wrap(channel, "_get_bulk", self._receive_blocking)
        wrap(channel, "_get_from_sqs", self._receive_on_loop)

    def detach(self) -> None:
        self._channel = None

    def expire(self, seconds: float) -> None:
        """Gives up on overdue polls: kombu sets no timeout, so a lost reply would deafen a queue.

        Time is counted in turns of the loop, as a reply cannot be read while the loop is blocked.
        """
        for poll in list(self._open):
            poll.seconds_left -= seconds
            if poll.seconds_left <= 0:
                logger.warning("A receive from %s was never answered", poll.queue_url)
                self._close(poll)
                self._deliver(poll, {})

    def _receive_blocking(self, original: Method, *args: Any, **kwargs: Any) -> None:
        """The receive of the gevent pool."""
        if not self._intake.begin_receive():
            time.sleep(REFUSED_SECONDS)
            raise Empty
        try:
            original(*args, **kwargs)
        except Empty:
            self._signs.heard_at = time.monotonic()
            raise
        else:
            self._signs.heard_at = time.monotonic()
        finally:
            self._intake.end_receive()

    def _receive_on_loop(
        self, original: Method, *, queue_url: str, connection: Any, callback: Method, **kwargs: Any
    ) -> None:
        """The receive of the prefork, threads and solo pools. `callback` starts the next one."""
        channel = original.__self__  # type: ignore[attr-defined]
        wait = channel.wait_time_seconds * (1 + len(self._open) // CONCURRENT_POLLS)
        poll = _Poll(channel, queue_url, callback, wait + health.GRACE_SECONDS)
        if not self._intake.begin_receive():
            channel.hub.call_later(REFUSED_SECONDS, self._deliver, poll, {})
            return
        self._open.add(poll)

        def on_reply(reply: dict[str, Any] | list[Any]) -> None:
            try:
                if not isinstance(reply, dict):
                    self._failed(poll)
                elif poll in self._open and channel is self._channel:
                    self._signs.heard_at = time.monotonic()
                    self._deliver(poll, reply)
                else:
                    # Too late to run them: this poll no longer counts, or its channel has gone.
                    for message in reply.get("Messages") or []:
                        release(
                            lambda: connection.sqs_connection, queue_url, message["ReceiptHandle"]
                        )
            finally:
                self._close(poll)

        try:
            original(queue_url=queue_url, connection=connection, callback=on_reply, **kwargs)
        except BaseException:
            self._close(poll)
            raise

    def _failed(self, poll: _Poll) -> None:
        """kombu turns a 5xx or a dropped connection into `[]`, on which 5.7.0 itself crashes."""
        if poll in self._open:
            logger.warning("A receive from %s failed, and will be tried again", poll.queue_url)
            poll.channel.hub.call_later(RETRY_SECONDS, self._deliver, poll, {})

    def _deliver(self, poll: _Poll, reply: dict[str, Any]) -> None:
        if poll.channel is self._channel:
            poll.deliver(reply)

    def _close(self, poll: _Poll) -> None:
        if poll in self._open:
            self._open.remove(poll)
            self._intake.end_receive()
