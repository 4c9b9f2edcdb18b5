//! The peak demand of every half minute of the last eight days.

use super::series;
use crate::Time;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

pub(super) const STEP_S: u64 = 30;

/// A week, and a day over to see whether last week's pattern holds.
pub(super) const STEPS_KEPT: u64 = 8 * 24 * 3600 / STEP_S;

/// More slots than any fleet has. It bounds the stored size.
pub(super) const HIGHEST: u64 = 250_000;

/// Half minutes since the epoch, so that steps line up with cron's minutes.
pub(super) type Step = u64;

pub(super) fn step_of(time: Time) -> Step {
    time.unix() / STEP_S
}

/// What to multiply a running total by at each step, to give it this half-life.
pub(super) fn fading(half_life: Duration) -> f32 {
    0.5f32.powf(STEP_S as f32 / half_life.as_secs_f32())
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct History {
    first: Step,
    #[serde(with = "series")]
    peaks: VecDeque<u32>,
}

impl History {
    #[cfg(test)]
    pub(super) fn of(peaks: impl Iterator<Item = u32>) -> Self {
        Self {
            first: 0,
            peaks: peaks.collect(),
        }
    }

    /// Returns the step before this one, if this look is the first after it.
    pub(super) fn record(&mut self, now: Time, demand: u64) -> Option<Step> {
        let step = step_of(now);
        let end = self.first.saturating_add(self.peaks.len() as u64);
        if step < self.first || step.saturating_sub(end) >= STEPS_KEPT {
            *self = Self {
                first: step,
                peaks: VecDeque::new(),
            };
        }
        let index = (step - self.first) as usize;
        if index >= self.peaks.len() {
            self.peaks.resize(index + 1, 0);
        }
        self.peaks[index] = self.peaks[index].max(demand.min(HIGHEST) as u32);

        let expired = self.peaks.len().saturating_sub(STEPS_KEPT as usize);
        self.peaks.drain(..expired);
        self.first += expired as u64;
        (step == end && index > 0).then(|| step - 1)
    }

    pub(super) fn reaches_back_to(&self, step: Step) -> bool {
        self.first <= step
    }

    /// The demand at this step. Steps that nobody saw had none.
    pub(super) fn at(&self, step: Step) -> u64 {
        let peak = step
            .checked_sub(self.first)
            .and_then(|index| self.peaks.get(index as usize));
        peak.map_or(0, |peak| u64::from(*peak))
    }

    pub(super) fn peak(&self, steps: RangeInclusive<Step>) -> u64 {
        let index = |step: Step| (step.saturating_sub(self.first) as usize).min(self.peaks.len());
        let peaks = self
            .peaks
            .range(index(*steps.start())..index(*steps.end() + 1));
        peaks.max().map_or(0, |peak| u64::from(*peak))
    }
}
