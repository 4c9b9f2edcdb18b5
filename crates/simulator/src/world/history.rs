//! What a world keeps of its past.

use crate::cloud::Event;
use fleet::{Drain, FleetLook, Time};

/// When a world starts, unless it is told otherwise: Monday, 5 January 2026, at 00:00 UTC.
pub const START: Time = Time::from_unix(1_767_571_200);

/// How much of a run is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Record {
    /// Only its outcome, which is faster.
    Nothing,
    /// The looks that changed something.
    Changes,
    /// Its whole [`History`].
    Everything,
}

/// What has happened, oldest first.
#[derive(Debug, Default)]
pub struct History {
    /// Every look at a fleet.
    pub looks: Vec<FleetLook>,
    /// What each sweep and notification did.
    pub drains: Vec<Drain>,
    /// What happened to instances.
    pub events: Vec<Event>,
    /// All of that and more, in words.
    pub story: Vec<String>,
}

/// The time since [`START`], as `h:mm:ss`.
pub(super) fn stamp(time: Time) -> String {
    let seconds = time.since(START).as_secs();
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{hours}:{minutes:02}:{:02}", seconds % 60)
}
