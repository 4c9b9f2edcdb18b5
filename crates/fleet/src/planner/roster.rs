//! Classes each instance by what it can do for the fleet.

use crate::{
    Change, Instance, Lifecycle, OrderKind, QueueCounts, Report, Settings, Snapshot, Time,
    WorkerItem, WorkerState, Workers,
};
use std::collections::HashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Takes work, or would as soon as it is reopened.
    Ready,
    /// Expected to take work soon.
    Booting,
    /// Has had its stop signal, and cannot be reopened until its tasks end.
    Stopping,
    /// Its agent is silent, or its worker is stuck or overdue.
    Ailing,
    /// Has a spot notice.
    Reclaimed,
    Sealed,
    /// Terminating, in standby, or otherwise not counted by the group.
    Uncounted,
}

#[derive(Debug)]
pub(super) struct Member<'a> {
    pub(super) instance: &'a Instance,
    pub(super) item: Option<&'a WorkerItem>,
    pub(super) standing: Standing,
    pub(super) order: OrderKind,
    pub(super) slots: u32,
    /// Its tasks: as reported, or else a share of what the queue suggests.
    pub(super) held: u32,
    pub(super) reports: bool,
}

impl Member<'_> {
    pub(super) fn is_capacity(&self) -> bool {
        matches!(self.standing, Standing::Ready | Standing::Booting)
    }

    pub(super) fn takes_work(&self) -> bool {
        self.standing == Standing::Ready && self.order == OrderKind::Open
    }

    pub(super) fn told(&self, order: OrderKind) -> Change {
        Change::Order {
            instance: self.instance.id.clone(),
            order,
        }
    }
}

#[derive(Debug)]
pub(super) struct Roster<'a> {
    pub(super) now: Time,
    pub(super) workers: Workers,
    pub(super) members: Vec<Member<'a>>,
    /// Items whose instance the group does not list.
    pub(super) unlisted: Vec<&'a WorkerItem>,
    /// The slots that one more unit of capacity brings.
    pub(super) unit_slots: u32,
    pub(super) reported_unit_slots: Option<u32>,
}

impl<'a> Roster<'a> {
    pub(super) fn of(
        settings: &Settings,
        snapshot: &'a Snapshot,
        remembered_slots: Option<u32>,
    ) -> Self {
        let now = snapshot.now;
        let mut items: HashMap<_, _> = snapshot
            .items
            .iter()
            .map(|item| (&item.instance, item))
            .collect();
        let member = |instance: &'a Instance| {
            let item = items.remove(&instance.id);
            let heeded = item.filter(|_| settings.workers == Workers::Agent);
            let report = heeded
                .and_then(|item| item.report)
                .filter(|report| !report.is_stale(now));
            let tasks = report.and_then(|report| report.tasks);
            Member {
                instance,
                item,
                standing: standing(settings.workers, instance, item, report),
                order: item.map_or(OrderKind::Open, |item| item.standing_order(now)),
                slots: tasks.map_or(0, |tasks| tasks.slots),
                held: tasks.map_or(0, |tasks| tasks.held),
                reports: tasks.is_some(),
            }
        };
        let mut members: Vec<_> = snapshot.group.instances.iter().map(member).collect();
        let mut unlisted: Vec<_> = items.into_values().collect();
        unlisted.sort_unstable_by_key(|item| &item.instance);

        // With mixed weights this errs towards too few launches, which a later look makes up.
        let per_unit = members
            .iter()
            .map(|member| member.slots.div_ceil(member.instance.weight.max(1)));
        let reported_unit_slots = per_unit.max().filter(|slots| *slots > 0);
        let unit_slots = reported_unit_slots
            .or(settings.slots)
            .or(remembered_slots)
            .unwrap_or(1);
        for member in members.iter_mut().filter(|member| member.slots == 0) {
            member.slots = unit_slots.saturating_mul(member.instance.weight);
        }
        Self {
            now,
            workers: settings.workers,
            members,
            unlisted,
            unit_slots,
            reported_unit_slots,
        }
    }

    /// The members that the group counts towards its desired capacity.
    pub(super) fn counted(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members
            .iter()
            .filter(|member| member.standing != Standing::Uncounted)
    }

    pub(super) fn with(&self, standing: Standing) -> impl Iterator<Item = &Member<'a>> {
        self.members
            .iter()
            .filter(move |member| member.standing == standing)
    }

    pub(super) fn slots(&self, standing: Standing) -> u64 {
        self.with(standing)
            .map(|member| u64::from(member.slots))
            .sum()
    }

    /// Tasks on any worker.
    pub(super) fn held(&self) -> u64 {
        self.members
            .iter()
            .map(|member| u64::from(member.held))
            .sum()
    }

    /// Tasks on workers that could go on to take more.
    pub(super) fn running(&self) -> u64 {
        self.with(Standing::Ready)
            .map(|member| u64::from(member.held))
            .sum()
    }

    pub(super) fn has_unreported(&self) -> bool {
        self.with(Standing::Ready).any(|member| !member.reports)
    }

    /// Shares out the tasks that no report accounts for, filling workers that don't report one
    /// by one. Unknown load makes them all full.
    pub(super) fn estimate_unreported(
        &mut self,
        counts: QueueCounts,
        full_workers: Option<f64>,
        presumed_full: bool,
    ) {
        for stopping in self
            .members
            .iter_mut()
            .filter(|member| member.standing == Standing::Stopping && !member.reports)
        {
            stopping.held = 1;
        }
        let in_flight = counts.in_flight.saturating_sub(self.held());
        let by_load = full_workers.map_or(u64::MAX, |full| {
            (full.round() as u64).saturating_mul(self.unit_slots.into())
        });
        // Load alone never grows a fleet: a worker that is still starting does not poll either.
        let mut unplaced = match (counts.waiting, presumed_full) {
            (0, _) => in_flight.max(by_load),
            (_, true) => u64::MAX,
            (_, false) => in_flight,
        };
        for member in self
            .members
            .iter_mut()
            .filter(|member| member.standing == Standing::Ready && !member.reports)
        {
            member.held = unplaced.min(member.slots.into()) as u32;
            unplaced -= u64::from(member.held);
        }
    }
}

fn standing(
    workers: Workers,
    instance: &Instance,
    item: Option<&WorkerItem>,
    fresh: Option<Report>,
) -> Standing {
    if !instance.state.is_counted() {
        return Standing::Uncounted;
    }
    if item.is_some_and(|item| item.seal.is_some()) {
        return Standing::Sealed;
    }
    if workers == Workers::Plain {
        return if instance.state == Lifecycle::InService {
            Standing::Ready
        } else {
            Standing::Booting
        };
    }
    match fresh {
        Some(report) if report.spot_notice => Standing::Reclaimed,
        Some(report) => match report.state {
            WorkerState::Running => Standing::Ready,
            WorkerState::Down | WorkerState::Starting => Standing::Booting,
            WorkerState::Stopping => Standing::Stopping,
            WorkerState::Stuck => Standing::Ailing,
        },
        None if item.is_some_and(|item| item.report.is_some()) => Standing::Ailing,
        None => Standing::Booting,
    }
}
