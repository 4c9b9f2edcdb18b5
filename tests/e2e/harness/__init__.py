"""A local stand-in for an AWS account, in which real processes are a group's instances."""
