//! Learns how long tasks take, as busy time per task finished.
//!
//! Unlike a mean over finished tasks, that ratio counts the long ones that are still running.

use super::roster::Roster;
use crate::Snapshot;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Until tasks are seen to be short, they are taken to be worth a worker each.
const ASSUMED_S: f64 = 600.0;

/// About how many of the latest tasks the estimate follows.
const TASKS_REMEMBERED: f64 = 500.0;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TaskLength {
    busy_s: f64,
    finished: f64,
    /// The workers' own totals at the latest look, added up.
    reported_total: Option<u64>,
}

impl TaskLength {
    pub(super) fn mean_s(&self) -> f64 {
        (self.busy_s + ASSUMED_S) / (self.finished + 1.0)
    }

    /// The tasks finished since the latest look: as reported, or else the messages `deleted`.
    pub(super) fn count_finished(
        &mut self,
        snapshot: &Snapshot,
        roster: &Roster,
        deleted: f64,
    ) -> f64 {
        let totals = snapshot
            .items
            .iter()
            .filter_map(|item| Some(item.report?.tasks?.finished));
        let total = totals.fold(0, u64::saturating_add);
        // The sum falls when a worker restarts or is forgotten, which loses one look's count.
        let reported = self
            .reported_total
            .replace(total)
            .map_or(0, |earlier| total.saturating_sub(earlier));
        if roster.reported_unit_slots.is_some() || total > 0 {
            reported as f64
        } else {
            deleted
        }
    }

    pub(super) fn observe(&mut self, roster: &Roster, watched: Option<Duration>, finished: f64) {
        let Some(span) = watched else { return };
        let kept = (-finished / TASKS_REMEMBERED).exp();
        self.busy_s = self.busy_s * kept + roster.held() as f64 * span.as_secs_f64();
        self.finished = self.finished * kept + finished;
    }
}
