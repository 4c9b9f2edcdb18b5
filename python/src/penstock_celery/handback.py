"""Gives tasks that have not started back to SQS, so that a leaving worker need not wait."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from celery.worker import state

from .ledger import Ledger, Task

logger = logging.getLogger(__name__)

# A task due this soon runs here, on time, rather than late on another worker.
SOON_SECONDS = 30.0
# Each one is a blocking call on the main loop.
MOST_PER_TURN = 20


def hand_back(consumer: Any, channel: Any, ledger: Ledger) -> None:
    """Call it only with no receive open, or this worker would take the tasks again."""
    now = time.time()
    tasks = [task for task in ledger.waiting() if _can_go(task.request, now)][:MOST_PER_TURN]
    withdraw(consumer, tasks)
    for task in tasks:
        logger.info("Handing back %s", task.request.humaninfo())
        delivery = task.request.message.delivery_info
        client = partial(channel.sqs, queue=channel.canonical_queue_name(delivery["routing_key"]))
        release(client, delivery["sqs_queue"], task.tag)
        channel.qos.ack(task.tag)  # Only forgets the message: SQS is told nothing.
        ledger.rejected(task.tag)


def withdraw(consumer: Any, tasks: list[Task]) -> None:
    """Makes sure that these tasks, which have not reached the pool, never do."""
    if not tasks:
        return
    for task in tasks:
        task.withdrawn = True
        state.task_ready(task.request)
    requests = {id(task.request) for task in tasks}

    for scheduled in list(consumer.timer.queue):
        entry = scheduled.entry
        if entry.args and id(entry.args[0]) in requests and not entry.canceled:
            entry.cancel()
            entry.fun = lambda *_: None  # gevent's timer runs cancelled entries too.
            consumer.qos.decrement_eventually()  # Celery raised the prefetch limit for the wait.

    for bucket in consumer.task_buckets.values():
        if bucket is not None:
            kept = [item for item in bucket.contents if id(item[0]) not in requests]
            bucket.contents.clear()
            bucket.contents.extend(kept)


def release(client: Callable[[], Any], queue_url: str, receipt: str) -> None:
    """Makes a message visible at once."""
    try:
        client().change_message_visibility(
            QueueUrl=queue_url, ReceiptHandle=receipt, VisibilityTimeout=0
        )
    except Exception as error:
        logger.warning(
            "Could not hand a message back to %s, so it will return at its visibility timeout. "
            "Check that the worker may call sqs:ChangeMessageVisibility. %r",
            queue_url,
            error,
        )


def _can_go(request: Any, now: float) -> bool:
    due_soon = request.eta is not None and abs(request.eta.timestamp() - now) <= SOON_SECONDS
    # An acknowledged message is deleted, so this worker has the only copy.
    return not due_soon and not request.acknowledged
