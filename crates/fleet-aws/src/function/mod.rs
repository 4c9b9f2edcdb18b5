//! What the scaler and the lifecycle hook share as Lambda functions.

mod metrics;
mod stack;

pub use metrics::Metrics;
pub use stack::{READ_ONLY_NOTE, SetupError, Stack};

use std::hash::{BuildHasher, RandomState};

/// The transition of a termination hook.
pub const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

/// A seed that no other invocation has, from the operating system's randomness.
pub fn seed() -> u64 {
    RandomState::new().hash_one(())
}

/// Logs one JSON object a line. `RUST_LOG` sets the level.
pub fn start_logging() {
    let filter = tracing_subscriber::EnvFilter::try_from_default_env();
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false)
        .with_target(false)
        // CloudWatch Logs stamps each line itself.
        .without_time()
        .with_env_filter(filter.unwrap_or_else(|_| "info,aws=warn".into()))
        .init();
}
