//! How many slots a backlog is worth.

use super::costs::Costs;

/// How much of the wait for a worker's last task is put down to its launch. Packing hides the rest.
const TAIL_SHARE: f64 = 0.7;

/// The slots worth having, one boot from now, for `demand` tasks on `ready` slots, while more
/// arrive at `arrival_rate` a second.
///
/// Slots for the steady stream are always worth having. Of the rest, some tasks will be done before
/// a new worker is up, and those that are left can take turns.
pub(super) fn slots_worth_having(demand: u64, ready: u64, arrival_rate: f64, costs: Costs) -> u64 {
    let draining = (ready.min(demand) as f64 / costs.task_s - arrival_rate).max(0.0);
    let expected = draining * costs.boot_s;
    // Two standard deviations down: a handful of finishes may well not happen.
    let surely_done = (expected - 2.0 * expected.sqrt()).max(0.0);
    let left = (demand as f64 - surely_done).max(0.0);

    let taken = (arrival_rate * costs.task_s).max(ready as f64).min(left);
    let tail_s = TAIL_SHARE * costs.task_s * emptying_time(costs.unit_slots);
    let extra = (left - taken) * costs.share_worth_a_slot(costs.overhead_s() + tail_s);
    let left_to_wait = if ready > 0 { too_few(costs) } else { 0.0 };
    (taken + (extra - left_to_wait).max(0.0)).round() as u64
}

/// The tasks whose wait for a running worker costs less than the slots that would stand idle beside
/// them on a new one.
fn too_few(costs: Costs) -> f64 {
    (costs.unit_slots - 1) as f64 / (1.0 + costs.wait_price)
}

/// For how many task lengths each slot of a full worker stands idle until the last is done, if
/// lengths are exponential: the harmonic number less one.
fn emptying_time(slots: u64) -> f64 {
    (2..=slots.min(64)).map(|n| 1.0 / n as f64).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks_of(task_s: f64) -> Costs {
        Costs {
            task_s,
            ..Costs::USUAL
        }
    }

    #[test]
    fn long_tasks_get_a_slot_each_and_short_ones_take_turns() {
        assert_eq!(slots_worth_having(20, 0, 0.0, tasks_of(3600.0)), 20);
        assert_eq!(slots_worth_having(1000, 0, 0.0, tasks_of(2.0)), 152);
    }

    #[test]
    fn a_backlog_that_will_be_gone_before_a_boot_is_worth_nothing() {
        assert_eq!(slots_worth_having(100, 10, 0.0, tasks_of(5.0)), 0);
    }

    #[test]
    fn a_large_worker_is_added_for_a_few_tasks_only_if_waiting_is_dear() {
        let at_price = |wait_price| Costs {
            unit_slots: 16,
            wait_price,
            ..tasks_of(3600.0)
        };
        assert_eq!(slots_worth_having(18, 16, 0.0, at_price(4.0)), 16);
        assert!(slots_worth_having(18, 16, 0.0, at_price(16.0)) > 16);
        assert!(slots_worth_having(2, 0, 0.0, at_price(4.0)) > 0);
    }

    #[test]
    fn a_steady_stream_keeps_the_same_backlog_alive() {
        assert!(slots_worth_having(100, 10, 2.0, tasks_of(5.0)) > 10);
    }
}
