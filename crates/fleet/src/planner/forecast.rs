//! What earlier periods say that the next few minutes will need.

use super::costs::Costs;
use super::history::{History, STEP_S, Step};
use super::shadow::Ask;
use std::ops::RangeInclusive;

const MOST_SAMPLES: usize = 8;

/// A burst that has missed this many turns in a row has stopped.
const MISSES_FORGIVEN: usize = 3;

/// Demand that is gone within this many steps needs fewer slots than its peak.
const LASTING_STEPS: u64 = 3;

/// A worker is launched ahead only for tasks that would fill about this much of it.
const LEAST_FILL: f64 = 0.4;

/// The slots to launch for one boot ahead, and to keep for just beyond that.
pub(super) fn forecast(history: &History, step: Step, period: u64, costs: Costs) -> Ask {
    // A slot launched in vain wastes its overhead, and one launched in time may idle for longer.
    let stake = 2.5 * costs.overhead_s();
    let odds = stake / (stake + costs.wait_price * costs.boot_s);
    // Half the usual cost, since brief peaks are already smoothed away.
    let share = costs.share_worth_a_slot(costs.overhead_s() / 2.0);
    let too_few = LEAST_FILL * (costs.unit_slots - 1) as f64;
    let slots = |ahead| {
        let peak = likely_peak(history, step, period, ahead, odds);
        (peak as f64 * share - too_few).round() as u64
    };
    let boot = costs.boot_steps();
    Ask {
        launch: slots(boot..=boot),
        keep: slots(1..=boot + 3),
    }
}

/// The demand that was reached with at least these odds, this far ahead, in earlier periods.
fn likely_peak(
    history: &History,
    step: Step,
    period: u64,
    ahead: RangeInclusive<u64>,
    odds: f64,
) -> u64 {
    let earlier = (1..)
        .map_while(|back| step.checked_sub(back * period))
        .take_while(|then| history.reaches_back_to(then + ahead.start()));
    let (mut peaks, mut count) = ([0; MOST_SAMPLES], 0);
    for (peak, then) in peaks.iter_mut().zip(earlier) {
        *peak = ahead
            .clone()
            .map(|offset| lasting(history, then + offset))
            .max()
            .unwrap_or(0);
        count += 1;
    }
    // Short periods fill quickly, so they can afford to wait for a pattern.
    let enough = if period * STEP_S >= 24 * 3600 { 1 } else { 3 };
    if count < enough {
        return 0;
    }
    let lately = peaks[..MISSES_FORGIVEN].iter().copied().max().unwrap_or(0);
    peaks[..count].sort_unstable_by(|a, b| b.cmp(a));
    let rank = ((odds * (count + 1) as f64).round() as usize).clamp(1, count);
    peaks[rank - 1].min(lately)
}

fn lasting(history: &History, step: Step) -> u64 {
    match history.at(step) {
        0 => 0,
        peak => peak.min(
            (step..step + LASTING_STEPS)
                .map(|step| history.at(step))
                .sum::<u64>()
                .div_ceil(LASTING_STEPS),
        ),
    }
}
