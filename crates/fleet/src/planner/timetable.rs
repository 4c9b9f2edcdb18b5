//! Has workers up for work that comes by the clock.
//!
//! Each period's forecast runs as a shadow fleet, and is followed only while that has been
//! beating a shadow with no forecast.

use super::costs::Costs;
use super::forecast::forecast;
use super::history::{History, STEP_S, Step, fading};
use super::shadow::{Ask, Shadow};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const HOUR: u64 = 3600 / STEP_S;

/// Anything that repeats within one of these repeats with it too.
const PERIODS: [u64; 4] = [HOUR, 6 * HOUR, 24 * HOUR, 7 * 24 * HOUR];

const HALF_LIFE: Duration = Duration::from_hours(12);

/// Counted only while the forecast makes a difference, so that a daily job is judged over days.
const RECENT_HALF_LIFE: Duration = Duration::from_hours(5);

/// Savings below this share of what was at stake may be luck.
const MARGIN: f32 = 0.1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Timetable {
    without: Shadow,
    records: [Record; PERIODS.len()],
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    shadow: Shadow,
    saved: f32,
    staked: f32,
    saved_recently: f32,
}

impl Timetable {
    /// The forecast with the best record, and its period in seconds, if any has paid.
    pub(super) fn ask(&self, history: &History, step: Step, costs: Costs) -> Option<(Ask, u64)> {
        let paying = PERIODS
            .into_iter()
            .zip(&self.records)
            .filter(|(_, record)| {
                record.saved > MARGIN * record.staked && record.saved_recently > 0.0
            });
        let (period, _) = paying.max_by(|(_, a), (_, b)| a.saved.total_cmp(&b.saved))?;
        Some((forecast(history, step, period, costs), period * STEP_S))
    }

    /// Takes every forecast through a step that has ended, beside the spares that were `held`.
    pub(super) fn score(&mut self, history: &History, step: Step, held: Ask, costs: Costs) {
        let demand = history.at(step);
        let without = self.without.step(demand, held, costs);
        let fade = fading(HALF_LIFE);
        for (period, record) in PERIODS.into_iter().zip(&mut self.records) {
            let ask = held.max(forecast(history, step, period, costs));
            let saved = without - record.shadow.step(demand, ask, costs);
            record.saved = record.saved * fade + saved;
            record.staked = record.staked * fade + saved.abs();
            if saved != 0.0 {
                record.saved_recently = record.saved_recently * fading(RECENT_HALF_LIFE) + saved;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps at which workers are launched ahead of this demand.
    fn launches_ahead(demand: impl Iterator<Item = u32> + Clone) -> Vec<Step> {
        let history = History::of(demand.clone());
        let mut timetable = Timetable::default();
        let launches = |&step: &Step| {
            let ask = timetable.ask(&history, step, Costs::USUAL);
            timetable.score(&history, step, Ask::default(), Costs::USUAL);
            ask.is_some_and(|(ask, _)| ask.launch > history.at(step))
        };
        (0..demand.count() as u64).filter(launches).collect()
    }

    #[test]
    fn an_hourly_burst_is_met_one_boot_ahead_until_it_stops() {
        let hourly = |step| {
            if step < 12 * HOUR && (60..70).contains(&(step % HOUR)) {
                40
            } else {
                0
            }
        };
        let launches = launches_ahead((0..48 * HOUR).map(hourly));
        let first_in = |hour| {
            launches
                .iter()
                .find(|step| *step / HOUR == hour)
                .map(|step| step % HOUR)
        };
        assert_eq!(first_in(1), None);
        assert_eq!((first_in(5), first_in(11)), (Some(56), Some(56)));
        assert!(
            launches.iter().all(|step| *step < 16 * HOUR),
            "{launches:?}"
        );
    }

    #[test]
    fn bursts_at_random_are_not_forecast() {
        let mut rng = fastrand::Rng::with_seed(1);
        let spells: Vec<u32> = (0..8 * 24 * 12)
            .map(|_| if rng.u8(..12) == 0 { 40 } else { 0 })
            .collect();
        let launches = launches_ahead(spells.iter().flat_map(|spell| [*spell; 10]));
        assert!(launches.len() < 100, "{}", launches.len());
    }
}
