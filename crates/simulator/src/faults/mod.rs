//! The real look, sweep and agent in a world where anything may go wrong.
//!
//! A [`World`] steps second by second. Its actors are futures that can be stalled or dropped at any
//! call, and a referee watches for what penstock must never do. Tests script a world by hand, and
//! [`storm`] draws a whole run from one seed.
//!
//! ```
//! let run = simulator::faults::storm(7, simulator::faults::Record::Nothing);
//! assert_eq!(run.violations, []);
//! ```

mod executor;
mod functions;
mod host;
mod link;
mod mishaps;
mod queue;
mod referee;
mod scene;
mod storm;
mod trouble;
mod worker;
mod world;

pub use host::Image;
pub use link::Disruption;
pub use queue::{Task, TaskId};
pub use referee::{Losses, Violation};
pub use scene::{History, Record};
pub use storm::{Run, storm};
pub use trouble::{Tally, Trouble};
pub use worker::{WorkerKind, WorkerSpec};
pub use world::{STACK, World};
