//! Works out the slots that a fleet should have, and why.

use super::costs::Backlog;
use super::memory::Estimates;
use super::tuning::LASTING;
use super::workers::{Health, Worker};
use crate::{Reason, Snapshot};

/// An amount that is asked for, and why.
#[derive(Debug, Clone)]
pub(super) struct Want {
    pub(super) amount: u64,
    pub(super) reason: Reason,
}

impl Want {
    pub(super) fn raise(&mut self, amount: u64, reason: Reason) {
        if amount > self.amount {
            *self = Self { amount, reason };
        }
    }
}

/// The size that a fleet should have.
#[derive(Debug, Clone)]
pub(super) struct Size {
    /// Slots to launch up to.
    pub(super) launch: Want,
    /// Slots to keep, of those that exist.
    pub(super) keep: Want,
    /// Units of capacity to keep, whatever the work.
    pub(super) floor: Want,
    /// Whether anything may be closed or let go.
    pub(super) may_shrink: bool,
    /// Whether booting workers stay in any case, to try a backlog that seems blocked.
    pub(super) lets_boots_finish: bool,
    pub(super) notes: Vec<Reason>,
}

pub(super) fn size(snapshot: &Snapshot, estimates: &Estimates) -> Size {
    let Estimates {
        waiting,
        running,
        ref spares,
        figures,
        ..
    } = *estimates;
    let mut keep = Want {
        amount: waiting + running,
        reason: Reason::Demand {
            waiting,
            running,
            finishing: figures.running - running,
        },
    };
    let mut launch = for_backlog(estimates, &keep);

    let free = |slots| Reason::Headroom { slots };
    let [launched, kept] = [spares.climb.launch, spares.climb.keep].map(|it| it + spares.headroom);
    // Tasks that only a doubtful load suggests would launch and release a worker for ever.
    let is_doubt = |note: &Reason| matches!(note, Reason::LoadWithoutMessages { .. });
    if launched > 0 && !estimates.notes.iter().any(is_doubt) {
        let needed = if waiting > 0 { launch.amount } else { running };
        launch.raise(needed + launched, free(launched));
    }
    keep.raise(keep.amount + kept, free(kept));
    for want in [&mut launch, &mut keep] {
        want.raise(spares.warm, Reason::Warm { slots: spares.warm });
    }
    let (slots, hold_s) = (spares.held, spares.hold_s);
    keep.raise(slots + spares.headroom, Reason::Spares { slots, hold_s });
    for &(ask, period_s) in &spares.timetables {
        let reason = |slots| Reason::Timetable { slots, period_s };
        launch.raise(ask.launch, reason(ask.launch));
        keep.raise(ask.keep, reason(ask.keep));
    }
    let tasks = estimates.workers.total(Worker::not_due);
    keep.raise(tasks.min(1), Reason::NotDue { tasks });
    keep.raise(estimates.has_unseen_work.into(), Reason::WorkBetweenLooks);

    let mut notes = Vec::from_iter(snapshot.counts_incomplete.then_some(Reason::QueueUnread));
    let suspended = ["Launch", "Terminate"]
        .into_iter()
        .filter(|it| snapshot.group.suspends(it));
    notes.extend(suspended.map(|process| Reason::Suspended { process }));
    Size {
        launch,
        keep,
        floor: floor(snapshot, estimates),
        may_shrink: !snapshot.counts_incomplete && !snapshot.group.suspends("Terminate"),
        lets_boots_finish: figures.blocked > 0,
        notes,
    }
}

fn floor(snapshot: &Snapshot, estimates: &Estimates) -> Want {
    let min = snapshot.group.min;
    let mut floor = Want {
        amount: min.into(),
        reason: Reason::Minimum { min },
    };
    if let Some(added) = estimates.added_by_hand {
        let (capacity, for_s) = (added.capacity, added.until.since(snapshot.now).as_secs());
        floor.raise(capacity.into(), Reason::AddedByHand { capacity, for_s });
    }
    floor
}

/// The slots to launch up to, for the tasks that are there now.
fn for_backlog(estimates: &Estimates, demand: &Want) -> Want {
    let Estimates {
        waiting,
        ref costs,
        backlog_for,
        since_growth,
        ..
    } = *estimates;
    let ready = estimates.workers.slots(Health::Ready);
    let tasks = demand.amount.saturating_sub(ready);
    if waiting == 0 || tasks == 0 || estimates.figures.blocked > 0 && waiting == 1 {
        return Want {
            amount: if waiting == 0 { 0 } else { demand.amount },
            reason: demand.reason.clone(),
        };
    }
    let pressing = tasks.saturating_sub(costs.tasks_in_time(ready));
    let slots = costs.slots
        * costs.workers_worth_adding(Backlog {
            tasks: pressing,
            ready,
            steady: estimates.steady_slots.min(demand.amount as f64),
        });
    if slots >= tasks {
        return demand.clone();
    }
    // However cheap waiting is, a backlog may not grow for ever.
    let lasted = backlog_for.min(since_growth);
    let waited_s = lasted.as_secs_f64() * pressing.min(costs.slots) as f64;
    let has_cost = costs.waiting(waited_s).max(waited_s / costs.slots as f64);
    if slots == 0 && lasted > LASTING && has_cost > costs.overhead() + costs.tail() {
        let for_s = backlog_for.as_secs();
        return Want {
            amount: ready + tasks.min(ready.div_ceil(4)),
            reason: Reason::LastingBacklog { waiting, for_s },
        };
    }
    let (task_s, boot_s) = (estimates.figures.task_s, estimates.figures.boot_s);
    Want {
        amount: ready + slots,
        reason: Reason::ShortBacklog {
            waiting,
            slots,
            task_s,
            boot_s,
        },
    }
}
