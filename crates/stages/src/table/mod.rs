//! Makes many files one table: a folder of Parquet files that all have the same columns.
//!
//! The table's `state` is one object, which changes only by conditional writes. There are no locks.
//! Instead both sides write first and look afterwards, so one of them always sees the other:
//!
//! - A `writer` saves its file and then reads the state again. If the table has changed, it converts
//!   the file afresh, or records it as held.
//! - `widen` marks the state and then lists the files. It replaces a file only if that is still the
//!   version that it read, and lists the held files again once it has unmarked the state.

mod layout;
mod record;
mod stage;
mod state;
mod status;
mod store;
mod survey;
mod widen;
mod writer;

pub use stage::ToTable;
pub use state::Phase;
pub use status::{HeldFile, Status};
pub use store::Table;
pub use survey::{Surveyed, survey};
pub use widen::Widened;
