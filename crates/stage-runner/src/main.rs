//! The Lambda function that runs a stage on SQS batches.

fn main() {}
