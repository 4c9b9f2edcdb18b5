//! What lies between the actors and the cloud: outages, and descriptions that have gone stale.

use super::dice::{Dice, FaultKind};
use crate::cloud::Call;
use fleet::{Group, Time};
use std::collections::VecDeque;
use std::time::Duration;

/// The oldest that a description of a group can be.
pub(super) const STALE_FOR: Duration = Duration::from_secs(30);

/// A fault that is certain, for a while.
#[derive(Debug, Clone)]
pub struct Disruption {
    /// The calls that it strikes.
    pub calls: Vec<Call>,
    /// The one group, queue or instance that those calls must name, if any.
    pub only: Option<String>,
    /// [`FaultKind::Throttled`], [`FaultKind::Failed`], [`FaultKind::Hang`] or
    /// [`FaultKind::Stall`]; for a write also [`FaultKind::ReplyLost`] or [`FaultKind::LateWrite`].
    pub fault: FaultKind,
    /// How many calls it strikes at most.
    pub times: u32,
    /// How long it lasts at most.
    pub lasts: Duration,
}

impl Disruption {
    /// Every one of these calls meets this fault for this long.
    pub fn of(calls: &[Call], fault: FaultKind, lasts: Duration) -> Self {
        Self {
            calls: calls.to_vec(),
            only: None,
            fault,
            times: u32::MAX,
            lasts,
        }
    }
}

#[derive(Default)]
pub(crate) struct Network {
    disruptions: Vec<(Time, Disruption)>,
    /// Recent descriptions, oldest first, from which stale ones are served.
    described: VecDeque<(Time, Group)>,
    /// When the latest disruption ends.
    pub(crate) disrupted_until: Time,
}

impl Network {
    pub(super) fn disrupt(&mut self, disruption: Disruption, now: Time) {
        self.disrupted_until = now + disruption.lasts;
        self.disruptions.retain(|(until, _)| now < *until);
        self.disruptions.push((self.disrupted_until, disruption));
    }

    /// The fault that a disruption deals to this call, if any does.
    pub(super) fn fault_for(&mut self, call: Call, name: &str, now: Time) -> Option<FaultKind> {
        let (_, disruption) = self.disruptions.iter_mut().find(|(until, disruption)| {
            now < *until
                && disruption.times > 0
                && disruption.calls.contains(&call)
                && disruption.only.as_deref().is_none_or(|only| only == name)
        })?;
        disruption.times -= 1;
        Some(disruption.fault)
    }

    /// The group as it is, or now and then as it was.
    pub(super) fn perhaps_stale(&mut self, group: Group, now: Time, dice: &Dice) -> Group {
        let described = &mut self.described;
        while (described.pop_front_if(|(at, _)| now.since(*at) > STALE_FOR)).is_some() {}
        if dice.threatens(FaultKind::StaleGroup) {
            described.push_back((now, group.clone()));
        }
        let earlier = (described.iter()).find(|(at, old)| *at < now && old.name == group.name);
        match earlier {
            Some((_, old)) if dice.strikes(FaultKind::StaleGroup) => old.clone(),
            _ => group,
        }
    }
}
