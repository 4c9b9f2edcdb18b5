//! The cut in IO after a service asks for fewer requests.

use std::time::Duration;

/// The ceiling rises by one for this many items that get through.
const ITEMS_PER_STEP: f64 = 10.0;

#[derive(Debug, Default)]
pub(super) struct Throttle {
    ceiling: Option<f64>,
    next_cut: Duration,
}

impl Throttle {
    /// The most loads and saves that may run at once.
    pub(super) fn ceiling(&self) -> usize {
        self.ceiling.map_or(usize::MAX, |ceiling| ceiling as usize)
    }

    /// Cuts once per `round_trip`: requests already on their way say nothing about the last cut.
    pub(super) fn cut(&mut self, now: Duration, running: usize, round_trip: Duration) {
        if now >= self.next_cut {
            self.ceiling = Some((running.min(self.ceiling()) as f64 / 2.0).max(1.0));
            self.next_cut = now + round_trip;
        }
    }

    pub(super) fn recover(&mut self, items: u64) {
        if let Some(ceiling) = &mut self.ceiling {
            *ceiling += items as f64 / ITEMS_PER_STEP;
        }
    }
}
