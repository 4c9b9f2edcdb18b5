"""The reference job as a Lambda function on Powertools' two batch processors."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aws_lambda_powertools.utilities import batch
from job import CORES, LOAD, SAVE, compute

THREADS = ThreadPoolExecutor(CORES)


def one(record: Any) -> None:
    time.sleep(LOAD)
    compute()
    time.sleep(SAVE)


async def one_async(record: Any) -> None:
    await asyncio.sleep(LOAD)
    await asyncio.get_running_loop().run_in_executor(THREADS, compute)
    await asyncio.sleep(SAVE)


def plain(event: Any, context: Any) -> Any:
    processor = batch.BatchProcessor(batch.EventType.SQS)
    return batch.process_partial_response(event, one, processor, context)


def concurrent(event: Any, context: Any) -> Any:
    processor = batch.AsyncBatchProcessor(batch.EventType.SQS)
    return batch.async_process_partial_response(event, one_async, processor, context)
