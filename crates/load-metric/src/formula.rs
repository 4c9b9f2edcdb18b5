use crate::{Interval, PollRate};

/// The share of workers that were too full to poll, from 0 to 1, or `None` if it is unknown.
///
/// It is `1 − empty receives / (workers × poll rate × length)`. With no workers it is 1 if any
/// message waits, and 0 if none does.
///
/// Load says "full", never how far behind, and a worker with one free slot counts as idle.
pub fn load(interval: &Interval, idle_rate: PollRate) -> Option<f64> {
    if interval.workers? == 0.0 {
        return Some(if interval.waiting? > 0.0 { 1.0 } else { 0.0 });
    }
    let idle_share = interval.polls_per_second()? / idle_rate.per_second();
    Some((1.0 - idle_share).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::time::Duration;

    const FIVE_MINUTES: Interval = Interval::new(Duration::from_secs(300));

    fn load_of(workers: f64, empty_receives: f64) -> Option<f64> {
        load(
            &FIVE_MINUTES.workers(workers).empty_receives(empty_receives),
            PollRate::DEFAULT,
        )
    }

    #[test]
    fn load_is_the_share_of_polls_not_made() {
        assert_eq!(load_of(10.0, 147.5), Some(0.5));
        assert_eq!(load_of(10.0, 0.0), Some(1.0));
        assert_eq!(load_of(10.0, 295.0), Some(0.0));
        assert_eq!(load_of(10.0, 900.0), Some(0.0));
    }

    #[test]
    fn with_no_workers_the_backlog_decides() {
        let empty_fleet = FIVE_MINUTES.workers(0.0);
        assert_eq!(
            load(&empty_fleet.waiting(1.0), PollRate::DEFAULT),
            Some(1.0)
        );
        assert_eq!(
            load(&empty_fleet.waiting(0.0), PollRate::DEFAULT),
            Some(0.0)
        );
        assert_eq!(load(&empty_fleet, PollRate::DEFAULT), None);
    }

    #[test]
    fn a_missing_or_impossible_figure_is_unknown() {
        let no_time = Interval::new(Duration::ZERO)
            .workers(1.0)
            .empty_receives(0.0);
        for interval in [
            FIVE_MINUTES.workers(3.0),
            FIVE_MINUTES.empty_receives(3.0),
            no_time,
        ] {
            assert_eq!(load(&interval, PollRate::DEFAULT), None);
        }
        assert_eq!(load_of(3.0, -1.0), None);
        assert_eq!(load_of(f64::NAN, 1.0), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_figures_give_a_share_or_nothing(workers: f64, empty_receives: f64) {
            prop_assert!(load_of(workers, empty_receives).is_none_or(|load| (0.0..=1.0).contains(&load)));
        }

        #[test]
        fn more_empty_receives_never_raise_load(
            workers in 0.1..2e3, polls in 0.0..1e5, more in 0.0..1e5,
        ) {
            prop_assert!(load_of(workers, polls + more).unwrap() <= load_of(workers, polls).unwrap());
        }
    }
}
