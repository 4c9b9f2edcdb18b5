use crate::Interval;

/// How often one idle worker polls. Always positive and finite.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
#[non_exhaustive]
pub struct PollRate(f64);

impl PollRate {
    /// 29.5 polls in 300 s, which is Celery with its 10 s long poll on one queue.
    pub const DEFAULT: Self = Self(29.5 / 300.0);

    /// A rate in polls per second, or `None` unless it is positive and finite.
    pub fn new(per_second: f64) -> Option<Self> {
        (per_second.is_finite() && per_second > 0.0).then_some(Self(per_second))
    }

    /// Estimates the rate from an interval in which every worker is known to have been idle.
    ///
    /// Busy workers only lower the count, so any other interval gives a lower bound.
    pub fn estimate(idle: &Interval) -> Option<Self> {
        Self::new(idle.polls_per_second()?)
    }

    /// Polls per second.
    pub const fn per_second(self) -> f64 {
        self.0
    }
}

impl Default for PollRate {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    const MINUTE: Interval = Interval::new(Duration::from_secs(60));

    #[test]
    fn an_idle_fleet_reads_zero_at_its_own_estimate() {
        let idle = MINUTE.workers(4.0).empty_receives(12.0);
        let rate = PollRate::estimate(&idle).unwrap();
        assert_eq!(rate.per_second(), 0.05);
        assert_eq!(crate::load(&idle, rate), Some(0.0));
    }

    #[test]
    fn no_polls_or_no_workers_give_no_estimate() {
        assert_eq!(
            PollRate::estimate(&MINUTE.workers(4.0).empty_receives(0.0)),
            None
        );
        assert_eq!(
            PollRate::estimate(&MINUTE.workers(0.0).empty_receives(9.0)),
            None
        );
        assert_eq!(PollRate::estimate(&MINUTE.workers(4.0)), None);
    }
}
