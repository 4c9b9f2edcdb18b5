//! Chooses the workers to keep: the fullest, so that the emptiest run dry.

use super::roster::{Member, Roster, Standing};
use super::sizing::Size;
use crate::{Action, OrderKind, Reason};
use std::cmp::Reverse;

#[derive(Debug, Default)]
pub(super) struct Packing {
    pub(super) orders: Vec<Action>,
    pub(super) kept_workers: u32,
    pub(super) kept_units: u32,
    /// Why those are kept.
    pub(super) notes: Vec<Reason>,
}

pub(super) fn pack(roster: &Roster, size: &Size) -> Packing {
    let mut ranked: Vec<&Member> = roster
        .members
        .iter()
        .filter(|member| member.is_capacity())
        .collect();
    ranked.sort_by_key(|member| {
        (
            member.standing == Standing::Booting,
            !member.instance.protected,
            Reverse(member.held),
            member.order != OrderKind::Open,
        )
    });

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
        if kept_for.is_some() || (!size.may_shrink && member.order == OrderKind::Open) {
            kept_slots += u64::from(member.slots);
            packing.kept_workers += 1;
            packing.kept_units += member.instance.weight;
        }
        match kept_for {
            Some(reason) => {
                if packing.notes.last() != Some(reason) {
                    packing.notes.push(reason.clone());
                }
                if member.order != OrderKind::Open {
                    packing
                        .orders
                        .push(member.told(OrderKind::Open).because(reason.clone()));
                }
            }
            None if size.may_shrink && member.order != OrderKind::Leave => {
                let reason = Reason::Surplus {
                    held: member.reports.then_some(member.held),
                };
                packing
                    .orders
                    .push(member.told(OrderKind::Leave).because(reason));
            }
            None => {}
        }
    }
    packing
}
