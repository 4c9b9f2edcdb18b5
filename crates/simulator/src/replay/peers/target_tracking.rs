//! Auto Scaling's target tracking on the backlog per instance, as its guide sets that up for SQS:
//! <https://docs.aws.amazon.com/autoscaling/ec2/userguide/as-using-sqs-queue.html>.

use std::collections::VecDeque;

use super::Rule;
use crate::replay::pool::{Pool, Worker};
use crate::trace::{MINUTE, Second, Trace};

// The guide does not give these. They are what users report of the two alarms that a policy creates.
const MINUTES_TO_GROW: usize = 3;
const MINUTES_TO_SHRINK: usize = 15;
const SHRINKS_BELOW: f64 = 0.9;

pub(super) struct TargetTracking {
    /// The backlog that one slot works off within the acceptable latency.
    target_per_slot: f64,
    /// The latest first.
    minutes: VecDeque<Minute>,
}

#[derive(Clone, Copy)]
struct Minute {
    /// The backlog per instance, over its target.
    ratio: f64,
    /// The workers that would bring it to the target.
    want: u32,
}

impl TargetTracking {
    /// Its owner knows how long a task takes on average.
    pub(super) fn new(latency: Second, trace: &Trace) -> Self {
        let mean_length = trace.work() as f64 / trace.tasks().len() as f64;
        Self {
            target_per_slot: f64::from(latency) / mean_length,
            minutes: VecDeque::new(),
        }
    }
}

impl Rule for TargetTracking {
    fn act(&mut self, pool: &mut Pool) {
        if !pool.now().is_multiple_of(MINUTE) {
            return;
        }
        let (backlog, in_service) = (pool.backlog(), pool.in_service());
        let workers = f64::from(backlog) / (self.target_per_slot * f64::from(pool.scenario.slots));
        // With no instance the guide's metric has no value, and the fleet would stay at zero.
        let ratio = match in_service {
            0 if backlog > 0 => f64::INFINITY,
            _ => workers / f64::from(in_service.max(1)),
        };
        let want = workers.ceil() as u32;
        self.minutes.push_front(Minute { ratio, want });
        self.minutes.truncate(MINUTES_TO_SHRINK);

        let minutes_of =
            |test: fn(f64) -> bool| self.minutes.iter().take_while(|it| test(it.ratio)).count();
        let why = format_args!("{backlog} waiting for {in_service} in service");
        let is_warming = in_service < pool.size();
        if minutes_of(|ratio| ratio > 1.0) >= MINUTES_TO_GROW {
            pool.grow_to(want, why);
        } else if minutes_of(|ratio| ratio < SHRINKS_BELOW) >= MINUTES_TO_SHRINK && !is_warming {
            // As the guide advises, a busy worker protects itself from scale-in.
            let peak = self.minutes.iter().map(|minute| minute.want).max();
            pool.shrink_to(peak.unwrap_or(0), Worker::is_idle, why);
        }
    }
}
