//! One actor's way to the cloud, on which any call can fail, stall, or be its last.

mod ports;

use super::Trouble;
use super::scene::Scene;
use crate::cloud::Call;
use fleet::ports::{CallError, Clock, Fault, Timer};
use fleet::{Group, Time};
use futures::future::{AbortHandle, pending};
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

/// The oldest that a description of a group can be.
const STALE_FOR: Duration = Duration::from_secs(30);

/// AWS refuses a request that was signed longer ago than this.
const LONGEST_DELAY_S: u64 = 300;

/// A claim is sure to outlast a request to terminate only if that lands within this.
const LONGEST_TERMINATE_DELAY_S: u64 = 60;

/// How long a [`Disruption`] stalls a call.
const CERTAIN_STALL: Duration = Duration::from_secs(20);

/// A fault that is certain, for a while.
#[derive(Debug, Clone)]
pub struct Disruption {
    /// The calls that it strikes.
    pub calls: Vec<Call>,
    /// The one group, queue or instance that those calls must name, if any.
    pub only: Option<String>,
    /// [`Trouble::Throttled`] or [`Trouble::Failed`]; for a write also [`Trouble::ReplyLost`],
    /// [`Trouble::LateWrite`] or [`Trouble::Stall`].
    pub trouble: Trouble,
    /// How many calls it strikes at most.
    pub times: u32,
    /// How long it lasts at most.
    pub lasts: Duration,
}

impl Disruption {
    /// Every one of these calls meets this trouble for this long.
    pub fn of(calls: &[Call], trouble: Trouble, lasts: Duration) -> Self {
        Self {
            calls: calls.to_vec(),
            only: None,
            trouble,
            times: u32::MAX,
            lasts,
        }
    }
}

type LateWrite = Box<dyn FnOnce(&Scene)>;

/// What lies between the actors and the cloud.
#[derive(Default)]
pub(super) struct Network {
    disruptions: Vec<(Time, Disruption)>,
    late: BTreeMap<Time, Vec<LateWrite>>,
    /// Recent descriptions, oldest first, from which stale ones are served.
    described: VecDeque<(Time, Group)>,
    /// When the latest disruption ends.
    pub(super) disrupted_until: Time,
}

impl Scene {
    pub(super) fn disrupt(&self, disruption: Disruption) {
        let (now, mut network) = (self.now(), self.network.borrow_mut());
        self.tell(format_args!("{disruption:?}"));
        network.disrupted_until = now + disruption.lasts;
        network.disruptions.retain(|(until, _)| now < *until);
        (network.disruptions).push((now + disruption.lasts, disruption));
    }

    pub(super) fn land_late_writes(&self) {
        let due = self.network.borrow_mut().late.remove(&self.now());
        due.into_iter().flatten().for_each(|write| write(self));
    }

    fn trouble_for(&self, call: Call, name: &str, possible: &[Trouble]) -> Option<Trouble> {
        let mut network = self.network.borrow_mut();
        let certain = network.disruptions.iter_mut().find(|(until, disruption)| {
            self.now() < *until
                && disruption.times > 0
                && disruption.calls.contains(&call)
                && disruption.only.as_deref().is_none_or(|only| only == name)
        });
        if let Some((_, disruption)) = certain {
            disruption.times -= 1;
            return Some(disruption.trouble);
        }
        (possible.iter().copied()).find(|trouble| self.strikes(*trouble))
    }

    /// The group as it is, or now and then as it was.
    fn perhaps_stale(&self, group: Group) -> Group {
        let (now, described) = (self.now(), &mut self.network.borrow_mut().described);
        while (described.pop_front_if(|(at, _)| now.since(*at) > STALE_FOR)).is_some() {}
        if self.threatens(Trouble::StaleGroup) {
            described.push_back((now, group.clone()));
        }
        let earlier = (described.iter()).find(|(at, old)| *at < now && old.name == group.name);
        match earlier {
            Some((_, old)) if self.strikes(Trouble::StaleGroup) => old.clone(),
            _ => group,
        }
    }
}

/// The ports, as one actor has them.
pub(super) struct Link {
    pub(super) scene: Rc<Scene>,
    /// The seconds by which the actor's clock is ahead.
    skew: Rc<Cell<i64>>,
    life: AbortHandle,
    opened: Time,
}

impl Link {
    pub(super) fn new(scene: Rc<Scene>, skew: Rc<Cell<i64>>, life: AbortHandle) -> Self {
        Self {
            opened: scene.now(),
            scene,
            skew,
            life,
        }
    }

    async fn read<T>(
        &self,
        call: Call,
        name: &str,
        answer: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        self.between_calls(call).await;
        let possible = [Trouble::Throttled, Trouble::Failed];
        let answer = match self.scene.trouble_for(call, name, &possible) {
            Some(trouble) => Err(error(call, trouble)),
            None => answer.await,
        };
        self.between_calls(call).await;
        answer
    }

    async fn write<T>(
        &self,
        call: Call,
        name: &str,
        effect: impl FnOnce(&Scene, &str) -> Result<T, CallError> + 'static,
    ) -> Result<T, CallError> {
        let (scene, asked) = (&self.scene, self.scene.now());
        self.between_calls(call).await;
        let possible = [
            Trouble::Throttled,
            Trouble::Failed,
            Trouble::ReplyLost,
            Trouble::LateWrite,
        ];
        let answer = match scene.trouble_for(call, name, &possible) {
            None => effect(scene, name),
            Some(Trouble::Stall) => {
                scene.alarms.sleep(CERTAIN_STALL).await;
                effect(scene, name)
            }
            Some(Trouble::ReplyLost) => {
                effect(scene, name).and(Err(error(call, Trouble::ReplyLost)))
            }
            Some(Trouble::LateWrite) => {
                let lands = (asked + self.delay(call)).max(scene.now() + Duration::from_secs(1));
                let name = name.to_owned();
                let late = Box::new(move |scene: &Scene| _ = effect(scene, &name));
                (scene.network.borrow_mut().late.entry(lands).or_default()).push(late);
                Err(error(call, Trouble::LateWrite))
            }
            Some(trouble) => Err(error(call, trouble)),
        };
        self.between_calls(call).await;
        answer
    }

    async fn between_calls(&self, call: Call) {
        if self.scene.strikes(Trouble::Stall) {
            self.scene.alarms.sleep(self.delay(call)).await;
        }
        if self.life.is_aborted() || self.scene.strikes(Trouble::Crash) {
            self.life.abort();
            pending::<()>().await;
        }
    }

    /// Mostly a few seconds, which is what it takes to lose a race, and now and then minutes.
    fn delay(&self, call: Call) -> Duration {
        let longest = match call {
            _ if self.scene.draw(|rng| rng.u8(..8)) > 0 => 30,
            Call::Terminate => LONGEST_TERMINATE_DELAY_S,
            _ => LONGEST_DELAY_S,
        };
        self.scene.span(1..=longest)
    }
}

impl Timer for Link {
    fn uptime(&self) -> Duration {
        self.scene.cloud.uptime()
    }

    async fn sleep(&self, span: Duration) {
        self.scene.cloud.sleep(span).await;
    }
}

impl Clock for Link {
    fn now(&self) -> Time {
        skewed(self.scene.now(), self.skew.get())
    }
}

pub(super) fn skewed(time: Time, ahead_s: i64) -> Time {
    Time::from_unix(time.unix().saturating_add_signed(ahead_s))
}

fn error(call: Call, trouble: Trouble) -> CallError {
    let fault = match trouble {
        Trouble::Throttled => Fault::Throttled,
        _ => Fault::Other,
    };
    call.failed(fault, trouble.text())
}
