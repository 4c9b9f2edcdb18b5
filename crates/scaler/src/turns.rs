//! When an invocation's looks happen. Every time here is measured from the invocation's start.

use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Turns {
    last_start: Duration,
    /// When a look still in progress is dropped, to leave time for saving and publishing.
    pub(crate) cut_off: Duration,
}

impl Turns {
    /// For up to `looks` looks, in an invocation that may last `allowed`.
    pub(crate) fn new(looks: u32, allowed: Duration) -> Self {
        Self {
            last_start: (LOOK_EVERY * looks.saturating_sub(1)).min(allowed * 2 / 3),
            cut_off: allowed * 5 / 6,
        }
    }

    /// When to look again after a look that ended at `ended`, if at all.
    ///
    /// A slow look costs the turns that it overran. Making them up would hold the leases into the
    /// next invocation.
    pub(crate) fn next(&self, ended: Duration) -> Option<Duration> {
        let turn = ended.div_duration_f64(LOOK_EVERY) as u32 + 1;
        Some(LOOK_EVERY * turn).filter(|start| *start <= self.last_start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::iter;

    fn starts(looks: u32, allowed_s: u64, each_takes_s: u64) -> Vec<u64> {
        let turns = Turns::new(looks, Duration::from_secs(allowed_s));
        let next = |start: &Duration| turns.next(*start + Duration::from_secs(each_takes_s));
        let starts = iter::successors(Some(Duration::ZERO), next);
        starts.map(|start| start.as_secs()).collect()
    }

    #[test]
    fn looks_are_ten_seconds_apart() {
        assert_eq!(starts(1, 90, 0), [0]);
        assert_eq!(starts(6, 90, 1), [0, 10, 20, 30, 40, 50]);
    }

    #[test]
    fn slow_looks_skip_turns_and_end_no_later() {
        assert_eq!(starts(6, 90, 14), [0, 20, 40]);
    }

    #[test]
    fn no_look_starts_in_the_last_third() {
        assert_eq!(starts(60, 90, 1).last(), Some(&60));
        assert_eq!(starts(6, 3, 1), [0]);
    }
}
