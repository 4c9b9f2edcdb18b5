//! The Parquet converter, from the bytes of a file to the values that read back.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod delimited;
mod input;
mod json;
mod limits;
mod properties;
mod read_back;
mod schema;
mod values;
mod widening;
