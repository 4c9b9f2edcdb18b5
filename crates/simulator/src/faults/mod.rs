//! Seeded runs of the [`world`](crate::world), in which anything may go wrong.
//!
//! ```
//! use simulator::{faults::FaultRun, world::Record};
//!
//! assert_eq!(FaultRun::of(7, Record::Nothing).violations, []);
//! ```

mod damage;
mod inject;
mod run;

pub use run::FaultRun;
