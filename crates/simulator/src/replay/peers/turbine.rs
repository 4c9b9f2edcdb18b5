//! Turbine's rule: two CloudWatch alarms on load, each worth one worker.

use super::Rule;
use crate::replay::pool::{Levels, Pool};
use crate::trace::Second;

const WINDOW: Second = 300;
const COOLDOWN: Second = 600;
const GROW_AT: f64 = 0.9;
const SHRINK_AT: f64 = 0.5;

#[derive(Default)]
pub(super) struct Turbine {
    window_began_with: Levels,
    newest_load: Option<f64>,
    /// The load of the window before the newest, which is the one that the alarms see.
    alarm_load: Option<f64>,
    quiet_until: Second,
}

impl Rule for Turbine {
    fn act(&mut self, pool: &mut Pool) {
        let now = pool.now();
        if now > 0 && now.is_multiple_of(WINDOW) {
            let load = load_between(self.window_began_with, pool.totals);
            self.alarm_load = self.newest_load.replace(load);
            self.window_began_with = pool.totals;
        }
        if now.is_multiple_of(60)
            && now >= self.quiet_until
            && let Some(load) = self.alarm_load
        {
            let size = pool.size();
            let why = format_args!("load was {load:.2}");
            if load >= GROW_AT {
                pool.grow_to(size + 1, why);
            } else if load <= SHRINK_AT {
                pool.shrink_to(size.saturating_sub(1), |_| true, why);
            }
            if pool.size() != size {
                self.quiet_until = now + COOLDOWN;
            }
        }
    }
}

fn load_between(from: Levels, to: Levels) -> f64 {
    match to.open - from.open {
        0 if to.waiting > from.waiting => 1.0,
        0 => 0.0,
        up => 1.0 - (to.polling - from.polling) as f64 / up as f64,
    }
}
