//! Holds each termination until its worker is idle. A notification and the sweep do the same thing.

use crate::look::{CALLS_AT_ONCE, read_counts};
use crate::ports::{Access, CallError, Cloud, Fault};
use crate::{
    FleetError, Group, Instance, InstanceId, Lifecycle, Order, OrderKind, STACK_TAG, Settings,
    SettingsError, Token, Verdict, WorkerItem, Workers, verdict,
};
use futures::{StreamExt, stream};
use serde::Serialize;
use std::cell::RefCell;
use std::collections::HashMap;

/// Where a notification says that a terminating instance comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The group itself.
    Group,
    /// Its warm pool.
    WarmPool,
}

/// What was done for one fleet's terminating instances.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Drain {
    /// The group.
    pub group: String,
    /// One step for each instance.
    pub steps: Vec<DrainStep>,
    /// What failed. The next sweep tries again.
    pub errors: Vec<FleetError>,
}

/// What was decided for one terminating instance.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DrainStep {
    /// The instance.
    pub instance: InstanceId,
    /// The decision.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// The lifecycle hook's handler and its sweep. Any number may run at once.
#[derive(Debug)]
pub struct Sweeper<'a, C> {
    cloud: &'a C,
    stack: &'a str,
    access: Access,
    rng: RefCell<fastrand::Rng>,
}

impl<'a, C: Cloud> Sweeper<'a, C> {
    /// A sweeper for one stack. No other actor may have the same `seed`, which makes order ids.
    pub fn new(cloud: &'a C, stack: &'a str, access: Access, seed: u64) -> Self {
        Self {
            cloud,
            stack,
            access,
            rng: fastrand::Rng::with_seed(seed).into(),
        }
    }

    /// Attends to every terminating instance of every fleet, and returns the fleets that had any.
    ///
    /// # Errors
    /// Only if the fleets cannot be listed.
    pub async fn sweep(&self) -> Result<Vec<Drain>, CallError> {
        let groups = self.cloud.tagged(self.stack).await?;
        let draining = groups.iter().filter(|group| {
            group
                .instances
                .iter()
                .any(|instance| instance.state.is_draining())
        });
        let drains = draining.map(|group| self.drain(group, group.instances.iter().collect()));
        Ok(stream::iter(drains).buffered(CALLS_AT_ONCE).collect().await)
    }

    /// Attends to the instance that a notification names. `None` if it needs nothing: it is not
    /// this stack's, or not terminating.
    ///
    /// # Errors
    /// Only if the group cannot be read.
    pub async fn notified(
        &self,
        group: &str,
        instance: &InstanceId,
        origin: Origin,
    ) -> Result<Option<Drain>, CallError> {
        let ours = |group: &Group| {
            group
                .tags
                .get(STACK_TAG)
                .is_some_and(|stack| stack == self.stack)
        };
        let Some(group) = self.cloud.group(group).await?.filter(ours) else {
            return Ok(None);
        };
        Ok(match group.instance(instance) {
            Some(listed) if listed.state.is_draining() => {
                Some(self.drain(&group, vec![listed]).await)
            }
            None if origin == Origin::WarmPool && !group.reuses_instances => {
                let step = DrainStep {
                    instance: instance.clone(),
                    verdict: Verdict::NeverInService,
                };
                let failure = self.answer_hook(&group, &step).await.err();
                Some(Drain {
                    group: group.name,
                    steps: vec![step],
                    errors: failure.into_iter().map(Into::into).collect(),
                })
            }
            _ => None,
        })
    }

    async fn drain(&self, group: &Group, mut instances: Vec<&Instance>) -> Drain {
        let mut drain = Drain {
            group: group.name.clone(),
            ..Drain::default()
        };
        if group.reuses_instances {
            drain.errors.push(SettingsError::ReuseOnScaleIn.into());
            return drain;
        }
        instances.retain(|instance| instance.state.is_draining());
        let settings = Settings::for_draining(group);
        // What cannot be read counts as busy, so that heartbeats go on through an outage.
        let items = self
            .cloud
            .items(&group.name)
            .await
            .map_err(|error| drain.errors.push(error.into()));
        let items: HashMap<_, _> = items
            .iter()
            .flatten()
            .map(|item| (&item.instance, item))
            .collect();
        let quiet = self
            .is_quiet(group, &settings)
            .await
            .map_err(|error| drain.errors.push(error.into()))
            == Ok(true);

        let now = self.cloud.now();
        let steps = instances.into_iter().map(|instance| {
            let item = items.get(&instance.id).map_or_else(
                || WorkerItem::blank(instance.id.clone()),
                |item| (*item).clone(),
            );
            let step = DrainStep {
                instance: instance.id.clone(),
                verdict: verdict(&settings, &item, quiet, now),
            };
            self.carry_out(group, settings.workers, instance.state, item, step)
        });
        let done: Vec<_> = stream::iter(steps).buffered(CALLS_AT_ONCE).collect().await;
        for (step, errors) in done {
            drain.steps.push(step);
            drain
                .errors
                .extend(errors.into_iter().map(FleetError::from));
        }
        drain
    }

    /// Whether a plain fleet was quiet at the scaler's latest look, and its queues still are.
    async fn is_quiet(&self, group: &Group, settings: &Settings) -> Result<bool, CallError> {
        if settings.workers == Workers::Agent || settings.queues.is_empty() {
            return Ok(false);
        }
        let memory = self.cloud.memory(&group.name).await?;
        if !memory.is_some_and(|memory| memory.is_quiet(self.cloud.now())) {
            return Ok(false);
        }
        let (counts, mut errors) = read_counts(self.cloud, &settings.queues).await;
        errors.pop().map_or(Ok(counts.is_empty()), Err)
    }

    async fn carry_out(
        &self,
        group: &Group,
        workers: Workers,
        state: Lifecycle,
        item: WorkerItem,
        step: DrainStep,
    ) -> (DrainStep, Vec<CallError>) {
        let mut errors = Vec::new();
        if self.access == Access::Apply && matches!(step.verdict, Verdict::Hold { .. }) {
            let now = self.cloud.now();
            if workers == Workers::Agent && item.standing_order(now) != OrderKind::Leave {
                let leave = Order::new(
                    OrderKind::Leave,
                    Token::fresh(&mut self.rng.borrow_mut()),
                    now,
                );
                let replacing = item.order.map(|order| order.id);
                errors.extend(
                    self.cloud
                        .order(&group.name, &item.instance, leave, replacing)
                        .await
                        .err(),
                );
            }
            if item.drain_began.is_none() {
                errors.extend(
                    self.cloud
                        .begin_drain(&group.name, &item.instance, now)
                        .await
                        .err(),
                );
            }
        }
        // A description can lag, so a termination that is free to go is completed in either state.
        if state == Lifecycle::TerminatingWait || !matches!(step.verdict, Verdict::Hold { .. }) {
            errors.extend(self.answer_hook(group, &step).await.err());
        }
        (step, errors)
    }

    async fn answer_hook(&self, group: &Group, step: &DrainStep) -> Result<(), CallError> {
        let answer = match (self.access, step.verdict) {
            (Access::ReadOnly, _) => Ok(()),
            (Access::Apply, Verdict::Hold { .. }) => {
                self.cloud.heartbeat(&group.name, &step.instance).await
            }
            (Access::Apply, _) => self.cloud.complete(&group.name, &step.instance).await,
        };
        answer.or_else(|error| {
            if error.fault == Fault::NotHeld {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}
