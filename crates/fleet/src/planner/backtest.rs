//! Chooses how long to hold unneeded slots, how many to keep free, and which timetables to follow.
//!
//! Each saves money on some workloads and wastes it on others. So every choice runs as an imaginary
//! fleet that meets the recorded demand, and the one that has cost least is followed.

use super::costs::Costs;
use super::forecast::{Ask, ClockChange, forecast};
use super::history::{History, STEP_S, STEPS_PER_HOUR, Step};
use super::tuning::{
    BACKTEST_HALF_LIFE_S, HEADROOM_HANDICAP_S, HEADROOMS, HOLDS, LEAVING_S, PERIOD_HOURS,
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Backtests that start on an existing history replay its last two days, an hour at each look.
const REPLAYED_STEPS: u64 = 48 * STEPS_PER_HOUR;

/// What the cheapest choices ask for now.
#[derive(Debug, Clone, Default)]
pub(super) struct Spares {
    /// The highest demand within `hold_s`.
    pub(super) held: u64,
    pub(super) hold_s: u64,
    pub(super) headroom: u64,
    /// What each timetable asks for, with its period in seconds.
    pub(super) timetables: Vec<(Ask, u64)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Backtests {
    /// The step that is to be tested next, and each period's forecast for it.
    step: Step,
    forecasts: [Ask; PERIOD_HOURS.len()],
    holds: [Backtest; HOLDS.len()],
    headrooms: [Backtest; HEADROOMS.len()],
    /// One for each set of periods: bit `n` of its index says whether it follows period `n`.
    timetables: [Backtest; 1 << PERIOD_HOURS.len()],
}

impl Backtests {
    /// Tests the steps that have ended before `now`.
    pub(super) fn observe(
        &mut self,
        history: &History,
        now: Step,
        zone: Option<&TimeZone>,
        costs: &Costs,
    ) -> Spares {
        let earliest = history.first().max(now.saturating_sub(REPLAYED_STEPS));
        if !(earliest..=now + STEPS_PER_HOUR).contains(&self.step) {
            *self = Self {
                step: earliest,
                ..Self::default()
            };
            for (test, slots) in self.headrooms.iter_mut().zip(HEADROOMS) {
                test.idle_s = (slots as f64 * HEADROOM_HANDICAP_S) as f32;
            }
        }
        for step in self.step..now.min(self.step + STEPS_PER_HOUR) {
            self.test(history, step, costs);
            self.step = step + 1;
            let clocks = zone
                .and_then(|zone| ClockChange::latest(zone, step))
                .unwrap_or_default();
            self.forecasts = PERIOD_HOURS
                .map(|hours| forecast(history, step + 1, hours * STEPS_PER_HOUR, clocks, costs));
        }
        let [hold, headroom, set] = self.cheapest(costs);
        let periods = periods_in(set).filter(|_| self.step == now);
        Spares {
            held: held(history, now, hold),
            hold_s: HOLDS[hold] * STEP_S,
            headroom: HEADROOMS[headroom] * u64::from(is_active(history, now, costs)),
            timetables: periods
                .map(|n| (self.forecasts[n], PERIOD_HOURS[n] * 3600))
                .collect(),
        }
    }

    fn cheapest(&self, costs: &Costs) -> [usize; 3] {
        [&self.holds[..], &self.headrooms, &self.timetables].map(|tests| {
            let cost = |n: &usize| tests[*n].cost(costs);
            (0..tests.len())
                .min_by(|a, b| cost(a).total_cmp(&cost(b)))
                .unwrap_or(0)
        })
    }

    /// Varies each of the three choices, with the other two at their best.
    fn test(&mut self, history: &History, step: Step, costs: &Costs) {
        let (best, forecasts) = (self.cheapest(costs), self.forecasts);
        let (demand, active) = (history.at(step), is_active(history, step, costs));
        let peaks: [_; HOLDS.len()] = std::array::from_fn(|hold| held(history, step, hold));
        let ask = |[hold, headroom, set]: [usize; 3]| {
            let free = HEADROOMS[headroom] * u64::from(active);
            let spares = Ask {
                launch: demand + free,
                keep: peaks[hold] + free,
            };
            periods_in(set).map(|n| forecasts[n]).fold(spares, Ask::max)
        };
        let kept = 0.5f64.powf(STEP_S as f64 / BACKTEST_HALF_LIFE_S) as f32;
        let choices = [
            &mut self.holds[..],
            &mut self.headrooms,
            &mut self.timetables,
        ];
        for (choice, tests) in choices.into_iter().enumerate() {
            for (option, test) in tests.iter_mut().enumerate() {
                let mut varied = best;
                varied[choice] = option;
                test.step(demand, ask(varied), kept, costs);
            }
        }
    }
}

fn periods_in(set: usize) -> impl Iterator<Item = usize> {
    (0..PERIOD_HOURS.len()).filter(move |period| set >> period & 1 == 1)
}

fn held(history: &History, step: Step, hold: usize) -> u64 {
    match HOLDS[hold] {
        0 => 0,
        steps => history.peak(step.saturating_sub(steps)..step + 1),
    }
}

/// Headroom lapses once work has stopped, so that the fleet still reaches zero.
fn is_active(history: &History, step: Step, costs: &Costs) -> bool {
    let idle_steps = costs.longest_idle_steps().min(24 * STEPS_PER_HOUR);
    (step.saturating_sub(idle_steps)..=step)
        .rev()
        .any(|step| history.at(step) > 0)
}

/// One imaginary fleet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Backtest {
    /// Its slots at each step of the latest boot time, oldest first. The least of them are up.
    slots: VecDeque<u64>,
    up: u64,
    waiting: f32,
    /// The seconds that its slots have idled and its tasks have waited. They are kept apart so that
    /// a new price of waiting counts at once.
    idle_s: f32,
    waited_s: f32,
}

impl Backtest {
    fn cost(&self, costs: &Costs) -> f64 {
        f64::from(self.idle_s) / costs.slots as f64 + costs.waiting(self.waited_s.into())
    }

    fn step(&mut self, demand: u64, ask: Ask, kept: f32, costs: &Costs) {
        let had = self.slots.back().copied().unwrap_or(0);
        let up = self.slots.iter().copied().min().unwrap_or(0);
        let step_s = STEP_S as f64;
        // Tasks that the real fleet has long finished would still be waiting for this one.
        let served = up.saturating_sub(self.up) as f64 + up as f64 * step_s / costs.lengths.mean_s;
        let waiting = (demand.saturating_sub(up) as f64).max(f64::from(self.waiting) - served);
        let running = if waiting > 0.0 { up } else { demand };

        let wanted = (running + waiting.ceil() as u64)
            .max(ask.launch)
            .max(ask.keep.min(had));
        let slots = wanted.next_multiple_of(costs.slots);
        while self.slots.len() >= costs.boot_steps() as usize {
            self.slots.pop_front();
        }
        self.slots.push_back(slots);
        (self.up, self.waiting) = (up, waiting as f32);

        // A slot that is let go has already idled for half of the step in which it was last needed.
        let leaving_s = had.saturating_sub(slots) as f64 * (LEAVING_S - step_s / 2.0);
        self.idle_s =
            self.idle_s * kept + (slots.saturating_sub(running) as f64 * step_s + leaving_s) as f32;
        self.waited_s = self.waited_s * kept + (waiting * step_s) as f32;
    }
}
