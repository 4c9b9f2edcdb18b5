//! Chooses how long to hold slots that are no longer needed, and how many to keep free.
//!
//! Each pairing of the two runs as a shadow fleet, and the one that has cost least is followed.

use super::costs::Costs;
use super::history::{History, Step, fading};
use super::shadow::{Ask, Shadow};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// In steps of history. The first is followed until another has done better.
const HOLDS: [u64; 8] = [2, 0, 5, 10, 20, 40, 80, 160];
const HEADROOMS: [u64; 6] = [0, 1, 2, 4, 10, 30];
const HALF_LIFE: Duration = Duration::from_hours(48);

/// Headroom starts this far behind for each slot. In hindsight any one burst would have repaid it.
const HANDICAP_S: f32 = 1800.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tactic {
    pub(super) hold_steps: u64,
    /// Slots to keep free while there is any work.
    pub(super) headroom: u64,
}

impl Tactic {
    /// A minute's hold, and no headroom.
    pub(super) const PLAIN: Self = Self::numbered(0);

    const fn numbered(number: usize) -> Self {
        Self {
            hold_steps: HOLDS[number % HOLDS.len()],
            headroom: HEADROOMS[number / HOLDS.len() % HEADROOMS.len()],
        }
    }

    /// What it asks for, given the demand at this step.
    pub(super) fn ask(self, history: &History, step: Step, demand: u64) -> Ask {
        self.with_headroom(demand, recent_peak(history, step, self.hold_steps))
    }

    fn with_headroom(self, demand: u64, recent_peak: u64) -> Ask {
        let padded = |slots| if slots == 0 { 0 } else { slots + self.headroom };
        Ask {
            launch: padded(demand),
            keep: padded(demand.max(recent_peak)),
        }
    }
}

fn recent_peak(history: &History, step: Step, hold_steps: u64) -> u64 {
    if hold_steps == 0 {
        0
    } else {
        history.peak(step.saturating_sub(hold_steps)..=step)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spares {
    /// Each tactic's shadow fleet, and what that has cost lately.
    trials: Vec<(Shadow, f32)>,
}

impl Spares {
    pub(super) fn tactic(&self) -> Tactic {
        let cheapest = self
            .trials
            .iter()
            .enumerate()
            .min_by(|(_, a), (_, b)| a.1.total_cmp(&b.1));
        cheapest.map_or(Tactic::PLAIN, |(number, _)| Tactic::numbered(number))
    }

    /// Takes every tactic through a step that has ended, beside what the timetable asked for.
    pub(super) fn score(&mut self, history: &History, step: Step, foreseen: Ask, costs: Costs) {
        let count = HOLDS.len() * HEADROOMS.len();
        let handicap = |number| Tactic::numbered(number).headroom as f32 * HANDICAP_S;
        let untried = (self.trials.len()..count).map(|n| (Shadow::default(), handicap(n)));
        self.trials.truncate(count);
        self.trials.extend(untried);
        let demand = history.at(step);
        let peaks = HOLDS.map(|hold_steps| recent_peak(history, step, hold_steps));
        let fade = fading(HALF_LIFE);
        for (number, (shadow, cost)) in self.trials.iter_mut().enumerate() {
            let ask = Tactic::numbered(number).with_headroom(demand, peaks[number % HOLDS.len()]);
            *cost = *cost * fade + shadow.step(demand, ask.max(foreseen), costs);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tactic after a day of twenty tasks that run for one step in every `period`.
    fn tactic_for_bursts(period: u64, wait_price: f64) -> Tactic {
        let history = History::of((0..2880).map(|step| if step % period == 0 { 20 } else { 0 }));
        let mut spares = Spares::default();
        for step in 0..2880 {
            spares.score(
                &history,
                step,
                Ask::default(),
                Costs {
                    wait_price,
                    task_s: 30.0,
                    ..Costs::USUAL
                },
            );
        }
        spares.tactic()
    }

    #[test]
    fn one_fan_out_earns_no_headroom() {
        let demand = [1, 1, 1, 1, 1, 13, 13, 9, 5, 1, 1, 1];
        let history = History::of(demand.into_iter());
        let mut spares = Spares::default();
        for step in 0..demand.len() as Step {
            spares.score(&history, step, Ask::default(), Costs::USUAL);
            assert_eq!(spares.tactic().headroom, 0, "after step {step}");
        }
    }

    #[test]
    fn spares_are_held_across_gaps_that_cost_less_than_a_relaunch() {
        assert_eq!(
            tactic_for_bursts(10, 4.0),
            Tactic {
                hold_steps: 10,
                headroom: 0
            }
        );
        assert!(tactic_for_bursts(70, 4.0).hold_steps <= 2);
        assert_eq!(tactic_for_bursts(70, 64.0).hold_steps, 80);
    }
}
