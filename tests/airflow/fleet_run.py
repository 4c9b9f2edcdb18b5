"""Runs the example's DAG on a fleet that penstock sizes, and fails if any task is tried twice."""

import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness.processes import eventually
from harness.stack import Stack
from operator_shell import Shell
from small_airflow import SLOTS, SmallAirflow

TASKS = 9


def watch(fleet, airflow, shell):
    """Prints each change until the fleet is back at zero.

    Returns its sizes while the DAG ran, and `penstock status` at each change with a task running.
    """
    began, sizes, statuses, lines = time.monotonic(), [], [], [None]

    def is_over():
        size, outcome = len(fleet.states()), airflow.outcome()
        states = Counter(state for state, _ in airflow.tasks())
        counts = (f"{states[state]:2} {state}" for state in ("queued", "running", "success"))
        lines.append(f"{size} instances; tasks: {', '.join(counts)}")
        if lines[-1] != lines[-2]:
            print(f"{time.monotonic() - began:4.0f} s  {lines[-1]}", flush=True)
            if states["running"]:
                statuses.append(shell.run(f"penstock status {fleet.name}"))
        if not outcome:
            sizes.append(size)
        time.sleep(2)
        return states["up_for_retry"] or (outcome and fleet.is_at_zero())

    eventually("the DAG to end and the fleet to reach zero", is_over, seconds=2400)
    return sizes, statuses


def main(program):
    folder = Path(tempfile.mkdtemp(prefix="penstock-airflow-"))
    print(f"Logs are in {folder}", flush=True)
    with Stack.running(folder) as stack:
        fleet = stack.fleet(
            "airflow",
            lambda instance: instance.agent(
                airflow.worker, tick="5s", **airflow.settings_for(instance.folder)
            ),
            tags={"penstock:slots": str(SLOTS)},
            MaxSize=3,
        )
        airflow = SmallAirflow(program, folder / "airflow", stack.cloud, fleet.queue_url)
        shell = Shell(folder, stack.cloud.url)
        with airflow.running():
            sizes, statuses = watch(fleet, airflow, shell)
        print(*statuses[-1:])
        version = re.escape(shell.run("penstock --version").split()[1])
        busy_worker = re.compile(rf"running +[1-9]/{SLOTS} +{version}")
        peak = max(sizes)
        checks = {
            "the DAG succeeded": airflow.outcome() == "success",
            f"all {TASKS} tasks passed at the first try": airflow.tasks()
            == [("success", 1)] * TASKS,
            "each task's log is in the bucket": len(airflow.logs()) == TASKS,
            "status showed a worker's tasks and version": any(map(busy_worker.search, statuses)),
            "the fleet grew from zero": sizes[0] == 0 and peak > 1,
            "it shrank while the DAG ran": min(sizes[sizes.index(peak) :]) < peak,
            "no function failed": not stack.scaler.errors() and not stack.hook.errors(),
        }
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
