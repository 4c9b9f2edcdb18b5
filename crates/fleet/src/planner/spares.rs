//! Holds on to slots that were needed a moment ago.

use crate::Time;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spares {
    /// When each level of demand was last reached: highest and oldest first.
    peaks: VecDeque<(Time, u64)>,
}

impl Spares {
    /// Returns the slots to keep, and how long they are being held.
    pub(super) fn observe(&mut self, now: Time, demand: u64) -> (u64, u64) {
        let hold_s = 60;
        self.peaks
            .retain(|(at, slots)| *slots > demand && now.since(*at).as_secs() < hold_s);
        self.peaks.push_back((now, demand));
        (
            self.peaks.front().map_or(demand, |(_, slots)| *slots),
            hold_s,
        )
    }
}
