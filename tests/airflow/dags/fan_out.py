"""One task fans out to many short ones and a long one, so that the fleet shrinks around it."""

import time
from datetime import UTC, datetime

from airflow.sdk import dag, task

SECONDS = [240] + [10, 20, 30, 40] * 3


# Retries are allowed so that a killed task would show as a second try.
@dag(schedule="@once", start_date=datetime(2020, 1, 1, tzinfo=UTC), default_args={"retries": 1})
def fan_out():
    @task
    def split():
        return SECONDS

    @task
    def work(seconds):
        time.sleep(seconds)
        return seconds

    @task
    def join(results):
        assert sorted(results) == sorted(SECONDS)

    join(work.expand(seconds=split()))


fan_out()
