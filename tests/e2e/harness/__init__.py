"""A local stand-in for an AWS account, in which real processes are a group's instances.

with Stack.running(folder) as stack:
    fleet = stack.fleet("workers", lambda instance: instance.agent(sample_worker("workers")))
    stack.cloud.client("sqs").send_message(QueueUrl=fleet.queue_url, MessageBody="5")
    eventually("an instance", fleet.instances)

It needs Linux, scripts/install-tools and `cargo build --workspace`.
"""
