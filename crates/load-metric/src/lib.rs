//! The load of a worker fleet, measured from its queue instead of its CPUs.
//!
//! An idle worker polls, and SQS counts each poll that finds nothing. Comparing that count with
//! what a wholly idle fleet would make gives the share of workers that were full.
//!
//! ```
//! use load_metric::{Interval, PollRate, load};
//! use std::time::Duration;
//!
//! let interval = Interval::new(Duration::from_secs(300))
//!     .workers(10.0)
//!     .empty_receives(147.5);
//! assert_eq!(load(&interval, PollRate::DEFAULT), Some(0.5));
//! ```
//!
//! The formula comes from Turbine (villasv/aws-airflow-stack).

mod formula;
mod interval;
mod poll_rate;

pub use formula::load;
pub use interval::Interval;
pub use poll_rate::PollRate;
