"""One task fans out to many short ones and a long one, so that the fleet shrinks around it."""

import time
from datetime import UTC, datetime

from airflow.sdk import dag, task

SECONDS = [240] + [10, 20, 30] * 2


@dag(schedule="@once", start_date=datetime(2020, 1, 1, tzinfo=UTC))
def fan_out() -> None:
    @task
    def split() -> list[int]:
        return SECONDS

    @task
    def work(seconds: int) -> int:
        time.sleep(seconds)
        return seconds

    @task
    def join(results: list[int]) -> None:
        assert sorted(results) == sorted(SECONDS)

    join(work.expand(seconds=split()))


fan_out()
