//! The planner: a pure function from what is seen and remembered to what should change.
//!
//! It classes the workers (`roster`) and learns from them (`memory`). `sizing` works out the slots
//! that are wanted, from the `backlog`, `spares` and the `timetable`. That becomes orders (`pack`)
//! and a desired `capacity`. `departures` handles the workers that are on their way out.

mod activity;
mod arrivals;
mod backlog;
mod boots;
mod by_hand;
mod capacity;
mod costs;
mod departures;
mod forecast;
mod history;
mod mechanism;
mod memory;
mod pack;
mod polling;
mod roster;
mod series;
mod shadow;
mod sizing;
mod spares;
mod task_length;
mod timetable;

pub use mechanism::Mechanism;
pub use memory::Memory;

use crate::{Action, Change, Figures, Mode, OrderKind, Plan, Reason, Settings, Snapshot, Workers};
use roster::{Roster, Standing};

/// Plans one look at one fleet, and returns what to remember for the next.
pub fn plan(settings: &Settings, mut memory: Memory, snapshot: &Snapshot) -> (Plan, Memory) {
    let mut notes = Vec::new();
    let mut roster = Roster::of(settings, snapshot, memory.slots);
    memory.learn(settings, snapshot, &mut roster, &mut notes);

    let mut size = sizing::size(settings, snapshot, &roster, &mut memory, &mut notes);
    if size.keep.amount == 0 && memory.activity.has_unseen_work(snapshot.now) {
        (size.keep.amount, size.keep.reason) = (1, Reason::WorkBetweenLooks);
    }
    let packing = pack::pack(settings, &roster, &size);
    let capacity = capacity::adjust(
        settings, snapshot, &roster, &size, &packing, &memory, &mut notes,
    );
    notes.extend(packing.notes);

    let mut sizing: Vec<_> = capacity.resize.into_iter().collect();
    if settings.workers == Workers::Agent {
        sizing.extend(packing.orders);
        sizing.extend(departures::dismissals(settings, &roster, &memory.boots));
    }
    let (mut actions, withheld) = match settings.mode {
        Mode::On => (sizing, Vec::new()),
        Mode::DryRun => (
            reopen_all(&roster),
            sizing.into_iter().filter(|action| !opens(action)).collect(),
        ),
        Mode::Off => (reopen_all(&roster), Vec::new()),
    };
    actions.extend(departures::exits(settings, snapshot, &roster));
    memory.by_hand.expect(&actions, snapshot.now);

    let figures = Figures {
        wanted_workers: packing.kept_workers + capacity.wanted_launches,
        ..figures(snapshot, &roster, &memory)
    };
    (
        Plan {
            at: snapshot.now,
            mode: settings.mode,
            figures,
            actions,
            withheld,
            notes,
        },
        memory,
    )
}

fn opens(action: &Action) -> bool {
    matches!(
        action.change,
        Change::Order {
            order: OrderKind::Open,
            ..
        }
    )
}

/// A fleet that penstock does not size must not be left with workers that penstock closed.
fn reopen_all(roster: &Roster) -> Vec<Action> {
    let closed = roster
        .counted()
        .filter(|member| member.order != OrderKind::Open && member.standing != Standing::Sealed);
    closed
        .map(|member| member.told(OrderKind::Open).because(Reason::NotInCharge))
        .collect()
}

fn figures(snapshot: &Snapshot, roster: &Roster, memory: &Memory) -> Figures {
    let count = |test: fn(&roster::Member) -> bool| {
        roster.counted().filter(|member| test(member)).count() as u32
    };
    let refused = snapshot
        .launch_failure
        .as_ref()
        .map_or(0, |_| snapshot.group.unfilled());
    Figures {
        load: memory.polling.load(),
        waiting: snapshot.counts.waiting,
        running: roster.held(),
        workers: count(|_| true),
        booting: count(|member| member.standing == Standing::Booting),
        closed: count(|member| member.order != OrderKind::Open),
        wanted_workers: 0,
        slots: roster.unit_slots,
        boot_s: memory.boots.boot_time().as_secs(),
        task_s: memory.task_length.mean_s().round() as u64,
        poll_rate: memory.polling.rate(),
        stalled_s: memory.activity.stalled_for(snapshot.now).as_secs(),
        failed_launches: refused + memory.boots.never_started(),
        waits: memory.waits.figures(snapshot.now, None),
    }
}
