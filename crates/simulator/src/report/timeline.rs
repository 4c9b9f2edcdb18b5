//! One replay over time, small enough to put in a page.

use std::collections::HashMap;

use serde::Serialize;

use crate::replay::Outcome;
use crate::trace::Second;

/// Two weeks are drawn at this step, and longer runs at a multiple of it.
const FINEST_STEP: Second = 10;
const MOST_STEPS: Second = 131_072;
const MOST_CHANGES: usize = 50_000;

#[derive(Debug, Serialize)]
pub(super) struct Timeline {
    step: Second,
    /// Stretches with no change: how many steps, then tasks running, tasks waiting and workers.
    stretches: Vec<[i32; 4]>,
    /// When, and the place in `reasons`.
    changes: Vec<(Second, usize)>,
    changes_left_out: usize,
    reasons: Vec<String>,
}

impl Timeline {
    pub(super) fn of(outcome: &Outcome) -> Self {
        let step = (outcome.end() / MOST_STEPS + 1).next_multiple_of(FINEST_STEP);
        let mut places = HashMap::new();
        let mut reasons = Vec::new();
        let changes = outcome.decisions.iter().take(MOST_CHANGES).map(|decision| {
            let place = places.entry(&decision.reason).or_insert_with(|| {
                reasons.push(decision.reason.clone());
                reasons.len() - 1
            });
            (decision.at, *place)
        });
        Self {
            step,
            stretches: stretches(outcome, step),
            changes: changes.collect(),
            changes_left_out: outcome.decisions.len().saturating_sub(MOST_CHANGES),
            reasons,
        }
    }
}

fn stretches(outcome: &Outcome, step: Second) -> Vec<[i32; 4]> {
    let mut differences = vec![[0; 3]; outcome.end().div_ceil(step) as usize + 1];
    let mut count = |series: usize, from: Second, to: Second| {
        differences[from.div_ceil(step) as usize][series] += 1;
        differences[to.div_ceil(step) as usize][series] -= 1;
    };
    for task in &outcome.tasks {
        count(0, task.start, task.end);
        count(1, task.arrival, task.start);
    }
    for worker in &outcome.workers {
        count(2, worker.launch, worker.terminate);
    }

    let mut stretches = Vec::new();
    let mut current = [0; 4];
    for [running, waiting, workers] in differences {
        if [running, waiting, workers] != [0; 3] {
            stretches.push(current);
            current = [
                0,
                current[1] + running,
                current[2] + waiting,
                current[3] + workers,
            ];
        }
        current[0] += 1;
    }
    stretches.push(current);
    stretches
}
