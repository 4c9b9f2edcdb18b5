//! Other products' published scaling rules, applied to an SQS fleet.
//!
//! They are given every advantage: they see the truth at once, act at once, and drain perfectly.

mod demand;
mod turbine;

use std::collections::VecDeque;
use std::fmt;

pub(super) use demand::{Buildkite, Keda, Mwaa};
pub(super) use turbine::Turbine;

use super::world::{Worker, WorkerId, World};
use super::{Controller, Decision, PERIOD, Scenario, next_multiple};
use crate::trace::Second;

/// One product's rule, applied once a period.
pub(super) trait Rule {
    fn act(&mut self, pool: &mut Pool, world: &mut World);
}

pub(super) struct Peer {
    rule: Box<dyn Rule>,
    pool: Pool,
}

impl Peer {
    pub(super) fn new(rule: Box<dyn Rule>, scenario: &Scenario) -> Self {
        let pool = Pool {
            scenario: *scenario,
            members: Vec::new(),
            retired: Vec::new(),
            decisions: Vec::new(),
        };
        Self { rule, pool }
    }

    pub(super) fn into_decisions(self) -> Vec<Decision> {
        self.pool.decisions
    }
}

impl Controller for Peer {
    fn step(&mut self, world: &mut World) -> Second {
        world.deal();
        self.pool.end_the_drained(world);
        if world.now().is_multiple_of(PERIOD) {
            let min = self.pool.scenario.min;
            self.pool.grow_to(min, world, format_args!("the minimum"));
            self.rule.act(&mut self.pool, world);
        }
        next_multiple(world.now(), PERIOD)
    }
}

/// The workers that a peer has not retired, kept within the fleet's bounds.
pub(super) struct Pool {
    scenario: Scenario,
    /// Oldest first.
    members: Vec<WorkerId>,
    /// By worker: whether it ends with its last task.
    retired: Vec<bool>,
    decisions: Vec<Decision>,
}

impl Pool {
    fn size(&self) -> u32 {
        self.members.len() as u32
    }

    fn capacity(&self) -> u64 {
        u64::from(self.size()) * u64::from(self.scenario.slots)
    }

    /// The workers that would run every task at once.
    fn want(&self, world: &World) -> u32 {
        (world.waiting() + world.running()).div_ceil(self.scenario.slots)
    }

    fn grow_to(&mut self, size: u32, world: &mut World, why: fmt::Arguments) {
        let more = size.min(self.scenario.max).saturating_sub(self.size());
        for _ in 0..more {
            self.members.push(world.launch());
            self.retired.push(false);
        }
        self.note(world, "launch", more, why);
    }

    /// Retires those that `may_go` allows, newest first.
    fn shrink_to(
        &mut self,
        size: u32,
        world: &mut World,
        may_go: impl Fn(&Worker) -> bool,
        why: fmt::Arguments,
    ) {
        let surplus = self.size().saturating_sub(size.max(self.scenario.min));
        let leaving: Vec<_> = (self.members.iter().rev().copied())
            .filter(|&id| may_go(world.worker(id)))
            .take(surplus as usize)
            .collect();
        if leaving.is_empty() {
            return;
        }
        for &id in &leaving {
            self.retired[id] = true;
            match world.worker(id).running {
                0 => world.terminate(id),
                _ => world.close(id),
            }
        }
        self.members.retain(|&id| !self.retired[id]);
        self.note(world, "retire", leaving.len() as u32, why);
    }

    fn end_the_drained(&self, world: &mut World) {
        for id in world.take_changed() {
            if self.retired[id] && world.worker(id).is_idle() {
                world.terminate(id);
            }
        }
    }

    fn note(&mut self, world: &World, verb: &str, count: u32, why: fmt::Arguments) {
        if self.scenario.explain && count > 0 {
            self.decisions.push(Decision {
                at: world.now(),
                reason: format!("{verb} {count}: {why}"),
            });
        }
    }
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
