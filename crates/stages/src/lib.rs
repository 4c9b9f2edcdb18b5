//! The built-in stages: parquet and exec.
