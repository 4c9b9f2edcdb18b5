//! The peers that size the fleet to the tasks waiting and running.

use std::collections::VecDeque;

use super::Rule;
use crate::replay::pool::{Pool, Worker};
use crate::trace::Second;

/// KEDA's SQS scaler under the Horizontal Pod Autoscaler, with one pod to an instance.
pub(super) struct Keda(RecentPeak);

impl Keda {
    const TOLERANCE_PERCENT: u64 = 10;
    const ACTIVATION_PERIOD: Second = 30;

    pub(super) fn new(hold: Second) -> Self {
        Self(RecentPeak::new(hold))
    }
}

impl Rule for Keda {
    fn act(&mut self, pool: &mut Pool) {
        let size = pool.size();
        let demand = pool.demand();
        if size == 0 {
            if demand > 0 && pool.now().is_multiple_of(Self::ACTIVATION_PERIOD) {
                self.0.including(pool.now(), 1);
                pool.grow_to(1, format_args!("the queue is active"));
            }
            return;
        }
        let capacity = u64::from(size) * u64::from(pool.scenario.slots);
        let close_enough =
            100 * capacity.abs_diff(demand.into()) < Self::TOLERANCE_PERCENT * capacity;
        let want = if close_enough { size } else { pool.want() };
        let peak = self.0.including(pool.now(), want);
        let step = (2 * size).max(size + 4);
        pool.grow_to(want.min(step), format_args!("demand is {demand}"));
        let why = format_args!("the recent peak wanted {peak}");
        pool.shrink_to(peak, |_| true, why);
    }
}

/// Buildkite's Elastic CI Stack, without its cooldown on growth.
pub(super) struct Buildkite {
    pub(super) hold: Second,
}

impl Rule for Buildkite {
    fn act(&mut self, pool: &mut Pool) {
        let (now, hold) = (pool.now(), self.hold);
        let bored = |worker: &Worker| worker.is_idle() && now - worker.since >= hold;
        pool.shrink_to(0, bored, format_args!("idle for {hold} s"));
        grow_to_demand(pool);
    }
}

/// Amazon's managed Airflow.
pub(super) struct Mwaa(RecentPeak);

impl Mwaa {
    pub(super) fn new(hold: Second) -> Self {
        Self(RecentPeak::new(hold))
    }
}

impl Rule for Mwaa {
    fn act(&mut self, pool: &mut Pool) {
        let peak = self.0.including(pool.now(), pool.want());
        grow_to_demand(pool);
        let why = format_args!("idle, and the recent peak wanted {peak}");
        pool.shrink_to(peak, Worker::is_idle, why);
    }
}

fn grow_to_demand(pool: &mut Pool) {
    let demand = pool.demand();
    pool.grow_to(pool.want(), format_args!("demand is {demand}"));
}

/// The highest value of the last `span` seconds.
struct RecentPeak {
    span: Second,
    /// Falling values, oldest first.
    peaks: VecDeque<(Second, u32)>,
}

impl RecentPeak {
    fn new(span: Second) -> Self {
        let peaks = VecDeque::new();
        Self { span, peaks }
    }

    fn including(&mut self, now: Second, value: u32) -> u32 {
        self.peaks
            .retain(|&(at, peak)| peak > value && now - at <= self.span);
        self.peaks.push_back((now, value));
        self.peaks[0].1
    }
}
