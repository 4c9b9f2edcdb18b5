//! The Lambda function that holds a termination until its worker is idle.

fn main() {}
