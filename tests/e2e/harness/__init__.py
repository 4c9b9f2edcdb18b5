"""A local stand-in for an AWS account, in which real processes are a group's instances.

with Stack.running(folder) as stack:
    worker = sample_worker("jobs", folder / "journal")
    fleet = stack.fleet("jobs", lambda instance: instance.agent(worker))
    fleet.send("5")
    stack.until("an instance", fleet.states)

It needs Linux, scripts/install-tools and `cargo build --workspace`.
"""
