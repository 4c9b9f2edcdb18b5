//! A control as `status` shows it, with how far a pause or a drain has got.

use std::fmt::Write;
use std::time::Duration;

use fleet::{
    Control, ControlKind, Instance, InstanceId, Lifecycle, OrderKind, Partner, Time, WorkerItem,
    WorkerState,
};
use jiff::tz::TimeZone;
use serde::Serialize;

use super::span::on_the_clock;
use crate::fleets::Fleet;

/// An agent's tick and SQS's longest poll, after which a closed worker gets no more tasks.
const LAST_RECEIVE_ENDS_IN: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
pub(crate) struct ControlView {
    #[serde(flatten)]
    pub(super) control: Control,
    /// For a pause or a drain, whether every worker that it covers is closed and runs no task.
    pub(super) idle: Option<bool>,
    pub(crate) text: String,
}

impl ControlView {
    /// The fleet's controls that have not ended, the soonest to begin first.
    pub(crate) fn all(fleet: &Fleet) -> Vec<Self> {
        let zone = TimeZone::system();
        let stored = fleet.stored.iter().flat_map(|stored| &stored.controls);
        let shared = fleet
            .partner()
            .into_iter()
            .flat_map(Partner::shared_controls);
        let standing = stored
            .chain(shared)
            .filter(|control| fleet.now < control.until);
        let mut views = Vec::from_iter(standing.map(|control| Self::of(fleet, control, &zone)));
        views.sort_by_key(|view| view.control.from);
        views
    }

    pub(super) fn of(fleet: &Fleet, control: &Control, zone: &TimeZone) -> Self {
        let mut text = describe(control, fleet, zone);
        let mut idle = None;
        if !control.applies_to(fleet.settings.workers, fleet.settings.mode) {
            text += ". It has no effect under this fleet's present tags";
        } else if !matches!(control.kind, ControlKind::Hold { .. }) {
            let busy = covered(fleet).filter(|(instance, item)| {
                control.pauses(&instance.id) && !is_closed_and_idle(instance, *item, fleet.now)
            });
            let busy = Vec::from_iter(busy);
            idle = Some(busy.is_empty());
            _ = write!(text, ". {}", progress(fleet, &busy));
        }
        let control = control.clone();
        Self {
            control,
            idle,
            text,
        }
    }
}

pub(super) fn describe(control: &Control, fleet: &Fleet, zone: &TimeZone) -> String {
    let mut text = match &control.kind {
        ControlKind::Hold { workers } => format!("hold of {workers}"),
        ControlKind::Pause => "pause".into(),
        ControlKind::Drain { instance } => format!("drain of {instance}"),
    };
    if fleet.now < control.from {
        _ = write!(text, " from {}", on_the_clock(control.from, zone));
    }
    // The rest of an ARN is the account, which the reader knows.
    let by = control
        .by
        .rsplit(':')
        .next()
        .unwrap_or_default()
        .escape_debug();
    format!(
        "{text} until {}, by {by}",
        on_the_clock(control.until, zone)
    )
}

type Worker<'a> = (&'a Instance, Option<&'a WorkerItem>);

/// The fleet's workers, and its backup's, which its pause stops too.
fn covered(fleet: &Fleet) -> impl Iterator<Item = Worker<'_>> {
    let backup = fleet.partner().filter(|partner| !partner.is_primary);
    let of_backup = backup.into_iter().flat_map(|Partner { snapshot, .. }| {
        let item = |id: &InstanceId| snapshot.items.iter().find(|item| item.instance == *id);
        (snapshot.group.instances.iter()).map(move |instance| (instance, item(&instance.id)))
    });
    let own = fleet.group.instances.iter();
    own.map(|instance| (instance, fleet.item(instance)))
        .chain(of_backup)
}

fn progress(fleet: &Fleet, busy: &[Worker]) -> String {
    let reports = busy.iter().filter_map(|(_, item)| (*item)?.report);
    let tasks = reports
        .filter(|report| !report.is_stale(fleet.now))
        .filter_map(|report| report.tasks);
    match (tasks.map(|tasks| u64::from(tasks.runnable())).sum(), busy) {
        (_, []) => "No task is running".into(),
        (0, [(only, _)]) => format!("Waiting for {} to say that it is idle", only.id),
        (0, _) => format!(
            "Waiting for {} workers to say that they are idle",
            busy.len()
        ),
        (1u64, _) => "1 task is still running".into(),
        (tasks, _) => format!("{tasks} tasks are still running"),
    }
}

fn is_closed_and_idle(instance: &Instance, item: Option<&WorkerItem>, now: Time) -> bool {
    let Some(item) = item else {
        return instance.state == Lifecycle::Terminated;
    };
    if item.seal.is_some() || instance.state == Lifecycle::Terminated {
        return true;
    }
    let Some(order) = item
        .order
        .filter(|_| item.standing_order(now) != OrderKind::Open)
    else {
        return false;
    };
    let Some(report) = item.report else {
        // An agent reads its order before it first starts its worker.
        return instance.state == Lifecycle::Pending;
    };
    // The first release's agent does not say whether a receive is still open.
    let has_settled = report.agent.is_none()
        && now.since(order.at) >= LAST_RECEIVE_ENDS_IN
        && (report.state == WorkerState::Down || report.tasks.is_some_and(|it| it.runnable() == 0));
    !report.is_stale(now) && report.gate == Some(order.id) && (report.idle || has_settled)
}

#[cfg(test)]
mod tests {
    use fleet::{Order, Report};

    use super::*;
    use crate::fleets::MODE_TAG;
    use crate::fleets::sample::{self, NOW};

    fn pause() -> Control {
        let until = NOW + Duration::from_hours(2);
        Control::new(ControlKind::Pause, NOW, until, "arn:aws:iam::1:user/ops")
    }

    /// The pause of a fleet whose one worker was told to pause a minute ago, and has this report.
    fn paused(held: u32, change: impl FnOnce(&mut Report)) -> ControlView {
        let given = NOW - Duration::from_mins(1);
        let order = Order::new(OrderKind::Pause, "a".parse().unwrap(), given);
        let mut item = sample::reporting("i-1", held);
        item.order = Some(order);
        let report = item.report.as_mut().unwrap();
        report.gate = Some(order.id);
        change(report);
        let fleet = sample::fleet(|_, stored| _ = stored.items.insert("i-1".into(), item));
        ControlView::of(&fleet, &pause(), &TimeZone::UTC)
    }

    #[test]
    fn a_pause_says_who_asked_and_what_still_runs() {
        assert_eq!(
            paused(3, |_| {}).text,
            "pause until Thu 2026-01-01 02:00 UTC, by user/ops. 3 tasks are still running"
        );
        assert!(
            paused(0, |it| it.idle = true)
                .text
                .ends_with("No task is running")
        );
    }

    #[test]
    fn a_fleet_is_idle_only_on_a_fresh_answer_to_the_standing_order() {
        let idle = |change: fn(&mut Report)| paused(0, change).idle.unwrap();
        assert!(!idle(|_| {}), "a receive may be open");
        assert!(!idle(|it| (it.idle, it.gate) = (true, None)));
        assert!(!idle(
            |it| (it.idle, it.at) = (true, NOW - Duration::from_hours(1))
        ));
        assert!(idle(|it| it.agent = None), "an old agent cannot say more");
    }

    #[test]
    fn a_control_that_the_tags_rule_out_says_so() {
        let fleet = sample::fleet(|group, _| _ = group.tags.insert(MODE_TAG.into(), "off".into()));
        let view = ControlView::of(&fleet, &pause(), &TimeZone::UTC);
        assert!(view.idle.is_none() && view.text.contains("no effect"));
    }
}
