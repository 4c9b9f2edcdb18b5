//! How many more slots a backlog is worth.

/// What a launch is weighed by.
#[derive(Debug, Clone, Copy)]
pub(super) struct Costs {
    pub(super) wait_price: f64,
    pub(super) boot_s: f64,
    pub(super) task_s: f64,
}

impl Costs {
    /// An instance is billed for about this long after it is terminated.
    const SHUTDOWN_S: f64 = 30.0;

    /// The seconds for which a new worker is paid and does no work.
    pub(super) fn overhead_s(&self) -> f64 {
        self.boot_s + Self::SHUTDOWN_S
    }
}

/// The slots worth having, one boot from now, for `demand` tasks of which `ready` slots are
/// working on some already.
///
/// Those slots finish some of the tasks meanwhile. Running the `q` that are left on `m` slots makes
/// them wait `(q − m)² × task / 2m` in all, and each slot costs its overhead. The sum is least at
/// `m = q / √(1 + 2 × overhead / (price × task))`.
pub(super) fn slots_worth_having(demand: u64, ready: u64, costs: Costs) -> u64 {
    let done_meanwhile = ready.min(demand) as f64 * costs.boot_s / costs.task_s;
    let left = (demand as f64 - done_meanwhile).max(0.0);
    let share = (1.0 + 2.0 * costs.overhead_s() / (costs.wait_price * costs.task_s))
        .sqrt()
        .recip();
    (left * share).round() as u64
}
