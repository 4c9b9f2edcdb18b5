"""Two stages chained through queues: hide e-mail addresses, then convert to Parquet.

    raw/ -> queue -> exec (sed) -> clean/ -> queue -> parquet -> tables/

`python pipeline.py BUCKET` wires up a bucket made for the purpose (it replaces the bucket's
notifications) and runs a worker for each stage until Ctrl-C. It needs boto3, and `penstock` on
the PATH. An upload to raw/users.csv comes out as tables/clean/raw/users.csv.parquet.
"""

import json
import signal
import subprocess
import sys
from typing import Any

import boto3

HIDE_ADDRESSES = ["sed", "-E", r"s/[[:alnum:]._+-]+@[[:alnum:].-]+/hidden/g"]


def make_queue(name: str, **attributes: str) -> tuple[str, str]:
    sqs = boto3.client("sqs")
    url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
    reply = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
    return url, reply["Attributes"]["QueueArn"]


def queue_for(bucket: str, prefix: str) -> tuple[str, dict[str, Any]]:
    """A queue's URL, and the rule that tells it of each new object below `prefix`."""
    name = f"{bucket.replace('.', '-')}-{prefix}"
    _, dead_letters = make_queue(f"{name}-failed")
    redrive = {"deadLetterTargetArn": dead_letters, "maxReceiveCount": 5}
    url, arn = make_queue(name, RedrivePolicy=json.dumps(redrive))
    may_send = {
        "Effect": "Allow",
        "Principal": {"Service": "s3.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
        "Condition": {"ArnLike": {"aws:SourceArn": f"arn:*:s3:::{bucket}"}},
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [may_send]})
    boto3.client("sqs").set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
    only_prefix = {"Key": {"FilterRules": [{"Name": "prefix", "Value": f"{prefix}/"}]}}
    return url, {"QueueArn": arn, "Events": ["s3:ObjectCreated:*"], "Filter": only_prefix}


def main(bucket: str) -> int:
    raw, raw_rule = queue_for(bucket, "raw")
    clean, clean_rule = queue_for(bucket, "clean")
    boto3.client("s3").put_bucket_notification_configuration(
        Bucket=bucket, NotificationConfiguration={"QueueConfigurations": [raw_rule, clean_rule]}
    )
    stages = [
        ["exec", "--from", raw, "--to", f"s3://{bucket}/clean", "--", *HIDE_ADDRESSES],
        ["parquet", "--from", clean, "--to", f"s3://{bucket}/tables"],
    ]
    workers = [subprocess.Popen(["penstock", "run", *stage]) for stage in stages]
    # Ctrl-C reaches the workers too: wait while they finish what they hold.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return max(abs(worker.wait()) for worker in workers)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
