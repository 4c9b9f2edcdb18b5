//! Weighs the mechanisms that each ask for slots.

use super::Memory;
use super::backlog::{self, Costs};
use super::roster::{Roster, Standing};
use crate::{Reason, Settings, Snapshot};

/// An amount that is asked for, and why.
#[derive(Debug, Clone)]
pub(super) struct Want {
    pub(super) amount: u64,
    pub(super) reason: Reason,
}

impl Want {
    fn or_more(self, amount: u64, reason: Reason) -> Self {
        if amount > self.amount {
            Self { amount, reason }
        } else {
            self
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
    };
    let (waiting, running) = (
        snapshot.counts.waiting,
        roster.running() + just_started(snapshot, roster),
    );
    let demand = Want {
        amount: waiting + running,
        reason: Reason::Demand { waiting, running },
    };

    let launch = for_backlog(snapshot, roster, memory, &demand, costs);
    let (slots, hold_s) = memory.spares.observe(now, demand.amount);
    let keep = demand.or_more(slots, Reason::Spares { slots, hold_s });

    let mut floor = Want {
        amount: group.min.into(),
        reason: Reason::Minimum { min: group.min },
    };
    if let Some(added) = memory.by_hand.added() {
        floor = floor.or_more(
            added.capacity.into(),
            Reason::AddedByHand {
                capacity: added.capacity,
                for_s: added.until.since(now).as_secs(),
            },
        );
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
        floor,
        may_shrink,
    }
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
    let accounted: u64 = roster
        .members
        .iter()
        .map(|member| u64::from(member.held))
        .sum();
    let room = roster
        .members
        .iter()
        .filter(|member| member.takes_work())
        .map(|member| u64::from(member.slots.saturating_sub(member.held)));
    let booted = if snapshot.counts.waiting == 0 {
        booting
    } else {
        0
    };
    snapshot
        .counts
        .in_flight
        .saturating_sub(accounted)
        .min(room.sum::<u64>() + booted)
}

fn for_backlog(
    snapshot: &Snapshot,
    roster: &Roster,
    memory: &Memory,
    demand: &Want,
    costs: Costs,
) -> Want {
    let waiting = snapshot.counts.waiting;
    if waiting == 0 {
        return Want {
            amount: 0,
            ..demand.clone()
        };
    }
    let ready = roster.slots(Standing::Ready);
    let worth = backlog::slots_worth_having(demand.amount, ready, costs).max(1);
    let backlog_for = memory.activity.backlog_for(snapshot.now);
    // A backlog that has outlived the forecast of its end is not trusted to end.
    if backlog_for > memory.boots.boot_time() * 2
        && memory.by_hand.since_growth(snapshot.now) > memory.boots.boot_time() * 2
        && worth <= ready
    {
        let amount = demand.amount.min(ready + ready.div_ceil(4));
        return Want {
            amount,
            reason: Reason::LastingBacklog {
                waiting,
                for_s: backlog_for.as_secs(),
            },
        };
    }
    let unit = u64::from(roster.unit_slots);
    if worth.div_ceil(unit) >= demand.amount.div_ceil(unit) {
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
