"""The least that a Python function with boto3 does: one client, and a copy of each object named."""

import json
from typing import Any

import boto3

S3 = boto3.client("s3")


def handler(event: Any, context: Any) -> Any:
    for record in event["Records"]:
        named = json.loads(record["body"])
        data = S3.get_object(Bucket=named["bucket"], Key=named["key"])["Body"].read()
        S3.put_object(Bucket=named["bucket"], Key=f"copy/{named['key']}", Body=data)
    return {"batchItemFailures": []}
