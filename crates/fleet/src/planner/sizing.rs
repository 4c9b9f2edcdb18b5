//! Weighs the mechanisms that each ask for slots.

use super::costs::Costs;
use super::history::{STEP_S, step_of};
use super::roster::{Roster, Standing};
use super::shadow::Ask;
use super::spares::Tactic;
use super::{Mechanism, Memory, backlog};
use crate::{Reason, Settings, Snapshot, Time};
use std::time::Duration;

/// A backlog that has lasted this long with no launch is not trusted to end by itself.
const LASTING: Duration = Duration::from_mins(8);

/// An amount that is asked for, and why.
#[derive(Debug, Clone)]
pub(super) struct Want {
    pub(super) amount: u64,
    pub(super) reason: Reason,
}

impl Want {
    fn raise(&mut self, amount: u64, reason: Reason) {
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
}

pub(super) fn size(
    settings: &Settings,
    snapshot: &Snapshot,
    roster: &Roster,
    memory: &mut Memory,
    notes: &mut Vec<Reason>,
) -> Size {
    let (now, group) = (snapshot.now, &snapshot.group);
    let costs = Costs {
        wait_price: settings.wait_price,
        boot_s: memory.boots.boot_time().as_secs_f64(),
        task_s: memory.task_length.mean_s(),
        unit_slots: roster.unit_slots.into(),
    };
    let (waiting, running) = (
        snapshot.counts.waiting,
        roster.running() + just_started(snapshot, roster),
    );
    let demand = waiting + running;
    keep_score(memory, now, demand, costs);

    let mut keep = Want {
        amount: demand,
        reason: Reason::Demand { waiting, running },
    };
    let mut launch = match waiting {
        0 => Want {
            amount: 0,
            ..keep.clone()
        },
        _ if settings.without == Some(Mechanism::Backlog) => keep.clone(),
        _ => for_backlog(snapshot, roster, memory, &keep, costs),
    };

    let tactic = tactic(settings, memory);
    let slots = tactic.ask(&memory.history, step_of(now), demand).keep;
    if tactic.headroom > 0 && demand > 0 {
        let needed = if waiting > 0 { launch.amount } else { demand };
        launch.raise(
            needed + tactic.headroom,
            Reason::Headroom {
                slots: tactic.headroom,
            },
        );
        keep.raise(
            demand + tactic.headroom,
            Reason::Headroom {
                slots: tactic.headroom,
            },
        );
    }
    keep.raise(
        slots,
        Reason::Spares {
            slots: slots.saturating_sub(tactic.headroom),
            hold_s: tactic.hold_steps * STEP_S,
        },
    );

    let foreseen = memory.timetable.ask(&memory.history, step_of(now), costs);
    if let Some((ask, period_s)) =
        foreseen.filter(|_| settings.without != Some(Mechanism::Timetable))
    {
        let slots = ask.keep.max(ask.launch);
        launch.raise(
            ask.launch,
            Reason::Timetable {
                slots: ask.launch,
                period_s,
            },
        );
        keep.raise(slots, Reason::Timetable { slots, period_s });
    }

    if snapshot.counts_incomplete {
        notes.push(Reason::QueueUnread);
    }
    let suspended = ["Launch", "Terminate"]
        .into_iter()
        .filter(|process| group.suspends(process));
    notes.extend(suspended.map(|process| Reason::Suspended { process }));
    let may_shrink = !snapshot.counts_incomplete && !group.suspends("Terminate");
    Size {
        launch,
        keep,
        floor: floor(snapshot, memory),
        may_shrink,
    }
}

/// Records the demand and, when a step has ended, runs the shadow fleets through it.
fn keep_score(memory: &mut Memory, now: Time, demand: u64, costs: Costs) {
    let Memory {
        history,
        spares,
        timetable,
        ..
    } = memory;
    if let Some(ended) = history.record(now, demand) {
        let held = spares.tactic().ask(history, ended, history.at(ended));
        let foreseen = timetable
            .ask(history, ended, costs)
            .map_or_else(Ask::default, |(ask, _)| ask);
        spares.score(history, ended, foreseen, costs);
        timetable.score(history, ended, held, costs);
    }
}

fn tactic(settings: &Settings, memory: &Memory) -> Tactic {
    let best = memory.spares.tactic();
    match settings.without {
        Some(Mechanism::Holding) => Tactic {
            headroom: best.headroom,
            ..Tactic::PLAIN
        },
        Some(Mechanism::Headroom) => Tactic {
            headroom: 0,
            ..best
        },
        _ => best,
    }
}

fn floor(snapshot: &Snapshot, memory: &Memory) -> Want {
    let min = snapshot.group.min;
    let mut floor = Want {
        amount: min.into(),
        reason: Reason::Minimum { min },
    };
    if let Some(added) = memory.by_hand.added() {
        let for_s = added.until.since(snapshot.now).as_secs();
        floor.raise(
            added.capacity.into(),
            Reason::AddedByHand {
                capacity: added.capacity,
                for_s,
            },
        );
    }
    floor
}

/// Tasks that have left the queue and not reached a report yet.
///
/// They are believed only while the fleet is filling, because a dead worker's messages also stay
/// in flight, for hours.
fn just_started(snapshot: &Snapshot, roster: &Roster) -> u64 {
    let booting = roster.slots(Standing::Booting);
    if snapshot.counts.waiting == 0 && booting == 0 {
        return 0;
    }
    let open = roster.members.iter().filter(|member| member.takes_work());
    let room: u64 = open
        .map(|member| u64::from(member.slots.saturating_sub(member.held)))
        .sum();
    let booted = if snapshot.counts.waiting == 0 {
        booting
    } else {
        0
    };
    snapshot
        .counts
        .in_flight
        .saturating_sub(roster.held())
        .min(room + booted)
}

fn for_backlog(
    snapshot: &Snapshot,
    roster: &Roster,
    memory: &Memory,
    demand: &Want,
    costs: Costs,
) -> Want {
    let (now, waiting) = (snapshot.now, snapshot.counts.waiting);
    let ready = roster.slots(Standing::Ready);
    let worth =
        backlog::slots_worth_having(demand.amount, ready, memory.arrivals.rate(), costs).max(1);
    let backlog_for = memory.activity.backlog_for(now);
    if worth <= ready && backlog_for.min(memory.by_hand.since_growth(now)) > LASTING {
        let reason = Reason::LastingBacklog {
            waiting,
            for_s: backlog_for.as_secs(),
        };
        return Want {
            amount: demand.amount.min(ready + ready.div_ceil(4)),
            reason,
        };
    }
    if worth.div_ceil(costs.unit_slots) >= demand.amount.div_ceil(costs.unit_slots) {
        return demand.clone();
    }
    let (task_s, boot_s) = (costs.task_s.round() as u64, costs.boot_s as u64);
    Want {
        amount: worth,
        reason: Reason::ShortBacklog {
            waiting,
            slots: worth.saturating_sub(ready),
            task_s,
            boot_s,
        },
    }
}
