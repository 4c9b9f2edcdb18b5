//! Sizes SQS worker fleets without killing a task, and runs load/compute/save stages.

fn main() {}
