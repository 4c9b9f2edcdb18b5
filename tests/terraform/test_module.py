"""Applies and destroys examples/terraform with OpenTofu, on the local stack."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from harness.instances import sample_worker
from harness.processes import ROOT
from harness.stack import Schedule, Stack
from operator_shell import Shell

TOOLS = ROOT / ".tools/lint"

PROVIDER = """
provider "aws" {
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {
    autoscaling    = "URL"
    cloudformation = "URL"
    iam            = "URL"
    sts            = "URL"
  }
}
"""


def test_the_hook_comes_only_with_on_and_goes_after_the_last_drain(tmp_path):
    journal, done = tmp_path / "journal", tmp_path / "done"
    journal.touch()
    worker = sample_worker("jobs", journal, "--poll-seconds", "2")
    module = shutil.copytree(ROOT / "examples/terraform", tmp_path / "module")

    with (
        ThreadPoolExecutor() as threads,
        Stack.running(tmp_path, schedule=Schedule(1, 3, 5)) as stack,
    ):
        shell, scaling = Shell(tmp_path, stack.cloud.url), stack.cloud.client("autoscaling")
        (module / "provider.tf").write_text(PROVIDER.replace("URL", stack.cloud.url))
        (module / "terraform.tfvars").write_text('group = "jobs"\nqueues = ["jobs"]\n')
        fleet = stack.fleet(
            "jobs", lambda each: each.run(worker), workers=None, hook=False, DesiredCapacity=1
        )

        def tofu(arguments):
            return shell.run(f"{TOOLS}/bin/tofu -chdir={module} {arguments} -no-color")

        def hooks():
            return scaling.describe_lifecycle_hooks(AutoScalingGroupName="jobs")["LifecycleHooks"]

        def tags():
            return {tag["Key"]: tag["Value"] for tag in fleet.describe()["Tags"]}

        tofu(f"init -plugin-dir={TOOLS}/plugins")
        tofu("apply -auto-approve")
        assert (tags()["penstock:mode"], hooks()) == ("dry-run", [])
        fleet.send(str(done))
        stack.until("a task", lambda: "began" in journal.read_text())
        tofu("apply -auto-approve -var mode=on")
        assert shell.faults("jobs") == []

        [busy] = fleet.states()
        fleet.terminate(busy)
        destroying = threads.submit(tofu, "destroy -auto-approve -var mode=on")

        def has_waited():
            calls = stack.cloud.calls()
            asked = [c for c in calls if (c["caller"], c["action"]) == ("test", "dynamodb:Query")]
            return destroying.done() or sum(call["count"] for call in asked) >= 3

        stack.until("the destroy to wait", has_waited)
        assert (tags()["penstock:mode"], len(hooks())) == ("off", 1)
        assert fleet.states()[busy] == "Terminating:Wait"

        done.touch()
        stack.until("the task", lambda: "finished" in journal.read_text())
        # A plain fleet takes minutes to count as quiet, which this test has no need to see.
        scaling.complete_lifecycle_action(
            AutoScalingGroupName="jobs",
            LifecycleHookName="penstock",
            InstanceId=busy,
            LifecycleActionResult="CONTINUE",
        )
        assert f"finish their tasks: {busy}" in destroying.result()
        assert (tags(), hooks()) == ({}, [])
