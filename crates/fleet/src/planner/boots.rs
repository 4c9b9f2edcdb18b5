//! Learns how long a worker takes to start, and stops counting on those that never do.

use super::tuning::{ASSUMED_BOOT_S, BOOTS_REMEMBERED};
use super::workers::{Health, Worker, WorkerSet};
use crate::{InstanceId, Reason, Time, Workers};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// A worker that has not started in this long, or in three boots, no longer counts as capacity.
const LEAST_PATIENCE: Duration = Duration::from_mins(10);

/// Each failed round of launches doubles that wait, which is what slows a broken image's launches.
const MOST_DOUBLINGS: u32 = 3;

/// How long an unresponsive worker is given to recover before it is told to leave.
const RECOVERY: Duration = Duration::from_mins(5);

/// An instance that has never reported may only be slow, and would seal as soon as it came up.
const SLOWEST_BOOT: Duration = Duration::from_mins(45);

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

    /// How long a worker has not been taking work, and how to say so.
    pub(super) fn trouble(&self, worker: &Worker, now: Time) -> Option<(Duration, Reason)> {
        let Awaited(since, wait) = *self.awaited.get(&worker.instance.id)?;
        let (instance, for_s) = (worker.instance.id.clone(), now.since(since).as_secs());
        let reason = match wait {
            Wait::Boot | Wait::FailedBoot => Reason::NeverStarted { instance, for_s },
            Wait::Recovery => Reason::Unresponsive { instance, for_s },
        };
        Some((now.since(since), reason))
    }

    /// Times the boots that have ended, and gives up on those that are overdue.
    pub(super) fn observe(&mut self, kind: Workers, workers: &WorkerSet) {
        let now = workers.now;
        let mut earlier = std::mem::take(&mut self.awaited);
        let patience =
            LEAST_PATIENCE.max(self.boot_time() * 3) * (1 << self.failures.min(MOST_DOUBLINGS));
        let mut failed = false;
        for worker in &workers.all {
            let id = &worker.instance.id;
            match (worker.health, earlier.remove(id)) {
                (Health::Ready, Some(Awaited(since, Wait::Boot | Wait::FailedBoot))) => {
                    self.succeed(since, now, kind)
                }
                (Health::Booting | Health::Unresponsive, known)
                    if known.is_some() || self.awaited.len() + earlier.len() < MOST_WATCHED =>
                {
                    let new = if has_reported(worker) {
                        Wait::Recovery
                    } else {
                        Wait::Boot
                    };
                    let Awaited(since, mut wait) = known.unwrap_or(Awaited(now, new));
                    if wait == Wait::Boot && now.since(since) >= patience {
                        wait = Wait::FailedBoot;
                        // One bad instance among good ones says nothing about the image.
                        failed |= self.succeeded_at <= since;
                    }
                    self.awaited.insert(id.clone(), Awaited(since, wait));
                }
                _ => {}
            }
        }
        self.failures += u32::from(failed);
    }

    /// Marks a worker that is overdue as unresponsive, and later as one to replace.
    pub(super) fn mark(&self, worker: &mut Worker, now: Time) {
        let Some(&Awaited(since, wait)) = self.awaited.get(&worker.instance.id) else {
            return;
        };
        if wait != Wait::Boot && now.since(since) >= LEAST_PATIENCE {
            worker.health = Health::Unresponsive;
        }
        let limit = if has_reported(worker) {
            RECOVERY
        } else {
            SLOWEST_BOOT
        };
        let lasting = self.trouble(worker, now).filter(|(time, _)| *time >= limit);
        worker.dismissal = lasting.map(|(_, reason)| reason);
    }

    fn succeed(&mut self, since: Time, now: Time, workers: Workers) {
        (self.failures, self.succeeded_at) = (0, now);
        // A plain worker is in service well before it takes work, and nothing says when that is.
        if workers == Workers::Agent {
            let took_s = now.since(since).as_secs_f64();
            let mean_s = self.mean_s.unwrap_or(took_s);
            // One boot that spanned an outage must not make every later one look slow.
            self.mean_s =
                Some(mean_s + (took_s.min(2.0 * mean_s + 60.0) - mean_s) / BOOTS_REMEMBERED);
        }
    }
}

fn has_reported(worker: &Worker) -> bool {
    worker.item.is_some_and(|item| item.report.is_some())
}
