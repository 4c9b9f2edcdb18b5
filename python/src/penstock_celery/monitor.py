"""Follows one worker through its connections, and sums it up as a status."""

from time import monotonic
from typing import Any

from celery.concurrency import solo
from kombu.asynchronous import set_event_loop
from kombu.asynchronous.http import get_client

from .handback import hand_back, withdraw
from .health import Health
from .intake import Intake
from .ledger import Ledger
from .polling import Polling
from .protocol import Gate, Order, Status
from .tracking import track_messages, track_request

TURN_SECONDS = 0.25


class Monitor:
    """`status_under` is for the reporter's thread. The rest runs on the worker's main loop."""

    def __init__(self, worker: Any, gate: Gate) -> None:
        self._worker = worker
        self._intake = Intake(gate)
        self._ledger = Ledger()
        self._health = Health()
        self._polling = Polling(self._intake, self._health)
        self._channel: Any = None
        self._bypassed = False

    def status_under(self, gate: Gate) -> Status | None:
        """Puts `gate` in force and describes the worker. None if its receives evade the gate."""
        if self._bypassed:
            return None
        # In this order a message cannot be missed on its way from a receive to the ledger.
        self._intake.obey(gate)
        receiving = self._intake.receiving
        totals = self._ledger.totals()

        pool = self._worker.pool
        slots = self._worker.max_concurrency or pool.limit
        healthy = self._health.judge(
            monotonic(),
            should_poll=gate.is_open and totals.held < slots,
            task_has_the_loop=isinstance(pool, solo.TaskPool) and totals.running > 0,
        )
        return Status(
            gate=gate.id,
            slots=slots,
            held=totals.held,
            receiving=receiving,
            finished=totals.finished,
            finished_seconds=round(totals.finished_seconds, 3),
            healthy=healthy,
        )

    def on_connected(self, consumer: Any) -> None:
        """Called with each new channel, before its first receive."""
        channel = self._channel = consumer.task_consumer.channel
        if consumer.hub is not None:
            # A reconnect unsets kombu's event loop, and a channel without one never polls.
            channel.hub = set_event_loop(consumer.hub)
        self._polling.attach(channel)
        track_messages(channel, self._ledger, self._on_delivery)
        pause = channel.connection.polling_interval or 0
        self._health.connect(monotonic(), channel.wait_time_seconds + pause)
        consumer.timer.call_after(TURN_SECONDS, self._turn, (consumer, channel))

    def on_stopped(self) -> None:
        self._channel = None
        self._polling.detach()
        self._health.connected = False

    def on_connection_lost(self, consumer: Any) -> None:
        self.on_stopped()
        # kombu has given these back to SQS, so to run them here would run them twice.
        withdraw(consumer, self._ledger.waiting())
        self._ledger.connection_lost(pool_keeps_queue=not consumer.pool.uses_semaphore)

    def on_task_received(self, request: Any, **_: Any) -> None:
        track_request(request, self._ledger)

    def _on_delivery(self) -> None:
        if self._intake.receiving == 0:
            self._bypassed = True

    def _turn(self, consumer: Any, channel: Any) -> None:
        if channel is not self._channel:
            return
        try:
            self._health.loop_turned_at = monotonic()
            if consumer.hub is not None and consumer.restart_count > 0:
                # Celery 5.6 clears the timer that drives kombu's HTTP client when it reconnects.
                get_client(consumer.hub)._timeout_check()
            self._polling.expire(TURN_SECONDS)
            if self._intake.gate.order is Order.LEAVE and self._intake.receiving == 0:
                hand_back(consumer, channel, self._ledger)
        finally:
            consumer.timer.call_after(TURN_SECONDS, self._turn, (consumer, channel))
