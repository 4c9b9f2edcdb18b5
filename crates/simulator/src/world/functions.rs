//! Invokes the scaler and the hook, as their schedules and notifications do.

use super::dice::FaultKind;
use super::history::Record;
use super::link::Link;
use super::referee::FUNCTION_SKEW;
use super::shared::Shared;
use fleet::ports::{Access, Timer};
use fleet::{
    Drain, FleetError, FleetLook, InstanceId, Origin, Scaler, Schedule, Sweeper, Time, cut_off,
    within,
};
use futures::executor::LocalPool;
use futures::future::{AbortHandle, Abortable, FutureExt};
use futures::task::LocalSpawnExt;
use std::rc::Rc;
use std::time::Duration;

/// The name of a world's stack.
pub const STACK: &str = "penstock";

// As in the template.
const LOOKS: u32 = 6;
const SCALER_TIMEOUT: Duration = Duration::from_secs(90);
const HOOK_TIMEOUT: Duration = Duration::from_secs(60);

/// The second of each minute at which the sweep runs. The scaler starts at 0.
const SWEEP_SECOND: u64 = 25;

/// The stack's two functions.
pub(super) struct Functions {
    shared: Rc<Shared>,
    invocations: LocalPool,
    /// The latest scaler to have been invoked.
    pub(super) scaler: Option<AbortHandle>,
}

impl Functions {
    pub(super) fn new(shared: Rc<Shared>) -> Self {
        Self {
            shared,
            invocations: LocalPool::new(),
            scaler: None,
        }
    }

    /// When a schedule next fires.
    pub(super) fn next_due(&self) -> Time {
        let (now, second) = (self.shared.now(), self.shared.now().unix() % 60);
        let next = if second < SWEEP_SECOND {
            SWEEP_SECOND
        } else {
            60
        };
        now + Duration::from_secs(next - second)
    }

    /// Invokes whichever function is scheduled for this second.
    pub(super) fn fire_schedule(&mut self) {
        let (twice, invoke): (_, fn(&mut Self, Duration)) = match self.shared.now().unix() % 60 {
            0 => (FaultKind::TwoScalers, Self::invoke_scaler),
            SWEEP_SECOND => (FaultKind::TwoSweeps, Self::invoke_sweep),
            _ => return,
        };
        if !self.shared.dice.strikes(FaultKind::InvocationMissed) {
            invoke(self, Duration::ZERO);
        }
        if self.shared.dice.strikes(twice) {
            invoke(self, self.shared.dice.span(0..=59));
        }
    }

    /// Runs every invocation until it waits for a later second.
    pub(super) fn run(&mut self) {
        self.invocations.run_until_stalled();
    }

    pub(super) fn invoke_scaler(&mut self, after: Duration) {
        self.scaler = Some(self.invoke(after, SCALER_TIMEOUT, async |link, seed| {
            let scaler = Scaler::new(&link, STACK, Access::Apply, seed);
            let schedule = Schedule::new(LOOKS, SCALER_TIMEOUT);
            scaler
                .run(schedule, |look| keep_look(&link.shared, look))
                .await;
        }));
    }

    fn invoke_sweep(&mut self, after: Duration) {
        self.invoke(after, cut_off(HOOK_TIMEOUT), async |link, seed| {
            let sweeper = Sweeper::new(&link, STACK, Access::Apply, seed);
            for drain in sweeper.sweep().await.unwrap_or_default() {
                keep_drain(&link.shared, drain);
            }
        });
    }

    pub(super) fn notify(&self, group: &str, instance: &InstanceId, after: Duration) {
        let (group, instance) = (group.to_owned(), instance.clone());
        self.invoke(after, cut_off(HOOK_TIMEOUT), async move |link, seed| {
            let sweeper = Sweeper::new(&link, STACK, Access::Apply, seed);
            let answer = sweeper.notified(&group, &instance, Origin::Group).await;
            let failed = |error| Drain {
                group,
                errors: vec![error],
                ..Drain::default()
            };
            if let Some(drain) = answer.unwrap_or_else(|error| Some(failed(error.into()))) {
                keep_drain(&link.shared, drain);
            }
        });
    }

    /// Runs a function after a delay, and drops it wherever it stands once `limit` is up.
    fn invoke(
        &self,
        after: Duration,
        limit: Duration,
        function: impl AsyncFnOnce(Link, u64) + 'static,
    ) -> AbortHandle {
        let (shared, most) = (self.shared.clone(), FUNCTION_SKEW.as_secs().cast_signed());
        let is_off = shared.dice.strikes(FaultKind::FunctionSkew);
        let (seed, skew) = (shared.dice).draw(|rng| (rng.u64(..), rng.i64(-most..=most)));
        let skew = Rc::new((skew * i64::from(is_off)).into());
        let (life, registration) = AbortHandle::new_pair();
        let own_life = life.clone();
        let invocation = async move {
            shared.cloud.sleep(after).await;
            let link = Link::new(shared.clone(), skew, own_life);
            within(&shared.cloud, limit, function(link, seed)).await;
        };
        let invocation = Abortable::new(invocation, registration).map(drop);
        let spawned = self.invocations.spawner().spawn_local(invocation);
        spawned.expect("the pool outlives its own spawner");
        life
    }
}

fn keep_look(shared: &Shared, look: FleetLook) {
    for error in look
        .errors
        .iter()
        .filter(|it| matches!(it, FleetError::Panicked { .. }))
    {
        (shared.referee.borrow_mut()).panicked(error.to_string(), shared.now());
    }
    let changes = look.plan().is_some_and(|plan| !plan.actions.is_empty());
    if let Some(plan) = look
        .plan()
        .filter(|plan| changes || plan.at.unix() % 300 == 0)
    {
        shared.tell(format_args!("{}: {plan}", look.group));
    }
    match shared.setup.record {
        Record::Changes if changes => shared.history.borrow_mut().looks.push(look),
        _ => shared.keep(|history| history.looks.push(look)),
    }
}

fn keep_drain(shared: &Shared, drain: Drain) {
    for step in &drain.steps {
        shared.tell(format_args!("{}: {}", step.instance, step.verdict));
    }
    shared.keep(|history| history.drains.push(drain));
}
