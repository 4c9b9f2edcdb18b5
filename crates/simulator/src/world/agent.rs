//! Runs the real agent on a simulated instance.

use super::dice::FaultKind;
use super::host::{Host, Image, STARTING_FOR};
use super::link::Link;
use super::shared::Shared;
use super::worker::{SECOND, WorkerKind};
use fleet::ports::Timer;
use fleet::{Agent, Gate, Notice, Sighting, Time};
use futures::future::{AbortHandle, Abortable, poll_fn};
use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

const BETWEEN_TICKS: Duration = Duration::from_secs(5);

/// Does what systemd does: starts the agent whenever it is not running.
pub(super) fn supervise(this: &Rc<RefCell<Host>>, group: &str, shared: &Rc<Shared>) {
    let mut host = this.borrow_mut();
    let has_agent = host.spec.kind != WorkerKind::Plain && host.image != Image::NoAgent;
    if !has_agent || host.agent.is_some() || shared.now() < host.agent_starts {
        return;
    }
    let (life, registration) = AbortHandle::new_pair();
    let link = Link::new(shared.clone(), host.skew.clone(), life.clone());
    let mut agent = Agent::new(group, host.id.clone());
    let mut view = View {
        host: this.clone(),
        shared: shared.clone(),
    };
    host.agent = Some(life);
    shared.spawn(async move {
        let ticks = async {
            loop {
                agent.tick(&link, &mut view).await;
                match link.shared.setup.fixed_delay {
                    Some(_) => view.next_change(agent.heartbeat_due()).await,
                    None => link.sleep(BETWEEN_TICKS).await,
                }
            }
        };
        _ = Abortable::new(ticks, registration).await;
        // An agent that was stopped on purpose has been taken from its instance already.
        let (mut host, shared) = (view.host.borrow_mut(), &view.shared);
        if host.agent.take_if(|agent| agent.is_aborted()).is_some() {
            host.agent_starts = shared.now() + shared.dice.span(1..=20);
            host.wake_at(shared.now(), shared);
        }
    });
}

/// An instance, as its agent finds it.
struct View {
    host: Rc<RefCell<Host>>,
    shared: Rc<Shared>,
}

impl View {
    /// Waits for the instance's next update, which comes by `latest`.
    async fn next_change(&self, latest: Time) {
        let latest = latest.max(self.shared.now() + SECOND);
        self.host.borrow_mut().wake_at(latest, &self.shared);
        let mut has_slept = false;
        let change = poll_fn(|context| {
            if std::mem::replace(&mut has_slept, true) {
                return Poll::Ready(());
            }
            self.host.borrow_mut().sleeping_agent = Some(context.waker().clone());
            Poll::Pending
        });
        change.await;
    }

    fn attempt(&self) -> io::Result<()> {
        if self.shared.dice.strikes(FaultKind::HostError) {
            return Err(io::ErrorKind::Other.into());
        }
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut Host)) {
        let mut host = self.host.borrow_mut();
        change(&mut host);
        host.wake_at(self.shared.now(), &self.shared);
    }
}

impl fleet::Host for View {
    fn gate(&self) -> Gate {
        self.host.borrow().gate
    }

    fn set_gate(&mut self, gate: Gate) -> io::Result<()> {
        self.attempt()?;
        self.change(|host| host.gate = gate);
        Ok(())
    }

    fn sight(&self) -> io::Result<Sighting> {
        self.attempt()?;
        let (host, now) = (self.host.borrow(), self.shared.now());
        Ok(match (&host.worker, host.status(now)) {
            (None, _) => Sighting::Down,
            (Some(worker), status) if worker.signalled => Sighting::Stopping(status),
            (Some(_), Some(status)) => Sighting::Reporting(status),
            (Some(worker), None) if now < worker.began + STARTING_FOR => Sighting::Starting,
            (Some(_), None) => Sighting::Running,
        })
    }

    fn start(&mut self) -> io::Result<()> {
        self.attempt()?;
        let (mut at, dice) = (self.shared.now(), &self.shared.dice);
        if dice.strikes(FaultKind::WorkerLag) {
            at = at + dice.span(1..=25);
        }
        self.change(|host| _ = host.worker_starts.get_or_insert(at));
        Ok(())
    }

    fn signal(&mut self) -> io::Result<()> {
        self.attempt()?;
        let mut host = self.host.borrow_mut();
        let Some(worker) = &mut host.worker else {
            return Ok(());
        };
        let is_first = !std::mem::replace(&mut worker.signalled, true);
        if is_first || !worker.stopping {
            worker.stopping |= !self.shared.dice.strikes(FaultKind::SignalLost);
            host.wake_at(self.shared.now(), &self.shared);
        }
        Ok(())
    }

    fn notice(&self) -> Option<Notice> {
        self.host.borrow().notice
    }
}
