//! The Lambda function that sizes fleets.

fn main() {}
