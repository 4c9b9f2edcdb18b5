//! What the planner's mechanisms weigh their choices by.

use super::history::STEP_S;

/// The time for which a worker is paid after it is told to leave: to seal, and to shut down.
pub(super) const LEAVING_S: f64 = 50.0;

#[derive(Debug, Clone, Copy)]
pub(super) struct Costs {
    pub(super) wait_price: f64,
    pub(super) boot_s: f64,
    pub(super) task_s: f64,
    pub(super) unit_slots: u64,
}

impl Costs {
    #[cfg(test)]
    pub(super) const USUAL: Self = Self {
        wait_price: 4.0,
        boot_s: 120.0,
        task_s: 600.0,
        unit_slots: 1,
    };

    /// The seconds for which a new worker is paid and does no work.
    pub(super) fn overhead_s(&self) -> f64 {
        self.boot_s + LEAVING_S
    }

    /// The share of a batch of tasks that should have a slot each, when a slot costs `slot_s`.
    ///
    /// Running `q` tasks on `m` slots makes them wait `(q − m)² × task / 2m` in all. With the
    /// slots' own cost, the sum is least at `m = q / √(1 + 2 × slot / (price × task))`.
    pub(super) fn share_worth_a_slot(&self, slot_s: f64) -> f64 {
        (1.0 + 2.0 * slot_s / (self.wait_price * self.task_s))
            .sqrt()
            .recip()
    }

    /// A boot in steps of history: at least one, and at most half an hour's.
    pub(super) fn boot_steps(&self) -> u64 {
        ((self.boot_s / STEP_S as f64).round() as u64).clamp(1, 60)
    }
}
