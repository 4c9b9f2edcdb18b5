//! One invocation of the scaler: it lists the fleets at each turn, and visits each on its own.

use super::{FleetError, FleetLook, Lease, Listed, Scaler};
use crate::ports::{Cloud, ErrorKind};
use crate::{Partner, Schedule, within};
use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::{FutureExt, join};
use futures::lock::Mutex;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A fleet holds a few connections while it is visited, and a function may have 1,024 open.
const FLEETS_AT_ONCE: usize = 100;

/// What came of one invocation, apart from its looks at each fleet.
#[derive(Debug, Default)]
pub struct Invocation {
    /// How often the fleets were listed and looked at.
    pub looks: u32,
    /// The listings that failed, and the memories that could not be saved.
    pub errors: Vec<FleetError>,
}

impl<C: Cloud> Scaler<'_, C> {
    /// Looks at every tagged group at each turn of `schedule`, and tells `on_look` as each look
    /// ends. Then it saves each fleet's memory and gives up its lease.
    ///
    /// No fleet waits for another. One whose look is still going misses its next turn, and at the
    /// schedule's cut-off that look is dropped.
    pub async fn run(&self, schedule: Schedule, on_look: impl FnMut(FleetLook)) -> Invocation {
        let start = self.cloud.uptime();
        let elapsed = || self.cloud.uptime().saturating_sub(start);
        let left = || schedule.cut_off.saturating_sub(elapsed());
        let (on_look, errors) = (&RefCell::new(on_look), RefCell::new(Vec::new()));
        let fail = |error| errors.borrow_mut().push(error);
        let (jobs, queued) = mpsc::unbounded();

        let turns = async {
            // Dropping the sender is what ends the queue.
            let jobs = jobs;
            let mut rng = fastrand::Rng::with_seed(self.seed);
            // A lease is locked while its fleet is visited, and outlives a visit that is dropped.
            let mut leases = BTreeMap::<String, Arc<Mutex<Option<Lease>>>>::new();
            let mut looks = 0;
            loop {
                let at = self.cloud.now();
                match within(self.cloud, left(), self.cloud.tagged(self.stack)).await {
                    Some(Ok(groups)) => {
                        looks += 1;
                        let partners =
                            Vec::from_iter(groups.iter().map(|it| Partner::of(it, &groups)));
                        for (group, partner) in groups.into_iter().zip(partners) {
                            let lease = leases.entry(group.name.clone()).or_default();
                            let Some(mut lease) = lease.try_lock_owned() else {
                                continue;
                            };
                            let (listed, rng) = (Listed { at, group, partner }, rng.fork());
                            let visit = async move {
                                let look = self.visit(listed, &mut lease, rng, left()).await;
                                on_look.borrow_mut()(look);
                            };
                            _ = jobs.unbounded_send(visit.boxed_local());
                        }
                    }
                    Some(Err(error)) => {
                        // What has never worked is reported now, not after a minute of trying.
                        let hopeless = looks == 0 && error.kind != ErrorKind::Throttled;
                        fail(error.into());
                        if hopeless {
                            break;
                        }
                    }
                    None => fail(FleetError::CutOff),
                }
                // With no fleet there is nothing to stay up, and pay, for.
                let has_no_fleet = looks > 0 && leases.is_empty();
                match schedule.next(elapsed()) {
                    Some(next) if !has_no_fleet => {
                        self.cloud.sleep(next.saturating_sub(elapsed())).await;
                    }
                    _ => break,
                }
            }
            for (group, lease) in leases {
                let ending = async move {
                    if let Err(error) = self.finish(&group, &mut *lease.lock().await).await {
                        fail(error.into());
                    }
                };
                _ = jobs.unbounded_send(ending.boxed_local());
            }
            looks
        };
        let (looks, ()) = join(turns, queued.for_each_concurrent(FLEETS_AT_ONCE, |job| job)).await;
        Invocation {
            looks,
            errors: errors.take(),
        }
    }
}
