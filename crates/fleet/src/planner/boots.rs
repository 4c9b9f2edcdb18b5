//! Learns how long a worker takes to start, and stops counting on those that never do.

use super::roster::{Member, Roster, Standing};
use crate::{InstanceId, Reason, Time, Workers};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

const ASSUMED_BOOT_S: f64 = 120.0;
const LEAST_PATIENCE: Duration = Duration::from_mins(10);
const MOST_DOUBLINGS: u32 = 3;
const WEIGHT_OF_LATEST: f64 = 0.2;

/// Keeps the memory within one table item, whatever the size of a launch.
const MOST_WATCHED: usize = 3_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Boots {
    mean_s: Option<f64>,
    /// Instances that should be taking work, and are not.
    awaited: BTreeMap<InstanceId, Awaited>,
    /// Rounds of launches since the last one that brought a worker.
    failures: u32,
    succeeded_at: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Awaited(Time, Wait);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Wait {
    Boot,
    FailedBoot,
    Recovery,
}

impl Boots {
    pub(super) fn boot_time(&self) -> Duration {
        Duration::from_secs(self.mean_s.unwrap_or(ASSUMED_BOOT_S).round() as u64)
    }

    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    pub(super) fn never_started(&self) -> u32 {
        self.awaited
            .values()
            .filter(|Awaited(_, wait)| *wait == Wait::FailedBoot)
            .count() as u32
    }

    /// How long a member has not been taking work, and how to say so.
    pub(super) fn ailment(&self, member: &Member, now: Time) -> Option<(Duration, Reason)> {
        let Awaited(since, wait) = *self.awaited.get(&member.instance.id)?;
        let (instance, for_s) = (member.instance.id.clone(), now.since(since).as_secs());
        let reason = match wait {
            Wait::Boot | Wait::FailedBoot => Reason::NeverStarted { instance, for_s },
            Wait::Recovery => Reason::Unresponsive { instance, for_s },
        };
        Some((now.since(since), reason))
    }

    /// Times the boots that have ended, and marks those that are overdue as ailing.
    pub(super) fn observe(&mut self, roster: &mut Roster, notes: &mut Vec<Reason>) {
        let now = roster.now;
        let mut earlier = std::mem::take(&mut self.awaited);
        // Each failure doubles the wait, which is what slows a broken image's launches.
        let patience =
            LEAST_PATIENCE.max(self.boot_time() * 3) * (1 << self.failures.min(MOST_DOUBLINGS));
        let mut failed = false;
        for member in &mut roster.members {
            let id = &member.instance.id;
            match (member.standing, earlier.remove(id)) {
                (Standing::Ready, Some(Awaited(since, Wait::Boot | Wait::FailedBoot))) => {
                    self.succeed(since, now, roster.workers)
                }
                (Standing::Booting | Standing::Ailing, known)
                    if known.is_some() || self.awaited.len() + earlier.len() < MOST_WATCHED =>
                {
                    let has_reported = member.item.is_some_and(|item| item.report.is_some());
                    let Awaited(since, mut wait) = known.unwrap_or(Awaited(
                        now,
                        if has_reported {
                            Wait::Recovery
                        } else {
                            Wait::Boot
                        },
                    ));
                    let overdue = now.since(since)
                        >= if wait == Wait::Boot {
                            patience
                        } else {
                            LEAST_PATIENCE
                        };
                    if overdue && wait == Wait::Boot {
                        wait = Wait::FailedBoot;
                        // One bad instance among good ones says nothing about the image.
                        failed |= self.succeeded_at <= since;
                    }
                    if overdue {
                        member.standing = Standing::Ailing;
                    }
                    self.awaited.insert(id.clone(), Awaited(since, wait));
                }
                _ => {}
            }
        }
        self.failures += u32::from(failed);
        notes.extend(
            roster
                .with(Standing::Ailing)
                .filter_map(|member| Some(self.ailment(member, now)?.1)),
        );
    }

    fn succeed(&mut self, since: Time, now: Time, workers: Workers) {
        (self.failures, self.succeeded_at) = (0, now);
        // A plain worker is in service well before it takes work, and nothing says when that is.
        if workers == Workers::Agent {
            let took_s = now.since(since).as_secs_f64();
            let mean_s = self.mean_s.unwrap_or(took_s);
            // One boot that spanned an outage must not make every later one look slow.
            self.mean_s =
                Some(mean_s + WEIGHT_OF_LATEST * (took_s.min(2.0 * mean_s + 60.0) - mean_s));
        }
    }
}
