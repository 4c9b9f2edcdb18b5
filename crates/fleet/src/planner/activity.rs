//! How long the queue has been empty, backed up, or not moving.

use crate::{Snapshot, Time};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Activity {
    empty_since: Option<Time>,
    backlog_since: Option<Time>,
    stalled_since: Option<Time>,
    waiting: u64,
    in_flight: u64,
}

impl Activity {
    pub(super) fn observe(
        &mut self,
        snapshot: &Snapshot,
        watched: Option<Duration>,
        finished: f64,
    ) {
        let (now, counts) = (snapshot.now, snapshot.counts);
        let lasting = |holds: bool, since: Option<Time>| holds.then(|| since.unwrap_or(now));
        let empty = counts.is_empty() && !snapshot.counts_incomplete;
        self.empty_since = lasting(empty, self.empty_since.filter(|_| watched.is_some()));
        if snapshot.counts_incomplete {
            return;
        }
        let moved =
            finished > 0.0 || counts.waiting < self.waiting || counts.in_flight > self.in_flight;
        self.backlog_since = lasting(counts.waiting > 0, self.backlog_since);
        self.stalled_since = lasting(counts.waiting > 0, self.stalled_since.filter(|_| !moved));
        (self.waiting, self.in_flight) = (counts.waiting, counts.in_flight);
    }

    /// Since when every look has found no message, waiting or in flight.
    pub(super) fn empty_since(&self) -> Option<Time> {
        self.empty_since
    }

    pub(super) fn empty_for(&self, now: Time) -> Duration {
        now.since(self.empty_since.unwrap_or(now))
    }

    pub(super) fn backlog_for(&self, now: Time) -> Duration {
        now.since(self.backlog_since.unwrap_or(now))
    }

    pub(super) fn stalled_for(&self, now: Time) -> Duration {
        now.since(self.stalled_since.unwrap_or(now))
    }
}
