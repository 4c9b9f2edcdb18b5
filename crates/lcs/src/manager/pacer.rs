//! Holds the CPU target: credit accrues at the target rate, measured CPU time spends it, and a
//! compute starts only on credit.

use std::time::Duration;

use super::Average;

/// Unspent credit is kept up to this share of a window, which is thus the most that any window's
/// average can exceed the target by.
const OVERSHOOT: f64 = 0.02;

#[derive(Debug)]
pub(super) struct Pacer {
    /// The cores to keep busy.
    rate: f64,
    /// In seconds of CPU, as are the next two.
    credit: f64,
    most_credit: f64,
    cost_of_item: Average,
    spent_since_last_item: f64,
    last: Option<(Duration, Duration)>,
}

impl Pacer {
    pub(super) fn new(target: f64, cores: usize, window: Duration) -> Self {
        Self {
            rate: target * cores as f64,
            credit: 0.0,
            most_credit: OVERSHOOT * cores as f64 * window.as_secs_f64(),
            cost_of_item: Average::default(),
            spent_since_last_item: 0.0,
            last: None,
        }
    }

    /// Takes in the process's total CPU time, and the computes that ended since the last call.
    pub(super) fn observe(&mut self, now: Duration, cpu: Duration, ended: u64, running: usize) {
        let (then, cpu_then) = self.last.replace((now, cpu)).unwrap_or((now, cpu));
        let spent = cpu.saturating_sub(cpu_then).as_secs_f64();
        self.spent_since_last_item += spent;
        if ended > 0 {
            self.cost_of_item
                .add(std::mem::take(&mut self.spent_since_last_item) / ended as f64);
        }
        let earned = self.rate * now.saturating_sub(then).as_secs_f64();
        self.credit = (self.credit + earned - spent).min(self.most_credit + self.owed(running));
    }

    /// Running computes are charged in advance: a child's CPU time shows only when it ends.
    fn owed(&self, running: usize) -> f64 {
        running as f64 * self.cost_of_item.mean()
    }

    /// The items a second that the target pays for.
    pub(super) fn item_rate(&self) -> f64 {
        self.rate / self.cost_of_item.mean()
    }

    /// How many more computes may start now.
    pub(super) fn allowance(&self, running: usize) -> usize {
        let free = self.credit - self.owed(running);
        match self.cost_of_item.known() {
            _ if free < 0.0 => 0,
            Some(cost) => ((free / cost) as usize).saturating_add(1),
            None => (self.rate.ceil() as usize).saturating_sub(running),
        }
    }

    /// The soonest that a debt can be paid off.
    pub(super) fn wait(&self, running: usize) -> Option<Duration> {
        let debt = self.owed(running) - self.credit;
        (debt > 0.0).then(|| Duration::from_secs_f64(debt / self.rate) + Duration::from_millis(1))
    }
}
