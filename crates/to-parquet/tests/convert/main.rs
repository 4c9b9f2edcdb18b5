//! The Parquet converter, from the bytes of a file to the values that read back.

#![allow(clippy::unwrap_used, reason = "helpers of tests fail by panicking")]

mod delimited;
mod doubts;
mod dumps;
mod footers;
mod input;
mod json;
mod limits;
mod output;
mod proofs;
mod properties;
mod read_back;
mod rejects;
mod renames;
mod schema;
mod stretches;
mod surprises;
mod values;
mod widening;
