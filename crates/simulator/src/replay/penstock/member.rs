//! One instance: the real agent, beside a simulated worker.

use std::cell::Cell;
use std::io;

use fleet::ports::{AgentTable, CallError, Clock, Write};
use fleet::{
    Agent, FORMAT_VERSION, Gate, Host, InstanceId, Notice, Report, Sighting, Status, Time, Token,
    WorkerItem,
};
use futures::FutureExt;

use super::{GROUP, second_of, time_of};
use crate::replay::world::{WorkerId, World};
use crate::replay::{Scenario, WorkerKind};
use crate::trace::Second;

/// For how long a receive that was open when its worker closed may still bring a task.
const LAST_RECEIVE: Second = 5;

pub(super) struct Member {
    pub(super) instance: InstanceId,
    /// Its item, as far as the orders have reached it.
    pub(super) heard: Option<WorkerItem>,
    agent: Agent,
    machine: Machine,
}

/// What an agent wrote in one second, on its way to the table.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(super) struct Writes {
    pub(super) report: Option<Report>,
    pub(super) seal: Option<Token>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Machine {
    id: WorkerId,
    slots: u32,
    reports: bool,
    gate: Gate,
    process: Process,
    receive_ends: Option<Second>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Process {
    Down,
    Running,
    Stopping,
}

impl Member {
    pub(super) fn new(instance: InstanceId, id: WorkerId, scenario: &Scenario) -> Self {
        Self {
            agent: Agent::new(GROUP, instance.clone()),
            instance,
            heard: None,
            machine: Machine {
                id,
                slots: scenario.slots,
                reports: scenario.worker_kind == WorkerKind::Reporting,
                gate: Gate::OPEN,
                process: Process::Down,
                receive_ends: None,
            },
        }
    }

    /// Lets the worker and the agent answer each other until neither has more to do.
    pub(super) fn settle(&mut self, world: &mut World) -> Writes {
        let link = Link {
            now: time_of(world.now()),
            heard: &self.heard,
            writes: Cell::default(),
        };
        loop {
            self.machine.run_worker(world);
            let before = self.machine;
            let mut host = Sighted(&mut self.machine, world);
            let tick = self.agent.tick(&link, &mut host).now_or_never();
            tick.expect("neither the link nor the host ever waits");
            if self.machine == before {
                return link.writes.get();
            }
        }
    }

    /// When it must next settle, if no order comes and no task begins or ends.
    pub(super) fn due(&self, now: Second) -> Second {
        let lapse = self
            .machine
            .gate
            .until
            .map(second_of)
            .filter(|&at| at > now);
        let heartbeat = second_of(self.agent.heartbeat_due());
        (lapse.into_iter().chain(self.machine.receive_ends)).fold(heartbeat, Second::min)
    }
}

impl Machine {
    fn run_worker(&mut self, world: &mut World) {
        let (id, now) = (self.id, world.now());
        let gate_allows = !self.reports || self.gate.is_open(time_of(now));
        if self.process == Process::Running && gate_allows {
            self.receive_ends = None;
            world.open(id);
        } else if !world.worker(id).closed {
            self.receive_ends = Some(now + LAST_RECEIVE);
            world.wind_down(id);
        } else if self.receive_ends.take_if(|at| *at <= now).is_some() {
            world.close(id);
        }
        let worker = world.worker(id);
        if self.process == Process::Stopping && worker.running == 0 && !worker.is_receiving() {
            self.process = Process::Down;
        }
    }
}

/// A machine as its agent finds it.
struct Sighted<'a, 'w>(&'a mut Machine, &'a World<'w>);

impl Host for Sighted<'_, '_> {
    fn gate(&self) -> Gate {
        self.0.gate
    }

    fn set_gate(&mut self, gate: Gate) -> io::Result<()> {
        self.0.gate = gate;
        Ok(())
    }

    fn sight(&self) -> io::Result<Sighting> {
        let Self(machine, world) = self;
        let worker = world.worker(machine.id);
        let now = time_of(world.now());
        let obeyed = worker.closed || machine.gate.is_open(now);
        let status = machine.reports.then(|| Status {
            version: FORMAT_VERSION,
            written_at: now.unix() as f64,
            gate: machine.gate.id.filter(|_| obeyed),
            slots: machine.slots,
            held: worker.running,
            receiving: worker.is_receiving().into(),
            finished: worker.finished,
            finished_seconds: worker.finished_seconds as f64,
            ..Status::default()
        });
        Ok(match machine.process {
            Process::Down => Sighting::Down,
            Process::Running => status.map_or(Sighting::Running, Sighting::Reporting),
            Process::Stopping => Sighting::Stopping(status),
        })
    }

    fn start(&mut self) -> io::Result<()> {
        self.0.process = Process::Running;
        Ok(())
    }

    fn signal(&mut self) -> io::Result<()> {
        self.0.process = Process::Stopping;
        Ok(())
    }

    fn notice(&self) -> Option<Notice> {
        None
    }
}

/// The table from far away: reads show what has arrived, and writes are sent off.
struct Link<'a> {
    now: Time,
    heard: &'a Option<WorkerItem>,
    writes: Cell<Writes>,
}

impl Clock for Link<'_> {
    fn now(&self) -> Time {
        self.now
    }
}

impl AgentTable for Link<'_> {
    async fn is_tagged(&self, _: &str) -> Result<bool, CallError> {
        Ok(true)
    }

    async fn item(&self, _: &str, _: &InstanceId) -> Result<Option<WorkerItem>, CallError> {
        Ok(self.heard.clone())
    }

    async fn report(&self, _: &str, _: &InstanceId, report: Report) -> Result<(), CallError> {
        let report = Some(report);
        self.writes.update(|writes| Writes { report, ..writes });
        Ok(())
    }

    /// The table tests the condition when the write lands. The agent acts on neither answer.
    async fn seal(&self, _: &str, _: &InstanceId, order: Token) -> Result<Write, CallError> {
        let seal = Some(order);
        self.writes.update(|writes| Writes { seal, ..writes });
        Ok(Write::Made)
    }
}
