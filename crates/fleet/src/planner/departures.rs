//! Sees out the workers that are no longer capacity.

use super::boots::Boots;
use super::roster::{Member, Roster, Standing};
use crate::{Action, Change, Lifecycle, OrderKind, Reason, Settings, Snapshot, Workers};
use std::time::Duration;

/// How long an ailing worker is given to recover before it is told to leave.
const RECOVERY: Duration = Duration::from_mins(5);

/// An instance that has never reported may only be slow, and would seal as soon as it came up.
const SLOWEST_BOOT: Duration = Duration::from_mins(45);

/// An instance that is neither listed nor heard from for this long is gone, however stale the list.
const GONE_AFTER: Duration = Duration::from_mins(10);

/// An order takes a tick to reach its worker, whose open poll may then still bring a task. That
/// task too gets the whole of `max-drain`.
const LAST_TASK_STARTS_WITHIN: Duration = Duration::from_mins(2);

/// What one look can terminate well within its claims.
const MOST_RELEASES: usize = 400;

/// Orders for workers that cannot take work, and the release of those that never answer.
pub(super) fn dismissals(settings: &Settings, roster: &Roster, boots: &Boots) -> Vec<Action> {
    let now = roster.now;
    let dismissal = |member: &Member| {
        if member.instance.protected {
            let closed = member.order != OrderKind::Open
                && matches!(member.standing, Standing::Stopping | Standing::Ailing);
            return closed.then(|| member.told(OrderKind::Open).because(Reason::Protected));
        }
        if member.order == OrderKind::Leave {
            let draining_for = now.since(member.item?.draining_since()?);
            let overdue = draining_for >= settings.max_drain + LAST_TASK_STARTS_WITHIN;
            let reason = Reason::MaxDrain {
                max_drain_s: settings.max_drain.as_secs(),
            };
            return release(member, roster)
                .filter(|_| overdue)
                .map(|change| change.because(reason));
        }
        let reason = match member.standing {
            Standing::Reclaimed => Reason::SpotNotice,
            Standing::Ailing => {
                let has_reported = member.item.is_some_and(|item| item.report.is_some());
                let (ailing_for, reason) = boots.ailment(member, now)?;
                (ailing_for >= if has_reported { RECOVERY } else { SLOWEST_BOOT })
                    .then_some(reason)?
            }
            _ => return None,
        };
        Some(member.told(OrderKind::Leave).because(reason))
    };
    let unfit = |member: &&Member| {
        matches!(
            member.standing,
            Standing::Stopping | Standing::Ailing | Standing::Reclaimed
        )
    };
    roster
        .members
        .iter()
        .filter(unfit)
        .filter_map(dismissal)
        .collect()
}

/// What is done in every mode: sealed workers go, terminating ones close, and old items are deleted.
pub(super) fn exits(settings: &Settings, snapshot: &Snapshot, roster: &Roster) -> Vec<Action> {
    let releases = roster
        .with(Standing::Sealed)
        .filter_map(|member| release(member, roster));
    let mut actions: Vec<_> = releases
        .take(MOST_RELEASES)
        .map(|change| change.because(Reason::Sealed))
        .collect();

    // The sweep does this too, but only once a minute.
    let draining = roster
        .members
        .iter()
        .filter(|member| settings.workers == Workers::Agent && member.instance.state.is_draining());
    for member in draining {
        let sealed = member.item.is_some_and(|item| item.seal.is_some());
        if sealed && member.instance.state == Lifecycle::TerminatingWait {
            actions.push(
                Change::Complete {
                    instance: member.instance.id.clone(),
                }
                .because(Reason::Sealed),
            );
        } else if !sealed && member.order != OrderKind::Leave {
            actions.push(member.told(OrderKind::Leave).because(Reason::Terminating));
        }
    }

    let gone = roster
        .unlisted
        .iter()
        .filter(|item| snapshot.now.since(item.touched_at()) >= GONE_AFTER);
    actions.extend(gone.map(|item| {
        Change::Forget {
            instance: item.instance.clone(),
        }
        .because(Reason::Gone)
    }));
    actions
}

/// The release of a member, unless it is not in service or another look has claimed it.
fn release(member: &Member, roster: &Roster) -> Option<Change> {
    let claimed = member.item?.claim.is_some_and(|until| roster.now <= until);
    (member.instance.state == Lifecycle::InService && !claimed).then(|| Change::Release {
        instance: member.instance.id.clone(),
    })
}
