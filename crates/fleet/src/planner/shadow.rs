//! An imaginary fleet that meets the real demand by some other rule, and keeps its own accounts.
//!
//! Comparing shadows is how the planner finds which rule has paid, without trying any for real.

use super::costs::{Costs, LEAVING_S};
use super::history::STEP_S;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// What letting a slot go costs, beyond the rest of the step in which it was last needed.
const SHUTDOWN_S: f64 = LEAVING_S - STEP_S as f64 / 2.0;

/// The slots that a rule asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Ask {
    /// Launch up to this many.
    pub(super) launch: u64,
    /// Keep this many, of those that exist.
    pub(super) keep: u64,
}

impl Ask {
    pub(super) fn max(self, other: Self) -> Self {
        Self {
            launch: self.launch.max(other.launch),
            keep: self.keep.max(other.keep),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(super) struct Shadow {
    /// Its slots at each step of the latest boot time, oldest first. The least of them are up.
    slots: VecDeque<u64>,
    up: u64,
    waiting: f32,
}

/// There are dozens of shadows, so they are stored without their fields' names.
type Stored = (VecDeque<u64>, u64, f32);

impl From<Stored> for Shadow {
    fn from((slots, up, waiting): Stored) -> Self {
        Self { slots, up, waiting }
    }
}

impl From<Shadow> for Stored {
    fn from(shadow: Shadow) -> Self {
        (shadow.slots, shadow.up, shadow.waiting)
    }
}

impl Shadow {
    /// Lives through one step, and returns what that cost, in idle slot-seconds.
    pub(super) fn step(&mut self, demand: u64, ask: Ask, costs: Costs) -> f32 {
        let had = self.slots.back().copied().unwrap_or(0);
        let up = self.slots.iter().copied().min().unwrap_or(0);
        // Tasks that the real fleet has long finished would still be waiting for this one.
        let served = up.saturating_sub(self.up) as f64 + up as f64 * STEP_S as f64 / costs.task_s;
        let waiting = (demand.saturating_sub(up) as f64).max(f64::from(self.waiting) - served);
        let running = if waiting > 0.0 { up } else { demand };

        let wanted = (running + waiting.ceil() as u64)
            .max(ask.launch)
            .max(ask.keep.min(had));
        let slots = wanted.next_multiple_of(costs.unit_slots);
        self.slots.push_back(slots);
        self.slots
            .drain(..self.slots.len().saturating_sub(costs.boot_steps() as usize));
        (self.up, self.waiting) = (up, waiting as f32);

        let idle = slots.saturating_sub(running) as f64 * STEP_S as f64
            + had.saturating_sub(slots) as f64 * SHUTDOWN_S;
        (idle + costs.wait_price * waiting * STEP_S as f64) as f32
    }
}
