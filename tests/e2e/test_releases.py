"""What each release offered still exists, and what it stored still opens.

Each release's example stage is one of stage-runner's examples, so it compiles with the tests.
scripts/check-rollback runs a release's own programs beside today's.
"""

import json
import time

import pytest
import releases
from harness.processes import BINARIES, ROOT, eventually
from harness.stack import NAME, Stack
from releases import GROUP

each_release = pytest.mark.parametrize(
    "release", sorted(releases.RECORDS.iterdir()), ids=lambda folder: folder.name
)

TAGS = {
    "penstock:mode": "on",
    "penstock:slots": "4",
    "penstock:wait-price": "4",
    "penstock:max-drain": "12h",
    "penstock:poll-rate": "15/300s",
}


@pytest.fixture
def stack(tmp_path):
    with Stack.running(tmp_path, schedule=None) as stack:
        yield stack


def read(release, name):
    return json.loads((release / f"{name}.json").read_text())


def assert_holds(today, then):
    """Today's value has all that the release's had, and perhaps more."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(today[key], value)
    else:
        assert today == then


def one_instance(stack, boot=lambda _: None):
    fleet = stack.fleet(GROUP, boot, DesiredCapacity=1, tags=TAGS)
    stack.until("an instance", lambda: "InService" in fleet.states().values() and stack.instances)
    [instance] = stack.instances.values()
    return fleet, instance


@each_release
def test_its_flags_fields_parameters_and_metrics_still_exist(release, tmp_path):
    offered = set((release / "interface.txt").read_text().splitlines())
    assert len(offered) > 300
    assert sorted(offered - releases.interface(ROOT, BINARIES, tmp_path)) == []


@each_release
def test_its_tags_and_items_open_whole(release, stack):
    fleet, instance = one_instance(stack)
    memory = read(release, "memory")
    worker = read(release, "worker-item") | {"sk": {"S": instance.id}}
    for item in (memory["item"], worker, read(release, "lease-item")):
        stack.cloud.client("dynamodb").put_item(TableName=NAME, Item=item)

    shown = releases.status(BINARIES, stack)
    assert shown["errors"] == []
    assert_holds(shown, {"look": memory["look"], "decisions": memory["decisions"]})
    tasks = {"slots": 4, "held": 0, "finished": 120, "finished_seconds": 3456.7}
    report = {"at": 1767225590, "state": "running", "tasks": tasks}
    assert_holds(shown["instances"][0], {"order": "leave", "sealed": True, "report": report})

    # The lease and the claim have run out, so this look lets the sealed worker go.
    [look] = stack.scaler.invoke({})["fleets"]
    assert look["errors"] == []
    assert [each["action"] for each in look["plan"]["actions"]] == ["release"]
    for learned in ("boot_s", "task_s"):
        expected = pytest.approx(memory["look"]["figures"][learned], abs=1)
        assert look["plan"]["figures"][learned] == expected
    assert releases.status(BINARIES, stack)["decisions"][:-1] == memory["decisions"]
    assert fleet.describe()["DesiredCapacity"] == 0


@each_release
def test_todays_agent_reports_its_status_file(release, stack):
    _, instance = one_instance(stack, lambda each: each.agent(["sleep", "600"]))
    written = read(release, "status") | {"gate": None}

    def reported():
        (instance.folder / "new").write_text(json.dumps(written | {"written_at": time.time()}))
        (instance.folder / "new").replace(instance.folder / "status.json")
        report = releases.status(BINARIES, stack)["instances"][0]["report"]
        return report if report and report["tasks"] else None

    report = stack.until("a report", reported)
    tasks = {name: written[name] for name in ("slots", "held", "finished", "finished_seconds")}
    assert_holds(report, {"state": "running", "tasks": tasks})


@each_release
def test_todays_worker_obeys_its_gate_and_writes_every_field_of_its_status(release, stack):
    fleet, instance = one_instance(stack)
    gate = read(release, "gate") | {"until": int(time.time()) + 3600}
    (instance.folder / "gate.json").write_text(json.dumps(gate))
    worker = [BINARIES / "penstock", "run", "parquet", "--from", fleet.queue_url]
    instance.run([*worker, "--to", stack.folder / "out"], PENSTOCK_DIR=str(instance.folder))

    eventually("a closed gate", lambda: instance.read("status.json").get("gate") == gate["id"])
    written = instance.read("status.json")
    assert (written["version"], written["receiving"], written["held"]) == (1, 0, 0)
    assert read(release, "status").keys() <= written.keys()
