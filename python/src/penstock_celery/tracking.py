"""Feeds the ledger from kombu's channel and Celery's requests."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from celery.exceptions import TaskRevokedError

from .ledger import Ledger, Task
from .wrapping import Method, wrap


def track_messages(channel: Any, ledger: Ledger, on_delivery: Callable[[], None]) -> None:
    def append(original: Method, message: Any, delivery_tag: str) -> None:
        ledger.delivered(delivery_tag)
        on_delivery()
        original(message, delivery_tag)

    def basic_ack(original: Method, tag: str, *args: Any, **kwargs: Any) -> None:
        try:
            original(tag, *args, **kwargs)
        except Exception:
            # kombu 5.6 would count the message against the prefetch limit for ever.
            channel.qos.ack(tag)
            raise
        finally:
            ledger.settled(tag)

    def basic_reject(original: Method, tag: str, *args: Any, **kwargs: Any) -> None:
        try:
            original(tag, *args, **kwargs)
        finally:
            ledger.rejected(tag)

    wrap(channel.qos, "append", append)
    wrap(channel, "basic_ack", basic_ack)
    wrap(channel, "basic_reject", basic_reject)


def track_request(request: Any, ledger: Ledger) -> None:
    task = Task(request.message.delivery_tag, request)

    def execute_using_pool(original: Method, *args: Any, **kwargs: Any) -> Any:
        if task.withdrawn:
            # Celery's signal to skip a request and free its slot. It records no revocation.
            raise TaskRevokedError(request.id)
        task.in_pool = True
        try:
            return original(*args, **kwargs)
        except BaseException:
            end()
            raise

    def on_accepted(original: Method, *args: Any, **kwargs: Any) -> Any:
        ledger.started(task, monotonic())
        return original(*args, **kwargs)

    def on_result(original: Method, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        finally:
            end()

    def on_timeout(original: Method, soft: bool, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(soft, *args, **kwargs)
        finally:
            if not soft:
                end()

    wrappers: dict[str, Method] = {
        "execute_using_pool": execute_using_pool,
        "on_accepted": on_accepted,
        "on_success": on_result,
        "on_failure": on_result,
        "on_timeout": on_timeout,
    }

    def end() -> None:
        if not request.acknowledged:
            # No acknowledgement is coming: the message returns at its visibility timeout.
            ledger.settled(task.tag)
        ledger.ended(task, monotonic())
        # The wrappers form a cycle, which would keep the task's arguments in memory.
        for name in wrappers:
            vars(request).pop(name, None)

    for name, wrapper in wrappers.items():
        wrap(request, name, wrapper)
    ledger.received(task)
