//! Sizes a fixed fleet. With every worker always up, a task simply takes the first slot to be free.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::trace::{Second, Trace};

/// The fewest workers of `slots` slots that, if always up, start 95% of tasks within `wait`.
pub fn smallest_fixed_fleet(trace: &Trace, slots: u32, wait: Second) -> u32 {
    let is_enough = |workers: u32| {
        late_tasks(trace, workers as usize * slots as usize, wait) * 20 <= trace.tasks().len()
    };
    let mut enough = 1;
    while !is_enough(enough) {
        enough *= 2;
    }
    let mut too_few = enough / 2;
    while too_few + 1 < enough {
        let middle = too_few.midpoint(enough);
        *(if is_enough(middle) {
            &mut enough
        } else {
            &mut too_few
        }) = middle;
    }
    enough
}

fn late_tasks(trace: &Trace, slots: usize, wait: Second) -> usize {
    let mut free_at = BinaryHeap::from(vec![Reverse(0); slots]);
    let late = trace.tasks().iter().filter(|task| {
        let mut slot = free_at.peek_mut().expect("a fleet has a slot");
        let start = slot.0.max(u64::from(task.arrival));
        slot.0 = start + u64::from(task.duration);
        start - u64::from(task.arrival) > u64::from(wait)
    });
    late.count()
}
