//! Learns the steady rate at which tasks arrive, as opposed to bursts.

use crate::Time;
use serde::{Deserialize, Serialize};

const WHOLE_MINUTES: usize = 7;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Arrivals {
    minute: Time,
    this_minute: f64,
    earlier_minutes: [f64; WHOLE_MINUTES],
    /// Tasks waiting or running at the latest look.
    present: u64,
}

impl Arrivals {
    pub(super) fn observe(&mut self, now: Time, present: u64, finished: f64) {
        if now.start_of_minute() != self.minute {
            self.minute = now.start_of_minute();
            self.earlier_minutes.rotate_right(1);
            self.earlier_minutes[0] = std::mem::take(&mut self.this_minute);
        }
        self.this_minute += present as f64 - self.present as f64 + finished;
        self.present = present;
    }

    /// Tasks per second, with each minute capped near the median so that a burst does not count.
    pub(super) fn rate(&self) -> f64 {
        let mut minutes = self.earlier_minutes;
        minutes.sort_unstable_by(f64::total_cmp);
        let cap = 2.0 * minutes[WHOLE_MINUTES / 2].max(0.0) + 2.0;
        let arrived: f64 = minutes.iter().map(|arrived| arrived.min(cap)).sum();
        arrived.max(0.0) / (60 * WHOLE_MINUTES) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_barely_moves_the_rate_of_a_stream() {
        let mut arrivals = Arrivals::default();
        for minute in 1..=10 {
            let burst = if minute >= 7 { 5_000 } else { 0 };
            arrivals.observe(Time::from_unix(minute * 60), burst, 60.0);
        }
        assert!((1.0..1.2).contains(&arrivals.rate()), "{}", arrivals.rate());
    }
}
