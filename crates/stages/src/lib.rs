//! The built-in stages: parquet and exec.

pub mod parquet;
