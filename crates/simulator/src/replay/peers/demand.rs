//! The peers that size the fleet to the tasks waiting and running.

use super::{Pool, RecentPeak, Rule};
use crate::replay::world::{Worker, World};
use crate::trace::Second;

/// KEDA's SQS scaler under the Horizontal Pod Autoscaler, with one pod to an instance.
pub(in crate::replay) struct Keda(RecentPeak);

impl Keda {
    const TOLERANCE_PERCENT: u64 = 10;
    const ACTIVATION_PERIOD: Second = 30;

    pub(in crate::replay) fn new(hold: Second) -> Self {
        Self(RecentPeak::new(hold))
    }
}

impl Rule for Keda {
    fn act(&mut self, pool: &mut Pool, world: &mut World) {
        let size = pool.size();
        let demand = world.waiting() + world.running();
        if size == 0 {
            if demand > 0 && world.now().is_multiple_of(Self::ACTIVATION_PERIOD) {
                self.0.including(world.now(), 1);
                pool.grow_to(1, world, format_args!("the queue is active"));
            }
            return;
        }
        let capacity = pool.capacity();
        let close_enough =
            100 * capacity.abs_diff(demand.into()) < Self::TOLERANCE_PERCENT * capacity;
        let want = if close_enough { size } else { pool.want(world) };
        let peak = self.0.including(world.now(), want);
        let step = (2 * size).max(size + 4);
        pool.grow_to(want.min(step), world, format_args!("demand is {demand}"));
        let why = format_args!("the recent peak wanted {peak}");
        pool.shrink_to(peak, world, |_| true, why);
    }
}

/// Buildkite's Elastic CI Stack, without its cooldown on growth.
pub(in crate::replay) struct Buildkite {
    hold: Second,
}

impl Buildkite {
    pub(in crate::replay) fn new(hold: Second) -> Self {
        Self { hold }
    }
}

impl Rule for Buildkite {
    fn act(&mut self, pool: &mut Pool, world: &mut World) {
        let (now, hold) = (world.now(), self.hold);
        let bored = |worker: &Worker| worker.is_idle() && now - worker.since >= hold;
        pool.shrink_to(0, world, bored, format_args!("idle for {hold} s"));
        grow_to_demand(pool, world);
    }
}

/// Amazon's managed Airflow.
pub(in crate::replay) struct Mwaa(RecentPeak);

impl Mwaa {
    pub(in crate::replay) fn new(hold: Second) -> Self {
        Self(RecentPeak::new(hold))
    }
}

impl Rule for Mwaa {
    fn act(&mut self, pool: &mut Pool, world: &mut World) {
        let peak = self.0.including(world.now(), pool.want(world));
        grow_to_demand(pool, world);
        let why = format_args!("idle, and the recent peak wanted {peak}");
        pool.shrink_to(peak, world, Worker::is_idle, why);
    }
}

fn grow_to_demand(pool: &mut Pool, world: &mut World) {
    let demand = world.waiting() + world.running();
    pool.grow_to(pool.want(world), world, format_args!("demand is {demand}"));
}
