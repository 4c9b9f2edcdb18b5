//! An instance: its files, its worker, and the real agent.

use super::Trouble;
use super::executor::Executor;
use super::link::{Link, skewed};
use super::queue::{Queue, Task};
use super::scene::Scene;
use super::worker::{Process, Running, WorkerKind, WorkerSpec};
use fleet::{Agent, Gate, InstanceId, Notice, Sighting, Status, Time};
use futures::future::AbortHandle;
use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(super) const NEVER: Time = Time::from_unix(u64::MAX);
const SECOND: Duration = Duration::from_secs(1);
const BETWEEN_TICKS: Duration = Duration::from_secs(5);

/// How long a worker that writes no status is seen as starting.
const STARTING_FOR: Duration = Duration::from_secs(5);

/// What a fleet's new instances do when they boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Image {
    /// They work.
    Sound,
    /// Nothing starts.
    NoAgent,
    /// The agent starts, and its worker exits at once.
    NoWorker,
}

#[derive(Debug)]
pub(super) struct Host {
    pub(super) id: InstanceId,
    pub(super) group: Arc<str>,
    pub(super) queues: Vec<usize>,
    pub(super) spec: WorkerSpec,
    pub(super) image: Image,
    pub(super) notice: Option<Notice>,
    /// The seconds by which its clock is ahead.
    pub(super) skew: Rc<Cell<i64>>,
    pub(super) process: Option<Process>,
    /// When a worker that has been started takes the lock.
    pub(super) worker_starts: Option<Time>,
    /// When the agent is next started, if it is not running.
    pub(super) agent_starts: Time,
    pub(super) gate: Gate,
    status: Option<Status>,
    agent: Option<AbortHandle>,
}

impl Host {
    pub(super) fn new(
        id: InstanceId,
        group: Arc<str>,
        queues: Vec<usize>,
        spec: WorkerSpec,
    ) -> Self {
        Self {
            id,
            group,
            queues,
            spec,
            image: Image::Sound,
            notice: None,
            skew: Rc::default(),
            process: None,
            worker_starts: None,
            agent_starts: NEVER,
            gate: Gate::OPEN,
            status: None,
            agent: None,
        }
    }

    pub(super) fn clock(&self, now: Time) -> Time {
        skewed(now, self.skew.get())
    }

    pub(super) fn takes_work(&self, now: Time) -> bool {
        let open =
            |process: &Process| now >= process.frozen_until && process.is_open(self.clock(now));
        self.process.as_ref().is_some_and(open)
    }

    pub(super) fn held(&self) -> usize {
        (self.process.as_ref()).map_or(0, |process| process.tasks.len())
    }

    /// Stops the agent until then.
    pub(super) fn stop_agent(&mut self, until: Time) {
        self.agent.take().inspect(|agent| agent.abort());
        self.agent_starts = until;
    }

    /// Kills the worker, and returns how many tasks died with it. The files stay.
    pub(super) fn kill_worker(&mut self, queues: &mut [Queue], now: Time) -> u64 {
        self.worker_starts = None;
        let tasks = (self.process.take()).map_or_else(Vec::new, |process| process.tasks);
        for running in tasks.iter().filter(|_| !self.spec.acknowledges_early) {
            queues[running.queue].abandon(running.task, now);
        }
        tasks.len() as u64
    }

    /// Does what systemd does: starts the agent, or a plain worker, whenever it is not running.
    pub(super) fn supervise(this: &Rc<RefCell<Self>>, scene: &Rc<Scene>, executor: &Executor) {
        let (mut host, now) = (this.borrow_mut(), scene.now());
        if host.agent.take_if(|agent| agent.is_aborted()).is_some() {
            host.agent_starts = now + scene.span(1..=20);
        }
        if now < host.agent_starts || host.agent.is_some() || host.image == Image::NoAgent {
            return;
        }
        if host.spec.kind == WorkerKind::Plain {
            if host.process.is_none() {
                host.worker_starts.get_or_insert(now);
            }
            return;
        }
        let mut agent = Agent::new(&*host.group, host.id.clone());
        let (mut view, skew) = (View(this.clone(), scene.clone()), host.skew.clone());
        host.agent = Some(executor.spawn(|life| async move {
            let link = Link::new(view.1.clone(), skew, life);
            loop {
                agent.tick(&link, &mut view).await;
                link.scene.alarms.sleep(BETWEEN_TICKS).await;
            }
        }));
    }

    /// One second of the worker.
    pub(super) fn step(&mut self, scene: &Scene, queues: &mut [Queue], tasks: &mut [Task]) {
        let now = scene.now();
        let clock = self.clock(now);
        if self.process.is_none() && self.worker_starts.take_if(|at| *at <= now).is_some() {
            // It has the lock, and only now reads the gate.
            let stays = self.spec.kind == WorkerKind::Reporting || self.gate.is_open(clock);
            self.process = (stays && self.image == Image::Sound)
                .then(|| Process::new(self.spec, self.gate, now));
        }
        let Some(process) = (self.process.as_mut()).filter(|process| now >= process.frozen_until)
        else {
            return;
        };
        while let Some(running) = process.take_finished(now) {
            scene.referee.borrow_mut().worked(&self.id, now);
            tasks[running.task.0].finished = Some(now);
            if !self.spec.acknowledges_early {
                queues[running.queue].delete();
            }
        }
        if process.end_empty_receive(now) {
            for &queue in &self.queues {
                queues[queue].empty_receives += 1;
            }
        }
        process.receive_if_able(now, clock);
        self.status = process.answer(self.gate, clock, scene).or(self.status);
        self.process.take_if(|process| process.has_exited());
    }

    /// Hands a task to the worker's open receive.
    pub(super) fn deliver(&mut self, running: Running, scene: &Scene) {
        let (now, clock) = (scene.now(), self.clock(scene.now()));
        scene.referee.borrow_mut().worked(&self.id, now);
        if let Some(process) = &mut self.process {
            process.take(running);
            process.receive_if_able(now, clock);
        }
    }
}

/// An instance, as its agent finds it.
struct View(Rc<RefCell<Host>>, Rc<Scene>);

impl View {
    fn attempt(&self) -> io::Result<()> {
        if self.1.strikes(Trouble::HostError) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }
}

impl fleet::Host for View {
    fn gate(&self) -> Gate {
        self.0.borrow().gate
    }

    fn set_gate(&mut self, gate: Gate) -> io::Result<()> {
        self.attempt()?;
        self.0.borrow_mut().gate = gate;
        Ok(())
    }

    fn sight(&self) -> io::Result<Sighting> {
        self.attempt()?;
        let host = self.0.borrow();
        Ok(match (&host.process, host.status) {
            (None, _) => Sighting::Down,
            (Some(process), status) if process.signalled => Sighting::Stopping(status),
            (Some(_), Some(status)) => Sighting::Reporting(status),
            (Some(process), None) if self.1.now() < process.began + STARTING_FOR => {
                Sighting::Starting
            }
            (Some(_), None) => Sighting::Running,
        })
    }

    fn start(&mut self) -> io::Result<()> {
        self.attempt()?;
        let lag = self.1.strikes(Trouble::WorkerLag);
        let delay = if lag { self.1.span(2..=25) } else { SECOND };
        (self.0.borrow_mut().worker_starts).get_or_insert(self.1.now() + delay);
        Ok(())
    }

    fn signal(&mut self) -> io::Result<()> {
        self.attempt()?;
        if let Some(process) = &mut self.0.borrow_mut().process {
            process.signalled = true;
            process.stopping = process.stopping || !self.1.strikes(Trouble::SignalLost);
        }
        Ok(())
    }

    fn notice(&self) -> Option<Notice> {
        self.0.borrow().notice
    }
}
