"""The local stack itself, which the other tests trust to behave like AWS."""

import re
import signal
import sys

import pytest
from botocore.exceptions import ClientError
from harness.cloud import Cloud
from harness.processes import NOWHERE, ROOT, Process, environment, eventually
from harness.stack import TERMINATING


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with Cloud.running(tmp_path_factory.mktemp("cloud"), "--boot", "0s") as cloud:
        yield cloud


@pytest.fixture
def scaling(cloud):
    yield cloud.client("autoscaling")
    cloud.set_faults()


def create(scaling, name, **settings):
    scaling.create_auto_scaling_group(AutoScalingGroupName=name, MinSize=0, MaxSize=3, **settings)
    return {"AutoScalingGroupName": name}


def describe(scaling, group):
    names = list(group.values())
    return scaling.describe_auto_scaling_groups(AutoScalingGroupNames=names)["AutoScalingGroups"][0]


def test_a_hook_holds_a_termination_until_it_is_completed(cloud, scaling):
    group = create(scaling, "hooked", DesiredCapacity=1)
    hook = group | {"LifecycleHookName": "penstock"}
    scaling.put_lifecycle_hook(**hook, LifecycleTransition=TERMINATING, HeartbeatTimeout=300)
    [listed] = scaling.describe_lifecycle_hooks(**group)["LifecycleHooks"]
    assert (listed["GlobalTimeout"], listed["DefaultResult"]) == (30_000, "ABANDON")

    scaling.set_desired_capacity(**group, DesiredCapacity=0)
    [instance] = describe(scaling, group)["Instances"]
    assert instance["LifecycleState"] == "Terminating:Wait"
    action = hook | {"InstanceId": instance["InstanceId"]}
    scaling.record_lifecycle_action_heartbeat(**action)
    scaling.complete_lifecycle_action(**action, LifecycleActionResult="CONTINUE")

    story = [event.what for event in cloud.events() if event.group == "hooked"]
    assert story == ["launched", "in_service", "held", "terminated"]
    with pytest.raises(ClientError, match="No active Lifecycle Action"):
        scaling.record_lifecycle_action_heartbeat(**action)


def test_groups_are_found_by_tag_on_short_pages(scaling):
    names = [f"paged <{number}> & co" for number in range(5)]
    for name in names:
        create(scaling, name)
        scaling.create_or_update_tags(Tags=[{"ResourceId": name, "Key": "team", "Value": "etl"}])
    scaling.delete_tags(Tags=[{"ResourceId": names.pop(), "Key": "team"}])
    paginator = scaling.get_paginator("describe_auto_scaling_groups")
    pages = paginator.paginate(Filters=[{"Name": "tag:team", "Values": ["etl"]}])
    found = [[each["AutoScalingGroupName"] for each in page["AutoScalingGroups"]] for page in pages]
    assert found == [names[:2], names[2:]]


def test_what_an_owner_sets_can_be_read_back(cloud, scaling):
    group = create(scaling, "owned")
    scaling.put_scaling_policy(**group, PolicyName="cpu", PolicyType="TargetTrackingScaling")
    scaling.put_scheduled_update_group_action(**group, ScheduledActionName="night", MaxSize=0)
    scaling.put_warm_pool(**group, InstanceReusePolicy={"ReuseOnScaleIn": True})
    scaling.suspend_processes(**group, ScalingProcesses=["Launch", "Terminate"])
    scaling.resume_processes(**group, ScalingProcesses=["Launch"])
    cloud.fail_launches("owned", "no capacity")
    scaling.update_auto_scaling_group(**group, MinSize=1, MaxSize=9)

    described = describe(scaling, group)
    assert (described["DesiredCapacity"], described["MaxSize"]) == (1, 9)
    assert described["SuspendedProcesses"] == [{"ProcessName": "Terminate"}]
    assert described["WarmPoolConfiguration"]["InstanceReusePolicy"]["ReuseOnScaleIn"]
    assert scaling.describe_policies(**group)["ScalingPolicies"][0]["PolicyName"] == "cpu"
    [action] = scaling.describe_scheduled_actions(**group)["ScheduledUpdateGroupActions"]
    assert action["MaxSize"] == 0
    [activity] = scaling.describe_scaling_activities(**group)["Activities"]
    assert (activity["StatusCode"], activity["StatusMessage"]) == ("Failed", "no capacity")
    with pytest.raises(ClientError, match="is above max value"):
        scaling.set_desired_capacity(**group, DesiredCapacity=10)


def test_faults_are_dealt_and_every_call_is_recorded(cloud, scaling):
    group = create(scaling, "throttled")
    cloud.set_faults(
        {"action": "autoscaling:", "error": "throttled", "every": 2},
        {"action": "sqs:GetQueueUrl", "error": "denied"},
    )
    for _ in range(2):
        scaling.set_desired_capacity(**group, DesiredCapacity=0)
    with pytest.raises(ClientError, match="AccessDenied"):
        cloud.client("sqs").get_queue_url(QueueName="any")
    call = {"caller": "test", "action": "autoscaling:SetDesiredCapacity", "subject": "throttled"}
    assert call | {"count": 3} in cloud.calls()


def test_other_services_are_passed_on_and_queue_urls_lead_back(cloud):
    assert cloud.client("sqs").create_queue(QueueName="q")["QueueUrl"].startswith(cloud.url)
    s3, where, body = cloud.client("s3"), {"Bucket": "bucket", "Key": "a b/ü+.csv"}, bytes(3 << 20)
    s3.create_bucket(Bucket="bucket")
    s3.put_object(**where, Body=body)
    assert s3.head_object(**where)["ContentLength"] == len(body)
    assert s3.get_object(**where)["Body"].read() == body


def test_the_users_stack_runs_a_task_and_leaves_nothing_running(tmp_path):
    command = [sys.executable, "-m", "harness", "--bind", "127.0.0.1:0", "--logs", tmp_path]
    env = environment(NOWHERE, PYTHONPATH=str(ROOT / "tests/e2e"))
    with Process(command, tmp_path / "output", env) as stack:
        try:
            url = eventually("the stack", lambda: re.search(r"URL=(\S+)\n", stack.output()))[1]
            sqs = Cloud(url).client("sqs")
            queue = sqs.get_queue_url(QueueName="jobs")["QueueUrl"]
            sqs.send_message(QueueUrl=queue, MessageBody="0.1")
            journal = eventually("the task", lambda: next(tmp_path.glob("*/tasks.log"), None))
            eventually("the task to finish", lambda: "finished" in journal.read_text())
        finally:
            stack.signal(signal.SIGINT)
            assert stack.wait() == 0, stack.output()
    with pytest.raises(OSError):
        Cloud(url).calls()
