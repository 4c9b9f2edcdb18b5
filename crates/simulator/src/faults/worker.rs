//! A worker process, which keeps to the worker protocol as slowly as that allows.

use super::Trouble;
use super::queue::TaskId;
use super::scene::Scene;
use fleet::{FORMAT_VERSION, Gate, Status, Time};
use std::time::Duration;

/// What a fleet's instances run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorkerSpec {
    /// How it hears from penstock.
    pub kind: WorkerKind,
    /// Its tasks at once, per unit of weight.
    pub slots: u32,
    /// Whether it deletes a message on receipt, rather than when its task ends.
    pub acknowledges_early: bool,
    /// How long a receive stays open.
    pub poll: Duration,
    /// From an instance's launch until it can start its worker.
    pub startup: Duration,
}

impl Default for WorkerSpec {
    fn default() -> Self {
        Self {
            kind: WorkerKind::Reporting,
            slots: 4,
            acknowledges_early: false,
            poll: Duration::from_secs(10),
            startup: Duration::from_mins(2),
        }
    }
}

/// How a worker hears from penstock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkerKind {
    /// It obeys the gate, and writes the status file.
    Reporting,
    /// It only finishes its work on a stop signal.
    Signalled,
    /// It has no agent.
    Plain,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Running {
    pub(super) task: TaskId,
    pub(super) queue: usize,
    pub(super) length: Duration,
    pub(super) ends: Time,
}

/// A process that holds the worker's lock.
#[derive(Debug)]
pub(super) struct Process {
    pub(super) began: Time,
    pub(super) tasks: Vec<Running>,
    /// Whether a stop signal has reached it.
    pub(super) stopping: bool,
    /// Whether the agent has sent it one.
    pub(super) signalled: bool,
    /// Until when it does nothing at all.
    pub(super) frozen_until: Time,
    /// Until when it neither reads the gate nor writes its status.
    deaf_until: Time,
    spec: WorkerSpec,
    /// The gate as it last read it.
    gate: Gate,
    receive_ends: Option<Time>,
    finished: u64,
    finished_seconds: f64,
}

impl Process {
    pub(super) fn new(spec: WorkerSpec, gate: Gate, now: Time) -> Self {
        Self {
            began: now,
            tasks: Vec::new(),
            stopping: false,
            signalled: false,
            frozen_until: Time::default(),
            deaf_until: Time::default(),
            spec,
            gate,
            receive_ends: None,
            finished: 0,
            finished_seconds: 0.0,
        }
    }

    pub(super) fn is_receiving(&self, now: Time) -> bool {
        self.receive_ends.is_some() && now >= self.frozen_until
    }

    pub(super) fn has_exited(&self) -> bool {
        self.stopping && self.tasks.is_empty() && self.receive_ends.is_none()
    }

    /// Whether it would take a task, given a free slot. `clock` is the instance's own time.
    pub(super) fn is_open(&self, clock: Time) -> bool {
        !self.stopping && (self.spec.kind != WorkerKind::Reporting || self.gate.is_open(clock))
    }

    pub(super) fn take_finished(&mut self, now: Time) -> Option<Running> {
        let place = self.tasks.iter().position(|running| running.ends <= now)?;
        let running = self.tasks.swap_remove(place);
        self.finished += 1;
        self.finished_seconds += running.length.as_secs_f64();
        Some(running)
    }

    /// Ends a receive that has run its time, and says whether there was one.
    pub(super) fn end_empty_receive(&mut self, now: Time) -> bool {
        self.receive_ends.take_if(|ends| *ends <= now).is_some()
    }

    pub(super) fn take(&mut self, running: Running) {
        self.receive_ends = None;
        self.tasks.push(running);
    }

    pub(super) fn receive_if_able(&mut self, now: Time, clock: Time) {
        if self.is_open(clock) && self.tasks.len() < self.spec.slots as usize {
            self.receive_ends.get_or_insert(now + self.spec.poll);
        }
    }

    /// Reads the gate and gives its status, if it is of the kind that does, and is not lagging.
    pub(super) fn answer(&mut self, gate: Gate, clock: Time, scene: &Scene) -> Option<Status> {
        if self.spec.kind != WorkerKind::Reporting || scene.now() < self.deaf_until {
            return None;
        }
        if scene.strikes(Trouble::WorkerLag) {
            self.deaf_until = scene.now() + scene.span(2..=25);
        }
        self.gate = gate;
        Some(Status {
            version: FORMAT_VERSION,
            written_at: clock.unix() as f64,
            gate: gate.id,
            slots: self.spec.slots,
            held: self.tasks.len() as u32,
            receiving: self.receive_ends.is_some().into(),
            finished: self.finished,
            finished_seconds: self.finished_seconds,
            ..Status::default()
        })
    }
}
