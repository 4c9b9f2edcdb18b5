//! Overrules a fleet's size and orders with its operators' controls.

use super::controls::Controls;
use super::memory::Estimates;
use super::sizing::Size;
use super::workers::{Health, Worker, WorkerSet};
use crate::{Action, OrderKind};
use std::time::Duration;

/// Stops launches for a pause, or else raises the size for a hold, one boot ahead of it.
pub(super) fn size(controls: &Controls, estimates: &Estimates, size: &mut Size) {
    if let Some(reason) = controls.fleet_pause() {
        size.launch.amount = 0;
        size.notes.push(reason);
    } else if let Some((held, reason)) =
        controls.hold(Duration::from_secs(estimates.figures.boot_s))
    {
        size.floor.raise(held.into(), reason.clone());
        let workers = &estimates.workers;
        let units = workers.total(|it| u32::from(it.is_capacity()) * it.instance.weight);
        let missing = u64::from(held).saturating_sub(units) * u64::from(workers.unit_slots);
        if missing > 0 {
            let slots = workers.slots(Health::Ready) + workers.slots(Health::Booting);
            size.launch.raise(slots + missing, reason);
        }
    }
}

/// Gives and renews `pause` orders. They are never `leave`, after which a worker would seal.
pub(super) fn orders(controls: &Controls, workers: &WorkerSet) -> Vec<Action> {
    let needs_order = |worker: &&Worker| {
        matches!(worker.health, Health::Paused | Health::Uncounted)
            && worker.item.is_none_or(|item| item.seal.is_none())
            && !worker.has_lasting_pause(workers.now)
    };
    let order = |worker: &Worker| {
        let reason = controls.pause_of(worker.instance)?;
        Some(worker.told(OrderKind::Pause).because(reason))
    };
    workers
        .all
        .iter()
        .filter(needs_order)
        .filter_map(order)
        .collect()
}
