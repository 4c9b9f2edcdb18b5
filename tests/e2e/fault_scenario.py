"""`penstock run` under the agent, from zero to zero, with a fault in the middle of four tasks."""

import contextlib
import gzip
import json
import signal
import time

import pytest
from harness.disk import SmallDisk
from harness.processes import BINARIES
from harness.stack import TERMINATING, Schedule, Stack

NAME = "files"
HEARTBEAT_SECONDS = 45
# It compresses its file. One named pinned-* then keeps running until the test lets it go.
TASK = """cd "$SCENARIO"; echo "began $PENSTOCK_NAME $INSTANCE_ID" >>journal; gzip
case $PENSTOCK_NAME in pinned-*) until [ -e "$PENSTOCK_NAME" ]; do sleep 0.2; done; esac
echo "ended $PENSTOCK_NAME $INSTANCE_ID" >>journal"""


class Scenario:
    def __init__(self, stack, mounts):
        self.stack, self.cloud, self.mounts = stack, stack.cloud, mounts
        self.s3 = self.cloud.client("s3")
        self.files, self.agents, self.disks = {}, {}, {}
        self.skipped = None
        (stack.folder / "journal").touch()
        for bucket in "inputs", "outputs":
            self.s3.create_bucket(Bucket=bucket)
        tags = {"penstock:wait-price": "0"}
        self.fleet = stack.fleet(NAME, self.boot, tags=tags, MaxSize=1)
        self.cloud.client("autoscaling").put_lifecycle_hook(
            AutoScalingGroupName=NAME,
            LifecycleHookName="penstock",
            LifecycleTransition=TERMINATING,
            HeartbeatTimeout=HEARTBEAT_SECONDS,
        )

    def boot(self, instance):
        try:
            disk = self.mounts.enter_context(SmallDisk.mounted(instance.folder / "disk"))
            self.disks[instance.id], instance.folder = disk, disk.path
        except pytest.skip.Exception as skipped:
            self.skipped = skipped
        self.start_agent(instance)

    def start_agent(self, instance):
        run = [BINARIES / "penstock", "run", "exec", "--from", self.fleet.queue_url]
        run += ["--to", "s3://outputs", "--drain-limit", "1s", "--", "sh", "-c", TASK]
        self.agents[instance.id] = instance.agent(run, SCENARIO=str(self.stack.folder))

    def upload(self, *names):
        for name in names:
            rows = "".join(f"{row},{name},{row * row}\n" for row in range(2000))
            self.files[name] = f"id,file,square\n{rows}".encode()
            self.s3.put_object(Bucket="inputs", Key=name, Body=self.files[name])
        self.fleet.send(*(json.dumps({"bucket": "inputs", "key": name}) for name in names))

    def noted(self, what):
        lines = (self.stack.folder / "journal").read_text().split("\n")[:-1]
        return [tuple(line.split()[1:]) for line in lines if line.startswith(what)]

    def saved(self):
        return {each["Key"] for each in self.s3.list_objects(Bucket="outputs").get("Contents", [])}

    @contextlib.contextmanager
    def during_a_task(self, fault):
        """Yields the instance on which a task runs, and then sees that task saved."""
        self.upload(*(f"{fault}-{number}.csv" for number in range(3)))
        self.stack.until("the files so far", lambda: self.saved() == set(self.files))
        self.upload(pinned := f"pinned-{fault}.csv")
        id = self.stack.until(pinned, lambda: dict(self.noted("began")).get(pinned))
        self.stack.until("service", lambda: self.fleet.states()[id] == "InService")
        yield self.stack.instances[id]
        (self.stack.folder / pinned).touch()
        self.stack.until(f"{pinned} to be saved", lambda: pinned in self.saved())

    def terminate(self, instance):
        self.fleet.terminate(instance.id)
        self.stack.until("the gate", lambda: instance.read("gate.json")["order"] == "leave")

    def stop_the_agent(self):
        with self.during_a_task("stop") as instance:
            agent = self.agents[instance.id]
            agent.signal(signal.SIGTERM)
            self.stack.until("the signal", lambda: "sent the worker SIGTERM" in agent.output())
            time.sleep(4)
            assert agent.exit_code() is None
        assert agent.wait() == 0
        self.start_agent(instance)

    def break_sqs(self):
        with self.during_a_task("sqs") as instance:
            self.cloud.set_faults({"action": "sqs:", "error": "unavailable"})
            self.stack.until("ill health", lambda: not instance.read("status.json")["healthy"])
            self.terminate(instance)
            time.sleep(4)
            self.cloud.set_faults()

    def fill_the_disk(self):
        with self.during_a_task("disk") as instance:
            if disk := self.disks.get(instance.id):
                disk.fill()
            self.terminate(instance)

    def hang_the_table(self):
        with self.during_a_task("table") as instance:
            self.cloud.set_faults({"action": "dynamodb:", "error": "hang"})
            self.fleet.terminate(instance.id)
            time.sleep(HEARTBEAT_SECONDS + 5)
            assert self.fleet.states().get(instance.id) == "Terminating:Wait"
            self.cloud.set_faults()

    def has_emptied(self):
        """An agent that starts while the table hangs exits, and systemd would start it again."""
        for id in self.fleet.states():
            if id in self.agents and self.agents[id].exit_code() == 1:
                self.start_agent(self.stack.instances[id])
        return self.fleet.is_at_zero()

    def run(self):
        assert self.fleet.is_at_zero()
        self.stop_the_agent()
        self.break_sqs()
        self.fill_the_disk()
        self.hang_the_table()
        self.stack.until("the group to reach zero", self.has_emptied, seconds=900)
        launched = len(self.fleet.events("launched"))
        self.stack.until("power-off", lambda: len(self.fleet.events("terminated")) == launched)

        assert {event.detail for event in self.fleet.events("terminated")} == {"completed"}
        assert sorted(name for name, _ in self.noted("began")) == sorted(self.files)
        assert sorted(self.noted("ended")) == sorted(self.noted("began"))
        for name, content in self.files.items():
            saved = self.s3.get_object(Bucket="outputs", Key=name)["Body"].read()
            assert gzip.decompress(saved) == content
        if self.skipped:
            raise self.skipped


def live(folder):
    """On a stack of its own, since its faults would strike any other scenario."""
    with (
        contextlib.ExitStack() as mounts,
        Stack.running(folder, schedule=Schedule(1, 4, 5)) as stack,
    ):
        Scenario(stack, mounts).run()
