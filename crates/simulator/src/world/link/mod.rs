//! One actor's way to the cloud, on which any call can fail, stall, or be its last.

mod ports;

use super::dice::FaultKind;
use super::shared::Shared;
use crate::cloud::Call;
use fleet::ports::{CallError, Clock, ErrorKind, Timer};
use fleet::{Group, Order, Time};
use futures::future::{AbortHandle, pending};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

/// AWS refuses a request that was signed longer ago than this.
const LONGEST_DELAY_S: u64 = 300;

/// A claim is sure to outlast a request to terminate only if that lands within this.
const LONGEST_TERMINATE_DELAY_S: u64 = 60;

/// How long a disruption stalls a call.
const CERTAIN_STALL: Duration = Duration::from_secs(20);

/// How long the real clients wait for a service that never answers.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// What can strike any call, and then what can strike only a write.
const FAULTS: [FaultKind; 5] = [
    FaultKind::Throttled,
    FaultKind::Failed,
    FaultKind::Hang,
    FaultKind::ReplyLost,
    FaultKind::LateWrite,
];

/// The ports, as one actor has them.
pub(super) struct Link {
    pub(super) shared: Rc<Shared>,
    /// The seconds by which the actor's clock is ahead.
    skew: Rc<Cell<i64>>,
    life: AbortHandle,
    opened: Time,
    /// The latest order to have come through a fixed delay.
    heard: Cell<Option<Order>>,
}

impl Link {
    pub(super) fn new(shared: Rc<Shared>, skew: Rc<Cell<i64>>, life: AbortHandle) -> Self {
        Self {
            opened: shared.now(),
            shared,
            skew,
            life,
            heard: Cell::new(None),
        }
    }

    async fn read<T>(
        &self,
        call: Call,
        name: &str,
        answer: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let answer = match self.before(call, name, &FAULTS[..3]).await {
            Some(fault) => Err(error(call, fault)),
            None => answer.await,
        };
        self.stall_or_crash(call).await;
        answer
    }

    async fn write<T>(
        &self,
        call: Call,
        name: &str,
        effect: impl FnOnce(&Shared, &str) -> Result<T, CallError> + 'static,
    ) -> Result<T, CallError> {
        let (shared, asked) = (&self.shared, self.shared.now());
        let answer = match self.before(call, name, &FAULTS).await {
            None => effect(shared, name),
            Some(fault @ FaultKind::ReplyLost) => effect(shared, name).and(Err(error(call, fault))),
            Some(fault @ FaultKind::LateWrite) => {
                let delay = (asked + self.delay(call)).since(shared.now());
                self.land_after(delay.max(Duration::from_secs(1)), name, effect);
                Err(error(call, fault))
            }
            Some(fault) => Err(error(call, fault)),
        };
        self.stall_or_crash(call).await;
        answer
    }

    /// An agent's write. Under a fixed delay the agent does not wait, and hears `assumed`.
    async fn post<T>(
        &self,
        call: Call,
        name: &str,
        assumed: T,
        effect: impl FnOnce(&Shared, &str) -> Result<T, CallError> + 'static,
    ) -> Result<T, CallError> {
        let Some(delay) = self.shared.setup.fixed_delay else {
            return self.write(call, name, effect).await;
        };
        self.land_after(delay, name, effect);
        Ok(assumed)
    }

    fn land_after<T>(
        &self,
        delay: Duration,
        name: &str,
        effect: impl FnOnce(&Shared, &str) -> T + 'static,
    ) {
        let (shared, name) = (self.shared.clone(), name.to_owned());
        self.shared.spawn(async move {
            shared.cloud.sleep(delay).await;
            effect(&shared, &name);
        });
    }

    /// Waits for as long as the call is held up, and returns the fault that it then fails with.
    async fn before(&self, call: Call, name: &str, possible: &[FaultKind]) -> Option<FaultKind> {
        self.stall_or_crash(call).await;
        let Shared { network, dice, .. } = &*self.shared;
        let certain = (network.borrow_mut()).fault_for(call, name, self.shared.now());
        let fault = certain.or_else(|| possible.iter().copied().find(|it| dice.strikes(*it)))?;
        match fault {
            FaultKind::Stall => self.sleep(CERTAIN_STALL).await,
            FaultKind::Hang => self.sleep(CALL_TIMEOUT).await,
            _ => {}
        }
        (fault != FaultKind::Stall).then_some(fault)
    }

    async fn stall_or_crash(&self, call: Call) {
        if self.shared.dice.strikes(FaultKind::Stall) {
            self.sleep(self.delay(call)).await;
        }
        if self.life.is_aborted() || self.shared.dice.strikes(FaultKind::Crash) {
            self.life.abort();
            pending::<()>().await;
        }
    }

    /// Mostly a few seconds, which is what it takes to lose a race, and now and then minutes.
    fn delay(&self, call: Call) -> Duration {
        let longest = match call {
            _ if self.shared.dice.draw(|rng| rng.u8(..8)) > 0 => 30,
            Call::Terminate => LONGEST_TERMINATE_DELAY_S,
            _ => LONGEST_DELAY_S,
        };
        self.shared.dice.span(1..=longest)
    }

    fn perhaps_stale(&self, group: Group) -> Group {
        let Shared { network, dice, .. } = &*self.shared;
        (network.borrow_mut()).perhaps_stale(group, self.shared.now(), dice)
    }
}

impl Clock for Link {
    fn now(&self) -> Time {
        skewed(self.shared.now(), self.skew.get())
    }
}

impl Timer for Link {
    fn uptime(&self) -> Duration {
        self.shared.cloud.uptime()
    }

    async fn sleep(&self, span: Duration) {
        self.shared.cloud.sleep(span).await;
    }
}

pub(super) fn skewed(time: Time, ahead_s: i64) -> Time {
    Time::from_unix(time.unix().saturating_add_signed(ahead_s))
}

fn error(call: Call, kind: FaultKind) -> CallError {
    let error = match kind {
        FaultKind::Throttled => ErrorKind::Throttled,
        _ => ErrorKind::Other,
    };
    call.failed(error, kind.text())
}
