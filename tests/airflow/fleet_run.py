"""Runs the fan-out DAG on a fleet that penstock sizes, and fails if any task is tried twice."""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness.processes import eventually
from harness.stack import Stack
from small_airflow import SLOTS, WORKER, SmallAirflow

TASKS = 15


def watch(fleet, airflow):
    """Prints each change until the fleet is back at zero. Returns its sizes while the DAG ran."""
    began, sizes, lines = time.monotonic(), [], [None]

    def is_over():
        size, outcome = len(fleet.states()), airflow.outcome()
        states = Counter(state for state, _ in airflow.tasks())
        counts = (f"{states[state]:2} {state}" for state in ("queued", "running", "success"))
        lines.append(f"{size} instances; tasks: {', '.join(counts)}")
        if lines[-1] != lines[-2]:
            print(f"{time.monotonic() - began:4.0f} s  {lines[-1]}", flush=True)
        if not outcome:
            sizes.append(size)
        time.sleep(2)
        return states["up_for_retry"] or (outcome and fleet.is_at_zero())

    eventually("the DAG to end and the fleet to reach zero", is_over, seconds=2400)
    return sizes


def main():
    folder = Path(tempfile.mkdtemp(prefix="penstock-airflow-"))
    print(f"Logs are in {folder}", flush=True)
    with Stack.running(folder) as stack:
        fleet = stack.fleet(
            "airflow",
            lambda instance: instance.agent(WORKER, tick="5s", **airflow.settings),
            tags={"penstock:slots": str(SLOTS)},
            MaxSize=3,
        )
        queue_url = f"{stack.cloud.url}/123456789012/{fleet.name}"
        airflow = SmallAirflow(folder / "airflow", stack.cloud.url, queue_url)
        with airflow.running():
            sizes = watch(fleet, airflow)
        peak = max(sizes)
        checks = {
            "the DAG succeeded": airflow.outcome() == "success",
            f"all {TASKS} tasks passed at the first try": airflow.tasks()
            == [("success", 1)] * TASKS,
            "the fleet grew from zero": sizes[0] == 0 and peak > 1,
            "it shrank while the DAG ran": min(sizes[sizes.index(peak) :]) < peak,
            "no function failed": not stack.scaler.errors() and not stack.hook.errors(),
        }
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
