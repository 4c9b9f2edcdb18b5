//! The agent's part: from a worker's totals to the waits of the last two minutes.
//!
//! Totals would not do for a report. The scaler would have to remember each worker's, or else lose
//! count whenever one restarts or leaves.

use super::Waits;
use crate::{Status, Time};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MINUTE: Duration = Duration::from_mins(1);

/// The waits of the tasks that one worker started in two successive minutes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecentWaits {
    /// When the latest minute in which it started a task began, by the instance's clock.
    pub minute: Time,
    /// That minute's.
    pub latest: Waits,
    /// Those of the minute before.
    pub before: Waits,
}

impl RecentWaits {
    pub(super) fn by_minute(&self) -> [(Time, &Waits); 2] {
        [
            (self.minute - MINUTE, &self.before),
            (self.minute, &self.latest),
        ]
    }

    fn add(&mut self, started: &Waits, now: Time) {
        let minute = now.start_of_minute();
        if minute != self.minute {
            let follows = minute == self.minute + MINUTE;
            *self = Self {
                minute,
                latest: Waits::default(),
                before: if follows {
                    self.latest
                } else {
                    Waits::default()
                },
            };
        }
        self.latest += started;
    }
}

/// Follows one instance's worker through its restarts.
#[derive(Debug, Clone, Default)]
pub(crate) struct WaitLog {
    /// The worker's totals when it was last seen. None until the agent has looked once.
    totals: Option<Waits>,
    recent: RecentWaits,
}

impl WaitLog {
    /// Takes in the worker's status, if it has one, and returns what to report.
    pub(crate) fn observe(&mut self, status: Option<&Status>, now: Time) -> Option<RecentWaits> {
        let Some((totals, finished)) = status.and_then(|s| Some((s.waits?, s.finished))) else {
            self.totals.get_or_insert_default();
            return None;
        };
        let started = match self.totals.replace(totals) {
            Some(earlier) if totals.includes(&earlier) => totals.beyond(&earlier),
            // The agent has restarted beside an old worker, whose tasks were reported before.
            None if finished > 0 => Waits::default(),
            // The worker is new.
            _ => totals,
        };
        if started.total() > 0 {
            self.recent.add(&started, now);
        }
        Some(self.recent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts in the two minutes, after the worker's totals have gone through these values.
    fn reported(totals: &[(u64, Option<u32>)]) -> (u64, u64) {
        let mut log = WaitLog::default();
        let observe = |&(second, total): &(u64, Option<u32>)| {
            let status = total.map(|total| {
                let mut waits = Waits::default();
                waits.record(Duration::ZERO, total);
                Status {
                    waits: Some(waits),
                    finished: total.into(),
                    ..Status::default()
                }
            });
            log.observe(status.as_ref(), Time::from_unix(6_000 + second))
        };
        let recent = Vec::from_iter(totals.iter().filter_map(observe))
            .pop()
            .unwrap();
        (recent.before.total(), recent.latest.total())
    }

    #[test]
    fn each_task_is_reported_in_the_minute_that_it_started() {
        assert_eq!(reported(&[(0, None), (5, Some(3)), (65, Some(7))]), (3, 4));
        assert_eq!(reported(&[(0, None), (5, Some(3)), (125, Some(7))]), (0, 4));
    }

    #[test]
    fn a_restart_of_either_counts_nothing_twice() {
        assert_eq!(
            reported(&[(0, None), (5, Some(9)), (10, None), (15, Some(2))]),
            (0, 11)
        );
        assert_eq!(
            reported(&[(0, None), (5, Some(9)), (10, None), (15, Some(9))]),
            (0, 9)
        );
        assert_eq!(reported(&[(0, Some(900)), (5, Some(902))]), (0, 2));
    }
}
