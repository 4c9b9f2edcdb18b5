//! Chooses the workers to keep: the fullest, so that the emptiest run dry.

use super::Mechanism;
use super::roster::{Member, Roster, Standing};
use super::sizing::Size;
use crate::{Action, OrderKind, Reason, Settings, Time};
use std::cmp::Reverse;
use std::time::Duration;

/// A pause is renewed this long before it would lapse.
const RENEW_WITHIN: Duration = Duration::from_mins(2);

#[derive(Debug, Default)]
pub(super) struct Packing {
    pub(super) orders: Vec<Action>,
    pub(super) kept_workers: u32,
    pub(super) kept_units: u32,
    /// Why those are kept.
    pub(super) notes: Vec<Reason>,
}

pub(super) fn pack(settings: &Settings, roster: &Roster, size: &Size) -> Packing {
    let mut ranked: Vec<&Member> = roster
        .members
        .iter()
        .filter(|member| member.is_capacity())
        .collect();
    ranked.sort_by_cached_key(|member| rank(member));

    let mut packing = Packing::default();
    let mut kept_slots = 0;
    for member in ranked {
        let kept_for = if kept_slots < size.keep.amount {
            Some(&size.keep.reason)
        } else if u64::from(packing.kept_units) < size.floor.amount {
            Some(&size.floor.reason)
        } else {
            member.instance.protected.then_some(&Reason::Protected)
        };
        let may_close =
            size.may_shrink && (member.held == 0 || settings.without != Some(Mechanism::Packing));
        if kept_for.is_some() || (!may_close && member.order == OrderKind::Open) {
            kept_slots += u64::from(member.slots);
            packing.kept_workers += 1;
            packing.kept_units += member.instance.weight;
        }
        if let Some(reason) = kept_for {
            if packing.notes.last() != Some(reason) {
                packing.notes.push(reason.clone());
            }
            if member.order != OrderKind::Open {
                packing
                    .orders
                    .push(member.told(OrderKind::Open).because(reason.clone()));
            }
        } else if may_close {
            packing.orders.extend(close(member, roster.now));
        }
    }
    packing
}

/// Lowest is kept first.
fn rank(member: &Member) -> impl Ord + use<> {
    // One that is leaving may seal at any moment, so it displaces no open worker by a task.
    let fullness = member
        .held
        .saturating_sub(u32::from(member.order == OrderKind::Leave));
    (
        member.standing == Standing::Booting,
        !member.instance.protected,
        Reverse(fullness),
        member.order != OrderKind::Open,
    )
}

/// A pause lapses if the scaler dies, so it is preferred until a worker is down to its last task.
/// Then `leave` lets it seal the moment that task ends.
fn close(member: &Member, now: Time) -> Option<Action> {
    let far_from_empty = member.reports && member.held > 1;
    let lapsing = member
        .item
        .and_then(|item| item.order?.until)
        .is_some_and(|until| until.since(now) < RENEW_WITHIN);
    match member.order {
        OrderKind::Leave => None,
        OrderKind::Pause if far_from_empty && !lapsing => None,
        _ if far_from_empty => Some(
            member
                .told(OrderKind::Pause)
                .because(Reason::Packing { held: member.held }),
        ),
        _ => Some(member.told(OrderKind::Leave).because(Reason::Surplus {
            held: member.reports.then_some(member.held),
        })),
    }
}
